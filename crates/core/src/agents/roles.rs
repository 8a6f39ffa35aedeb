//! Which model, effort and instructions a child gets, and how a model is told of its choices.

use indexmap::IndexMap;
use serde::Deserialize;
use ts_rs::TS;

use super::config::{Config, Profile};
use super::requests::SpawnRequest;
use crate::error::{Code, Error, Result};

const MAX_MODELS_SHOWN: usize = 5;
pub const DEFAULT_ROLE: &str = "default";

#[derive(Clone, Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(rename = "AgentModel", optional_fields)]
pub struct Model {
    id: String,
    #[ts(as = "Option<_>", optional)]
    description: String,
    #[ts(as = "Option<_>", optional)]
    efforts: Vec<String>,
    default_effort: Option<String>,
    #[ts(as = "Option<_>", optional)]
    hidden: bool,
}

#[derive(Clone, Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[ts(rename = "AgentRole", optional_fields)]
pub struct Role {
    description: String,
    instructions: String,
    model: Option<String>,
    reasoning_effort: Option<String>,
    read_only: bool,
}

impl Config {
    /// The profile of a new child. The role overrides the request, which overrides the parent's profile. A child never
    /// has more rights than its parent.
    pub fn child_profile(&self, parent: &Profile, request: &SpawnRequest) -> Result<Profile> {
        let roles = self.all_roles();
        let name = request.agent_type.as_deref().unwrap_or(DEFAULT_ROLE);
        let role = roles.get(name).ok_or_else(|| unknown("agent type", name, roles.keys()))?;
        let chosen = role.model.as_ref().or(request.model.as_ref());
        let model = chosen.or(parent.model.as_ref());
        let known = self.models.iter().find(|known| Some(&known.id) == model);
        if let Some(chosen) = chosen.filter(|_| known.is_none() && !self.models.is_empty()) {
            return Err(unknown("model", chosen, self.visible_models().map(|model| &model.id)));
        }
        let effort = role.reasoning_effort.as_ref().or(request.reasoning_effort.as_ref());
        if let Some((effort, known)) = effort.zip(known).filter(|(effort, known)| !known.efforts.contains(effort)) {
            return Err(unknown(&format!("reasoning effort for {}", known.id), effort, known.efforts.iter()));
        }
        let default_effort = if chosen.is_some() {
            known.and_then(|known| known.default_effort.as_ref())
        } else {
            parent.reasoning_effort.as_ref()
        };

        let mut profile = Profile {
            thread_id: None,
            transcript_path: None,
            model: model.cloned(),
            reasoning_effort: effort.or(default_effort).cloned(),
            instructions: [&*parent.instructions, &role.instructions].join("\n\n").trim().into(),
            read_only: parent.read_only || role.read_only,
            ..parent.clone()
        };
        if profile.read_only {
            profile.settings.insert("sandbox".into(), "read-only".into());
        }
        Ok(profile)
    }

    /// Lists the models for the description of `spawn_agent`. Empty if there is no choice.
    pub fn describe_models(&self) -> String {
        let describe = |model: &Model| {
            let mark = |effort: &String| {
                if model.default_effort.as_ref() == Some(effort) {
                    format!("{effort} (default)")
                } else {
                    effort.clone()
                }
            };
            let efforts = model.efforts.iter().map(mark).collect::<Vec<_>>().join(", ");
            let efforts = if efforts.is_empty() { efforts } else { format!("Efforts: {efforts}.") };
            format!(
                "\n- {}",
                [&format!("{}:", model.id), &*model.description, &efforts]
                    .join(" ")
                    .replace("  ", " ")
                    .trim_end_matches([' ', ':'])
            )
        };
        match self.visible_models().take(MAX_MODELS_SHOWN).map(describe).collect::<String>() {
            list if list.is_empty() => list,
            list => format!("\nIt inherits your model, which is usually right. Others:{list}"),
        }
    }

    /// Lists the roles for the description of the `agent_type` parameter.
    pub fn describe_roles(&self) -> String {
        let describe = |(name, role): (&String, &Role)| {
            let locked = |what: &str, value: &Option<String>| {
                value.as_ref().map(|value| format!(" Always uses {what} {value}.")).unwrap_or_default()
            };
            format!(
                "{name}: {}{}{}",
                role.description,
                locked("the model", &role.model),
                locked("the reasoning effort", &role.reasoning_effort)
            )
        };
        self.all_roles().iter().map(describe).collect::<Vec<_>>().join("\n")
    }

    fn visible_models(&self) -> impl Iterator<Item = &Model> {
        self.models.iter().filter(|model| !model.hidden)
    }

    fn all_roles(&self) -> IndexMap<String, Role> {
        let role =
            |description: &str, read_only| Role { description: description.into(), read_only, ..Role::default() };
        let built_in = [
            (DEFAULT_ROLE, role("Any task.", false)),
            ("explorer", role("Answers questions about the code. Read-only.", true)),
            ("worker", role("Makes a change. Give it files of its own.", false)),
        ];
        built_in.into_iter().map(|(name, role)| (name.into(), role)).chain(self.roles.clone()).collect()
    }
}

fn unknown<'a>(what: &str, name: &str, valid: impl Iterator<Item = &'a String>) -> Error {
    let valid = Some(valid.map(String::as_str).collect::<Vec<_>>().join(", ")).filter(|valid| !valid.is_empty());
    Code::InvalidArguments.error(format!(
        "{name:?} is not a known {what}. Valid: {}.",
        valid.as_deref().unwrap_or("none, so leave it out")
    ))
}

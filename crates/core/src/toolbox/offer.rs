//! Which tools a model is shown. It can call only those directly, and finds the rest from inside a script.

use serde_json::{Map, Value, json};

use super::native::Native;
use super::{cell, jobs, overview};
use crate::cell::Tool;
use crate::error::{Code, Error, Result};

/// The default tools. Those that need an agent host are left out when there is none.
const SHOWN_BY_DEFAULT: [&str; 7] =
    ["exec", "wait", "exec_command", "write_stdin", "spawn_agent", "wait_agent", "spawn_agents_on_csv"];

/// What a model is told about a tool.
#[derive(Clone, serde::Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ModelTool")]
pub struct Definition {
    pub name: &'static str,
    pub description: String,
    #[ts(type = "Record<string, unknown>")]
    pub input_schema: Value,
}

impl Definition {
    /// Also offers JSON text for an object of any shape, because some providers let a model send only `{}` for one.
    fn with_text_for_free_objects(mut self) -> Self {
        for argument in self.input_schema["properties"].as_object_mut().into_iter().flat_map(Map::values_mut) {
            if argument["type"] == "object" && argument["properties"] == json!({}) {
                let about = argument["description"].as_str().unwrap_or("An object.");
                let object = json!({ "type": "object", "properties": {}, "additionalProperties": true });
                let text = json!({ "type": "string", "description": format!("{about} As JSON text.") });
                // Some of Google's endpoints allow no other keyword beside `anyOf`.
                *argument = json!({ "anyOf": [text, object] });
            }
        }
        self
    }

    pub(super) fn leave_out(&mut self, arguments: &[&str]) {
        if let Some(offered) = self.input_schema["properties"].as_object_mut() {
            offered.retain(|name, _| !arguments.contains(&name.as_str()));
        }
    }
}

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    #[default]
    Agent,
    /// A job's worker, which also gets the tool to report its result.
    Worker,
    /// Every tool, whether it is shown to a model or not.
    All,
}

pub struct Offer {
    all: Vec<Definition>,
    /// Indexes into `all`.
    shown: Vec<usize>,
    /// The length of `exec`'s description without the host's own tools.
    exec_bytes: usize,
}

impl Offer {
    pub(super) fn new(natives: &[Native], shown: Option<Vec<String>>, is_forgiving: bool) -> Result<Self> {
        let mut all = cell::definitions(is_forgiving, [overview::of_natives(natives)].into_iter());
        all[0].description.pop();
        all.extend(natives.iter().map(|tool| tool.definition.clone().with_text_for_free_objects()));
        let find = |name: &str| all.iter().position(|tool| tool.name == name);
        let shown: indexmap::IndexSet<_> = match shown {
            Some(names) => {
                let missing = |name| {
                    let Error { code, message, .. } = unknown(name, &all);
                    let lacks_agents = find("spawn_agent").is_none() && name.contains("agent");
                    code.error(if lacks_agents {
                        message + " Those for subagents and jobs need an agentHost."
                    } else {
                        message
                    })
                };
                names.iter().map(|name| find(name).ok_or_else(|| missing(name))).collect::<Result<_>>()?
            }
            None => SHOWN_BY_DEFAULT.into_iter().filter_map(find).collect(),
        };
        Ok(Self { exec_bytes: all[0].description.len(), all, shown: shown.into_iter().collect() })
    }

    /// Ends `exec`'s description with the names of the host's own tools.
    pub(super) fn name_own_tools(&mut self, own: &[Tool]) {
        let description = &mut self.all[0].description;
        description.truncate(self.exec_bytes);
        *description += &overview::of_own(own, overview::MAX_DESCRIPTION_BYTES.saturating_sub(self.exec_bytes));
    }

    pub fn to(&self, audience: Audience) -> Vec<&Definition> {
        let mut shown: Vec<_> = self.shown.iter().map(|index| &self.all[*index]).collect();
        match audience {
            Audience::Agent => {}
            Audience::Worker if shown.iter().any(|tool| tool.name == jobs::REPORT) => {}
            Audience::Worker => shown.extend(self.all.iter().find(|tool| tool.name == jobs::REPORT)),
            Audience::All => shown = self.all.iter().collect(),
        }
        shown
    }

    /// Checks that a model may call this tool directly. The report tool always passes, because it refuses callers that
    /// are not workers itself.
    pub(super) fn check(&self, name: &str) -> Result<()> {
        match self.all.iter().position(|tool| tool.name == name) {
            Some(index) if self.shown.contains(&index) || name == jobs::REPORT => Ok(()),
            Some(_) if !matches!(name, "exec" | "wait") => {
                Err(Code::InvalidArguments.error(format!("{name} is only for scripts. Call tools.{name} inside exec.")))
            }
            _ => Err(unknown(name, self.to(Audience::Agent))),
        }
    }
}

fn unknown<'a>(name: &str, known: impl IntoIterator<Item = &'a Definition>) -> Error {
    let names: Vec<_> = known.into_iter().map(|tool| tool.name).collect();
    Code::InvalidArguments.error(format!("There is no tool named {name:?}. Use one of: {}.", names.join(", ")))
}

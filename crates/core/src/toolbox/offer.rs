//! Which tools a model is shown. It can call only those directly, and finds the rest from inside a script.

use serde_json::Value;

use super::native::Native;
use super::{cell, in_cell, jobs};
use crate::cell::Catalog;
use crate::error::{Code, Error, Result};

/// The default tools. Those that need an agent host are left out when there is none.
const SHOWN_BY_DEFAULT: [&str; 7] =
    ["exec", "wait", "exec_command", "write_stdin", "spawn_agent", "wait_agent", "spawn_agents_on_csv"];
/// Scripts need these tools so often that `exec`'s description declares them. It declares no others, so it does not
/// grow with their number.
const DECLARED: [&str; 4] = ["read_file", "glob", "grep", "apply_patch"];
const MORE_TOOLS: &str = "`tools` also has exec_command and write_stdin, with up to 16 MiB of output there. \
    Find the rest with, for example, `text(ALL_TOOLS.filter((tool) => /artifact|permission/.test(tool.name)))`.";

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
}

impl Offer {
    pub(super) fn new(natives: &[Native], shown: Option<Vec<String>>) -> Result<Self> {
        let declared =
            Catalog::new(in_cell::for_cells(natives, &Default::default()))?.only(&DECLARED.map(String::from))?;
        let mut all = cell::definitions(declared.declarations().chain([MORE_TOOLS.into()]));
        all.extend(natives.iter().map(|tool| tool.definition.clone()));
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
        Ok(Self { all, shown: shown.into_iter().collect() })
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

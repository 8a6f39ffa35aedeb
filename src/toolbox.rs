//! The tools that a model sees, each defined once: its description, its input, and the text of its reply.

pub mod agents;
pub mod cell;
mod commands;
mod conversation;
mod files;
mod native;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use conversation::{Conversation, Origin};

use crate::cell::{Catalog, DEFAULT_TOKENS, Item, SessionConfig, Tool, without_middle};
use crate::error::{Code, Error, Result};
use crate::exec;
use crate::workspace::Workspace;

const SHOWN_BY_DEFAULT: [&str; 4] = ["exec", "wait", "exec_command", "write_stdin"];
/// Scripts need these so often that `exec` declares them. It does not grow with the number of other tools.
const DECLARED: [&str; 4] = ["read_file", "glob", "grep", "apply_patch"];
const MORE_TOOLS: &str = "`tools` also has exec_command and write_stdin, whose output is not cut there. \
    Find the rest with, for example, `text(ALL_TOOLS.filter((tool) => /artifact|permission/.test(tool.name)))`.";

/// What every conversation starts from.
pub struct Setup {
    pub workspace: Arc<Workspace>,
    pub exec: exec::Settings,
    pub cells: SessionConfig,
    /// The host's own, which only scripts call.
    pub tools: Vec<Tool>,
}

pub struct Toolbox {
    setup: Setup,
    pub definitions: Vec<Definition>,
    conversations: Mutex<HashMap<String, Arc<Conversation>>>,
    closing: CancellationToken,
}

impl Toolbox {
    /// `shown` names the tools to offer a model. The toolbox also ends with `parent`.
    pub fn new(setup: Setup, shown: Option<Vec<String>>, parent: &CancellationToken) -> Result<Self> {
        let catalog = Catalog::new(native::for_cells(&Default::default()).chain(setup.tools.clone()))?;
        let declared = catalog.only(&DECLARED.map(String::from))?;
        let mut all = cell::definitions(declared.declarations().chain([MORE_TOOLS.into()]));
        all.extend(native::ALL.iter().map(|tool| tool.definition.clone()));
        let find =
            |name: &String| all.iter().find(|tool| tool.name == name).cloned().ok_or_else(|| unknown_tool(name, &all));
        let shown: indexmap::IndexSet<_> =
            shown.unwrap_or_else(|| SHOWN_BY_DEFAULT.map(String::from).into()).into_iter().collect();
        let definitions = shown.iter().map(find).collect::<Result<_>>()?;
        Ok(Self { setup, definitions, conversations: Mutex::default(), closing: parent.child_token() })
    }

    /// A model can call directly only what it was offered.
    pub fn check_offered(&self, name: &str) -> Result<()> {
        let is_offered = self.definitions.iter().any(|tool| tool.name == name);
        if !is_offered && native::ALL.iter().any(|tool| tool.definition.name == name) {
            return Err(
                Code::InvalidArguments.error(format!("{name} is only for scripts. Call tools.{name} inside exec."))
            );
        }
        is_offered.then_some(()).ok_or_else(|| unknown_tool(name, &self.definitions))
    }

    pub fn conversation(&self, owner: &str) -> Result<Arc<Conversation>> {
        if self.closing.is_cancelled() {
            return Err(Code::Closed.error("This toolbox has been closed."));
        }
        if owner.trim().is_empty() {
            return Err(Code::InvalidArguments.error("owner must not be blank"));
        }
        let open = || Conversation::new(&self.setup, owner, self.closing.child_token());
        Ok(self.conversations.lock().entry(owner.into()).or_insert_with(open).clone())
    }

    /// Ends an owner's cells and commands, and deletes its artifacts, also those from before a restart.
    pub fn delete(&self, owner: &str) -> Result<impl Future<Output = ()> + use<>> {
        let conversation = self.conversation(owner)?;
        self.conversations.lock().remove(owner);
        Ok(conversation.close().then(async move |()| conversation.exec.artifacts.purge().await))
    }

    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        let closed: Vec<_> = self.conversations.lock().drain().map(|(_, conversation)| conversation.close()).collect();
        futures_util::future::join_all(closed).map(drop)
    }
}

fn unknown_tool(name: &str, known: &[Definition]) -> Error {
    let names: Vec<_> = known.iter().map(|tool| tool.name).collect();
    Code::InvalidArguments.error(format!("There is no tool named {name:?}. Use one of: {}.", names.join(", ")))
}

#[derive(Clone, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub name: &'static str,
    pub description: String,
    pub input_schema: Value,
}

pub struct Reply {
    pub items: Vec<Item>,
    pub is_error: bool,
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self { items: vec![Item::Text(without_middle(error.message, DEFAULT_TOKENS))], is_error: true }
    }
}

fn parse_input<T: DeserializeOwned>(tool: &str, input: Value) -> Result<T> {
    if !input.is_object() {
        return Err(
            Code::InvalidArguments.error(format!("The input of {tool} must be an object with its named arguments."))
        );
    }
    serde_path_to_error::deserialize(input).map_err(|error| {
        Code::InvalidArguments.error(format!("Invalid input for {tool}: {error}. Fix it and call again."))
    })
}

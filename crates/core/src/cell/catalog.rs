//! The tools that a cell can call, under the names that its script uses.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::declaration::type_of;
use super::options::ToolDescription;
use crate::callback::{self, Callback};
use crate::error::{Code, Result};

/// Tools that only the model may call. A script that could call them could start cells without end.
const NEVER_NESTED: [&str; 2] = ["exec", "wait"];

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub namespace: Option<String>,
    pub description: String,
    /// Whether the tool takes a string instead of an object.
    pub freeform: bool,
    /// The argument that a script may pass as a lone string, instead of in an object.
    pub shorthand: Option<String>,
    /// The schema as JSON text, which is parsed only if someone reads the tool's declaration.
    pub input_schema: Option<String>,
    pub output_schema: Option<String>,
    pub run: Arc<dyn Callback>,
}

#[derive(Clone)]
pub struct Entry {
    pub script_name: String,
    pub tool: Arc<Tool>,
}

/// A tool as a script finds it.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct ListedTool<'a> {
    name: &'a str,
    description: &'a str,
    declaration: String,
}

pub struct Catalog {
    entries: Vec<Entry>,
    /// The JSON from which the worker builds `tools`: each tool's name, whether it takes a string, and its shorthand.
    table: String,
    listing: OnceLock<String>,
}

impl Catalog {
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self> {
        let entries: Vec<Entry> = tools
            .into_iter()
            .map(|tool| Entry { script_name: tool.script_name(), tool: Arc::new(tool) })
            .filter(|entry| !NEVER_NESTED.contains(&entry.script_name.as_str()))
            .collect();
        let mut seen = HashMap::new();
        for Entry { script_name, tool } in &entries {
            if let Some(other) = seen.insert(script_name, tool) {
                let first = other.full_name();
                let second = tool.full_name();
                return Err(Code::InvalidArguments.error(format!(
                    "The tools \"{first}\" and \"{second}\" would both be tools.{script_name}. Rename one."
                )));
            }
        }
        Ok(Self::from_entries(entries))
    }

    fn from_entries(entries: Vec<Entry>) -> Self {
        let table = Value::from_iter(
            entries.iter().map(|entry| json!([entry.script_name, entry.tool.freeform, entry.tool.shorthand])),
        );
        Self { entries, table: table.to_string(), listing: OnceLock::new() }
    }

    /// The catalog with only the tools of these names.
    pub fn only(&self, names: &[String]) -> Result<Self> {
        let wanted: std::collections::HashSet<_> = names.iter().map(|name| script_name(name)).collect();
        let entries: Vec<_> =
            self.entries.iter().filter(|entry| wanted.contains(&entry.script_name)).cloned().collect();
        if entries.len() < wanted.len() {
            let known = |name: &&String| entries.iter().any(|entry| entry.script_name == script_name(name));
            let unknown: Vec<_> = names.iter().filter(|name| !known(name)).collect();
            return Err(
                Code::InvalidArguments.error(format!("enabledTools names tools that do not exist: {unknown:?}"))
            );
        }
        Ok(Self::from_entries(entries))
    }

    pub(super) fn table(&self) -> &str {
        &self.table
    }

    pub(super) fn get(&self, index: u32) -> Option<&Entry> {
        self.entries.get(index as usize)
    }

    /// The JSON behind `ALL_TOOLS`.
    pub(super) fn listing(&self) -> &str {
        self.listing.get_or_init(|| json!(Vec::from_iter(self.entries.iter().map(Entry::listed))).to_string())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Each tool's description and TypeScript declaration, for a model to read.
    pub fn declarations(&self) -> impl Iterator<Item = String> {
        self.entries.iter().map(|entry| {
            let comment: String = entry.tool.description.lines().map(|line| format!("// {line}\n")).collect();
            comment + &entry.declaration()
        })
    }

    pub(super) fn closest(&self, name: &str) -> Vec<&str> {
        // Compare only the start of the name, because a script can make up a name of any length.
        let name = name[..name.floor_char_boundary(100)].to_lowercase();
        let mut scored: Vec<_> = self
            .entries
            .iter()
            .map(|entry| {
                let candidate = entry.script_name.to_lowercase();
                let contained = if candidate.contains(&name) { 1.0 } else { 0.0 };
                (contained + strsim::jaro_winkler(&name, &candidate), entry.script_name.as_str())
            })
            .collect();
        scored.sort_by(|left, right| right.0.total_cmp(&left.0));
        scored.into_iter().take(3).map(|(_, name)| name).collect()
    }
}

impl Tool {
    pub fn described(key: &str, about: ToolDescription, run: Arc<dyn Callback>) -> Self {
        Self {
            name: about.name.unwrap_or_else(|| key.into()),
            namespace: about.namespace,
            description: about.description.unwrap_or_default(),
            freeform: about.freeform == Some(true),
            shorthand: None,
            input_schema: about.input_schema.map(|json| json.0),
            output_schema: about.output_schema.map(|json| json.0),
            run,
        }
    }

    pub fn new(name: &str, run: Arc<dyn Callback>) -> Self {
        let description = String::new();
        Self {
            name: name.into(),
            namespace: None,
            description,
            freeform: false,
            shorthand: None,
            input_schema: None,
            output_schema: None,
            run,
        }
    }

    pub fn script_name(&self) -> String {
        script_name(&self.full_name())
    }

    fn full_name(&self) -> String {
        self.namespace.as_ref().map_or_else(|| self.name.clone(), |namespace| format!("{namespace}__{}", self.name))
    }
}

impl Entry {
    pub fn listed(&self) -> ListedTool<'_> {
        ListedTool { name: &self.script_name, description: &self.tool.description, declaration: self.declaration() }
    }

    fn declaration(&self) -> String {
        let Tool { freeform, input_schema, output_schema, .. } = &*self.tool;
        let type_of = |schema: Option<&String>| type_of(schema.and_then(|json| callback::parse(json).ok()).as_ref());
        let input =
            if *freeform { "input: string".into() } else { format!("args: {}", type_of(input_schema.as_ref())) };
        let output = type_of(output_schema.as_ref());
        format!("declare const tools: {{ {}({input}): Promise<{output}>; }};", self.script_name)
    }
}

/// `name` as a JavaScript identifier.
pub fn script_name(name: &str) -> String {
    let fits = |index: usize, c: char| c.is_ascii_alphabetic() || c == '$' || (index > 0 && c.is_ascii_digit());
    let identifier: String = name.chars().enumerate().map(|(index, c)| if fits(index, c) { c } else { '_' }).collect();
    if identifier.is_empty() { "_".into() } else { identifier }
}

//! The part of `exec`'s description that says which tools a script has. It stays short however many there are.

use indexmap::IndexMap;
use serde_json::Value;

use super::native::Native;
use crate::cell::Tool;

/// Some MCP clients cut a description at 2,048 characters.
pub const MAX_DESCRIPTION_BYTES: usize = 2040;
/// Scripts need these tools so often that the description declares them, each with a remark if it needs one.
const DECLARED: [(&str, &str); 10] = [
    ("read_file", "offset and limit are lines; an image is a data URL"),
    ("write_file", ""),
    ("edit_file", ""),
    ("apply_patch", "a unified diff, or *** Begin Patch"),
    ("glob", ""),
    ("grep", "ripgrep's regex: no lookahead or lookbehind"),
    ("exec_command", ""),
    ("read_artifact", "1 MiB of a command's saved output"),
    ("search_artifact", "the same kind of regex"),
    ("search_tools", "finds all others"),
];
/// The declarations leave these out for room. `search_tools` gives them.
const RARE_FIELDS: [&str; 3] = ["environment_id", "note", "offset"];

pub fn of_natives(natives: &[Native]) -> String {
    let mut text = String::from("`await tools.` and one of:");
    for (name, remark) in DECLARED {
        let Some(tool) = natives.iter().find(|tool| tool.definition.name == name) else { continue };
        text += &match name {
            // The model has this tool's own definition too.
            "exec_command" => {
                format!("\n{name}({{cmd, …}}) → {{status, output, exit_code?, session_id?}} // and write_stdin")
            }
            _ => {
                let input = outline(&tool.definition.input_schema, &RARE_FIELDS[..1]);
                format!("\n{name}({input}) → {}", outline(&tool.output_schema, &RARE_FIELDS))
            }
        };
        if !remark.is_empty() {
            text += &format!(" // {remark}");
        }
    }
    text
}

/// A schema's field names, without their types.
fn outline(schema: &Value, left_out: &[&str]) -> String {
    if let Some(items) = schema.get("items") {
        return format!("[{}]", outline(items, left_out));
    }
    let Some(fields) = schema["properties"].as_object() else {
        return schema["type"].as_str().unwrap_or("unknown").into();
    };
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
    let shown = fields.iter().filter(|(name, _)| !left_out.contains(&name.as_str())).map(|(name, field)| {
        let mark = if is_required(name) { "" } else { "?" };
        let parts = field.get("items").map(|_| format!(": {}", outline(field, left_out))).unwrap_or_default();
        format!("{name}{mark}{parts}")
    });
    format!("{{{}}}", shown.collect::<Vec<_>>().join(", "))
}

/// Names the host's own tools in at most `room` bytes: each by itself if they fit, and else those of one server together.
pub fn of_own(tools: &[Tool], room: usize) -> String {
    const OPENING: &str = "\nThe host's own, which search_tools declares: ";
    const LONGEST_ENDING: &str = ", and 1000000 more.";
    if tools.is_empty() {
        return String::new();
    }
    let room = room.saturating_sub(OPENING.len() + LONGEST_ENDING.len());
    let mut items: Vec<_> = tools.iter().map(|tool| (tool.script_name(), 1)).collect();
    if items.iter().map(|(name, _)| name.len() + 2).sum::<usize>() > room {
        items = by_server(items.into_iter().map(|(name, _)| name));
    }
    let mut bytes = 0;
    let fitting = items.iter().take_while(|(name, _)| {
        bytes += name.len() + 2;
        bytes <= room
    });
    let (mut names, counts): (Vec<_>, Vec<usize>) = fitting.cloned().unzip();
    let rest = tools.len() - counts.iter().sum::<usize>();
    names.extend((rest > 0).then(|| format!("and {rest} more")));
    format!("{OPENING}{}.", names.join(", "))
}

/// Groups names by their first word, which for an MCP tool is its server. Returns each group's label and its size.
fn by_server(names: impl Iterator<Item = String>) -> Vec<(String, usize)> {
    let mut groups: IndexMap<String, Vec<String>> = IndexMap::new();
    for name in names {
        groups.entry(name.split('_').next().unwrap_or_default().into()).or_default().push(name);
    }
    groups.sort_by(|_, left, _, right| right.len().cmp(&left.len()));
    let label = |(server, names): (String, Vec<String>)| match &names[..] {
        [only] => (only.clone(), 1),
        _ => (format!("{server}_* ({})", names.len()), names.len()),
    };
    groups.into_iter().map(label).collect()
}

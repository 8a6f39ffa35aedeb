//! Puts a model's arguments into the form that a tool's schema declares, where they can have only one meaning.

use serde_json::{Map, Value};

/// Names that mean the same in a tool that has only one of them. Models bring them from other hosts' tools.
const SYNONYMS: [&[&str]; 12] = [
    &["cmd", "command"],
    &["workdir", "exec_dir", "cwd"],
    &["path", "file_path", "file", "filename"],
    &["content", "contents", "text"],
    &["old_string", "old_str", "old_text"],
    &["new_string", "new_str", "new_text"],
    &["patch", "patch_text", "diff", "input"],
    &["chars", "input", "stdin", "text"],
    &["source", "code", "script"],
    &["include", "glob"],
    &["pattern", "regex", "query"],
    &["max_output_tokens", "max_tokens"],
];
/// Longer text is not tried as JSON, because that would run on the thread that all conversations share.
const MAX_JSON_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 64;

pub fn tidy(schema: &Value, input: &mut Value) {
    let Some(arguments) = input.as_object_mut() else { return };
    // Models fill in the optional arguments that they have no use for.
    arguments.retain(|name, value| {
        let meant = meant_name(schema, name);
        (!value.is_null() && value != "") || is_required(schema, meant.as_deref().unwrap_or(name))
    });
    rename(schema, arguments);
    for (name, value) in arguments {
        // A number is no command, so that mistake is reported.
        if !SYNONYMS[0].contains(&name.as_str()) {
            convert(&schema["properties"][name], value);
        }
    }
}

/// The argument that a lone string stands for: the only one that is required, if it takes text.
pub fn shorthand(schema: &Value) -> Option<&str> {
    let [required] = &schema["required"].as_array()?[..] else { return None };
    required.as_str().filter(|name| schema["properties"][name]["type"] == "string")
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|all| all.iter().any(|required| required == name))
}

fn rename(schema: &Value, arguments: &mut Map<String, Value>) {
    let renames: Vec<_> = arguments.keys().filter_map(|name| Some((name.clone(), meant_name(schema, name)?))).collect();
    for (written, meant) in renames {
        // With both names present the call is in doubt, and the unknown one is reported.
        if !arguments.contains_key(&meant)
            && let Some(value) = arguments.swap_remove(&written)
        {
            arguments.insert(meant, value);
        }
    }
}

/// The declared argument that an undeclared name stands for.
fn meant_name(schema: &Value, written: &str) -> Option<String> {
    let is_declared = |name: &str| schema["properties"].get(name).is_some();
    if written.len() > MAX_NAME_BYTES || is_declared(written) {
        return None;
    }
    let name = heck::AsSnakeCase(written).to_string();
    if is_declared(&name) {
        return Some(name);
    }
    let groups = SYNONYMS.iter().filter(|group| group.contains(&name.as_str()));
    groups.flat_map(|group| group.iter()).find(|synonym| is_declared(synonym)).map(|synonym| synonym.to_string())
}

fn convert(schema: &Value, value: &mut Value) {
    let as_json = |text: &str| serde_json::from_str::<Value>(text).ok();
    let converted = match (schema["type"].as_str().unwrap_or_default(), &*value) {
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        (_, Value::String(text)) if text.len() > MAX_JSON_BYTES => None,
        ("integer" | "number", Value::String(text)) => as_json(text).filter(Value::is_number).map(whole),
        ("integer", Value::Number(_)) => Some(whole(value.clone())),
        ("boolean", Value::String(text)) => as_json(&text.to_lowercase()).filter(Value::is_boolean),
        ("object", Value::String(text)) => as_json(text).filter(Value::is_object),
        ("array", Value::String(text)) => {
            as_json(text).filter(Value::is_array).or_else(|| Some([value.clone()].into()))
        }
        _ => None,
    };
    if let Some(converted) = converted {
        *value = converted;
    }
    if let (Some(declared), Some(members)) = (schema["properties"].as_object(), value.as_object_mut()) {
        for (name, schema) in declared {
            members.get_mut(name).into_iter().for_each(|member| convert(schema, member));
        }
    }
}

/// Turns a number such as `2000.0` into an integer.
fn whole(number: Value) -> Value {
    let float = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0);
    float.map_or(number, |float| (float as i64).into())
}

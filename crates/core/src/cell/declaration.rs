//! Writes a JSON Schema as a TypeScript type, which costs a model fewer tokens to read.

use serde_json::{Map, Value};

use super::catalog::script_name;

const MAX_BYTES: usize = 16_000;
const MAX_REFERENCES: usize = 32;
const MAX_DEPTH_PER_TARGET: usize = 2;
/// Keeps a chain of references from exhausting the stack.
const MAX_NESTING: usize = 64;
const UNKNOWN: &str = "unknown";

pub fn type_of(schema: Option<&Value>) -> String {
    schema
        .map(|root| Writer { root, open_references: Vec::new(), references: 0, nesting: 0 }.write(root).text)
        .filter(|text| text.len() <= MAX_BYTES)
        .unwrap_or_else(|| UNKNOWN.into())
}

struct Type {
    text: String,
    is_union: bool,
}

impl<T: Into<String>> From<T> for Type {
    fn from(text: T) -> Self {
        Self { text: text.into(), is_union: false }
    }
}

struct Writer<'a> {
    root: &'a Value,
    open_references: Vec<&'a str>,
    references: usize,
    nesting: usize,
}

impl<'a> Writer<'a> {
    fn write(&mut self, schema: &'a Value) -> Type {
        match schema {
            Value::Bool(false) => "never".into(),
            Value::Object(schema) if self.nesting < MAX_NESTING => {
                self.nesting += 1;
                let written = self.write_keywords(schema);
                self.nesting -= 1;
                written
            }
            _ => UNKNOWN.into(),
        }
    }

    fn write_keywords(&mut self, schema: &'a Map<String, Value>) -> Type {
        let list = |keyword: &str| schema.get(keyword).and_then(Value::as_array);
        if let Some(reference) = schema.get("$ref").and_then(Value::as_str) {
            self.inline(reference)
        } else if let Some(constant) = schema.get("const") {
            constant.to_string().into()
        } else if let Some(values) = list("enum") {
            union(values.iter().map(|value| value.to_string().into()))
        } else if let Some(choices) = list("anyOf").or(list("oneOf")) {
            union(choices.iter().map(|choice| self.write(choice)))
        } else if let Some(names) = list("type") {
            let names: indexmap::IndexSet<_> = names.iter().map(Value::as_str).collect();
            union(names.into_iter().map(|name| self.write_named(name, schema)))
        } else if let Some(parts) = list("allOf").filter(|parts| !parts.is_empty()) {
            let bracket = |part: Type| if part.is_union { format!("({})", part.text) } else { part.text };
            parts.iter().map(|part| bracket(self.write(part))).collect::<Vec<_>>().join(" & ").into()
        } else {
            let has = |keywords: [&str; 2]| keywords.iter().any(|keyword| schema.contains_key(*keyword));
            let implied =
                (has(["properties", "additionalProperties"]).then_some("object"))
                    .or(has(["items", "prefixItems"]).then_some("array"));
            self.write_named(schema.get("type").and_then(Value::as_str).or(implied), schema)
        }
    }

    fn inline(&mut self, reference: &'a str) -> Type {
        let depth = self.open_references.iter().filter(|open| **open == reference).count();
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        let target = pointer.and_then(|pointer| self.root.pointer(&pointer));
        let Some(target) = target.filter(|_| depth < MAX_DEPTH_PER_TARGET && self.references < MAX_REFERENCES) else {
            return UNKNOWN.into();
        };
        self.references += 1;
        self.open_references.push(reference);
        let written = self.write(target);
        self.open_references.pop();
        written
    }

    fn write_named(&mut self, name: Option<&str>, schema: &'a Map<String, Value>) -> Type {
        match name {
            Some("integer") => "number".into(),
            Some(scalar @ ("string" | "number" | "boolean" | "null")) => scalar.into(),
            Some("array") => self.write_array(schema).into(),
            Some("object") => self.write_object(schema).into(),
            _ => UNKNOWN.into(),
        }
    }

    fn write_array(&mut self, schema: &'a Map<String, Value>) -> String {
        match schema.get("prefixItems").or(schema.get("items")) {
            Some(Value::Array(items)) => {
                format!("[{}]", items.iter().map(|item| self.write(item).text).collect::<Vec<_>>().join(", "))
            }
            Some(item) => format!("Array<{}>", self.write(item).text),
            None => "unknown[]".into(),
        }
    }

    fn write_object(&mut self, schema: &'a Map<String, Value>) -> String {
        let required = schema.get("required").and_then(Value::as_array);
        let required: std::collections::HashSet<_> = required.into_iter().flatten().filter_map(Value::as_str).collect();
        let mut properties: Vec<_> =
            schema.get("properties").and_then(Value::as_object).into_iter().flatten().collect();
        properties.sort_by_key(|(name, _)| *name);

        let mut lines = Vec::new();
        for (name, property) in &properties {
            let description = property.get("description").and_then(Value::as_str).unwrap_or_default();
            lines.extend(
                description.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| format!("// {line}")),
            );
            let key =
                if script_name(name) == **name { name.to_string() } else { Value::from(name.as_str()).to_string() };
            let optional = if required.contains(name.as_str()) { "" } else { "?" };
            lines.push(format!("{key}{optional}: {};", self.write(property).text));
        }
        match schema.get("additionalProperties") {
            Some(Value::Bool(false)) => {}
            Some(rest) => lines.push(format!("[key: string]: {};", self.write(rest).text)),
            None if properties.is_empty() => lines.push(format!("[key: string]: {UNKNOWN};")),
            None => {}
        }

        if lines.is_empty() {
            "{}".into()
        } else if lines.iter().any(|line| line.starts_with("//") || line.contains('\n')) {
            format!("{{\n  {}\n}}", lines.join("\n").replace('\n', "\n  "))
        } else {
            format!("{{ {} }}", lines.join(" "))
        }
    }
}

fn union(choices: impl Iterator<Item = Type>) -> Type {
    let mut choices: Vec<_> = choices.collect();
    if choices.len() < 2 {
        return choices.pop().unwrap_or_else(|| "never".into());
    }
    Type { text: choices.into_iter().map(|choice| choice.text).collect::<Vec<_>>().join(" | "), is_union: true }
}

//! An instruction with `{column}` placeholders, and finding the column that a person means.

#[derive(Debug, PartialEq)]
enum Part {
    Text(String),
    Column(usize),
}

pub struct Template(Vec<Part>);

/// The column of this name, or else the only one that differs just in letter case or spaces.
pub fn find_column(headers: &[String], name: &str) -> Result<Option<usize>, String> {
    if let Some(exact) = headers.iter().position(|header| header == name.trim()) {
        return Ok(Some(exact));
    }
    let loose = |text: &str| text.to_lowercase().replace(char::is_whitespace, "");
    match (0..headers.len()).filter(|at| loose(&headers[*at]) == loose(name)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        [first, second, ..] => Err(format!(
            "{name:?} could be the column {:?} or {:?}. Spell it exactly.",
            headers[first], headers[second]
        )),
    }
}

pub fn unknown_column(what: &str, headers: &[String]) -> String {
    format!(
        "{what} matches no column. The columns are: {}.",
        headers.iter().take(100).cloned().collect::<Vec<_>>().join(", ")
    )
}

impl Template {
    pub fn new(instruction: &str, headers: &[String]) -> Result<Self, String> {
        let column = |name: &str| match find_column(headers, name)? {
            None if looks_like_a_name(name) => Err(unknown_column(&format!("The placeholder {{{name}}}"), headers)
                + " For literal braces, write {{ and }}."),
            found => Ok(found),
        };
        split(instruction, column).map(Self)
    }

    /// The placeholders that must be columns.
    pub fn names(instruction: &str) -> Vec<String> {
        let mut names = Vec::new();
        let _ = split(instruction, |name| Ok(looks_like_a_name(name).then(|| names.push(name.to_owned())).map(|()| 0)));
        names
    }

    /// A value is put in once, and never looked at again.
    pub fn fill(&self, values: &[String]) -> String {
        let texts = self.0.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Column(at) => values.get(*at).map_or("", String::as_str),
        });
        texts.collect()
    }
}

fn looks_like_a_name(text: &str) -> bool {
    text.contains(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || " _-.()%$€£#/?".contains(c))
}

fn split(mut rest: &str, mut column: impl FnMut(&str) -> Result<Option<usize>, String>) -> Result<Vec<Part>, String> {
    let (mut parts, mut text) = (Vec::new(), String::new());
    // Braces that are open and are ours to leave alone, so that the end of `{"a":{"b":1}}` is not taken for an escape.
    let mut open = 0_usize;
    while let Some(at) = rest.find(['{', '}']) {
        text.push_str(&rest[..at]);
        let (brace, after) = rest[at..].split_at(1);
        rest = after;
        if after.starts_with(brace) && (brace == "{" || open == 0) {
            rest = &after[1..];
        } else if brace == "}" {
            open = open.saturating_sub(1);
        } else if let Some(end) = after.find(['{', '}']).filter(|end| after[*end..].starts_with('}'))
            && let Some(column) = column(&after[..end])?
        {
            parts.extend([Part::Text(std::mem::take(&mut text)), Part::Column(column)]);
            rest = &after[end + 1..];
            continue;
        } else {
            open += 1;
        }
        text.push_str(brace);
    }
    parts.push(Part::Text(text + rest));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_text_and_values_come_out_as_they_went_in(texts in prop::collection::vec("[a{}\" é]{0,6}", 1..4), value in "[a{}]{0,6}") {
            let escaped: Vec<_> = texts.iter().map(|text| text.replace('{', "{{").replace('}', "}}")).collect();
            let template = Template::new(&escaped.join("{ A }"), &["a".into()]).unwrap();
            prop_assert_eq!(template.fill(std::slice::from_ref(&value)), texts.join(&value));
        }
    }
}

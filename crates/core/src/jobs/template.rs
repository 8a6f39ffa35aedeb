//! An instruction with `{column}` placeholders.

use super::columns::Columns;

#[derive(Debug, PartialEq)]
enum Part {
    Text(String),
    Column(usize),
}

pub struct Template(Vec<Part>);

impl Template {
    pub fn new(instruction: &str, columns: &Columns) -> Result<Self, String> {
        let column = |name: &str| match columns.find(name)? {
            None if looks_like_a_name(name) => {
                Err(columns.unknown(&format!("The placeholder {{{name}}}")) + " For literal braces, write {{ and }}.")
            }
            found => Ok(found),
        };
        split(instruction, column).map(Self)
    }

    /// The placeholders in `instruction` that look like names, and so must match a column.
    pub fn names(instruction: &str) -> Vec<String> {
        let mut names = Vec::new();
        let _ = split(instruction, |name| Ok(looks_like_a_name(name).then(|| names.push(name.to_owned())).map(|()| 0)));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|part| if let Part::Column(at) = part { Some(*at) } else { None })
    }

    /// Fills in a row's values. Braces inside a value are not expanded. `None` if the text would be longer than
    /// `max_bytes`.
    pub fn fill(&self, values: &[String], max_bytes: usize) -> Option<String> {
        let texts = self.0.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Column(at) => values.get(*at).map_or("", String::as_str),
        });
        (texts.clone().map(str::len).sum::<usize>() <= max_bytes).then(|| texts.collect())
    }
}

fn looks_like_a_name(text: &str) -> bool {
    text.contains(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || " _-.()%$€£#/?".contains(c))
}

fn split(mut rest: &str, mut column: impl FnMut(&str) -> Result<Option<usize>, String>) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    let mut text = String::new();
    // Count the open literal braces, so that the `}}` at the end of `{"a":{"b":1}}` is not taken for an escape.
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
            let template = Template::new(&escaped.join("{ A }"), &Columns::new(&["a".into()])).unwrap();
            prop_assert_eq!(template.fill(std::slice::from_ref(&value), 100), Some(texts.join(&value)));
        }
    }
}

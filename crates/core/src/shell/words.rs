//! A word of a command, with its quoting removed where its value is known.

use serde::{Deserialize, Serialize};
use tree_sitter::Node;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Word {
    /// The word without its quoting. Expansions and patterns stay as they were written.
    pub text: String,
    /// Whether the command gets exactly `text`, with nothing for the shell to expand.
    pub literal: bool,
}

impl From<Word> for String {
    fn from(word: Word) -> Self {
        word.text
    }
}

impl From<String> for Word {
    /// The word counts as not literal, because the text alone does not say whether it was.
    fn from(text: String) -> Self {
        Self { text, literal: false }
    }
}

impl Word {
    /// Stands for arguments that a wrapper adds at run time.
    pub(super) const UNKNOWN: Self = Self { text: String::new(), literal: false };

    pub(crate) fn of(node: Node, script: &str) -> Self {
        let mut word = Self { text: String::new(), literal: true };
        word.push(node, script);
        word
    }

    fn push(&mut self, node: Node, script: &str) {
        let text = &script[node.byte_range()];
        let inside_quotes = || text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "command_name" | "concatenation" => {
                node.children(&mut node.walk()).for_each(|part| self.push(part, script));
                // Look for a brace expansion in the whole text, because the grammar splits `{a,b}` into several words.
                self.literal &= !(text.contains('{')
                    && (text.contains(',') || text.contains(".."))
                    && has_bare_brace(node, script));
            }
            "raw_string" => self.text.push_str(inside_quotes()),
            "string" => {
                self.literal &= node.named_children(&mut node.walk()).all(|part| part.kind() == "string_content");
                self.push_unescaped(inside_quotes(), |escaped| "$`\"\\\n".contains(escaped));
            }
            "word" | "number" | "variable_name" => {
                self.literal &=
                    text == "[" || !(text.contains(['*', '?', '[']) || (self.text.is_empty() && text.starts_with('~')));
                self.push_unescaped(text, |_| true);
            }
            _ => {
                self.literal &= !node.is_named() && text != "$";
                self.text.push_str(text);
            }
        }
    }

    fn push_unescaped(&mut self, text: &str, is_escapable: impl Fn(char) -> bool) {
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match characters.next_if(|next| character == '\\' && is_escapable(*next)) {
                Some('\n') => {}
                escaped => self.text.push(escaped.unwrap_or(character)),
            }
        }
    }
}

fn has_bare_brace(node: Node, script: &str) -> bool {
    node.children(&mut node.walk()).any(|part| part.kind() == "word" && script[part.byte_range()].contains('{'))
}

/// Quotes `text` as one word of a POSIX shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

//! Changes to a script's text that keep each line in its place, so that errors need no source map.

use std::borrow::Cow;
use std::cmp::Reverse;

use oxc_span::Span;

pub struct Edits<'a> {
    pub script: &'a str,
    /// Each span with the text that replaces it, which has no line break before the script's end.
    list: Vec<(Span, String)>,
}

impl<'a> Edits<'a> {
    pub fn new(script: &'a str) -> Self {
        Self { script, list: Vec::new() }
    }

    pub fn replace(&mut self, start: u32, end: u32, text: impl Into<String>) {
        self.list.push((Span::new(start, end), text.into()));
    }

    pub fn insert(&mut self, at: u32, text: impl Into<String>) {
        self.replace(at, at, text);
    }

    /// Inserts text before all else, also before what is already inserted at the start.
    pub fn prepend(&mut self, text: String) {
        self.list.insert(0, (Span::empty(0), text));
    }

    pub fn erase(&mut self, span: Span) {
        self.replace(span.start, span.end, "");
    }

    pub fn text(&self, start: u32, end: u32) -> &'a str {
        &self.script[start as usize..end as usize]
    }

    /// Whether the latest edit has erased the text that ends at `end`.
    pub fn has_just_erased(&self, end: u32) -> bool {
        self.list.last().is_some_and(|(span, text)| span.end == end && text.is_empty())
    }

    /// Returns the edited script. What is erased becomes spaces, which keeps most columns too.
    pub fn apply(mut self) -> Cow<'a, str> {
        if self.list.is_empty() {
            return self.script.into();
        }
        self.list.sort_by_key(|(span, _)| (span.start, !span.is_empty(), Reverse(span.end)));
        let mut edited = String::with_capacity(self.script.len() + 64);
        let mut cursor = 0;
        for (span, text) in &self.list {
            // An edit inside a span that has been replaced is void.
            if span.start < cursor {
                continue;
            }
            edited.extend([self.text(cursor, span.start), text]);
            let old = self.text(span.start, span.end).chars().enumerate();
            edited.extend(old.filter_map(|(column, character)| match character {
                '\n' | '\r' | '\u{2028}' | '\u{2029}' => Some(character),
                _ => (column >= text.len()).then_some(' '),
            }));
            cursor = span.end;
        }
        (edited + &self.script[cursor as usize..]).into()
    }
}

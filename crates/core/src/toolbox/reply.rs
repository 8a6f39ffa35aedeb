//! What a model gets back, within what its host lets through.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;
use wire::tokens::BYTES_PER_TOKEN;

use super::native::Answer;
use crate::cell::{DEFAULT_TOKENS, Item};
use crate::error::Error;
use crate::head_tail::{Ends, without_middle};

/// The size of one page of a long result, which is well within the token budget of one reply.
const PAGE_BYTES: usize = 32_000;
/// Room for a line that says what was left out, and how to get it.
const NOTE_BYTES: usize = 256;

/// What a model is told in answer to its call.
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ModelReply")]
pub struct Reply {
    pub items: Vec<Item>,
    pub is_error: bool,
}

/// The host's limit on all of a reply's texts, joined by line breaks. We cut to it ourselves, because the host would
/// keep only the start.
#[derive(Clone, Copy, Debug)]
pub struct ReplyLimit {
    bytes: usize,
    lines: usize,
}

#[derive(Default, Deserialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct ReplyOptions {
    /// For a host that cuts long replies itself. At least 1,024.
    max_reply_bytes: Option<usize>,
    /// At least 10.
    max_reply_lines: Option<usize>,
}

impl ReplyLimit {
    pub fn new(options: ReplyOptions) -> Self {
        let bytes = options.max_reply_bytes.unwrap_or(usize::MAX).max(1024);
        let lines = options.max_reply_lines.unwrap_or(usize::MAX).max(10);
        Self { bytes, lines }
    }

    pub(super) fn page_bytes(self) -> usize {
        PAGE_BYTES.min(self.bytes - NOTE_BYTES)
    }

    pub(super) fn page_lines(self) -> usize {
        self.lines - 2
    }

    /// How many tokens of a command's output fit in a reply, with room for its status line.
    pub(super) fn output_tokens(self) -> u64 {
        ((self.bytes - 2 * NOTE_BYTES) / (BYTES_PER_TOKEN + 1)) as u64
    }

    fn cut(self, text: &str) -> String {
        let bytes = (self.bytes - NOTE_BYTES) / 2;
        let breaks = self.page_lines() / 2 - 1;
        let ends = Ends::whole(text)
            .keep(bytes, bytes, char::len_utf8)
            .keep(breaks, breaks, |character| usize::from(character == '\n'));
        ends.around(&format!(
            "\n[… {} bytes omitted, to fit this host's limit. Ask for less at a time. …]\n",
            ends.omitted_bytes
        ))
    }
}

impl Reply {
    /// The cause of a failed call, which is the reply's last text. `None` if the call succeeded.
    pub(super) fn error(&self) -> Option<&str> {
        let last_text =
            self.items.iter().rev().find_map(|item| if let Item::Text { text } = item { Some(&**text) } else { None });
        self.is_error.then(|| last_text.unwrap_or_default())
    }

    /// Cuts the reply to `limit`, keeping its images and audio and both ends of its text.
    pub(super) fn within(mut self, limit: ReplyLimit) -> Self {
        let texts: Vec<_> = self
            .items
            .iter()
            .filter_map(|item| if let Item::Text { text } = item { Some(&**text) } else { None })
            .collect();
        let bytes = texts.iter().map(|text| text.len() + 1).sum::<usize>();
        let lines = || texts.iter().map(|text| memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1).sum::<usize>();
        if bytes > limit.bytes || (bytes > limit.lines && lines() > limit.lines) {
            let text = limit.cut(&texts.join("\n"));
            self.items.retain(|item| !matches!(item, Item::Text { .. }));
            self.items.insert(0, Item::text(text));
        }
        self
    }
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        let text = match answer {
            Answer::Image(url) => {
                return Self { items: vec![Item::Image { url, detail: "high".into() }], is_error: false };
            }
            Answer::Value(Value::String(text)) | Answer::Json(text) => text,
            Answer::Value(value) => value.to_string(),
        };
        Self { items: vec![Item::text(without_middle(text, DEFAULT_TOKENS))], is_error: false }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self { is_error: true, ..Answer::Value(error.message.into()).into() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_reply_fits_and_keeps_its_ends(texts in prop::collection::vec("[a汉😀\n]{0,300}", 1..5), lines in 10..200_usize) {
            let reply = Reply { items: texts.iter().cloned().map(Item::text).collect(), is_error: false };
            let as_text = |item| if let Item::Text { text } = item { text } else { String::new() };
            let fitted: Vec<_> = reply.within(ReplyLimit { bytes: 1024, lines }).items.into_iter().map(as_text).collect();
            let whole = texts.join("\n");
            let fitted = fitted.join("\n");
            prop_assert!(fitted.len() <= 1024 && fitted.split('\n').count() <= lines);
            let (head, rest) = fitted.split_once("\n[… ").unwrap_or((&fitted, ""));
            prop_assert!(whole.starts_with(head) && whole.ends_with(rest.split_once("…]\n").unwrap_or_default().1));
            prop_assert_eq!(whole.len() < 1024 && whole.split('\n').count() <= lines, whole == fitted);
        }
    }
}

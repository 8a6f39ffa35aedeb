//! Cuts output down for a model. The end of a log is where the errors are, so it is kept.

use wire::tokens::BYTES_PER_TOKEN;

use crate::head_tail::Excerpt;
use crate::json;

/// A budget this small has no room for a line about what is missing, and holds only a prefix.
const MAX_PREFIX_TOKENS: usize = 64;

pub const PREVIEW_CHARACTERS: usize = 12_000;
const PREVIEW_GAP: &str = "\n... output omitted; full text in artifact ...\n";

/// What fits in `tokens` once written as a JSON string, and how many bytes that leaves out.
pub fn fit(excerpt: Excerpt, tokens: usize) -> (String, u64) {
    let room = tokens.saturating_mul(BYTES_PER_TOKEN).saturating_sub(2);
    let prefix = excerpt.ends().keep(room, 0, json::character_bytes);
    if prefix.omitted_bytes == 0 {
        return (excerpt.head, 0);
    }
    if tokens <= MAX_PREFIX_TOKENS {
        return (prefix.head.into(), prefix.omitted_bytes);
    }
    let note = |omitted: u64| format!("\n[... {omitted} bytes omitted ...]\n");
    let room = room + 2 - json::string_bytes(&note(prefix.total_bytes()));
    let ends = excerpt.ends().keep(room / 2, room - room / 2, json::character_bytes);
    (ends.around(&note(ends.omitted_bytes)), ends.omitted_bytes)
}

/// Cuts the output to at most 12,000 characters. Also returns whether any were left out.
pub fn preview(excerpt: Excerpt) -> (String, bool) {
    if excerpt.gap == 0 && excerpt.head.chars().nth(PREVIEW_CHARACTERS).is_none() {
        return (excerpt.head, false);
    }
    let half = PREVIEW_CHARACTERS / 2;
    (excerpt.ends().keep(half, half - PREVIEW_GAP.len(), |_| 1).around(PREVIEW_GAP), true)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_json_string_fits_and_every_byte_is_shown_or_counted(text in "[a\"\\\\/\n\\x00\\x08\\x7f汉\u{2028}😀]{0,300}", tokens in 1..200_usize) {
            let json_bytes = |text: &str| serde_json::to_string(text).unwrap().len();
            let (output, omitted) = fit(Excerpt { head: text.clone(), ..Excerpt::default() }, tokens);
            prop_assert!(json_bytes(&output) <= tokens * 4);
            prop_assert_eq!(omitted == 0, json_bytes(&text) <= tokens * 4);
            let (start, end) = output.split_once(&format!("\n[... {omitted} bytes omitted ...]\n")).unwrap_or((&output, ""));
            prop_assert!(text.starts_with(start) && text.ends_with(end));
            prop_assert_eq!(start.len() + omitted as usize + end.len(), text.len());
            if tokens <= MAX_PREFIX_TOKENS && omitted > 0 {
                prop_assert!(json_bytes(&text[..text.ceil_char_boundary(output.len() + 1)]) > tokens * 4);
            }
        }
    }
}

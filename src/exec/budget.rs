//! Cuts output down for a model. The end of a log is where the errors are, so it is kept.

use super::unread::Excerpt;
use crate::tokens::BYTES_PER_TOKEN;

/// A budget this small has no room for a line about what is missing, and holds only a prefix.
const MAX_PREFIX_TOKENS: usize = 64;

const PREVIEW_CHARACTERS: usize = 12_000;
const PREVIEW_GAP: &str = "\n... output omitted; full text in artifact ...\n";

/// What fits in `tokens` once written as a JSON string, and how many bytes that leaves out.
pub fn fit(Excerpt { head, gap, tail }: Excerpt, tokens: usize) -> (String, u64) {
    let total = (head.len() + tail.len()) as u64 + gap;
    let room = tokens.saturating_mul(BYTES_PER_TOKEN).saturating_sub(2);
    let prefix = bytes_that_fit(head.chars(), room);
    if gap == 0 && prefix == head.len() {
        return (head, 0);
    }
    if tokens <= MAX_PREFIX_TOKENS {
        return (head[..prefix].into(), total - prefix as u64);
    }
    let line = |omitted: u64| format!("\n[... {omitted} bytes omitted ...]\n");
    let room = room - line(total).chars().map(json_cost).sum::<usize>();
    let (start, rest) = head.split_at(bytes_that_fit(head.chars(), room / 2));
    let rest = if gap == 0 { rest } else { &tail };
    let end = &rest[rest.len() - bytes_that_fit(rest.chars().rev(), room - room / 2)..];
    let omitted = total - (start.len() + end.len()) as u64;
    ([start, &line(omitted), end].concat(), omitted)
}

/// At most 12,000 characters, and whether any were left out.
pub fn preview(Excerpt { head, gap, tail }: Excerpt) -> (String, bool) {
    if gap == 0 && head.chars().nth(PREVIEW_CHARACTERS).is_none() {
        return (head, false);
    }
    let bytes =
        |characters: &mut dyn Iterator<Item = char>, count| characters.take(count).map(char::len_utf8).sum::<usize>();
    let rest = if gap == 0 { &head } else { &tail };
    let start = bytes(&mut head.chars(), PREVIEW_CHARACTERS / 2);
    let end = bytes(&mut rest.chars().rev(), PREVIEW_CHARACTERS / 2 - PREVIEW_GAP.len());
    ([&head[..start], PREVIEW_GAP, &rest[rest.len() - end..]].concat(), true)
}

fn bytes_that_fit(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
    let fits = |character: &char| room.checked_sub(json_cost(*character)).map(|left| room = left).is_some();
    characters.take_while(fits).map(char::len_utf8).sum()
}

fn json_cost(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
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

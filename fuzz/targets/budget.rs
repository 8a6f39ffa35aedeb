//! A cell's and a command's output fit their budgets, and keep their own start and end.
#![no_main]

use tack_core::cell::budget as cell_budget;
use tack_core::cell::output::Item;
use tack_core::exec::{budget as command_budget, plain_text};
use tack_core::head_tail::Buffer;
use wire::tokens;

const CAPACITY: usize = 256;

fn check_cell(texts: Vec<String>, error: Option<String>, tokens: usize) {
    let (items, fitted_error) =
        cell_budget::fit(texts.iter().cloned().map(Item::text).collect(), error.clone(), tokens);
    let fitted = Vec::from_iter(
        items.into_iter().filter_map(|item| if let Item::Text { text } = item { Some(text) } else { None }),
    );
    let mut spent = 0;
    for (whole, fitted) in
        [(texts.join("\n"), fitted.join("\n")), (error.unwrap_or_default(), fitted_error.unwrap_or_default())]
    {
        if whole.contains('…') {
            return;
        }
        let (head, rest) = fitted.split_once("\n[… ").unwrap_or((&fitted, ""));
        let tail = rest.split_once(" …]\n").map_or("", |(_, tail)| tail);
        assert!(whole.starts_with(head) && whole.ends_with(tail));
        spent += tokens::for_bytes(head.len() + tail.len());
    }
    assert!(spent <= tokens);
}

fn check_command(chunks: &[&[u8]], tokens: usize) {
    let mut unread = Buffer::new(CAPACITY);
    chunks.iter().for_each(|chunk| unread.push(chunk));
    let plain = plain_text::PlainText::default().convert(unread.peek(CAPACITY, true).into_excerpt());
    assert!(!plain.head.contains('\u{1b}') && !plain.tail.contains('\u{1b}'));
    for excerpt in [plain, unread.take(CAPACITY, true).into_excerpt().into_text()] {
        let whole = (excerpt.gap == 0).then(|| excerpt.head.clone());
        let (text, omitted) = command_budget::fit(excerpt, tokens);
        assert!(serde_json::to_string(&text).unwrap().len() <= tokens * tokens::BYTES_PER_TOKEN);
        assert!(omitted > 0 || whole == Some(text));
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<String>, Option<String>, Vec<&[u8]>)| {
    let (tokens, texts, error, chunks) = input;
    check_cell(texts, error, tokens.into());
    check_command(&chunks, usize::from(tokens).max(1));
});

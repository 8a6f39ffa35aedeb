//! No text breaks the parser, and a chunk that applies changes the number of lines by what it adds and removes.
#![no_main]

use tack_core::workspace::patch::edit;
use tack_core::workspace::patch::parse::{self, Action, Role, Step};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Stand for the grammar's lines, which a fuzzer would take long to spell.
const WORDS: [(char, &str); 6] = [
    ('\u{1}', "\n*** Update File: "),
    ('\u{2}', "\n*** Add File: "),
    ('\u{3}', "\n*** Delete File: "),
    ('\u{4}', "\n*** Move to: "),
    ('\u{5}', "\n*** End of File"),
    ('\u{6}', "\n*** Environment ID: "),
];

fn count_lines(bytes: &[u8]) -> isize {
    bytes.split_inclusive(|byte| *byte == b'\n').count() as isize
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut halves = bytes.splitn(2, |byte| *byte == 0);
    let text = String::from_utf8_lossy(halves.next().unwrap_or_default());
    let old = halves.next().unwrap_or_default();
    let body = WORDS.iter().fold(text.into_owned(), |text, (mark, word)| text.replace(*mark, word));
    let _ = (parse::parse(&body), parse::heredoc_body(&body));
    let text = format!("*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch");
    let Ok(patch) = parse::parse(&text) else {
        return;
    };
    for file in patch.files {
        let Action::Update { chunks, .. } = file.action else { continue };
        let Ok(new) = edit::apply(old, &chunks) else { continue };
        let lines = || chunks.iter().flat_map(|chunk| &chunk.lines);
        let count = |wanted| lines().filter(|step| step.role == wanted).count() as isize;
        // An empty line at the end of a block may be left out, and a byte-order mark is no line.
        if lines().all(|Step { text, .. }| !text.trim().is_empty() && !text.contains('\u{feff}')) {
            let mark = if old.starts_with(BOM) { BOM.len() } else { 0 };
            let change = count_lines(&new[mark..]) - count_lines(&old[mark..]);
            assert_eq!(change, count(Role::Added) - count(Role::Removed));
        }
    }
});

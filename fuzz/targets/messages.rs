//! Nothing that a worker sends breaks the host's decoding, or grows its output without bound.
#![no_main]

#[path = "../../src/cell/audio.rs"]
mod audio;
#[path = "../../src/cell/budget.rs"]
mod budget;
#[path = "../../src/bin/cell-worker/json_check.rs"]
mod json_check;
#[path = "../../src/cell/output.rs"]
mod output;
#[path = "../../src/tokens.rs"]
mod tokens;
#[path = "../../src/cell/wire.rs"]
mod wire;

use base64::Engine;
use output::{Item, Output};
use wire::FromWorker;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut rest, mut output) = (bytes, Output::default());
    while let Ok((message, after)) = postcard::take_from_bytes::<FromWorker>(rest) {
        match message {
            FromWorker::Text(text) => output.push_text(text),
            // So that a short input can fill the output.
            FromWorker::Notify(text) => output.push_text(&text.repeat(300_000 / text.len().max(1))),
            FromWorker::Image { url, detail } => output.push_image(url, detail),
            FromWorker::Audio(url) => output.push_audio(url),
            FromWorker::Call { input: json, .. } | FromWorker::Store { json, .. } => drop(json_check::check(json)),
            _ => {}
        }
        rest = after;
    }
    let recording = base64::engine::general_purpose::STANDARD.encode([b"RIFF\0\0\0\0WAVE", rest].concat());
    output.push_audio(&format!("data:audio/wav;base64,{recording}"));
    let (items, _) = output.into_items();
    let text_bytes = items.iter().map(|item| if let Item::Text(text) = item { text.len() } else { 0 });
    assert!(text_bytes.sum::<usize>() <= 1 << 20);
    budget::fit(items, None, bytes.len());
});

//! Nothing that a worker sends breaks the host's decoding, or grows its output without bound.
#![no_main]

use base64::Engine;
use tack_core::budget::Budget;
use tack_core::cell::budget;
use tack_core::cell::output::{Item, Output, Reader};
use wire::cell::FromWorker;
use wire::json_check;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rest = bytes;
    let mut output = Output::new(Reader::Model, &Budget::new(16 << 20));
    while let Ok((message, after)) = postcard::take_from_bytes::<FromWorker>(rest) {
        // A refusal for lack of budget is a right answer too.
        let _ = match message {
            FromWorker::Text(text) => output.push_text(text),
            // So that a short input can fill the output.
            FromWorker::Notify(text) => output.push_text(&text.repeat(300_000 / text.len().max(1))),
            FromWorker::Image { url, detail } => output.push_image(url.into(), detail),
            FromWorker::Audio(url) => output.push_audio(url.into()),
            FromWorker::MoreText(text) => output.continue_text(text),
            FromWorker::Call { input: json, .. } | FromWorker::Store { json, .. } => json_check::check(json).or(Ok(())),
            _ => Ok(()),
        };
        rest = after;
    }
    let recording = base64::engine::general_purpose::STANDARD.encode([b"RIFF\0\0\0\0WAVE", rest].concat());
    let _ = output.push_audio(format!("data:audio/wav;base64,{recording}"));
    let (items, _) = output.into_items();
    let text_bytes = items.iter().map(|item| if let Item::Text { text } = item { text.len() } else { 0 });
    assert!(text_bytes.sum::<usize>() <= 1 << 20);
    budget::fit(items, None, bytes.len());
});

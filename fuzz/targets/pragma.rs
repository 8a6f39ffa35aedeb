//! A script's code is the end of its source, and keeps its line numbers.
#![no_main]

use tack_core::cell::pragma;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for source in [text.to_owned(), format!("// @exec: {text}"), format!("// @exec: {{\"yield_time_ms\":{text}")] {
        if let Ok((_, code)) = pragma::split(&source) {
            assert!(source.ends_with(code) && !code.trim().is_empty());
            assert_eq!(code.matches('\n').count(), source.matches('\n').count());
        }
    }
});

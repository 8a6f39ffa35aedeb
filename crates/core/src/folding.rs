//! Compares names as a file system does that ignores letter case and Unicode normalisation, as macOS's does.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// The same text for all spellings of one name.
pub fn fold(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.nfd().default_case_fold().nfc().collect() }
}

/// Other spellings of `name`, to try on a file system. Some ignore only case, and some only normalisation.
pub fn other_spellings(name: &str) -> Vec<String> {
    let mut spellings = vec![name.to_lowercase(), name.to_uppercase()];
    if !name.is_ascii() {
        spellings.extend([name.nfc().collect(), name.nfd().collect()]);
    }
    spellings.retain(|other| other != name);
    spellings.truncate(if name.is_ascii() { 1 } else { usize::MAX });
    spellings
}

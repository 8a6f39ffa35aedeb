//! Compares names in the way of a file system that ignores letter case and Unicode normalisation, such as macOS's.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Folds case and normalisation, so that all spellings of one name give the same text.
pub fn fold(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.nfd().default_case_fold().nfc().collect() }
}

/// Other spellings of `name`, for probing a file system. Some file systems ignore only case, and some only
/// normalisation.
pub fn other_spellings(name: &str) -> Vec<String> {
    let mut spellings = vec![name.to_lowercase(), name.to_uppercase()];
    if !name.is_ascii() {
        spellings.extend([name.nfc().collect(), name.nfd().collect()]);
    }
    spellings.retain(|other| other != name);
    spellings.truncate(if name.is_ascii() { 1 } else { usize::MAX });
    spellings
}

//! The Markdown code fence that models put around a script or a patch.

/// If `text` is one fenced block and nothing else, returns the language that it names and the lines inside it.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (opening, rest) = text.trim().split_once('\n')?;
    let language = opening.trim_start_matches('`');
    let fence = &opening[..opening.len() - language.len()];
    let body = rest.strip_suffix(fence).filter(|_| fence.len() >= 3)?;
    Some((language.trim(), body.trim_end_matches([' ', '\t'])))
}

//! Re-indents a chunk's added lines when the patch and the file are indented differently, in the same way as its
//! matched lines differ.

use std::collections::HashMap;

use super::parse::{Role, Step};

/// How the indentation of some lines of the patch relates to that of the lines that they matched.
#[derive(Default)]
struct Moves<'a> {
    /// Maps an indentation in the patch to the one in the file. `None` if lines that are level in the patch are not
    /// level in the file.
    levels: HashMap<&'a [u8], Option<&'a [u8]>>,
    /// The shift that all lines share. The outer `None` means no line yet, and the inner one that they share none.
    shift: Option<Option<Shift<'a>>>,
    uses_tabs: bool,
    uses_spaces: bool,
}

/// A change of indentation: what the start of a line loses, and what it gains. One of the two is empty.
#[derive(Clone, Copy, PartialEq)]
struct Shift<'a> {
    removed: &'a [u8],
    added: &'a [u8],
}

impl<'a> Moves<'a> {
    fn add(&mut self, patch_line: &'a str, file_line: &'a [u8]) {
        if patch_line.trim().is_empty() {
            return;
        }
        let from = indentation(patch_line.trim_start_matches('\u{feff}').as_bytes());
        let to = indentation(file_line);
        self.levels.entry(from).or_insert(Some(to)).take_if(|known| *known != to);
        let gained = to.strip_suffix(from).map(|added| Shift { removed: b"", added });
        let shift = gained.or(from.strip_suffix(to).map(|removed| Shift { removed, added: b"" }));
        self.shift.get_or_insert(shift).take_if(|known| Some(*known) != shift);
        self.uses_tabs |= to.contains(&b'\t');
        self.uses_spaces |= to.contains(&b' ');
    }

    fn level_of(&self, from: &[u8]) -> Option<Vec<u8>> {
        self.levels.get(from).copied().flatten().map(<[u8]>::to_vec)
    }

    fn shifted(&self, from: &[u8]) -> Option<Vec<u8>> {
        let Shift { removed, added } = self.shift??;
        // A shift of one space is more likely a context line's forgotten prefix, so it is not applied to the added
        // lines.
        if [removed, added].contains(&&b" "[..]) {
            return None;
        }
        let to = [added, from.strip_prefix(removed)?].concat();
        let is_mixed = to.contains(&b'\t') && to.contains(&b' ');
        (!is_mixed || (self.uses_tabs && self.uses_spaces)).then_some(to)
    }
}

pub fn indentation(line: &[u8]) -> &[u8] {
    &line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]
}

/// The indentation that each added line gets in the file, in order. `matched` has the file's lines from the chunk's
/// start. The list is empty if the lines stay as they are, and `None` if a line's indentation is unclear.
pub fn of_block(steps: &[Step], matched: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let pairs = || steps.iter().filter(|step| step.role != Role::Added).zip(matched);
    let has_moved = |(step, line): (&Step, &&[u8])| {
        let text = step.text.trim_start_matches('\u{feff}');
        !text.trim().is_empty() && indentation(text.as_bytes()) != indentation(line)
    };
    if !pairs().any(has_moved) {
        return Some(Vec::new());
    }
    let mut all = Moves::default();
    pairs().for_each(|(step, line)| all.add(step.text, line));

    let mut rest = matched;
    let mut previous = None;
    let mut levels = Vec::new();
    for run in steps.chunk_by(|one, next| (one.role == Role::Context) == (next.role == Role::Context)) {
        let (added, others): (Vec<&Step>, Vec<_>) = run.iter().partition(|step| step.role == Role::Added);
        let own_lines;
        (own_lines, rest) = rest.split_at(others.len());
        // The lines that an added line replaces are the best guide to its indentation, so they are tried first.
        let mut replaced = Moves::default();
        others.iter().zip(own_lines).for_each(|(step, line)| replaced.add(step.text, line));
        let mut is_first = true;
        for Step { text, .. } in added {
            let from = indentation(text.as_bytes());
            if text.trim().is_empty() {
                levels.push(from.into());
                continue;
            }
            // The first line sets the depth of those after it. If no matched line is level with it, the model may have
            // got it right and the others wrong, so its new depth has to make sense in the file.
            let is_first = std::mem::take(&mut is_first);
            let is_likely =
                |level: &Vec<u8>| !is_first || (replaced.shift.is_none() && can_follow(previous, level, rest));
            levels.push(
                replaced
                    .level_of(from)
                    .or_else(|| all.level_of(from))
                    .or_else(|| all.shifted(from).filter(is_likely))?,
            );
        }
        previous = own_lines.iter().copied().rfind(|line| !line.trim_ascii().is_empty()).or(previous);
    }
    Some(levels)
}

/// Whether a line at `level` makes sense between the file's `previous` line and those `below`.
fn can_follow(previous: Option<&[u8]>, level: &[u8], below: &[&[u8]]) -> bool {
    let next = below.iter().find(|line| !line.trim_ascii().is_empty()).map_or(&[][..], |line| indentation(line));
    let Some(previous) = previous else { return level.len() <= next.len() };
    let depth = indentation(previous).len();
    if next.len() > depth {
        return level == next;
    }
    level.len() <= depth || matches!(previous.trim_ascii_end().last(), Some(b':' | b'{' | b'(' | b'['))
}

/// Like [`of_block`], for lines that go right after their anchor. `matched` starts with the anchor's line.
///
/// An anchor is often written without its indentation while the added lines have theirs. So they are re-indented only
/// if that puts the first of them level with the anchor or with the next line. If they would also fit as they are,
/// their indentation is unclear.
pub fn of_insertion(anchor: &str, steps: &[Step], matched: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let own = indentation(matched[0]);
    let written = indentation(anchor.as_bytes());
    let first = steps.iter().find(|step| !step.text.trim().is_empty());
    let Some(first) = first.filter(|_| written != own).map(|step| indentation(step.text.as_bytes())) else {
        return Some(Vec::new());
    };
    let next = matched[1..].iter().find(|line| !line.trim_ascii().is_empty()).map_or(own, |line| indentation(line));
    let fits = |level: &[u8]| level == next || (level == own && next.len() <= own.len());
    let with_anchor: Vec<_> =
        [Step { role: Role::Context, text: anchor }].into_iter().chain(steps.iter().copied()).collect();
    let first_fits = |levels: &Vec<Vec<u8>>| {
        steps.iter().zip(levels).find(|(step, _)| !step.text.trim().is_empty()).is_some_and(|(_, level)| fits(level))
    };
    let moved = of_block(&with_anchor, matched).filter(first_fits);
    let can_stay = written.is_empty() && (fits(first) || first.len() > own.len());
    match moved {
        None => can_stay.then(Vec::new),
        Some(levels) => (!can_stay).then_some(levels),
    }
}

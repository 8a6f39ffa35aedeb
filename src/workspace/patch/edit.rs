//! Applies an update's chunks to a file's bytes. Every byte that the patch does not touch stays.

use super::matching::{Finder, Place};
use super::parse::{Chunk, Role, quoted};

const BOM: &[u8] = b"\xEF\xBB\xBF";
const MAX_LINES_SHOWN: usize = 12;
const MAX_BLANKS_DROPPED: usize = 3;

/// `Err` says which chunk missed, and shows where it nearly matched.
pub fn apply(old: &[u8], chunks: &[Chunk]) -> Result<Vec<u8>, String> {
    if old.starts_with(b"\xFF\xFE") || old.starts_with(b"\xFE\xFF") {
        return Err("the file is UTF-16, which a patch cannot edit.".into());
    }
    let (bom, text) = old.split_at(if old.starts_with(BOM) { BOM.len() } else { 0 });
    let raw: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let lines: Vec<&[u8]> =
        raw.iter().map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)).collect();
    let ending: &[u8] = if raw.first().is_some_and(|line| line.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" };
    let mentioned = chunks.iter().flat_map(|chunk| block_of(&chunk.lines).into_iter().chain(chunk.anchor.as_deref()));
    let file = File { finder: Finder::new(&lines, mentioned.collect()), lines: &lines };

    let mut new = Vec::with_capacity(old.len() + 1024);
    new.extend(bom);
    let add = |new: &mut Vec<u8>, line: &str| {
        if new.len() > bom.len() && !new.ends_with(b"\n") {
            new.extend(ending);
        }
        let line = if *new == BOM { line.trim_start_matches('\u{feff}') } else { line };
        new.extend(line.as_bytes().iter().chain(ending));
    };
    let mut appended = Vec::new();
    let mut cursor = 0;
    for chunk in chunks {
        let (start, steps) = file.locate(chunk, cursor)?;
        let Some(start) = start else {
            appended.extend(steps);
            continue;
        };
        raw[cursor..start].iter().for_each(|line| new.extend(*line));
        cursor = start;
        for (role, line) in steps {
            match role {
                Role::Context => new.extend(raw[cursor]),
                Role::Added => add(&mut new, line),
                Role::Removed => {}
            }
            cursor += usize::from(*role != Role::Added);
        }
    }
    raw[cursor..].iter().for_each(|line| new.extend(*line));
    appended.into_iter().for_each(|(_, line)| add(&mut new, line));
    Ok(new)
}

type Step = (Role, String);

fn block_of(steps: &[Step]) -> Vec<&str> {
    let texts = steps.iter().filter(|(role, _)| *role != Role::Added).map(|(_, line)| line);
    texts.map(|line| line.trim_start_matches('\u{feff}')).collect()
}

fn ambiguous(chunk: &Chunk, starts: &[usize]) -> String {
    let places = starts.iter().map(|start| (start + 1).to_string()).collect::<Vec<_>>().join(", ");
    let number = chunk.number;
    format!(
        "the chunk at patch line {number} matches only loosely, and in several places (lines {places}). Copy the lines exactly, or add context."
    )
}

struct File<'a> {
    lines: &'a [&'a [u8]],
    finder: Finder<'a>,
}

impl File<'_> {
    /// The line at which the chunk starts, or `None` to append it, and the part of it that applies.
    fn locate<'c>(&self, chunk: &'c Chunk, mut cursor: usize) -> Result<(Option<usize>, Vec<&'c Step>), String> {
        if let Some(anchor) = &chunk.anchor {
            cursor = 1 + match self.finder.find(&[anchor], cursor) {
                Some(Place::At(line)) => line,
                // With no block to confirm it, the anchor alone decides where the lines go.
                Some(Place::Ambiguous(lines)) if block_of(&chunk.lines).len() == chunk.blanks_at_end => {
                    return Err(ambiguous(chunk, &lines));
                }
                Some(Place::Ambiguous(lines)) => lines[0],
                None if anchor.starts_with('-') && anchor.contains(" +") && anchor.contains("@@") => {
                    return Err(format!("patch line {} has line numbers. Write a bare @@ there.", chunk.number));
                }
                None => return Err(self.miss(chunk, "the anchor", &[anchor], cursor)),
            };
        }
        let mut steps: Vec<_> = chunk.lines.iter().collect();
        let mut block = block_of(&chunk.lines);
        // Blank lines that only set one file of the patch off from the next must not tie an insertion to a blank line.
        if block.len() == chunk.blanks_at_end && block.len() < steps.len() {
            steps.truncate(steps.len() - std::mem::take(&mut block).len());
        }
        loop {
            if block.is_empty() {
                return Ok((Some(cursor).filter(|_| chunk.anchor.is_some() && !chunk.at_end), steps));
            }
            let from = if chunk.at_end { cursor.max(self.lines.len().saturating_sub(block.len())) } else { cursor };
            match self.finder.find(&block, from) {
                Some(Place::At(start)) => return Ok((Some(start), steps)),
                Some(Place::Ambiguous(starts)) => return Err(ambiguous(chunk, &starts)),
                // An empty last line often stands for the file's final line break.
                None if block.last() == Some(&"") && steps.len() + MAX_BLANKS_DROPPED > chunk.lines.len() => {
                    block.pop();
                    let dropped = steps.iter().rposition(|(role, _)| *role != Role::Added).map(|at| steps.remove(at).0);
                    steps.pop_if(|(role, line)| {
                        dropped == Some(Role::Removed) && *role == Role::Added && line.is_empty()
                    });
                }
                None => {
                    let what = if chunk.at_end { "these lines, at the end of the file" } else { "these lines" };
                    return Err(self.miss(chunk, what, &block, cursor));
                }
            }
        }
    }

    fn miss(&self, chunk: &Chunk, what: &str, block: &[&str], cursor: usize) -> String {
        let mut message = format!("the chunk at patch line {} does not match. Could not find {what}:", chunk.number);
        message.extend(block.iter().take(MAX_LINES_SHOWN).map(|line| format!("\n  {}", quoted(line))));
        let Some(start) = self.finder.closest(block) else { return message };
        let order = if start < cursor {
            ", before the previous chunk or the anchor; chunks must be in the file's order"
        } else {
            ""
        };
        message += &format!("\nThe closest place is line {}{order}:", start + 1);
        let found = (start + 1..).zip(self.lines[start..].iter().map(|line| String::from_utf8_lossy(line))).zip(block);
        // In a long block, start near the first line that differs.
        let agreeing = found.clone().take_while(|((_, line), wanted)| line.trim() == wanted.trim()).count();
        let shown = found.skip(agreeing.saturating_sub(MAX_LINES_SHOWN / 2)).take(MAX_LINES_SHOWN);
        message.extend(shown.map(|((number, line), _)| format!("\n  {number}: {}", quoted(&line))));
        message
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::parse::{Action, parse};
    use super::*;

    /// A patch with `context` lines around each change, as a diff tool would write it.
    fn write_patch(steps: &[(Role, String)], context: usize) -> String {
        let is_near_change = |at: usize| {
            steps[at.saturating_sub(context)..steps.len().min(at + context + 1)]
                .iter()
                .any(|(role, _)| *role != Role::Context)
        };
        let mut patch = String::from("*** Begin Patch\n*** Update File: f\n");
        for (at, (role, line)) in steps.iter().enumerate().filter(|(at, _)| is_near_change(*at)) {
            let opening = if at == 0 || !is_near_change(at - 1) { "@@\n" } else { "" };
            patch += &format!("{opening}{}{line}\n", [" ", "-", "+"][*role as usize]);
        }
        patch + "*** End Patch\n"
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_patch_made_from_a_random_edit_reproduces_it(
            lines in prop::collection::vec((0..8_usize, "[ \t]{0,2}(\\*\\*\\* End Patch|@@|[-+a汉]{0,3})"), 1..40),
            context in 1..4_usize,
            ending in "\r?\n",
            patch_ending in "\r?\n",
        ) {
            let role = |pick: usize| *[Role::Removed, Role::Added].get(pick).unwrap_or(&Role::Context);
            let mut steps = vec![(Role::Context, "first".to_owned()), (Role::Added, "new".to_owned())];
            steps.extend(lines.iter().enumerate().map(|(number, (pick, text))| (role(*pick), format!("{text}{number}"))));
            let without = |left_out| steps.iter().filter(|(role, _)| *role != left_out).map(|(_, line)| format!("{line}{ending}")).collect::<String>();

            let patch = parse(&write_patch(&steps, context).replace('\n', &patch_ending)).unwrap();
            let Action::Update { chunks, .. } = &patch.files[0].action else { panic!() };
            let new = apply(without(Role::Added).as_bytes(), chunks).unwrap();
            prop_assert_eq!(String::from_utf8(new).unwrap(), without(Role::Removed));
        }

        #[test]
        fn no_mix_of_patch_lines_panics(
            lines in prop::collection::vec(prop::sample::select(vec![
                "@@", "@@ a", " a", "-a", "+b", "", "-", "+", " é", "*** End of File", "*** Move to: g", "*** Add File: h", "x",
            ]), 0..10),
            old in "[aé\r\n ]{0,12}",
        ) {
            let files = parse(&format!("*** Begin Patch\n*** Update File: f\n{}\n*** End Patch", lines.join("\n"))).map(|patch| patch.files);
            match files.as_deref() {
                Ok([file, ..]) => {
                    let Action::Update { chunks, .. } = &file.action else { panic!() };
                    prop_assert!(apply(old.as_bytes(), chunks).map_or_else(|miss| miss.contains("patch line"), |new| str::from_utf8(&new).is_ok()));
                }
                other => prop_assert!(other.unwrap_err().message.contains("line ")),
            }
        }
    }
}

//! Applies an update's chunks to a file's bytes. Every byte that the patch does not touch stays.

use super::indentation::{self, indentation};
use super::matching::without_ending;
use super::parse::{Chunk, Role, quoted};
use super::placement::{Place, Placed, place_all};

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Returns the file's new bytes. `Err` says which chunk cannot be applied, and why.
pub fn apply(old: &[u8], chunks: &[Chunk]) -> Result<Vec<u8>, String> {
    if chunks.is_empty() {
        return Ok(old.into());
    }
    if old.starts_with(b"\xFF\xFE") || old.starts_with(b"\xFE\xFF") {
        return Err("the file is UTF-16, which a patch cannot edit.".into());
    }
    let (bom, text) = old.split_at(if old.starts_with(BOM) { BOM.len() } else { 0 });
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let ending: &[u8] = if lines.first().is_some_and(|line| line.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" };
    let mut placed = place_all(&lines, chunks)?;
    placed.sort_by_key(|placed| matches!(placed.place, Place::End));

    let mut new = Vec::with_capacity(old.len() + 1024);
    new.extend(bom);
    let mut cursor = 0;
    for Placed { chunk, steps, place } in placed {
        let (start, levels) = match place {
            Place::At(start) => (start, indentation::of_block(&steps, &lines[start..])),
            Place::After(anchor) => {
                (anchor + 1, indentation::of_insertion(chunk.anchor.unwrap_or_default(), &steps, &lines[anchor..]))
            }
            Place::Before(start) => (start, Some(Vec::new())),
            Place::End => (lines.len(), Some(Vec::new())),
        };
        let mut levels = levels.ok_or_else(|| unclear_indentation(chunk, place, &lines))?.into_iter();
        lines[cursor..start].iter().for_each(|line| new.extend(*line));
        cursor = start;
        for step in steps {
            match step.role {
                Role::Context => new.extend(lines[cursor]),
                Role::Removed => {}
                Role::Added => {
                    if new.len() > bom.len() && !new.ends_with(b"\n") {
                        new.extend(ending);
                    }
                    let line = if new == BOM { step.text.trim_start_matches('\u{feff}') } else { step.text }.as_bytes();
                    let (own, rest) = line.split_at(indentation(line).len());
                    new.extend([levels.next().as_deref().unwrap_or(own), rest, ending].concat());
                }
            }
            cursor += usize::from(step.role != Role::Added);
        }
        if chunk.lacks_last_break && cursor == lines.len() && new.ends_with(ending) {
            new.truncate(new.len() - ending.len());
        }
    }
    lines[cursor..].iter().for_each(|line| new.extend(*line));
    Ok(new)
}

fn unclear_indentation(chunk: &Chunk, place: Place, lines: &[&[u8]]) -> String {
    let (Place::At(start) | Place::After(start)) = place else { return String::new() };
    let mut message = format!(
        "the chunk at patch line {} is indented differently from the file, and it is not clear how deep its added lines \
         go. Send it again with the file's own indentation:",
        chunk.number
    );
    let shown = (start + 1..).zip(&lines[start..]).take(chunk.lines.len().clamp(2, 12));
    message.extend(
        shown.map(|(number, line)| format!("\n  {number}: {}", quoted(&String::from_utf8_lossy(without_ending(line))))),
    );
    message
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

            let text = write_patch(&steps, context).replace('\n', &patch_ending);
            let patch = parse(&text).unwrap();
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
            let text = format!("*** Begin Patch\n*** Update File: f\n{}\n*** End Patch", lines.join("\n"));
            let files = parse(&text).map(|patch| patch.files);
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

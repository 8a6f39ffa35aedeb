//! Decides where each chunk of an update goes. If the chunks fit the file in more than one way, the update is refused.
//!
//! Each chunk is placed as early as the ones before it allow, and then as late as the ones after it allow. Every
//! possible placement lies between those two, so it is unique if they agree.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::indentation::indentation;
use super::matching::{Finder, Needle, PASSES};
use super::parse::{Chunk, Role, Step, quoted};

const MAX_LINES_SHOWN: usize = 12;
const MAX_PLACES_NAMED: usize = 5;
const MAX_BLANKS_DROPPED: usize = 3;
/// A line that starts like this, at the depth of a block's opening line, continues or closes that block.
const CONTINUATIONS: [&[u8]; 17] = [
    b"{",
    b"}",
    b")",
    b"]",
    b"else",
    b"elif ",
    b"except",
    b"finally",
    b"catch",
    b"where",
    b"case ",
    b"default:",
    b"public:",
    b"private:",
    b"protected:",
    b"end\n",
    b"end\r",
];

pub struct Placed<'a> {
    pub chunk: &'a Chunk<'a>,
    /// The chunk's lines, without the blank ones at its end that stand for no line of the file.
    pub steps: Vec<Step<'a>>,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// The line of the file that the chunk's first context or removed line matches.
    At(usize),
    /// The chunk has only added lines, which go after this line: its anchor.
    After(usize),
    /// The chunk has only added lines, which a unified diff puts before this line.
    Before(usize),
    End,
}

/// Finds each chunk's place in the file. `Err` says which chunk has no place or several, and shows where.
pub fn place_all<'a>(file: &'a [&'a [u8]], chunks: &'a [Chunk<'a>]) -> Result<Vec<Placed<'a>>, String> {
    let mentioned = chunks.iter().flat_map(|chunk| {
        block_of(&chunk.lines).into_iter().chain(chunk.anchor).chain(chunk.outer_anchors.iter().copied())
    });
    let finder = Finder::new(file, mentioned.collect());
    let placed = Placer { file, finder: &finder, anchors: HashMap::new() }.place_all(chunks);
    if finder.has_given_up() {
        return Err("its lines repeat too often to place these chunks in a bounded time. Send a smaller patch.".into());
    }
    placed
}

/// A chunk's context and removed lines, which must be in the file.
fn block_of<'a>(steps: &[Step<'a>]) -> Vec<&'a str> {
    steps.iter().filter(|step| step.role != Role::Added).map(|step| step.text.trim_start_matches('\u{feff}')).collect()
}

/// The places where one chunk fits, if the other chunks are not considered.
struct Fit<'f> {
    needle: Needle<'f>,
    starts: Range<usize>,
    /// If set, the chunk must be in the block that one of these lines opens.
    anchors: Option<Rc<Anchors>>,
    /// How many of the needle's lines come before the first change.
    leading_context: usize,
    /// Whether the first change adds a line, so that it is between two lines of the file and not on one.
    adds_first: bool,
}

impl Fit<'_> {
    fn within(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        let range = range.start.max(self.starts.start)..range.end.min(self.starts.end);
        let is_in_block = |start: &usize| self.anchors.as_ref().is_none_or(|anchors| self.is_under(anchors, *start));
        self.needle.starts(range).filter(is_in_block)
    }

    /// Whether the chunk's first change, or some of the context before that, is in the block of an anchor.
    fn is_under(&self, anchors: &Anchors, start: usize) -> bool {
        let first_change = start + self.leading_context;
        let count_above =
            anchors.lines.partition_point(|anchor| *anchor <= first_change.min(start + self.needle.len() - 1));
        let Some(nearest) = count_above.checked_sub(1) else { return false };
        let end = anchors.reach[nearest];
        let is_next_to_a_plain_line = first_change == end && end == anchors.lines[nearest] + 1;
        start < end || (first_change == end && self.adds_first) || is_next_to_a_plain_line
    }

    /// Narrows the fit to the line that a unified diff states, if the chunk is there. A number that is off is ignored.
    fn at_stated_start(self, chunk: &Chunk) -> Self {
        match chunk.stated_start.and_then(|start| self.within(start..start + 1).next()) {
            Some(start) => Self { starts: start..start + 1, ..self },
            None => self,
        }
    }

    fn exists(&self) -> bool {
        self.within(0..usize::MAX).next().is_some()
    }
}

/// The lines of the file that match one anchor, which is the text after a chunk's `@@`. Never empty.
struct Anchors {
    lines: Vec<usize>,
    /// For each of `lines`: the furthest end of its own block and of the earlier lines' blocks.
    reach: Vec<usize>,
    /// Whether none of the lines opens a block, so that the anchor only has to be above the change.
    are_plain_lines: bool,
}

impl Anchors {
    fn enclose(&self, line: usize) -> bool {
        let nearest = self.lines.partition_point(|anchor| *anchor < line).checked_sub(1);
        nearest.is_some_and(|nearest| self.are_plain_lines || line < self.reach[nearest])
    }
}

struct Placer<'a, 'f> {
    file: &'a [&'a [u8]],
    finder: &'f Finder<'a>,
    /// What each stack of anchors matches, outermost anchor first.
    anchors: HashMap<Vec<&'a str>, Rc<Anchors>>,
}

impl<'a, 'f> Placer<'a, 'f> {
    fn place_all(&mut self, chunks: &'a [Chunk<'a>]) -> Result<Vec<Placed<'a>>, String> {
        let mut placed = Vec::with_capacity(chunks.len());
        let mut earliest = Vec::with_capacity(chunks.len());
        let mut cursor = 0;
        for chunk in chunks {
            let (steps, fit) = self.fit(chunk)?;
            let Some(fit) = fit else {
                let place = match chunk.stated_start.filter(|_| !chunk.at_end) {
                    Some(start) if (cursor..=self.file.len()).contains(&start) => {
                        cursor = start;
                        Place::Before(start)
                    }
                    Some(_) => {
                        return Err(format!(
                            "the chunk at patch line {} has a line number that does not fit. Add context lines.",
                            chunk.number
                        ));
                    }
                    None => Place::End,
                };
                placed.push(Placed { chunk, steps, place });
                continue;
            };
            let fit = fit.at_stated_start(chunk);
            let Some(start) = fit.within(cursor..usize::MAX).next() else { return Err(out_of_order(chunk, &fit)) };
            cursor = start + fit.needle.len();
            let is_insertion = steps.iter().all(|step| step.role == Role::Added);
            earliest.push((placed.len(), start, fit));
            placed.push(Placed {
                chunk,
                steps,
                place: if is_insertion { Place::After(start) } else { Place::At(start) },
            });
        }

        let mut first_ambiguous = None;
        let mut end = self.file.len();
        for (index, start, fit) in earliest.iter().rev() {
            let latest = fit.within(*start..end + 1 - fit.needle.len()).next_back().unwrap_or(*start);
            // A chunk with only context lines changes nothing, so it may fit in several places.
            if latest != *start && placed[*index].steps.iter().any(|step| step.role != Role::Context) {
                first_ambiguous = Some((placed[*index].chunk, fit, *start..latest + 1));
            }
            end = latest;
        }
        match first_ambiguous {
            Some((chunk, fit, starts)) => Err(ambiguous(chunk, fit.within(starts))),
            None => Ok(placed),
        }
    }

    /// The chunk's lines that apply, and where they fit. The fit is `None` for a chunk that is appended to the file.
    fn fit(&mut self, chunk: &'a Chunk<'a>) -> Result<(Vec<Step<'a>>, Option<Fit<'f>>), String> {
        let stack: Vec<_> = chunk.outer_anchors.iter().copied().chain(chunk.anchor).collect();
        let anchors = self.find_anchors(chunk, &stack)?;
        // Ignore empty lines without a prefix at the chunk's end: they may only separate it from the next part of the
        // patch.
        let blanks = if chunk.blanks_at_end < chunk.lines.len() { chunk.blanks_at_end } else { 0 };
        let mut steps = chunk.lines[..chunk.lines.len() - blanks].to_vec();
        let mut block = block_of(&steps);
        let mut at_end = chunk.at_end;
        for _ in 0..=MAX_BLANKS_DROPPED {
            if block.is_empty() {
                let needle = chunk
                    .anchor
                    .filter(|_| !at_end && !steps.is_empty())
                    .and_then(|anchor| self.finder.needle(&[anchor], PASSES - 1));
                return Ok((
                    steps,
                    needle.map(|needle| Fit {
                        needle,
                        starts: 0..usize::MAX,
                        anchors: anchors.filter(|_| stack.len() > 1),
                        leading_context: 1,
                        adds_first: true,
                    }),
                ));
            }
            if let Some(fit) = self.fit_block(&block, &steps, at_end, anchors.clone()) {
                return Ok((steps, Some(fit)));
            }
            if block.pop_if(|line| line.is_empty()).is_none() {
                break;
            }
            // An empty last line often stands for the file's final line break, so try again without it. The rest must
            // then be at the file's end, unless the empty line was context with nothing after it.
            at_end |= steps.last().is_some_and(|step| step.role != Role::Context);
            let dropped = steps.iter().rposition(|step| step.role != Role::Added).map(|at| steps.remove(at).role);
            steps.pop_if(|step| dropped == Some(Role::Removed) && step.role == Role::Added && step.text.is_empty());
        }
        let steps = &chunk.lines[..chunk.lines.len() - blanks];
        let block = block_of(steps);
        if let Some(fit) = anchors.and_then(|_| self.fit_block(&block, steps, chunk.at_end, None)) {
            return Err(outside_the_anchor(chunk, &fit));
        }
        Err(self.miss(chunk, if chunk.at_end { "these lines, at the end of the file" } else { "these lines" }, &block))
    }

    /// Where the block fits, in the strictest pass of matching that finds it.
    fn fit_block(&self, block: &[&str], steps: &[Step], at_end: bool, anchors: Option<Rc<Anchors>>) -> Option<Fit<'f>> {
        let leading_context = steps.iter().take_while(|step| step.role == Role::Context).count();
        let adds_first = steps.get(leading_context).is_some_and(|step| step.role == Role::Added);
        let strictest = |starts: Range<usize>, anchors: Option<&Rc<Anchors>>| {
            let needles = (0..PASSES).filter_map(|pass| self.finder.needle(block, pass));
            let fit =
                |needle| Fit { needle, starts: starts.clone(), anchors: anchors.cloned(), leading_context, adds_first };
            needles.map(fit).find(Fit::exists)
        };
        let first = if at_end { self.file.len().checked_sub(block.len())? } else { 0 };
        let Some(anchors) = anchors else { return strictest(first..usize::MAX, None) };
        // The anchor may be one of the context lines.
        let first = first.max(anchors.lines[0].saturating_sub(leading_context.min(block.len() - 1)));
        let last = anchors.reach[anchors.reach.len() - 1];
        let anywhere_below = || strictest(first..usize::MAX, None).filter(|_| anchors.are_plain_lines);
        strictest(first..last + 1, Some(&anchors)).or_else(anywhere_below)
    }

    /// Finds the lines that match the last anchor of `stack`, within the blocks of the others. Only the loosest pass is used,
    /// because an anchor is often written without its indentation.
    fn find_anchors(&mut self, chunk: &Chunk, stack: &[&'a str]) -> Result<Option<Rc<Anchors>>, String> {
        let Some((&anchor, outer)) = stack.split_last() else { return Ok(None) };
        if let Some(known) = self.anchors.get(stack) {
            return Ok(Some(known.clone()));
        }
        let outer = self.find_anchors(chunk, outer)?;
        let needle =
            self.finder.needle(&[anchor], PASSES - 1).ok_or_else(|| self.miss(chunk, "the anchor", &[anchor]))?;
        let is_enclosed = |line: &usize| outer.as_ref().is_none_or(|outer| outer.enclose(*line));
        let lines: Vec<_> = needle.starts(0..usize::MAX).filter(is_enclosed).collect();
        if lines.is_empty() {
            return Err(self.miss(chunk, "this anchor under the one above it", &[anchor]));
        }
        let mut anchors = Anchors { lines, reach: Vec::new(), are_plain_lines: true };
        for line in &anchors.lines {
            let end = self.block_end(*line);
            let body = &self.file[line + 1..end];
            let is_deeper = |other: &&[u8]| {
                !other.trim_ascii().is_empty() && indentation(other).len() > indentation(self.file[*line]).len()
            };
            anchors.are_plain_lines &= heading_level(self.file[*line]).is_none() && !body.iter().any(is_deeper);
            anchors.reach.push(end.max(anchors.reach.last().copied().unwrap_or(0)));
        }
        let anchors = Rc::new(anchors);
        self.anchors.insert(stack.into(), anchors.clone());
        Ok(Some(anchors))
    }

    /// The first line after the block that the line `opening` opens: a function's body, or the text under a heading.
    fn block_end(&self, opening: usize) -> usize {
        let depth = indentation(self.file[opening]).len();
        let heading = heading_level(self.file[opening]);
        let ends_it = |line: &&[u8]| {
            let text = line.trim_ascii_start();
            match (indentation(line).len().cmp(&depth), heading) {
                _ if text.is_empty() => false,
                (Ordering::Equal, Some((mark, level))) => {
                    heading_level(line).is_some_and(|other| other.0 == mark && other.1 <= level)
                }
                (Ordering::Equal, None) => !CONTINUATIONS.iter().any(|start| text.starts_with(start)),
                (order, _) => order == Ordering::Less,
            }
        };
        let body = self.file[opening + 1..].iter().take_while(|line| self.finder.spend(1) && !ends_it(line));
        opening + 1 + body.count()
    }

    fn miss(&self, chunk: &Chunk, what: &str, block: &[&str]) -> String {
        let mut message = format!("the chunk at patch line {} does not match. Could not find {what}:", chunk.number);
        message.extend(block.iter().take(MAX_LINES_SHOWN).map(|line| format!("\n  {}", quoted(line))));
        let Some(start) = self.finder.closest(block) else { return message };
        message += &format!("\nThe closest place is line {}:", start + 1);
        let lines =
            self.file[start..].iter().map(|line| String::from_utf8_lossy(super::matching::without_ending(line)));
        let found = (start + 1..).zip(lines).zip(block);
        // In a long block, start near the first line that differs.
        let agreeing = found.clone().take_while(|((_, line), wanted)| line.trim() == wanted.trim()).count();
        let shown = found.skip(agreeing.saturating_sub(MAX_LINES_SHOWN / 2)).take(MAX_LINES_SHOWN);
        message.extend(shown.map(|((number, line), _)| format!("\n  {number}: {}", quoted(&line))));
        message
    }
}

/// For a heading such as `## Title` or `[section]`: its first character and its level.
fn heading_level(line: &[u8]) -> Option<(u8, usize)> {
    let text = line.trim_ascii();
    let is_section = text.starts_with(b"[") && text.ends_with(b"]");
    let is_title = text.starts_with(b"#") && text.iter().find(|byte| **byte != b'#') == Some(&b' ');
    if is_section {
        Some((b'[', 1))
    } else {
        is_title.then(|| (b'#', text.iter().take_while(|byte| **byte == b'#').count()))
    }
}

fn outside_the_anchor(chunk: &Chunk, fit: &Fit) -> String {
    format!(
        "the chunk at patch line {} fits at line {}, which is not under its anchor. If that is the place, write a bare @@ \
         and add context lines; an anchor must be above the change, and its block must hold it.",
        chunk.number,
        listed(fit.within(0..usize::MAX))
    )
}

pub fn listed(starts: impl Iterator<Item = usize>) -> String {
    let mut lines: Vec<_> = starts.take(MAX_PLACES_NAMED + 1).map(|start| (start + 1).to_string()).collect();
    if let Some(one_too_many) = lines.get_mut(MAX_PLACES_NAMED) {
        *one_too_many = "…".into();
    }
    lines.join(", ")
}

fn out_of_order(chunk: &Chunk, fit: &Fit) -> String {
    let line = fit.within(0..usize::MAX).next_back().unwrap_or(0) + 1;
    format!(
        "the chunk at patch line {} fits at line {line}, but the chunk before it ends further down. Chunks must be in \
         the file's order, and share no lines.",
        chunk.number
    )
}

fn ambiguous(chunk: &Chunk, starts: impl Iterator<Item = usize>) -> String {
    format!(
        "the chunk at patch line {} fits in several places (lines {}). Add context lines that differ between them, or \
         put a line that only the right one is under, such as its class or function, after the @@.",
        chunk.number,
        listed(starts)
    )
}

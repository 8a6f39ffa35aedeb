//! Decides where each chunk of an update goes. If the chunks fit the file in more than one way, there is no answer.
//!
//! Each chunk is placed as early as the ones before it allow, and then as late as the ones after it allow. Every
//! possible placement lies between those two, so it is unique if they agree.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::matching::{Finder, Needle, PASSES};
use super::parse::{Chunk, Role, Step, quoted};

const MAX_LINES_SHOWN: usize = 12;
const MAX_PLACES_NAMED: usize = 5;
const MAX_BLANKS_DROPPED: usize = 3;

pub struct Placed<'a> {
    pub chunk: &'a Chunk<'a>,
    /// The chunk's lines, without the blank ones at its end that stand for no line of the file.
    pub steps: Vec<Step<'a>>,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    /// The line of the file that its first context or removed line matches.
    At(usize),
    /// It has only added lines, and this line is its anchor.
    After(usize),
    End,
}

/// `Err` says which chunk has no place or several, and shows where.
pub fn place_all<'a>(file: &'a [&'a [u8]], chunks: &'a [Chunk<'a>]) -> Result<Vec<Placed<'a>>, String> {
    let mentioned = chunks.iter().flat_map(|chunk| block_of(&chunk.lines).into_iter().chain(chunk.anchor));
    let finder = Finder::new(file, mentioned.collect());
    let placed = Placer { file, finder: &finder, anchors: HashMap::new() }.place_all(chunks);
    if finder.has_given_up() {
        return Err("its lines repeat too often to place these chunks in a bounded time. Send a smaller patch.".into());
    }
    placed
}

/// The lines that must be in the file.
fn block_of<'a>(steps: &[Step<'a>]) -> Vec<&'a str> {
    steps.iter().filter(|step| step.role != Role::Added).map(|step| step.text.trim_start_matches('\u{feff}')).collect()
}

/// The places where one chunk fits, if the other chunks are not considered.
struct Fit<'f> {
    needle: Needle<'f>,
    starts: Range<usize>,
    /// With these, its first change must be in the block that one of them opens.
    anchors: Option<Rc<Anchors>>,
    /// How many of the needle's lines come before the first change.
    leading_context: usize,
}

impl Fit<'_> {
    fn within(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        let range = range.start.max(self.starts.start)..range.end.min(self.starts.end);
        let is_in_block = |start: &usize| {
            self.anchors.as_ref().is_none_or(|it| it.cover(start + self.needle.len() - 1, start + self.leading_context))
        };
        self.needle.starts(range).filter(is_in_block)
    }

    fn exists(&self) -> bool {
        self.within(0..usize::MAX).next().is_some()
    }
}

/// The lines that match one anchor. Never empty.
struct Anchors {
    lines: Vec<usize>,
    /// For each of them: the furthest end of its own block and of the earlier ones'.
    reach: Vec<usize>,
}

impl Anchors {
    /// Whether a chunk's first change is in the block of an anchor that is neither below that nor below the chunk.
    fn cover(&self, last_line: usize, first_change: usize) -> bool {
        let above = self.lines.partition_point(|anchor| *anchor <= last_line.min(first_change));
        above > 0 && first_change <= self.reach[above - 1]
    }
}

struct Placer<'a, 'f> {
    file: &'a [&'a [u8]],
    finder: &'f Finder<'a>,
    anchors: HashMap<&'a str, Rc<Anchors>>,
}

impl<'a, 'f> Placer<'a, 'f> {
    fn place_all(&mut self, chunks: &'a [Chunk<'a>]) -> Result<Vec<Placed<'a>>, String> {
        let mut placed = Vec::with_capacity(chunks.len());
        let mut earliest = Vec::with_capacity(chunks.len());
        let mut cursor = 0;
        for chunk in chunks {
            let (steps, fit) = self.fit(chunk)?;
            let Some(fit) = fit else {
                placed.push(Placed { chunk, steps, place: Place::End });
                continue;
            };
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
            // A chunk of only context leads to the next one, and where it is changes nothing.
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

    /// The part of the chunk that applies, and where it fits. It fits nowhere in particular if it is to be appended.
    fn fit(&mut self, chunk: &'a Chunk<'a>) -> Result<(Vec<Step<'a>>, Option<Fit<'f>>), String> {
        let anchors = chunk.anchor.map(|anchor| self.find_anchors(chunk, anchor)).transpose()?;
        let mut steps = chunk.lines.clone();
        let mut block = block_of(&steps);
        // Blank lines that only set one file of the patch off from the next must not tie an insertion to a blank line.
        if block.len() == chunk.blanks_at_end && block.len() < steps.len() {
            steps.truncate(steps.len() - std::mem::take(&mut block).len());
        }
        loop {
            if block.is_empty() {
                let anchor = chunk.anchor.filter(|_| !chunk.at_end && !steps.is_empty());
                return Ok((steps, anchor.and_then(|anchor| self.strictest(&[anchor], 0..usize::MAX, None, 0))));
            }
            if let Some(fit) = self.fit_block(&block, &steps, chunk.at_end, anchors.as_ref()) {
                return Ok((steps, Some(fit)));
            }
            // An empty last line often stands for the file's final line break.
            if block.last() != Some(&"") || steps.len() + MAX_BLANKS_DROPPED <= chunk.lines.len() {
                let what = if chunk.at_end { "these lines, at the end of the file" } else { "these lines" };
                return Err(self.miss(chunk, what, &block, anchors.map_or(0, |anchors| anchors.lines[0])));
            }
            block.pop();
            let dropped = steps.iter().rposition(|step| step.role != Role::Added).map(|at| steps.remove(at).role);
            steps.pop_if(|step| dropped == Some(Role::Removed) && step.role == Role::Added && step.text.is_empty());
        }
    }

    /// A match in the block that an anchor opens, however loose, beats one that is only somewhere below the anchor.
    fn fit_block(
        &self,
        block: &[&str],
        steps: &[Step],
        at_end: bool,
        anchors: Option<&Rc<Anchors>>,
    ) -> Option<Fit<'f>> {
        let first = if at_end { self.file.len().checked_sub(block.len())? } else { 0 };
        let Some(anchors) = anchors else { return self.strictest(block, first..usize::MAX, None, 0) };
        // The anchor may be one of the context lines.
        let leading_context = steps.iter().take_while(|step| step.role == Role::Context).count();
        let first = first.max(anchors.lines[0].saturating_sub(leading_context.min(block.len() - 1)));
        let last = anchors.reach[anchors.reach.len() - 1];
        self.strictest(block, first..last + 1, Some(anchors), leading_context)
            .or_else(|| self.strictest(block, first..usize::MAX, None, leading_context))
    }

    /// The fit of the strictest pass that has any.
    fn strictest(
        &self,
        block: &[&str],
        starts: Range<usize>,
        anchors: Option<&Rc<Anchors>>,
        leading_context: usize,
    ) -> Option<Fit<'f>> {
        let needles = (0..PASSES).filter_map(|pass| self.finder.needle(block, pass));
        let fit = |needle| Fit { needle, starts: starts.clone(), anchors: anchors.cloned(), leading_context };
        needles.map(fit).find(Fit::exists)
    }

    /// An anchor is matched loosely from the start, because it is often written without its indentation.
    fn find_anchors(&mut self, chunk: &Chunk, anchor: &'a str) -> Result<Rc<Anchors>, String> {
        if let Some(known) = self.anchors.get(anchor) {
            return Ok(known.clone());
        }
        let Some(needle) = self.finder.needle(&[anchor], PASSES - 1) else {
            if anchor.starts_with('-') && anchor.contains(" +") && anchor.contains("@@") {
                return Err(format!("patch line {} has line numbers. Write a bare @@ there.", chunk.number));
            }
            return Err(self.miss(chunk, "the anchor", &[anchor], 0));
        };
        let lines: Vec<_> = needle.starts(0..usize::MAX).collect();
        let furthest = |reach: &mut usize, line: &usize| {
            *reach = self.block_end(*line).max(*reach);
            Some(*reach)
        };
        let reach = lines.iter().scan(0, furthest).collect();
        // Only a search that has given up finds no line for a needle.
        let anchors = (!lines.is_empty()).then(|| Rc::new(Anchors { lines, reach })).ok_or_else(String::new)?;
        self.anchors.insert(anchor, anchors.clone());
        Ok(anchors)
    }

    /// The first line after the block that the line `opening` opens: a function's body, or the text under a heading.
    fn block_end(&self, opening: usize) -> usize {
        let shape =
            |line: &[u8]| (line.len() - line.trim_ascii_start().len(), line.trim_ascii_start().first().copied());
        let (depth, first_byte) = shape(self.file[opening]);
        let is_heading = matches!(first_byte, Some(b'#' | b'['));
        let ends_it = |line: &&[u8]| match shape(line) {
            (_, None) => false,
            (indentation, _) if indentation != depth => indentation < depth,
            (_, byte) if is_heading => byte == first_byte,
            // These go on with the opening line, or close it.
            (_, byte) => !matches!(byte, Some(b'{' | b'}' | b')' | b']')),
        };
        let body = self.file[opening + 1..].iter().take_while(|line| self.finder.spend(1) && !ends_it(line));
        opening + 1 + body.count()
    }

    fn miss(&self, chunk: &Chunk, what: &str, block: &[&str], anchor_line: usize) -> String {
        let mut message = format!("the chunk at patch line {} does not match. Could not find {what}:", chunk.number);
        message.extend(block.iter().take(MAX_LINES_SHOWN).map(|line| format!("\n  {}", quoted(line))));
        let Some(start) = self.finder.closest(block) else { return message };
        let order = if start < anchor_line { ", which is above the anchor" } else { "" };
        message += &format!("\nThe closest place is line {}{order}:", start + 1);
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

fn out_of_order(chunk: &Chunk, fit: &Fit) -> String {
    let line = fit.within(0..usize::MAX).next_back().unwrap_or(0) + 1;
    format!(
        "the chunk at patch line {} fits at line {line}, but the chunk before it ends further down. Chunks must be in \
         the file's order, and share no lines.",
        chunk.number
    )
}

fn ambiguous(chunk: &Chunk, starts: impl Iterator<Item = usize>) -> String {
    let mut lines: Vec<_> = starts.take(MAX_PLACES_NAMED + 1).map(|start| (start + 1).to_string()).collect();
    if let Some(one_too_many) = lines.get_mut(MAX_PLACES_NAMED) {
        *one_too_many = "…".into();
    }
    format!(
        "the chunk at patch line {} fits in several places (lines {}). Add context lines that differ between them, or \
         put a line that only the right one is under, such as its class or function, after the @@.",
        chunk.number,
        lines.join(", ")
    )
}

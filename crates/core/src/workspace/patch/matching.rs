//! Finds a block of lines in a file: first exactly, and then in ever looser passes.
//!
//! Each line that the patch mentions gets an id, and a list of where the file has it. A block is looked for only where
//! its rarest line is, so the time is linear unless all of its lines repeat. Then a limit on steps bounds it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::ops::Range;

pub const PASSES: usize = 4;
/// The limit on steps: about a third of a second's work. Each line of the file or the patch adds `STEPS_PER_LINE`.
const FREE_STEPS: usize = 100_000_000;
const STEPS_PER_LINE: usize = 32;

pub struct Finder<'a> {
    /// The file's lines, each with its line ending.
    file: &'a [&'a [u8]],
    patch_lines: Vec<&'a str>,
    /// One index for each pass, built when it is first needed.
    indexes: [OnceCell<Index<'a>>; PASSES],
    steps_left: Cell<usize>,
}

struct Index<'a> {
    ids: HashMap<Cow<'a, [u8]>, u32>,
    /// The id of each line of the file, or 0 if the patch does not mention it.
    file: Vec<u32>,
    /// The numbers of the file's lines, sorted by id. Those of one id start at `first_of[id]`.
    lines: Vec<u32>,
    first_of: Vec<u32>,
}

/// A block whose lines are all in the file, though perhaps not together.
pub struct Needle<'f> {
    ids: Vec<u32>,
    /// Where the file has the block's rarest line, and how far into the block that is.
    rarest_lines: &'f [u32],
    rarest_offset: usize,
    file: &'f [u32],
    steps_left: &'f Cell<usize>,
}

impl Needle<'_> {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// The lines in `range` at which the block starts.
    pub fn starts(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        let count_before = |start: usize| {
            self.rarest_lines.partition_point(|line| (*line as usize) < start.saturating_add(self.rarest_offset))
        };
        let first = count_before(range.start);
        let lines = if self.steps_left.get() == 0 {
            &[]
        } else {
            &self.rarest_lines[first..count_before(range.end).max(first)]
        };
        lines.iter().map(|line| *line as usize - self.rarest_offset).filter(|start| {
            let pairs = self.ids.iter().zip(&self.file[*start..]).take(self.steps_left.get());
            let agreeing = pairs.take_while(|(wanted, found)| wanted == found).count();
            spend(self.steps_left, agreeing + 1) && agreeing == self.ids.len()
        })
    }
}

fn spend(steps_left: &Cell<usize>, steps: usize) -> bool {
    steps_left.update(|left| left.saturating_sub(steps));
    steps_left.get() > 0
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

impl<'a> Finder<'a> {
    pub fn new(file: &'a [&'a [u8]], patch_lines: Vec<&'a str>) -> Self {
        let steps_left = Cell::new(FREE_STEPS + STEPS_PER_LINE * (file.len() + patch_lines.len()));
        Self { file, patch_lines, indexes: Default::default(), steps_left }
    }

    /// Counts `steps` against the limit. Returns whether any are left.
    pub fn spend(&self, steps: usize) -> bool {
        spend(&self.steps_left, steps)
    }

    /// Whether the steps are used up. No result since then can be trusted.
    pub fn has_given_up(&self) -> bool {
        self.steps_left.get() == 0
    }

    pub fn needle(&self, block: &[&str], pass: usize) -> Option<Needle<'_>> {
        let index = self.index(pass);
        let ids: Vec<_> = block.iter().map(|line| index.id(normalize(line.as_bytes(), pass))).collect();
        let (rarest_offset, rarest_lines) =
            ids.iter().map(|id| index.lines_with(*id)).enumerate().min_by_key(|(_, lines)| lines.len())?;
        (!rarest_lines.is_empty()).then_some(Needle {
            ids,
            rarest_lines,
            rarest_offset,
            file: &index.file,
            steps_left: &self.steps_left,
        })
    }

    /// Where the block nearly is: the start that most of its lines agree on, or else the line most like its longest.
    pub fn closest(&self, block: &[&str]) -> Option<usize> {
        let index = self.index(PASSES - 1);
        let filled = || block.iter().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let offsets: HashMap<_, _> =
            filled().rev().map(|(at, line)| (index.id(normalize(line.as_bytes(), PASSES - 1)), at)).collect();
        let mut votes = vec![0_u32; self.file.len()];
        for (line, id) in index.file.iter().enumerate().filter(|(_, id)| **id != 0) {
            if let Some(offset) = offsets.get(id) {
                votes[line.saturating_sub(*offset)] += 1;
            }
        }
        best(votes.into_iter().map(|votes| votes as usize)).or_else(|| {
            let (offset, longest) =
                filled().map(|(at, line)| (at, line.trim().as_bytes())).max_by_key(|(_, line)| line.len())?;
            let likeness = |line: &&[u8]| {
                let line = line.trim_ascii();
                let same = |(left, right): &(&u8, &u8)| left == right;
                line.iter().zip(longest).take_while(same).count()
                    + line.iter().rev().zip(longest.iter().rev()).take_while(same).count()
            };
            Some(best(self.file.iter().map(likeness))?.saturating_sub(offset))
        })
    }

    fn index(&self, pass: usize) -> &Index<'a> {
        self.indexes[pass].get_or_init(|| Index::new(self.file, &self.patch_lines, pass))
    }
}

impl<'a> Index<'a> {
    fn new(file: &[&[u8]], patch_lines: &[&'a str], pass: usize) -> Self {
        let ids = patch_lines.iter().map(|line| normalize(line.as_bytes(), pass)).zip(1..).collect();
        let mut index = Self { ids, file: Vec::new(), lines: Vec::new(), first_of: vec![0; patch_lines.len() + 2] };
        index.file = file.iter().map(|line| index.id(normalize(without_ending(line), pass))).collect();
        // A counting sort: each entry becomes the end of its id's lines, and then moves down to their start.
        let mentioned = || index.file.iter().enumerate().filter(|(_, id)| **id != 0);
        mentioned().for_each(|(_, id)| index.first_of[*id as usize] += 1);
        let mut total = 0;
        for count in &mut index.first_of {
            total += *count;
            *count = total;
        }
        index.lines = vec![0; total as usize];
        for (line, id) in mentioned().rev() {
            index.first_of[*id as usize] -= 1;
            index.lines[index.first_of[*id as usize] as usize] = line as u32;
        }
        index
    }

    fn lines_with(&self, id: u32) -> &[u32] {
        &self.lines[self.first_of[id as usize] as usize..self.first_of[id as usize + 1] as usize]
    }

    fn id(&self, line: Cow<[u8]>) -> u32 {
        self.ids.get(&*line).copied().unwrap_or(0)
    }
}

/// The index of the first of the highest scores. `None` if all are 0.
fn best(scores: impl Iterator<Item = usize>) -> Option<usize> {
    scores
        .enumerate()
        .filter(|(_, score)| *score > 0)
        .min_by_key(|(_, score)| std::cmp::Reverse(*score))
        .map(|(at, _)| at)
}

fn normalize(line: &[u8], pass: usize) -> Cow<'_, [u8]> {
    match pass {
        0 => line.into(),
        1 => line.trim_ascii_end().into(),
        2 => line.trim_ascii().into(),
        _ if line.is_ascii() => line.trim_ascii().into(),
        // A byte that is not UTF-8 becomes the replacement character that the model was shown for it.
        _ => String::from_utf8_lossy(line).trim().chars().map(plain).collect::<String>().into_bytes().into(),
    }
}

fn plain(character: char) -> char {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201B}' => '\'',
        '\u{201C}'..='\u{201F}' => '"',
        '\u{A0}' | '\u{2002}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        other => other,
    }
}

//! Finds a block of lines in a file, exactly or ever more loosely, in time that is linear in the file.
//!
//! Each line that the patch mentions gets a number, and the file becomes a string of those. A block is a substring of it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use memchr::memmem;

const PASSES: usize = 4;
const ID_BYTES: usize = 4;
const MAX_PLACES_NAMED: usize = 5;

pub struct Finder<'a> {
    file: &'a [&'a [u8]],
    patch_lines: Vec<&'a str>,
    /// Built only if the stricter passes miss.
    indexes: [OnceCell<Index<'a>>; PASSES],
}

struct Index<'a> {
    ids: HashMap<Cow<'a, [u8]>, u32>,
    /// The id of each line of the file, or 0 if the patch does not mention it.
    encoded: Vec<u8>,
}

pub enum Place {
    At(usize),
    /// It matches only loosely, at each of these.
    Ambiguous(Vec<usize>),
}

impl<'a> Finder<'a> {
    pub fn new(file: &'a [&'a [u8]], patch_lines: Vec<&'a str>) -> Self {
        Self { file, patch_lines, indexes: Default::default() }
    }

    /// The first match at or after line `from`, in the strictest pass that has one.
    pub fn find(&self, block: &[&str], from: usize) -> Option<Place> {
        (0..PASSES).find_map(|pass| {
            let index = self.index(pass);
            let needle: Vec<u8> =
                block.iter().flat_map(|line| encode(index.id(normalize(line.as_bytes(), pass)))).collect();
            let finder = memmem::Finder::new(&needle);
            let next = |from: usize| Some(from + finder.find(index.encoded.get(from * ID_BYTES..)?)? / ID_BYTES);
            let places = std::iter::successors(next(from), |place| next(place + 1));
            match places.take(if pass == 0 { 1 } else { MAX_PLACES_NAMED }).collect::<Vec<_>>() {
                places if places.len() > 1 => Some(Place::Ambiguous(places)),
                places => places.first().copied().map(Place::At),
            }
        })
    }

    /// Where the block nearly is: the start that most of its lines agree on, or else the line most like its longest.
    pub fn closest(&self, block: &[&str]) -> Option<usize> {
        let index = self.index(PASSES - 1);
        let filled = || block.iter().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let offsets: HashMap<_, _> =
            filled().rev().map(|(at, line)| (encode(index.id(normalize(line.as_bytes(), PASSES - 1))), at)).collect();
        let mut votes = vec![0_u32; self.file.len()];
        for (line, id) in index.encoded.as_chunks().0.iter().enumerate().filter(|(_, id)| **id != encode(0)) {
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
        self.indexes[pass].get_or_init(|| {
            let ids = self.patch_lines.iter().map(|line| normalize(line.as_bytes(), pass)).zip(1..).collect();
            let mut index = Index { ids, encoded: Vec::new() };
            index.encoded = self.file.iter().flat_map(|line| encode(index.id(normalize(line, pass)))).collect();
            index
        })
    }
}

impl Index<'_> {
    fn id(&self, line: Cow<[u8]>) -> u32 {
        self.ids.get(&*line).copied().unwrap_or(0)
    }
}

/// The first of the highest scores above 0.
fn best(scores: impl Iterator<Item = usize>) -> Option<usize> {
    scores
        .enumerate()
        .filter(|(_, score)| *score > 0)
        .min_by_key(|(_, score)| std::cmp::Reverse(*score))
        .map(|(at, _)| at)
}

/// Only the first byte has its high bit set, so a match can only start at a line.
fn encode(id: u32) -> [u8; ID_BYTES] {
    [0x80 | id as u8, (id >> 7) as u8 & 0x7f, (id >> 14) as u8 & 0x7f, (id >> 21) as u8 & 0x7f]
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

//! What a cell has emitted since its last response, in bounded memory that its conversation pays for.
//!
//! Text keeps a fixed head and a rolling tail. Images and audio are kept or dropped whole.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use ts_rs::TS;

use super::audio;
use crate::budget::{Budget, Charge, OverBudget};
use crate::head_tail::{Buffer, Excerpt};
use crate::size::MIB;

const MAX_IMAGE_BYTES: usize = 8 * MIB;
const MAX_AUDIO_BYTES: usize = 62 * MIB;
/// Models refuse audio that is shorter than this.
const MIN_AUDIO: Duration = Duration::from_millis(25);
/// What an item is charged beyond its text.
const ITEM_BYTES: usize = 32;
/// A cell may hold this much output even over budget, so that a conversation at its limit can still run a script that
/// frees memory.
const FREE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(tag = "type")]
#[ts(rename = "OutputItem")]
pub enum Item {
    #[serde(rename = "input_text")]
    Text { text: String },
    #[serde(rename = "input_image")]
    Image {
        /// A `data:` URL.
        #[serde(rename = "imageUrl")]
        url: String,
        #[ts(type = "'auto' | 'low' | 'high' | 'original'")]
        detail: String,
    },
    #[serde(rename = "input_audio")]
    Audio {
        /// A `data:` URL.
        #[serde(rename = "audioUrl")]
        url: String,
        #[serde(skip)]
        duration: Option<Duration>,
    },
}

impl Item {
    pub fn text(text: String) -> Self {
        Self::Text { text }
    }
}

/// Who reads a cell's output, which decides how much of it is kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Model,
    Program,
}

impl Reader {
    fn max_text_bytes(self) -> usize {
        if self == Self::Model { MIB } else { 128 * MIB }
    }

    fn max_items(self) -> usize {
        if self == Self::Model { 1 << 15 } else { 1 << 20 }
    }
}

pub struct Output {
    content: Content,
    charge: Charge,
}

#[derive(Clone)]
struct Content {
    reader: Reader,
    /// All texts, end to end.
    text: Buffer,
    /// Where each of the first and of the last texts ends in `text`. Past the limit on items, the texts between these
    /// two lists are dropped.
    first_ends: Vec<u64>,
    last_ends: VecDeque<u64>,
    /// Images and audio, each with the number of texts that came before it.
    media: Vec<(u64, Item)>,
    image_bytes: usize,
    audio_bytes: usize,
    /// The bytes charged through [`Output::hold`], for the cell's error and its list of open calls.
    other_bytes: usize,
    dropped: Dropped,
}

#[derive(Clone, Copy, Default)]
struct Dropped {
    text_bytes: u64,
    texts: u64,
    images: u64,
    audio: u64,
}

impl Output {
    pub fn new(reader: Reader, budget: &Arc<Budget>) -> Self {
        let content = Content {
            reader,
            text: Buffer::new(reader.max_text_bytes()),
            first_ends: Vec::new(),
            last_ends: VecDeque::new(),
            media: Vec::new(),
            image_bytes: 0,
            audio_bytes: 0,
            other_bytes: 0,
            dropped: Dropped::default(),
        };
        Self { content, charge: budget.empty_charge() }
    }

    pub fn reader(&self) -> Reader {
        self.content.reader
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.content.reader, self.charge.budget()))
    }

    /// A copy of the output. It is about to be delivered, so it is not charged.
    pub fn copy(&self) -> Self {
        Self { content: self.content.clone(), charge: self.charge.budget().empty_charge() }
    }

    pub fn text_bytes(&self) -> usize {
        self.content.text.held_bytes() + self.content.len() * ITEM_BYTES
    }

    pub fn push_text(&mut self, text: &str) -> Result<(), OverBudget> {
        self.reserve_text(text)?;
        let content = &mut self.content;
        let is_among_the_first = content.last_ends.is_empty() && content.len() < content.reader.max_items() / 2;
        if !is_among_the_first {
            content.text.close_head();
        }
        content.text.push(text.as_bytes());
        if is_among_the_first {
            content.first_ends.push(content.text.total_bytes());
        } else {
            content.last_ends.push_back(content.text.total_bytes());
            content.make_room(0);
        }
        Ok(())
    }

    /// Adds to the last text, which is arriving in parts.
    pub fn continue_text(&mut self, text: &str) -> Result<(), OverBudget> {
        self.reserve_text(text)?;
        let content = &mut self.content;
        // If a response has already taken the start of the text, the rest becomes a text of its own.
        let Some(end) = content.last_ends.back_mut().or(content.first_ends.last_mut()) else {
            return self.push_text(text);
        };
        content.text.push(text.as_bytes());
        *end = content.text.total_bytes();
        Ok(())
    }

    pub fn push_image(&mut self, url: String, detail: &str) -> Result<(), OverBudget> {
        if self.content.image_bytes + url.len() > MAX_IMAGE_BYTES || !self.content.make_room(1) {
            self.content.dropped.images += 1;
            return Ok(());
        }
        self.reserve(url.len())?;
        self.content.image_bytes += url.len();
        self.content.push_media(Item::Image { url, detail: detail.into() });
        Ok(())
    }

    pub fn push_audio(&mut self, url: String) -> Result<(), OverBudget> {
        let duration = audio::duration(&url);
        if duration.is_some_and(|duration| duration < MIN_AUDIO) {
            return self.push_text("[Audio left out: it is too short, under 25 ms.]");
        }
        if self.content.audio_bytes + url.len() > MAX_AUDIO_BYTES || !self.content.make_room(1) {
            self.content.dropped.audio += 1;
            return Ok(());
        }
        self.reserve(url.len())?;
        self.content.audio_bytes += url.len();
        self.content.push_media(Item::Audio { url, duration });
        Ok(())
    }

    /// Charges for something that is kept for as long as this output is.
    pub fn hold(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.reserve(bytes).map(|()| self.content.other_bytes += bytes)
    }

    /// The items in order, and a line about what did not fit.
    pub fn into_items(self) -> (Vec<Item>, Option<String>) {
        let Content { text, first_ends, last_ends, media, mut dropped, .. } = self.content;
        let first_of_the_last = first_ends.len() as u64 + dropped.texts;
        let ends = (0..).zip(first_ends).chain((first_of_the_last..).zip(last_ends));
        let mut texts = Texts::new(text.into_excerpt());
        dropped.text_bytes = texts.tail_start - texts.head_end;

        let mut media = media.into_iter().peekable();
        let mut items = Vec::new();
        for (number, end) in ends {
            items.extend(
                std::iter::from_fn(|| media.next_if(|(texts_before, _)| *texts_before <= number)).map(|(_, item)| item),
            );
            let count = items.len();
            items.extend(texts.next(end).map(Item::text));
            dropped.texts += u64::from(items.len() == count);
        }
        items.extend(media.map(|(_, item)| item));
        (items, dropped.describe())
    }

    fn reserve_text(&mut self, text: &str) -> Result<(), OverBudget> {
        self.reserve(self.content.text.held_bytes_after(text.len()) - self.content.text.held_bytes())
    }

    /// Charges for what is held now, one more item, and `more_bytes`.
    fn reserve(&mut self, more_bytes: usize) -> Result<(), OverBudget> {
        let Content { image_bytes, audio_bytes, other_bytes, .. } = self.content;
        let bytes = self.text_bytes() + image_bytes + audio_bytes + other_bytes + ITEM_BYTES + more_bytes;
        if bytes > FREE_BYTES {
            return self.charge.resize(bytes);
        }
        self.charge.overdraw(bytes);
        Ok(())
    }
}

impl Content {
    fn len(&self) -> usize {
        self.first_ends.len() + self.last_ends.len() + self.media.len()
    }

    fn push_media(&mut self, item: Item) {
        let texts_before = (self.first_ends.len() + self.last_ends.len()) as u64 + self.dropped.texts;
        self.media.push((texts_before, item));
    }

    /// Drops the oldest text of the tail if `more_items` would not fit. Returns whether they fit then.
    fn make_room(&mut self, more_items: usize) -> bool {
        let fits = |content: &Self| content.len() + more_items <= content.reader.max_items();
        if !fits(self)
            && let Some(end) = self.last_ends.pop_front()
        {
            self.text.drop_tail_before(end);
            self.dropped.texts += 1;
        }
        fits(self)
    }
}

/// Cuts the kept bytes back into the texts that they came from. Positions count all the text that was emitted.
struct Texts {
    head: Vec<u8>,
    head_end: u64,
    tail: Vec<u8>,
    tail_start: u64,
    next_start: u64,
}

impl Texts {
    fn new(Excerpt { head, gap, tail }: Excerpt<Vec<u8>>) -> Self {
        let head_end = head.len() as u64;
        Self { head, head_end, tail, tail_start: head_end + gap, next_start: 0 }
    }

    /// What is left of the text that ends at `end`: nothing, all of it, one of its ends, or both.
    fn next(&mut self, end: u64) -> impl Iterator<Item = String> {
        let start = std::mem::replace(&mut self.next_start, end);
        let from_head = if start < self.head_end {
            text_of(&self.head[start as usize..end.min(self.head_end) as usize])
        } else {
            None
        };
        if end >= self.head_end {
            // Free the head early: no later text needs it, and it can be half of all the memory.
            self.head = Vec::new();
        }
        let in_tail = |position: u64| position.saturating_sub(self.tail_start) as usize;
        let from_tail = text_of(&self.tail[in_tail(start)..in_tail(end)]);
        let is_in_the_gap = self.head_end < start && start < self.tail_start;
        let empty = (start == end && !is_in_the_gap).then(String::new);
        [from_head, from_tail, empty].into_iter().flatten()
    }
}

fn text_of(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}

impl Dropped {
    fn describe(self) -> Option<String> {
        let counts = [
            (self.text_bytes, "bytes from the middle of the text"),
            (self.texts, "whole texts"),
            (self.images, "images"),
            (self.audio, "audio items"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
        (!parts.is_empty()).then(|| format!("[The cell emitted more than it can hold. Dropped: {}.]", parts.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn what_is_kept_is_a_head_and_a_tail_and_the_rest_is_counted(
            pieces in prop::collection::vec(("[aé汉😀]", prop_oneof![0..4_usize, 0..200_000_usize]), 0..12),
        ) {
            let texts: Vec<String> = pieces.iter().map(|(character, count)| character.repeat(*count)).collect();
            let mut output = Output::new(Reader::Model, &Budget::standalone());
            for text in &texts {
                let (start, rest) = text.split_at(text.floor_char_boundary(1000));
                output.push_text(start).and_then(|()| output.continue_text(rest)).unwrap();
            }
            let Excerpt { head, gap, .. } = output.content.text.clone().into_excerpt();
            let head = head.len();
            let dropped = gap as usize;
            let (items, note) = output.into_items();
            let kept: Vec<String> = items.into_iter().map(|item| if let Item::Text { text } = item { text } else { panic!() }).collect();
            let whole = texts.concat();
            prop_assert!(kept.concat() == [&whole[..head], &whole[head + dropped..]].concat());
            prop_assert!(whole.len() - dropped <= MIB);
            prop_assert_eq!(note.is_some(), whole.len() > MIB);
            prop_assert!(note.is_some() || kept == texts);
        }
    }
}

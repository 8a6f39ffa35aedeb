//! What a cell has emitted since its last response, in bounded memory.
//!
//! Text keeps a fixed head and a rolling tail. Images and audio are kept or dropped whole.

use std::collections::VecDeque;
use std::time::Duration;

use super::audio;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_IMAGE_BYTES: usize = 8 << 20;
const MAX_AUDIO_BYTES: usize = 62 << 20;
const MAX_ITEMS: usize = 32_768;
/// A program can take this many times as much text as a model.
const PROGRAM_FACTOR: usize = 128;
/// Models refuse anything shorter.
const MIN_AUDIO: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Text(String),
    Image { url: String, detail: String },
    Audio { url: String, duration: Option<Duration> },
}

#[derive(Clone, Default)]
pub struct Output {
    /// The head's text and all media, each with its place in the order of emission.
    kept: Vec<(u64, Item)>,
    tail: VecDeque<(u64, String)>,
    emitted: u64,
    head_closed: bool,
    head_bytes: usize,
    tail_bytes: usize,
    image_bytes: usize,
    audio_bytes: usize,
    dropped: Dropped,
    pub is_for_a_program: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Dropped {
    text_bytes: u64,
    texts: u64,
    images: u64,
    audio: u64,
}

impl Output {
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self { is_for_a_program: self.is_for_a_program, ..Self::default() })
    }

    pub fn push_text(&mut self, mut text: &str) {
        self.emitted += 1;
        self.head_closed |= self.kept.len() >= self.scaled(MAX_ITEMS) / 2;
        if !self.head_closed {
            let head;
            (head, text) = text.split_at(text.floor_char_boundary(self.scaled(MAX_TEXT_BYTES) / 2 - self.head_bytes));
            self.head_closed = !text.is_empty();
            self.head_bytes += head.len();
            if !head.is_empty() || !self.head_closed {
                self.kept.push((self.emitted, Item::Text(head.into())));
            }
            if !self.head_closed {
                return;
            }
        }
        let room = self.scaled(MAX_TEXT_BYTES) - self.head_bytes;
        let cut = text.ceil_char_boundary(text.len().saturating_sub(room));
        self.dropped.text_bytes += cut as u64;
        self.tail_bytes += text.len() - cut;
        self.tail.push_back((self.emitted, text[cut..].into()));
        // Nothing may stay from before a gap.
        while self.len() > self.scaled(MAX_ITEMS) || (cut > 0 && self.tail.len() > 1) {
            self.drop_oldest(usize::MAX);
        }
        while self.tail_bytes > room {
            self.drop_oldest(self.tail_bytes - room);
        }
    }

    pub fn push_image(&mut self, url: &str, detail: &str) {
        if self.image_bytes + url.len() <= MAX_IMAGE_BYTES && self.make_room() {
            self.image_bytes += url.len();
            self.push_media(Item::Image { url: url.into(), detail: detail.into() });
        } else {
            self.dropped.images += 1;
        }
    }

    pub fn push_audio(&mut self, url: &str) {
        let duration = audio::duration(url);
        if duration.is_some_and(|duration| duration < MIN_AUDIO) {
            self.push_text("[Audio left out: it is too short, under 25 ms.]");
        } else if self.audio_bytes + url.len() <= MAX_AUDIO_BYTES && self.make_room() {
            self.audio_bytes += url.len();
            self.push_media(Item::Audio { url: url.into(), duration });
        } else {
            self.dropped.audio += 1;
        }
    }

    /// The items in order, and a line about what did not fit.
    pub fn into_items(mut self) -> (Vec<Item>, Option<String>) {
        if self.dropped.text_bytes == 0
            && let Some((place, rest)) = self.tail.front()
            && let Some((_, Item::Text(start))) = self.kept.iter_mut().rfind(|(other, _)| other == place)
        {
            start.push_str(rest);
            self.tail.pop_front();
        }
        self.kept.extend(self.tail.into_iter().map(|(place, text)| (place, Item::Text(text))));
        self.kept.sort_by_key(|(place, _)| *place);
        (self.kept.into_iter().map(|(_, item)| item).collect(), self.dropped.describe())
    }

    fn scaled(&self, limit: usize) -> usize {
        if self.is_for_a_program { limit * PROGRAM_FACTOR } else { limit }
    }

    fn len(&self) -> usize {
        self.kept.len() + self.tail.len()
    }

    fn push_media(&mut self, item: Item) {
        self.emitted += 1;
        self.kept.push((self.emitted, item));
    }

    fn make_room(&mut self) -> bool {
        if self.len() >= self.scaled(MAX_ITEMS) {
            self.drop_oldest(usize::MAX);
        }
        self.len() < self.scaled(MAX_ITEMS)
    }

    /// Drops at least `bytes` from the start of the oldest text in the tail, or all of it.
    fn drop_oldest(&mut self, bytes: usize) {
        let Some((_, oldest)) = self.tail.front_mut() else { return };
        // Nibbling at a long text for every short one that arrives would move it each time.
        let cut = oldest.ceil_char_boundary(bytes.max(oldest.len() / 64));
        self.tail_bytes -= cut;
        self.dropped.text_bytes += cut as u64;
        if cut < oldest.len() {
            oldest.drain(..cut);
        } else {
            self.tail.pop_front();
            self.dropped.texts += 1;
        }
    }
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
            let mut output = Output::default();
            texts.iter().for_each(|text| output.push_text(text));
            let (head, dropped) = (output.head_bytes, output.dropped.text_bytes as usize);
            let (items, note) = output.into_items();

            let kept: Vec<String> = items.into_iter().map(|item| if let Item::Text(text) = item { text } else { panic!() }).collect();
            let whole = texts.concat();
            prop_assert!(kept.concat() == [&whole[..head], &whole[head + dropped..]].concat());
            prop_assert!(whole.len() - dropped <= MAX_TEXT_BYTES);
            prop_assert_eq!(note.is_some(), whole.len() > MAX_TEXT_BYTES);
            prop_assert!(note.is_some() || kept == texts);
        }
    }
}

//! Cuts the middle out of a text, between characters.

use crate::tokens::{self, BYTES_PER_TOKEN};

#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub head: &'a str,
    pub omitted_bytes: u64,
    pub tail: &'a str,
}

impl<'a> Ends<'a> {
    pub fn whole(text: &'a str) -> Self {
        Self { head: text, omitted_bytes: 0, tail: "" }
    }

    /// Shortens the head and the tail until the `cost` of their characters fits `head_room` and `tail_room`.
    pub fn keep(self, head_room: usize, tail_room: usize, cost: impl Fn(char) -> usize) -> Self {
        let (head, after_head) = self.head.split_at(bytes_that_fit(self.head.chars(), head_room, &cost));
        let is_whole = self.omitted_bytes == 0 && self.tail.is_empty();
        let rest = if is_whole { after_head } else { self.tail };
        let tail = &rest[rest.len() - bytes_that_fit(rest.chars().rev(), tail_room, &cost)..];
        Self { head, omitted_bytes: self.total_bytes() - (head.len() + tail.len()) as u64, tail }
    }

    pub fn total_bytes(self) -> u64 {
        (self.head.len() + self.tail.len()) as u64 + self.omitted_bytes
    }

    /// The two ends, with `note` in place of the middle.
    pub fn around(self, note: &str) -> String {
        [self.head, note, self.tail].concat()
    }
}

/// `text`, or as much of its two ends as fits in `max_tokens`, around a line that counts the rest.
pub fn without_middle(text: String, max_tokens: usize) -> String {
    let total = tokens::for_bytes(text.len());
    if total <= max_tokens {
        return text;
    }
    let half = max_tokens * BYTES_PER_TOKEN / 2;
    let ends = Ends::whole(&text).keep(half, half, char::len_utf8);
    ends.around(&format!("\n[… {} of {total} tokens omitted …]\n", tokens::for_bytes(ends.omitted_bytes as usize)))
}

fn bytes_that_fit(characters: impl Iterator<Item = char>, mut room: usize, cost: impl Fn(char) -> usize) -> usize {
    let fits = |character: &char| room.checked_sub(cost(*character)).map(|left| room = left).is_some();
    characters.take_while(fits).map(char::len_utf8).sum()
}

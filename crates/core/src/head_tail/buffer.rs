//! A stream of UTF-8 in bounded memory: a fixed head, a count of what is missing, and a rolling tail.

use std::collections::VecDeque;

use super::Ends;

#[derive(Clone)]
pub struct Buffer {
    /// The head takes up to half of this, and the tail the rest.
    capacity: usize,
    head: Vec<u8>,
    is_head_closed: bool,
    gap: u64,
    tail: VecDeque<u8>,
}

/// What a buffer held, cut between characters. `tail` is empty unless there is a gap.
#[derive(Debug, Default)]
pub struct Excerpt<T = String> {
    pub head: T,
    pub gap: u64,
    pub tail: T,
}

impl Buffer {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, head: Vec::new(), is_head_closed: false, gap: 0, tail: VecDeque::new() }
    }

    pub fn held_bytes(&self) -> usize {
        self.head.len() + self.tail.len()
    }

    /// How many bytes have been pushed.
    pub fn total_bytes(&self) -> u64 {
        self.held_bytes() as u64 + self.gap
    }

    /// How many bytes the buffer would hold after `bytes` more were pushed.
    pub fn held_bytes_after(&self, bytes: usize) -> usize {
        self.capacity.min(self.held_bytes() + bytes)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let head_room = if self.is_head_closed { 0 } else { (self.capacity / 2).saturating_sub(self.head.len()) };
        let (for_head, rest) = bytes.split_at(bytes.len().min(head_room));
        self.head.extend(for_head);
        self.is_head_closed |= !rest.is_empty();

        let tail_room = self.capacity - self.head.len();
        let kept = &rest[rest.len().saturating_sub(tail_room)..];
        let evicted = (self.tail.len() + kept.len()).saturating_sub(tail_room);
        self.gap += (evicted + rest.len() - kept.len()) as u64;
        self.tail.drain(..evicted);
        self.tail.extend(kept);
    }

    /// Makes all later bytes go to the tail.
    pub fn close_head(&mut self) {
        self.is_head_closed = true;
    }

    /// Drops the part of the tail that comes before this position in the stream.
    pub fn drop_tail_before(&mut self, position: u64) {
        let count = position.saturating_sub(self.head.len() as u64 + self.gap);
        self.tail.drain(..count as usize);
        self.gap += count;
    }

    /// Lowers the capacity to the bytes held, plus `room`.
    pub fn stop_growing(&mut self, room: usize) {
        self.capacity = self.held_bytes_after(room);
    }

    /// The newest bytes, at most `count`.
    pub fn last(&self, count: usize) -> Vec<u8> {
        let from_head = if self.gap == 0 { count.saturating_sub(self.tail.len()) } else { 0 };
        let head = &self.head[self.head.len().saturating_sub(from_head)..];
        head.iter().chain(self.tail.range(self.tail.len().saturating_sub(count)..)).copied().collect()
    }

    /// A copy with at most `capacity` bytes. Unless the stream has `ended`, a character that is still arriving is left
    /// out.
    pub fn peek(&self, capacity: usize, ended: bool) -> Self {
        let mut copy = if self.held_bytes() <= capacity {
            self.clone()
        } else {
            let head = self.head[..self.head.len().min(capacity / 2)].to_vec();
            let tail = self.last(capacity - head.len());
            let gap = self.total_bytes() - (head.len() + tail.len()) as u64;
            Self { capacity, head, is_head_closed: true, gap, tail: tail.into() }
        };
        if !ended {
            copy.pop_unfinished_character();
        }
        copy
    }

    /// Moves the content out, and starts afresh with `capacity`. Unless the stream has `ended`, a character that is
    /// still arriving stays.
    pub fn take(&mut self, capacity: usize, ended: bool) -> Self {
        let mut taken = std::mem::replace(self, Self::new(capacity));
        if !ended {
            self.push(&taken.pop_unfinished_character());
        }
        taken
    }

    pub fn into_excerpt(self) -> Excerpt<Vec<u8>> {
        let Self { mut head, gap, tail, .. } = self;
        if gap == 0 {
            let (older, newer) = tail.as_slices();
            head.extend(older);
            head.extend(newer);
            return Excerpt { head, gap, tail: Vec::new() };
        }
        let mut tail = tail;
        let from_head = unfinished_character(&head);
        let from_tail = tail.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
        head.truncate(head.len() - from_head);
        tail.drain(..from_tail);
        Excerpt { head, gap: gap + (from_head + from_tail) as u64, tail: tail.into() }
    }

    fn pop_unfinished_character(&mut self) -> Vec<u8> {
        let mut last = self.last(3);
        let unfinished = last.split_off(last.len() - unfinished_character(&last));
        for _ in &unfinished {
            self.tail.pop_back().or_else(|| self.head.pop());
        }
        unfinished
    }
}

impl Excerpt<Vec<u8>> {
    pub fn into_text(self) -> Excerpt {
        let text = |bytes| {
            String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
        };
        Excerpt { head: text(self.head), gap: self.gap, tail: text(self.tail) }
    }
}

impl Excerpt {
    pub fn ends(&self) -> Ends<'_> {
        Ends { head: &self.head, omitted_bytes: self.gap, tail: &self.tail }
    }
}

/// How many bytes at the end belong to an incomplete UTF-8 character.
pub fn unfinished_character(bytes: &[u8]) -> usize {
    let is_unfinished = |count: &usize| {
        str::from_utf8(&bytes[bytes.len() - count..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_unfinished).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn reads_at_any_moment_add_up_to_the_whole(
            bytes in prop::collection::vec(prop::sample::select(&b"a\xe6\xb1\x89\xf0\x9f\x98\x80\xff"[..]), 0..60),
            chunk in 1..7_usize,
        ) {
            let mut buffer = Buffer::new(1000);
            let mut text = String::new();
            for bytes in bytes.chunks(chunk) {
                buffer.push(bytes);
                text += &buffer.take(1000, false).into_excerpt().into_text().head;
            }
            prop_assert_eq!(text + &buffer.take(1000, true).into_excerpt().into_text().head, String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn overflow_keeps_both_ends_whole_and_counts_the_rest(text in "[a汉😀]{0,60}", chunk in 1..50_usize) {
            let mut buffer = Buffer::new(32);
            text.as_bytes().chunks(chunk).for_each(|bytes| buffer.push(bytes));
            let Excerpt { head, gap, tail } = buffer.take(1000, true).into_excerpt().into_text();
            prop_assert!(text.starts_with(&head) && text.ends_with(&tail));
            prop_assert_eq!(head.len() + gap as usize + tail.len(), text.len());
            prop_assert_eq!(gap > 0, text.len() > 32);
        }
    }
}

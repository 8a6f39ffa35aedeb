//! Output that nobody has read yet, in bounded memory: a head, a count of what is missing, and a rolling tail.

use std::collections::VecDeque;

pub const DEFAULT_CAP: usize = 262_144;

pub struct Unread {
    half: usize,
    head: Vec<u8>,
    gap: u64,
    tail: VecDeque<u8>,
}

/// `tail` is empty unless there is a gap.
#[derive(Debug, Default)]
pub struct Excerpt<T = String> {
    pub head: T,
    pub gap: u64,
    pub tail: T,
}

impl Unread {
    pub fn new(cap: usize) -> Self {
        Self { half: cap / 2, head: Vec::new(), gap: 0, tail: VecDeque::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (for_head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(for_head);
        let kept = &rest[rest.len().saturating_sub(self.half)..];
        let evicted = (self.tail.len() + kept.len()).saturating_sub(self.half);
        self.gap += (evicted + rest.len() - kept.len()) as u64;
        self.tail.drain(..evicted);
        self.tail.extend(kept);
    }

    /// The newest bytes, at most `count`.
    pub fn last(&self, count: usize) -> Vec<u8> {
        let from_head = if self.gap == 0 { count.saturating_sub(self.tail.len()) } else { 0 };
        let head = &self.head[self.head.len().saturating_sub(from_head)..];
        head.iter().chain(self.tail.range(self.tail.len().saturating_sub(count)..)).copied().collect()
    }

    /// Cut between characters. Unless the output has `ended`, a character that is still arriving is left out.
    pub fn peek(&self, ended: bool) -> Excerpt<Vec<u8>> {
        let mut excerpt =
            Excerpt { head: self.head.clone(), gap: self.gap, tail: self.tail.iter().copied().collect::<Vec<_>>() };
        if self.gap == 0 {
            excerpt.head.append(&mut excerpt.tail);
        } else {
            let from_head = unfinished_character(&excerpt.head);
            let from_tail = excerpt.tail.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
            excerpt.head.truncate(excerpt.head.len() - from_head);
            excerpt.tail.drain(..from_tail);
            excerpt.gap += (from_head + from_tail) as u64;
        }
        let end = if self.gap == 0 { &mut excerpt.head } else { &mut excerpt.tail };
        end.truncate(end.len() - if ended { 0 } else { unfinished_character(end) });
        excerpt
    }

    pub fn take(&mut self, ended: bool) -> Excerpt<Vec<u8>> {
        let excerpt = self.peek(ended);
        let last = self.last(3);
        *self = Self::new(self.half * 2);
        if !ended {
            self.push(&last[last.len() - unfinished_character(&last)..]);
        }
        excerpt
    }
}

impl Excerpt<Vec<u8>> {
    pub fn into_text(self) -> Excerpt {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Excerpt { head: text(self.head), gap: self.gap, tail: text(self.tail) }
    }
}

/// How many bytes at the end are the start of a character.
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
            let mut unread = Unread::new(DEFAULT_CAP);
            let mut text = String::new();
            for bytes in bytes.chunks(chunk) {
                unread.push(bytes);
                text += &unread.take(false).into_text().head;
            }
            prop_assert_eq!(text + &unread.take(true).into_text().head, String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn overflow_keeps_both_ends_whole_and_counts_the_rest(text in "[a汉😀]{0,60}", chunk in 1..50_usize) {
            let mut unread = Unread::new(32);
            text.as_bytes().chunks(chunk).for_each(|bytes| unread.push(bytes));
            let Excerpt { head, gap, tail } = unread.take(true).into_text();
            prop_assert!(text.starts_with(&head) && text.ends_with(&tail));
            prop_assert_eq!(head.len() + gap as usize + tail.len(), text.len());
            prop_assert_eq!(gap > 0, text.len() > 32);
        }
    }
}

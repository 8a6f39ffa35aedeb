//! Waits until a command's output matches a pattern. The waiting call does the matching, so a slow pattern holds up
//! only its own command.

use std::sync::Arc;

use super::command::{Command, Converted, State};
use super::plain_text::PlainText;
use crate::budget::Budget;
use crate::error::Result;
use crate::pattern::Pattern;

/// A pattern may span new output and this much of what came just before it.
const OVERLAP_BYTES: usize = 4096;
/// The command is not read further while this much waits to be matched.
const MAX_UNMATCHED_BYTES: usize = 1 << 20;
/// Converting a terminal's output is slow enough that only this much is done on the runtime's own thread.
pub const INLINE_TERMINAL_BYTES: usize = 16 << 10;

/// Looks at the unread output, and then at all that comes. Never returns if nothing matches.
pub async fn until_match(command: &Command, pattern: &Arc<Pattern>, budget: &Budget) -> Result<()> {
    let (unread, mut recent) = {
        let mut state = command.state.lock();
        state.unmatched = Some(Vec::new());
        (state.peek_raw(usize::MAX), state.unread.last(OVERLAP_BYTES))
    };
    let _watching = Watching(command);
    let is_converted = unread.plain.is_some();
    let mut checker = None;

    let is_long = unread.bytes.held_bytes() > INLINE_TERMINAL_BYTES;
    let Converted { text: unread, .. } = budget.blocking_if(is_long, || unread.into_text()).await?;
    if pattern.is_match(unread.head, &mut checker, budget).await?
        || (unread.gap > 0 && pattern.is_match(unread.tail, &mut checker, budget).await?)
    {
        return Ok(());
    }
    loop {
        command.state.until(|state| state.unmatched.as_ref().is_some_and(|bytes| !bytes.is_empty())).await;
        recent.extend(command.state.update(|state| state.unmatched.replace(Vec::new())).unwrap_or_default());
        let overlap = recent[recent.len().saturating_sub(OVERLAP_BYTES)..].to_vec();
        let window = std::mem::replace(&mut recent, overlap);
        let is_long = window.len() > INLINE_TERMINAL_BYTES;
        let convert = move || match is_converted {
            true => PlainText::default().convert_part(&window),
            false => String::from_utf8_lossy(&window).into_owned(),
        };
        if pattern.is_match(budget.blocking_if(is_long, convert).await?, &mut checker, budget).await? {
            return Ok(());
        }
    }
}

/// Whether the command's output may be read further.
pub fn has_caught_up(state: &mut State) -> bool {
    state.unmatched.as_ref().is_none_or(|bytes| bytes.len() < MAX_UNMATCHED_BYTES)
}

struct Watching<'a>(&'a Command);

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.0.state.update(|state| state.unmatched = None);
    }
}

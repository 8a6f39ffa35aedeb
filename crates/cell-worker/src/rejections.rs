//! The first few promises that were rejected with no handler, in either engine. A script may still add one.

/// The list is capped, because a script can make any number of rejections and only one is reported.
const MAX_KEPT: usize = 16;

pub struct Rejections<P>(Vec<P>);

impl<P> Rejections<P> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn add(&mut self, promise: impl FnOnce() -> P) {
        if self.0.len() < MAX_KEPT {
            self.0.push(promise());
        }
    }

    pub fn handled(&mut self, is_it: impl Fn(&P) -> bool) {
        self.0.retain(|promise| !is_it(promise));
    }

    /// Takes the oldest rejection and forgets the rest, which must not outlive their realm.
    pub fn take_first(&mut self) -> Option<P> {
        self.0.drain(..).next()
    }
}

//! State under a short lock, which tasks can wait on.

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Watched<T> {
    state: Mutex<T>,
    changed: Notify,
}

impl<T> Watched<T> {
    pub fn new(state: T) -> Self {
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    /// Locks the state without waking the waiters: for reading, and for changes that nobody waits for.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock()
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    pub async fn until(&self, mut ready: impl FnMut(&mut T) -> bool) {
        loop {
            let changed = self.changed.notified();
            if ready(&mut self.state.lock()) {
                return;
            }
            changed.await;
        }
    }
}

//! A pool of threads for work that blocks. Tokio's pool panics when the system refuses it a first thread, so this one
//! always keeps a thread.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The limit for the whole process. Each conversation has a limit of its own, far below this.
const MAX_THREADS: usize = 256;
const LINGER: Duration = Duration::from_millis(250);

struct Pool {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    idle: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { queue: VecDeque::new(), threads: 0, idle: 0 });
static QUEUED: Condvar = Condvar::new();

/// Starts `work` now, inside the current runtime. It runs to its end even if the future is dropped.
pub fn spawn_blocking<T, F>(work: F) -> impl Future<Output = io::Result<T>> + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let (done, result) = oneshot::channel();
    let runtime = Handle::current();
    let queued = queue(Box::new(move || {
        let _runtime = runtime.enter();
        drop(done.send(work()));
    }));
    async {
        queued?;
        result.await.map_err(|_| io::Error::other("agent-tack hit a bug in this call. Please report it."))
    }
}

/// A token that is cancelled when its guard is dropped with the call's future, so that the call's threads stop.
pub fn while_awaited() -> (CancellationToken, DropGuard) {
    let token = CancellationToken::new();
    (token.clone(), token.drop_guard())
}

/// A reader that fails once its token is cancelled.
pub struct Cancellable<'a, R> {
    inner: R,
    cancel: &'a CancellationToken,
}

impl<'a, R> Cancellable<'a, R> {
    pub fn new(inner: R, cancel: &'a CancellationToken) -> Self {
        Self { inner, cancel }
    }
}

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancel.is_cancelled() { Err(io::Error::other("the call was aborted")) } else { self.inner.read(buffer) }
    }
}

fn queue(task: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    let mut pool = POOL.lock();
    if pool.idle <= pool.queue.len() && pool.threads < MAX_THREADS {
        match std::thread::Builder::new().name("agent-tack-io".into()).spawn(serve) {
            Ok(_) => pool.threads += 1,
            Err(error) if pool.threads == 0 => return Err(error),
            // The task can wait for one of the threads that exist.
            Err(_) => {}
        }
    }
    pool.queue.push_back(task);
    drop(pool);
    QUEUED.notify_one();
    Ok(())
}

fn serve() {
    let mut pool = POOL.lock();
    loop {
        while let Some(task) = pool.queue.pop_front() {
            MutexGuard::unlocked(&mut pool, || drop(catch_unwind(AssertUnwindSafe(task))));
        }
        pool.idle += 1;
        let is_spare = QUEUED.wait_for(&mut pool, LINGER).timed_out();
        if is_spare && pool.threads == 1 && pool.queue.is_empty() {
            // Return free memory to the system. Large values are made on these threads, so a burst is over when the
            // last thread is idle.
            MutexGuard::unlocked(&mut pool, sys::memory::release_free);
            QUEUED.wait_while(&mut pool, |pool| pool.queue.is_empty());
        }
        pool.idle -= 1;
        if is_spare && pool.threads > 1 && pool.queue.is_empty() {
            return pool.threads -= 1;
        }
    }
}

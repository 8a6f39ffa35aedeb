//! Polls a future once, straight away. Whatever it starts before its first wait then exists when the call returns,
//! without waiting for the runtime's thread to wake.

use futures_util::FutureExt;
use futures_util::future::maybe_done;

pub fn eagerly<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let mut future = Box::pin(maybe_done(future));
    let _ = future.as_mut().now_or_never();
    async move {
        future.as_mut().await;
        future.as_mut().take_output().expect("the future has just finished")
    }
}

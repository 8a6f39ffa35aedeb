//! Finds out, by trying, how this system can limit a command's files.

use std::io;

use tokio::sync::OnceCell;
use wire::sandbox::Layout;

use crate::exec;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// The command gets a file system of its own.
    View,
    /// The command sees the real file system, under rules that can only add rights.
    Rules,
}

/// Tries, once, what the system allows. A shortage that keeps it from trying is an error, and is not remembered.
pub async fn method() -> io::Result<Option<Method>> {
    static METHOD: OnceCell<Option<Method>> = OnceCell::const_new();
    let probe = async || {
        let has_views = exec::build_view(Layout::default()).await?.is_ok();
        let method = if has_views { Some(Method::View) } else { sys::confine::has_rules().then_some(Method::Rules) };
        tracing::info!(has_views, can_confine = method.is_some(), "the sandbox was probed");
        io::Result::Ok(method)
    };
    METHOD.get_or_try_init(probe).await.copied()
}

/// Whether this machine can hold a command to a sandbox.
pub async fn can_confine() -> io::Result<bool> {
    Ok(method().await?.is_some())
}

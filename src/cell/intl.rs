//! Passes a QuickJS cell's `Intl` calls to the host, which has the locale data.

use serde_json::json;
use tokio::sync::oneshot;

use crate::callback::{Callback, Returned};

/// The host formats on its event loop, so a request has to be quick.
const MAX_REQUEST_BYTES: usize = 256 << 10;

/// Returns JSON: `{value}`, or `{error, message}` for the script to throw.
pub async fn forward(intl: &dyn Callback, request: &str) -> String {
    let refusal = |message: &str| json!({ "error": "RangeError", "message": message }).to_string();
    if request.len() > MAX_REQUEST_BYTES {
        return refusal("One Intl call takes at most 256 KiB of input on this engine");
    }
    let (done, outcome) = oneshot::channel();
    drop(intl.call(request.into(), "{}".into(), Box::new(|outcome| drop(done.send(outcome)))));
    match outcome.await {
        Ok(Ok(Returned::Json(answer))) => answer,
        _ => refusal("The host could not answer this Intl call"),
    }
}

//! Passes a QuickJS cell's `Intl` calls to the host, which has the locale data.

use std::time::Duration;

use serde_json::json;

use crate::callback::{self, Callback, Returned};

/// Requests are kept small, because the host formats on its event loop.
const MAX_REQUEST_BYTES: usize = 256 << 10;

/// Returns JSON: `{value}`, or `{error, message}` for the script to throw.
pub async fn forward(intl: &dyn Callback, request: &str) -> String {
    let refusal = |message: &str| json!({ "error": "RangeError", "message": message }).to_string();
    if request.len() > MAX_REQUEST_BYTES {
        return refusal("One Intl call takes at most 256 KiB of input on this engine");
    }
    match callback::call(intl, request.into(), Duration::MAX).await {
        Ok(Returned::Json(answer)) => answer,
        _ => refusal("The host could not answer this Intl call"),
    }
}

//! What cells and tools give back, in the shapes that `header.d.ts` declares.

use std::sync::Arc;

use serde::Serialize;
use tack_core::cell::{Item, LooseEnds, Response, Status};
use tack_core::toolbox::Reply;

use crate::bridge::Mailbox;
use crate::json::{Json, json};

const BATCH_BYTES: usize = 512 << 10;

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct CellResponse<'a> {
    status: &'static str,
    cell_id: &'a str,
    items: Vec<Shown<'a>>,
    error_text: Option<&'a str>,
    result_buffered_for: Option<f64>,
    open_tool_calls: Option<Vec<serde_json::Value>>,
    unhandled_rejection: Option<&'a str>,
    pending_tool_call_ids: Option<&'a [String]>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ModelReply<'a> {
    items: Vec<Shown<'a>>,
    is_error: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
enum Shown<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: &'a str, detail: &'a str },
    #[serde(rename = "input_audio")]
    Audio { audio_url: &'a str },
}

fn shown(item: &Item) -> Shown<'_> {
    match item {
        Item::Text(text) => Shown::Text { text },
        Item::Image { url, detail } => Shown::Image { image_url: url, detail },
        Item::Audio { url, .. } => Shown::Audio { audio_url: url },
    }
}

/// Hands a response to one promise. Parsing a long one at once would stall the event loop, and need two more copies
/// of it, so its items go ahead in batches.
pub struct Delivery {
    pub promise: i64,
    pub mailbox: Arc<Mailbox>,
}

impl Delivery {
    pub async fn response(self, mut response: Response) -> Json {
        self.send_ahead(&mut response.items).await;
        response.into()
    }

    pub async fn reply(self, mut reply: Reply) -> Json {
        self.send_ahead(&mut reply.items).await;
        reply.into()
    }

    async fn send_ahead(&self, items: &mut Vec<Item>) {
        let mut bytes = 0;
        if !items.iter().any(|item| {
            bytes += json_bytes(item);
            bytes > BATCH_BYTES
        }) {
            return;
        }
        let mut items = std::mem::take(items).into_iter().peekable();
        while let Some(first) = items.next() {
            let mut bytes = json_bytes(&first);
            let mut batch = vec![first];
            batch.extend(std::iter::from_fn(|| {
                items.next_if(|item| {
                    bytes += json_bytes(item);
                    bytes <= BATCH_BYTES
                })
            }));
            self.send_batch(batch);
            self.mailbox.caught_up().await;
        }
    }

    fn send_batch(&self, mut batch: Vec<Item>) {
        let id = self.promise;
        self.mailbox.post(move |env, bridge| {
            let long_field = match &mut batch[..] {
                [Item::Text(text)] => Some(("text", std::mem::take(text))),
                [Item::Image { url, .. }] => Some(("imageUrl", std::mem::take(url))),
                [Item::Audio { url, .. }] => Some(("audioUrl", std::mem::take(url))),
                _ => None,
            };
            let (key, text) = long_field.unzip();
            bridge.call(env, "addItems", (id, json(Vec::from_iter(batch.iter().map(shown))).0, key, text))
        });
    }
}

/// Roughly.
fn json_bytes(item: &Item) -> usize {
    let (Item::Text(text) | Item::Image { url: text, .. } | Item::Audio { url: text, .. }) = item;
    64 + text.len()
}

impl From<Response> for Json {
    fn from(Response { cell_id, status, items, error, .. }: Response) -> Self {
        let plain = |status| CellResponse {
            status,
            cell_id: &cell_id,
            items: items.iter().map(shown).collect(),
            error_text: error.as_deref(),
            ..CellResponse::default()
        };
        json(match &status {
            Status::Yielded => plain("yielded"),
            Status::Terminated => plain("terminated"),
            Status::Missing => plain("missing"),
            Status::Pending { call_ids } => CellResponse { pending_tool_call_ids: Some(call_ids), ..plain("pending") },
            Status::Result { buffered_for, loose_ends: LooseEnds { open_calls, unhandled_rejection } } => {
                let open = open_calls.iter().map(|(id, name)| serde_json::json!({ "callId": id, "name": name }));
                CellResponse {
                    result_buffered_for: Some(buffered_for.as_secs_f64() * 1000.0),
                    open_tool_calls: (!open_calls.is_empty()).then(|| open.collect()),
                    unhandled_rejection: unhandled_rejection.as_deref(),
                    ..plain("result")
                }
            }
        })
    }
}

impl From<Reply> for Json {
    fn from(Reply { items, is_error }: Reply) -> Self {
        json(ModelReply { items: items.iter().map(shown).collect(), is_error })
    }
}

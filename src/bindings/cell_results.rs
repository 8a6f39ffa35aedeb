//! What cells and tools give back, in the shapes that `header.d.ts` declares.

use serde::Serialize;

use super::json::{Json, json};
use crate::cell::{Item, LooseEnds, Response, Status};
use crate::toolbox::Reply;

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

//! Sends a long response's items to JavaScript in batches, ahead of the response itself. Parsing it all at once would
//! stall the event loop, and need two more copies of it.

use std::sync::Arc;

use tack_core::cell::{Item, Response};
use tack_core::toolbox::Reply;

use crate::bridge::Mailbox;
use crate::output::json;

const BATCH_BYTES: usize = 512 << 10;
/// About how many bytes an item's JSON has on top of its text.
const ITEM_BYTES: usize = 64;

pub struct Delivery {
    /// The id of the promise that the response will settle.
    pub promise: i64,
    pub mailbox: Arc<Mailbox>,
}

impl Delivery {
    pub async fn response(self, mut response: Response) -> Response {
        self.send_ahead(&mut response.items).await;
        response
    }

    pub async fn reply(self, mut reply: Reply) -> Reply {
        self.send_ahead(&mut reply.items).await;
        reply
    }

    /// If `items` fill more than one batch, sends them all and leaves the list empty. Otherwise it does nothing.
    async fn send_ahead(&self, items: &mut Vec<Item>) {
        if items.iter().map(json_bytes).sum::<usize>() <= BATCH_BYTES {
            return;
        }
        let mut items = std::mem::take(items).into_iter().peekable();
        while let Some(first) = items.next() {
            let mut bytes = json_bytes(&first);
            let mut batch = vec![first];
            while let Some(item) = items.next_if(|item| bytes + json_bytes(item) <= BATCH_BYTES) {
                bytes += json_bytes(&item);
                batch.push(item);
            }
            self.send_batch(batch);
            self.mailbox.caught_up().await;
        }
    }

    /// Sends one batch. If that is a single item, its text goes as a plain string, which saves quoting and parsing it.
    fn send_batch(&self, mut batch: Vec<Item>) {
        let id = self.promise;
        self.mailbox.post(move |env, bridge| {
            let long_field = match &mut batch[..] {
                [Item::Text { text }] => Some(("text", std::mem::take(text))),
                [Item::Image { url, .. }] => Some(("imageUrl", std::mem::take(url))),
                [Item::Audio { url, .. }] => Some(("audioUrl", std::mem::take(url))),
                _ => None,
            };
            let (key, text) = long_field.unzip();
            bridge.call(env, "addItems", (id, json(batch).0, key, text))
        });
    }
}

fn json_bytes(item: &Item) -> usize {
    let (Item::Text { text } | Item::Image { url: text, .. } | Item::Audio { url: text, .. }) = item;
    ITEM_BYTES + text.len()
}

//! One call of a native tool: who makes it, and what its reply may hold.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::native::Answer;
use super::permit::{self, ChildUse, ToolUse};
use super::{ReplyLimit, Toolbox};
use crate::budget::InFlight;
use crate::callback;
use crate::error::{Code, Error, Result};
use crate::exec::Handover;
use crate::search::{DEFAULT_RESULTS, SearchLimit};
use crate::size::MIB;
use crate::workspace::Access;

const MAX_RESULTS: usize = 1_000_000;
const MAX_RESULT_BYTES: usize = 48 * MIB;
/// The bytes that a search reserves in the reply queue. Under the default budget, two searches then run at once, each
/// on several threads.
const SEARCH_BYTES: usize = 28 * MIB;

pub struct Call {
    pub toolbox: Arc<Toolbox>,
    pub conversation: Arc<Conversation>,
    /// The id of the model's call: this one, or the `exec` whose script made it.
    pub id: Option<String>,
    /// Set if a script made the call. A script gets whole values, and a model gets text within its budget.
    pub cell_id: Option<String>,
    pub cancel: CancellationToken,
    /// Cancelled when the user aborts the conversation.
    pub aborted: CancellationToken,
    /// The reply's place in the conversation's queue. The caller shares it, and holds it until it has passed the reply
    /// on.
    pub in_flight: Arc<Mutex<Option<InFlight>>>,
    pub reply_limit: ReplyLimit,
    pub handover: Handover,
}

impl Call {
    pub fn access(&self, environment_id: Option<String>) -> Access {
        Access { environment_id, call_id: self.id.clone(), sandbox: None, host_env: self.host_env() }
    }

    pub fn host_env(&self) -> Arc<[u8]> {
        self.toolbox.user_path.add_to(self.conversation.host_env.lock().clone())
    }

    /// Waits until there is room for a reply of about this size. Any room that the call already had is given up first.
    pub async fn queue_for(&self, bytes: usize) {
        self.in_flight.lock().take();
        let in_flight = self.conversation.budget.queue_for(bytes).await;
        *self.in_flight.lock() = Some(in_flight);
    }

    pub fn search_limit(&self, wanted: Option<usize>) -> SearchLimit {
        let (results, bytes) =
            if self.cell_id.is_some() { (MAX_RESULTS, MAX_RESULT_BYTES) } else { (DEFAULT_RESULTS, MIB) };
        SearchLimit { results: wanted.unwrap_or(results).min(MAX_RESULTS), bytes }
    }

    /// Runs a search once the conversation's reply queue has room for it.
    pub fn search<T>(&self, search: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        let search = Box::pin(search);
        self.file_work(async {
            self.queue_for(SEARCH_BYTES).await;
            search.await
        })
    }

    /// An answer with a list of results. A script gets it under `key`. A model gets one `line` for each result, as many as
    /// fit a page.
    pub async fn listing<T: Serialize + Send + 'static>(
        &self,
        key: &'static str,
        items: Vec<T>,
        line: fn(&T) -> String,
        truncated: bool,
        note: Option<String>,
    ) -> Result<Answer> {
        if self.cell_id.is_none() {
            let mut bytes = 0;
            let fits = |line: &String| {
                let is_first = bytes == 0;
                bytes += line.len() + 1;
                is_first || bytes <= self.reply_limit.page_bytes()
            };
            let mut lines: Vec<_> =
                items.iter().map(line).take(self.reply_limit.page_lines()).take_while(fits).collect();
            let is_cut = truncated || lines.len() < items.len();
            lines.extend(items.is_empty().then(|| format!("[No {key}.]")));
            lines.extend(is_cut.then(|| "[There are more. Narrow the search, or call it inside exec.]".into()));
            lines.extend(note.map(|note| format!("[{note}]")));
            return Ok(Answer::Value(lines.join("\n").into()));
        }
        let is_long = items.len() > DEFAULT_RESULTS;
        let write = move || {
            let mut json = format!("{{\"{key}\":").into_bytes();
            serde_json::to_writer(&mut json, &items).expect("results are plain data");
            let note = note.map(|note| format!(",\"note\":{}", json!(note))).unwrap_or_default();
            json.extend(format!(",\"truncated\":{truncated}{note}}}").bytes());
            Answer::Json(String::from_utf8(json).expect("JSON is UTF-8"))
        };
        Ok(self.conversation.budget.blocking_if(is_long, write).await?)
    }

    pub async fn permit(&self, tool: &str, child: Option<ChildUse>) -> Result<()> {
        let Some(permit) = &self.toolbox.setup.permit else { return Ok(()) };
        let question = ToolUse { tool, owner: &self.conversation.owner, call_id: self.id.as_deref(), child }.to_json();
        let answer =
            self.unless_stopped(async { Ok(callback::call(&**permit, question, Duration::MAX).await) }).await?;
        permit::verdict(tool, answer).map_err(|refusal| Code::PermissionDenied.error(refusal))
    }

    /// Like [`Self::unless_stopped`], but an abort of the conversation stops the work too.
    pub fn file_work<T>(&self, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        let work = self.unless_stopped(work);
        async { self.aborted.run_until_cancelled(work).await.ok_or_else(Error::aborted)? }
    }

    /// Runs `work` until the call is cancelled or the conversation closes. It must be safe to drop at any moment.
    pub fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        // Box the future: each wrapper would double the size of an unboxed one, and 10,000 calls can be waiting.
        let work = Box::pin(work);
        async {
            tokio::select! {
                biased;
                () = self.cancel.cancelled() => Err(Error::aborted()),
                () = self.conversation.closing.cancelled() => Err(Error::aborted()),
                outcome = work => outcome,
            }
        }
    }
}

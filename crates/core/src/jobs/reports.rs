//! The items that agents are working on in this process, each open for one report from its own thread.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use ts_rs::TS;

use super::Jobs;
use super::model::Attempt;
use super::requests::Report;
use super::worker::{Context, Outcomes};

#[derive(Serialize, JsonSchema, TS)]
#[ts(rename = "JobVerdict", optional_fields)]
pub struct Verdict {
    pub accepted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The open assignments, by the id of the worker's thread.
pub type Reports = Arc<Mutex<HashMap<String, Assignment>>>;

pub struct Assignment {
    pub context: Arc<Context>,
    pub item_id: String,
    pub outcomes: Outcomes,
}

impl Jobs {
    /// Takes a worker's result. It is accepted only once it is in the database, and a refusal changes nothing.
    pub async fn report(&self, thread_id: &str, report: Report) -> Verdict {
        let Report { job_id, item_id, result, stop } = report;
        let accept = async {
            let found = self
                .reports
                .lock()
                .get(thread_id)
                .map(|found| (found.context.clone(), found.item_id.clone(), found.outcomes.clone()));
            let closed = || {
                "This thread has no such item open. It may have been reported already, or have run out of time."
                    .to_owned()
            };
            let (context, _, outcomes) = found
                .filter(|(context, item, _)| context.definition.id == job_id && *item == item_id)
                .ok_or_else(closed)?;
            let result = context.check(&result).await.map_err(|problem| problem + " Correct it and report again.")?;
            let stored = outcomes.end(Attempt::Completed { result, stop: stop == Some(true) }).ok_or_else(closed)?;
            stored.await.map_err(|_| "The result could not be stored.".to_owned())
        };
        let reason = accept.await.err();
        Verdict { accepted: reason.is_none(), reason }
    }
}

//! The JSON Schema that a job's results must fit. A small schema can take any amount of time, memory or stack to apply,
//! so that happens in a [`Checker`].

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Mutex;

use crate::budget::Budget;
use crate::checker::{Check, Checker, Failure, Verdict};
use crate::error::{Code, Result};
use crate::size::MIB;

const MAX_SCHEMA_BYTES: usize = MIB;
/// The CPU time for one check. It gets as much again for each MiB of its JSON.
const CPU_MS: u64 = 1000;
/// How many times one check is tried, when its checker is killed from outside.
const MAX_STARTS: usize = 4;

pub struct OutputSchema {
    json: String,
    budget: Arc<Budget>,
    /// The running checker. `None` after a check that failed or was dropped, so that the next starts a new one.
    checker: Mutex<Option<Checker>>,
}

impl OutputSchema {
    /// Refuses a schema that no result could fit, or that is too costly even for an empty result.
    pub async fn new(schema: &Value, budget: &Arc<Budget>) -> Result<Self> {
        let invalid =
            |problem: String| Code::InvalidArguments.error(format!("The output schema is not valid: {problem}."));
        if let Some(kind) = schema["type"].as_str().filter(|kind| *kind != "object") {
            return Err(invalid(format!("a result is an object, and cannot have the type {kind:?}")));
        }
        let json = schema.to_string();
        if json.len() > MAX_SCHEMA_BYTES {
            return Err(invalid("it is over the limit of 1 MiB".into()));
        }
        let schema = Self { json, budget: budget.clone(), checker: Mutex::default() };
        match schema.ask("{}").await {
            Ok(_) => Ok(schema),
            Err(Problem::Schema(problem)) => Err(invalid(problem)),
            Err(Problem::Checker(failure @ Failure::TooCostly)) => {
                Err(invalid(format!("{failure}. Use fewer $refs, allOf and anyOf")))
            }
            Err(Problem::Checker(lost)) => Err(Code::Io.error(format!("The output schema cannot be used: {lost}."))),
        }
    }

    /// Checks a result against the schema. `Err` says what is wrong, for the worker to correct.
    pub async fn check(&self, result: &str) -> Result<(), String> {
        match self.ask(result).await {
            Ok(Verdict::Invalid(misfits)) => Err(format!("The result does not fit the output schema: {misfits}.")),
            Ok(_) => Ok(()),
            Err(problem) => Err(format!("The result cannot be checked against the output schema: {problem}.")),
        }
    }

    async fn ask(&self, result: &str) -> Result<Verdict, Problem> {
        let mut slot = self.checker.lock().await;
        let mut starts = 0;
        loop {
            starts += 1;
            match self.ask_once(slot.take(), result).await {
                Ok((checker, verdict)) => {
                    *slot = Some(checker);
                    return Ok(verdict);
                }
                Err(Problem::Checker(Failure::Lost(_))) if starts < MAX_STARTS => {}
                Err(problem) => return Err(problem),
            }
        }
    }

    async fn ask_once(&self, ready: Option<Checker>, result: &str) -> Result<(Checker, Verdict), Problem> {
        let cpu_ms = |json: &str| CPU_MS * (1 + (json.len() / MIB) as u64);
        let checker = match ready {
            Some(checker) => checker,
            None => match Checker::start(&self.budget)?
                .ask(Check::Schema, self.json.clone().into(), cpu_ms(&self.json))
                .await?
            {
                (_, Verdict::Invalid(problem)) => return Err(Problem::Schema(problem)),
                (checker, _) => checker,
            },
        };
        Ok(checker.ask(Check::Instance, result.into(), cpu_ms(result)).await?)
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Schema(String),
    #[error(transparent)]
    Checker(#[from] Failure),
}

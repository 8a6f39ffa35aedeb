//! Puts a worker's long messages back together, and adds its output to the cell's.

use std::borrow::Cow;
use std::sync::Arc;

use wire::cell::FromWorker;

use super::state::Cell;
use crate::budget::{Budget, Charge, OverBudget};

pub struct Inbox {
    /// The text of the [`FromWorker::Part`]s that have arrived ahead of the message that they belong to.
    parts: String,
    charge: Charge,
}

pub enum Refusal {
    OverBudget(OverBudget),
    /// A message that an intact worker never sends.
    BadMessage,
}

impl Inbox {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { parts: String::new(), charge: budget.empty_charge() }
    }

    /// Joins the parts received so far with `last`, the part in the message itself. The caller must charge for the
    /// result.
    pub fn body<'a>(&mut self, last: &'a str) -> Cow<'a, str> {
        if self.parts.is_empty() {
            return last.into();
        }
        self.charge.overdraw(0);
        (std::mem::take(&mut self.parts) + last).into()
    }

    /// Takes an item of output, or a [`FromWorker::Part`], which can begin any long message and is kept until that
    /// message arrives. Any other message is refused.
    pub fn accept(&mut self, message: FromWorker, cell: &Cell) -> Result<(), Refusal> {
        let output = &mut cell.state.lock().output;
        let accepted = match message {
            FromWorker::Part(part) => self.charge.resize(self.parts.len() + part.len()).map(|()| self.parts += part),
            FromWorker::Text(text) => output.push_text(text),
            FromWorker::MoreText(text) => output.continue_text(text),
            FromWorker::Image { url, detail: detail @ ("auto" | "low" | "high" | "original") } => {
                output.push_image(self.data_url(url)?, detail)
            }
            FromWorker::Audio(url) => output.push_audio(self.data_url(url)?),
            _ => return Err(Refusal::BadMessage),
        };
        accepted.map_err(Refusal::OverBudget)
    }

    fn data_url(&mut self, last: &str) -> Result<String, Refusal> {
        let url = self.body(last).into_owned();
        let is_data = url.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
        if is_data { Ok(url) } else { Err(Refusal::BadMessage) }
    }
}

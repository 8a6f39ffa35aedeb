//! A session's stored values. A cell reads a snapshot from its start, and its writes are merged when it finishes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::budget::{Budget, Charge, OverBudget};

/// What an entry costs beyond its text, so that a flood of tiny keys meets the limit too.
const ENTRY_BYTES: usize = 64;

type Entries = HashMap<Arc<str>, Arc<Stored>>;

/// A stored value. It is charged for as long as any snapshot has it, even after it has been replaced.
pub struct Stored {
    pub json: String,
    _charge: Charge,
}

#[derive(Clone, Default)]
struct Values {
    entries: Entries,
    bytes: usize,
}

#[derive(Debug)]
pub enum Refusal {
    /// The write would pass the session's limit on stored values.
    Full,
    OverBudget(OverBudget),
}

pub struct Store {
    values: Mutex<Arc<Values>>,
    max_bytes: usize,
}

/// One cell's view of the store.
pub struct Draft {
    snapshot: Arc<Values>,
    writes: Entries,
    /// The size of the snapshot with the writes applied.
    bytes: usize,
    max_bytes: usize,
}

impl Store {
    pub fn new(max_bytes: usize) -> Self {
        Self { values: Mutex::default(), max_bytes }
    }

    pub fn draft(&self) -> Draft {
        let snapshot = self.values.lock().clone();
        Draft { bytes: snapshot.bytes, snapshot, writes: Entries::new(), max_bytes: self.max_bytes }
    }

    /// Merges all of the draft's writes or, if other cells have filled the store meanwhile, none.
    pub fn commit(&self, Draft { snapshot, writes, .. }: Draft) -> Result<(), Refusal> {
        // Drop the snapshot first: if no other cell has one, `Arc::make_mut` below need not copy the values.
        drop(snapshot);
        if writes.is_empty() {
            return Ok(());
        }
        let mut values = self.values.lock();
        let bytes = writes.iter().fold(values.bytes, |bytes, (key, new)| {
            resized(bytes, key, values.entries.get(key).map(|old| &*old.json), &new.json)
        });
        if bytes > self.max_bytes {
            return Err(Refusal::Full);
        }
        let values = Arc::make_mut(&mut values);
        values.entries.extend(writes);
        values.bytes = bytes;
        Ok(())
    }
}

impl Draft {
    pub fn get(&self, key: &str) -> Option<&Arc<Stored>> {
        self.writes.get(key).or_else(|| self.snapshot.entries.get(key))
    }

    pub fn set(&mut self, key: &str, json: String, budget: &Arc<Budget>) -> Result<(), Refusal> {
        self.bytes = resized(self.bytes, key, self.get(key).map(|old| &*old.json), &json);
        if self.bytes > self.max_bytes {
            return Err(Refusal::Full);
        }
        let bytes = ENTRY_BYTES + key.len() + json.len();
        let mut charge = budget.empty_charge();
        // Storing `null` over a value is allowed over budget, because that is how a conversation at its limit makes
        // room.
        if json == "null" && self.get(key).is_some() {
            charge.overdraw(bytes);
        } else {
            charge.resize(bytes).map_err(Refusal::OverBudget)?;
        }
        self.writes.insert(key.into(), Arc::new(Stored { json, _charge: charge }));
        Ok(())
    }
}

fn resized(bytes: usize, key: &str, old: Option<&str>, new: &str) -> usize {
    let cost = |json: &str| ENTRY_BYTES + key.len() + json.len();
    bytes + cost(new) - old.map_or(0, cost)
}

//! The names of a table's columns, and finding the one that a person means.

use std::collections::{HashMap, HashSet};

use crate::folding::fold;

const MAX_NAMES_SHOWN: usize = 100;

pub struct Columns<'a> {
    names: &'a [String],
    exact: HashMap<&'a str, usize>,
    /// The columns by name, ignoring letter case and spaces.
    loose: HashMap<String, Vec<usize>>,
}

impl<'a> Columns<'a> {
    pub fn new(names: &'a [String]) -> Self {
        let mut columns = Self { names, exact: HashMap::new(), loose: HashMap::new() };
        for (at, name) in names.iter().enumerate() {
            columns.exact.entry(name).or_insert(at);
            columns.loose.entry(loosely(name)).or_default().push(at);
        }
        columns
    }

    /// The column of this name, or else the only one that differs just in letter case or spaces.
    pub fn find(&self, name: &str) -> Result<Option<usize>, String> {
        if let Some(exact) = self.exact.get(name.trim()) {
            return Ok(Some(*exact));
        }
        match self.loose.get(&loosely(name)).map_or(&[][..], Vec::as_slice) {
            [] => Ok(None),
            [only] => Ok(Some(*only)),
            [first, second, ..] => Err(format!(
                "{name:?} could be the column {:?} or {:?}. Spell it exactly.",
                self.names[*first], self.names[*second]
            )),
        }
    }

    pub fn unknown(&self, what: &str) -> String {
        let shown = &self.names[..self.names.len().min(MAX_NAMES_SHOWN)];
        format!("{what} matches no column. The columns are: {}.", shown.join(", "))
    }
}

fn loosely(name: &str) -> String {
    fold(name).replace(char::is_whitespace, "")
}

/// A header row, with a name of its own for each cell.
pub struct Header {
    pub names: Vec<String>,
    /// How many cells there are up to the last that is not blank.
    pub named_count: usize,
    /// For each name that the header repeats, maps its first column to its second.
    repeats: HashMap<usize, usize>,
}

impl Header {
    /// Names the columns. A blank third cell becomes `column_3`, and a second `x` becomes `x_2`. A generated name never
    /// displaces one that is in the file.
    pub fn new(cells: &[String]) -> Self {
        let typed: Vec<_> = cells.iter().map(|cell| cell.trim()).collect();
        let mut taken: HashSet<String> = typed.iter().map(|name| name.to_string()).collect();
        let mut first_of = HashMap::new();
        let mut last_suffix = HashMap::new();
        let mut repeats = HashMap::new();
        let mut names = Vec::new();
        for (at, name) in typed.iter().enumerate() {
            let first = *first_of.entry(*name).or_insert(at);
            let base = if name.is_empty() { format!("column_{}", at + 1) } else { name.to_string() };
            if !name.is_empty() && first != at {
                repeats.entry(first).or_insert(at);
            }
            let mut unique = base.clone();
            if name.is_empty() || first != at {
                let suffix = last_suffix.entry(base.clone()).or_insert(1);
                while !taken.insert(unique.clone()) {
                    *suffix += 1;
                    unique = format!("{base}_{suffix}");
                }
            }
            names.push(unique);
        }
        Self { names, named_count: typed.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1), repeats }
    }

    /// Refuses a column that a job names, if the file has another of that name.
    pub fn check_is_the_only(&self, column: usize) -> Result<(), String> {
        let Some(second) = self.repeats.get(&column) else { return Ok(()) };
        Err(format!(
            "{:?} could be column {} or column {}, because the header repeats it. The second is {:?}; to use the first, \
             rename one of them",
            self.names[column],
            column + 1,
            second + 1,
            self.names[*second]
        ))
    }
}

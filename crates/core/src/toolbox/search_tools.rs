//! The tool `search_tools`, with which a script finds the tools that `exec`'s description has no room for.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::native::Native;
use crate::cell::{Catalog, ListedTool};
use crate::error::Result;

const DEFAULT_RESULTS: usize = 5;
const MAX_QUERY_WORDS: usize = 32;
/// How much more a word counts in a tool's name than in its description.
const NAME_WEIGHT: f64 = 3.0;
/// Words count as the same if they share this many first letters and one starts with the other, as "file" and "files" do.
const STEM_LETTERS: usize = 3;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchTools {
    query: String,
    /// Default 5
    limit: Option<usize>,
}

pub fn tool() -> Native {
    Native::new("search_tools", "Finds tools by words or by name, the best first.", search_tools)
        .returns::<Vec<ListedTool>>()
}

async fn search_tools(call: Call, SearchTools { query, limit }: SearchTools) -> Result<Value> {
    let catalog = call.toolbox.catalog.lock().clone();
    let search = move || {
        let best = ranked(&catalog, &query).into_iter().take(limit.unwrap_or(DEFAULT_RESULTS));
        json!(Vec::from_iter(best.map(|index| catalog.entries()[index].listed())))
    };
    Ok(call.conversation.budget.blocking(search).await?)
}

/// The indexes of the tools that match, the best first. A word that few tools have counts for more.
fn ranked(catalog: &Catalog, query: &str) -> Vec<usize> {
    let entries = catalog.entries();
    let texts: Vec<_> =
        entries.iter().map(|entry| (words(&entry.script_name), words(&entry.tool.description))).collect();
    let mut wanted = Vec::from_iter(words(query));
    wanted.sort();
    let mut scores = vec![if wanted.is_empty() { 1.0 } else { 0.0 }; entries.len()];
    for word in wanted.iter().take(MAX_QUERY_WORDS) {
        let has = |words: &HashSet<String>| f64::from(words.iter().any(|other| is_same_word(word, other)));
        // In a short name, a word says more about the tool.
        let weigh =
            |(name, about): &(HashSet<_>, _)| has(name) * (NAME_WEIGHT + 1.0 / name.len().max(1) as f64) + has(about);
        let weights: Vec<_> = texts.iter().map(weigh).collect();
        let matching = weights.iter().filter(|weight| **weight > 0.0).count();
        let rarity = (1.0 + entries.len() as f64 / matching.max(1) as f64).ln();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
    }
    if let Some(named) = entries.iter().position(|entry| entry.script_name == query.trim()) {
        scores[named] = f64::INFINITY;
    }
    let mut found: Vec<_> = (0..entries.len()).filter(|index| scores[*index] > 0.0).collect();
    found.sort_by(|left, right| scores[*right].total_cmp(&scores[*left]));
    found
}

fn words(text: &str) -> HashSet<String> {
    heck::AsSnakeCase(text).to_string().split('_').filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn is_same_word(left: &str, right: &str) -> bool {
    left == right
        || (left.len().min(right.len()) >= STEM_LETTERS && (left.starts_with(right) || right.starts_with(left)))
}

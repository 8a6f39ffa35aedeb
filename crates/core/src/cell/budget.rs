//! Fits one response's output and error into a number of tokens.

use wire::tokens;

use super::output::Item;
use crate::head_tail::without_middle;

pub const DEFAULT_TOKENS: usize = 10_000;
const AUDIO_TOKENS_PER_SECOND: f64 = 10.0;

/// Cuts `items` and `error` to `budget` tokens in all. The model must see the error, so the error may take half of the
/// budget, or more if the output needs less.
pub fn fit(items: Vec<Item>, error: Option<String>, budget: usize) -> (Vec<Item>, Option<String>) {
    let all_text = items.iter().all(|item| matches!(item, Item::Text { .. }));
    let needed = if all_text { joined_cost(&items) } else { items.iter().map(cost).sum() };
    let error_budget = error
        .as_ref()
        .map_or(0, |error| tokens::for_bytes(error.len()).min(budget.div_ceil(2).max(budget.saturating_sub(needed))));
    let budget = budget - error_budget;
    let items = if needed <= budget {
        items
    } else if all_text {
        vec![Item::text(without_middle(texts(&items).collect::<Vec<_>>().join("\n"), budget))]
    } else {
        charge_in_order(items, budget)
    };
    (items, error.map(|error| without_middle(error, error_budget)))
}

fn texts(items: &[Item]) -> impl Iterator<Item = &str> {
    items.iter().filter_map(|item| if let Item::Text { text } = item { Some(text.as_str()) } else { None })
}

/// The tokens of the texts as a model reads them: with a line break between them.
fn joined_cost(items: &[Item]) -> usize {
    tokens::for_bytes(texts(items).map(|text| text.len() + 1).sum::<usize>().saturating_sub(1))
}

fn cost(item: &Item) -> usize {
    match item {
        Item::Text { text } => tokens::for_bytes(text.len()),
        Item::Image { .. } => 0,
        Item::Audio { duration: Some(duration), .. } => {
            (duration.as_secs_f64() * AUDIO_TOKENS_PER_SECOND).ceil() as usize
        }
        Item::Audio { url, duration: None } => tokens::for_bytes(url.len()),
    }
}

fn charge_in_order(items: Vec<Item>, mut budget: usize) -> Vec<Item> {
    let mut kept = Vec::new();
    let mut dropped_texts = 0;
    let mut dropped_audio = 0;
    for item in items {
        match (budget.checked_sub(cost(&item)), item) {
            (Some(left), item) => {
                budget = left;
                kept.push(item);
            }
            (None, Item::Text { text }) if budget > 0 => {
                kept.push(Item::text(without_middle(text, std::mem::take(&mut budget))))
            }
            (None, Item::Text { .. }) => dropped_texts += 1,
            (None, _) => dropped_audio += 1,
        }
    }
    if dropped_texts + dropped_audio > 0 {
        kept.push(Item::text(format!(
            "[Over the output budget: {dropped_texts} text and {dropped_audio} audio items omitted.]"
        )));
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn output_and_error_share_the_budget_and_keep_their_ends(
            lines in prop::collection::vec("[aé汉😀]{0,40}", 0..6),
            error in prop::option::of("[eé😀]{1,80}"),
            budget in 0..120_usize,
        ) {
            let (items, fitted_error) = fit(lines.iter().cloned().map(Item::text).collect(), error.clone(), budget);
            let fitted = [texts(&items).collect::<Vec<_>>().join("\n"), fitted_error.unwrap_or_default()];
            let mut spent = 0;
            for (whole, fitted) in [lines.join("\n"), error.unwrap_or_default()].iter().zip(&fitted) {
                let (head, rest) = fitted.split_once("\n[… ").unwrap_or((fitted, ""));
                let tail = rest.split_once(" …]\n").map_or("", |(_, tail)| tail);
                prop_assert!(whole.starts_with(head) && whole.ends_with(tail));
                prop_assert_eq!(rest.is_empty(), whole == fitted);
                spent += tokens::for_bytes(head.len() + tail.len());
            }
            prop_assert!(spent <= budget);
        }
    }
}

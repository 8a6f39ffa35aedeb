//! Matches texts against a user's permission rules. The last rule that matches decides.

use serde::{Deserialize, Serialize};
use ts_rs::TS;
use wildmatch::WildMatch;

use crate::folding::fold;

/// The last rule that matches decides. If none does, the user is asked. In both texts, `*` is any text and `?` any character,
/// and `git push *` also matches a bare `git push`.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[ts(rename = "PolicyRule")]
pub struct Rule {
    pub permission: String,
    pub pattern: String,
    #[ts(inline)]
    pub action: Action,
}

/// The actions, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// A rule's wildcard pattern: `*` is any text and `?` any character.
/// A backslash counts as a slash, and `git *` also matches a bare `git`.
pub struct Pattern {
    whole: WildMatch,
    without_arguments: Option<WildMatch>,
}

impl Pattern {
    pub fn new(pattern: &str) -> Self {
        let pattern = pattern.replace('\\', "/");
        Self { whole: WildMatch::new(&pattern), without_arguments: pattern.strip_suffix(" *").map(WildMatch::new) }
    }

    pub fn matches(&self, text: &str) -> bool {
        let slashed = text.contains('\\').then(|| text.replace('\\', "/"));
        let text = slashed.as_deref().unwrap_or(text);
        self.whole.matches(text) || self.without_arguments.as_ref().is_some_and(|bare| bare.matches(text))
    }
}

pub fn is_catch_all(pattern: &str) -> bool {
    !pattern.is_empty() && pattern.chars().all(|character| character == '*')
}

/// The rules that count for one permission: its last catch-all, called the general rule, and all that follow it.
pub struct Rules(Vec<(Rule, Pattern)>);

impl Rules {
    /// Selects the rules for `permission`. If the user has no catch-all for it, the general rule is to ask.
    pub fn of(all: &[Rule], permission: &str) -> Self {
        let mut own = vec![Rule { permission: "*".into(), pattern: "*".into(), action: Action::Ask }];
        for rule in all.iter().filter(|rule| Pattern::new(&rule.permission).matches(permission)) {
            if is_catch_all(&rule.pattern) {
                own.clear();
            }
            own.push(rule.clone());
        }
        let compile = |rule: Rule| {
            let pattern = Pattern::new(&rule.pattern);
            (rule, pattern)
        };
        Self(own.into_iter().map(compile).collect())
    }

    /// Iterates over the rules in order, starting with the general rule.
    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().map(|(rule, _)| rule)
    }

    pub fn general(&self) -> &Rule {
        &self.0[0].0
    }

    pub fn deciding(&self, text: &str) -> &Rule {
        &self.0[self.deciding_index(text)].0
    }

    pub fn restrict_anything(&self) -> bool {
        self.all().any(|rule| rule.action != Action::Allow)
    }

    /// Whether a rule that names `text` restricts it, as opposed to the general rule.
    pub fn singles_out(&self, text: &str) -> bool {
        let rule = self.deciding(text);
        rule.action != Action::Allow && !is_catch_all(&rule.pattern)
    }

    /// For each of `texts` that a rule restricts only in another case or Unicode form, returns a text that does match
    /// that rule. The host needs that, because it compares texts with its rules letter by letter.
    pub fn respelled(&self, texts: &[String]) -> Vec<String> {
        let folded_patterns: Vec<_> = self.all().map(|rule| Pattern::new(&fold(&rule.pattern))).collect();
        let respell = |text: &String| {
            let folded = fold(text);
            let index = folded_patterns.iter().rposition(|pattern| pattern.matches(&folded))?;
            let (rule, _) = &self.0[index];
            let is_missed = rule.action != Action::Allow && index != self.deciding_index(text);
            is_missed.then(|| if self.deciding_index(&folded) == index { folded } else { rule.pattern.clone() })
        };
        texts.iter().filter_map(respell).collect()
    }

    fn deciding_index(&self, text: &str) -> usize {
        self.0.iter().rposition(|(_, pattern)| pattern.matches(text)).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn leaving_out_earlier_rules_changes_no_verdict(
            rules in prop::collection::vec(("[ab*]", "[ab*?]{1,3}", 0..3_usize), 0..8),
            text in "[ab]{0,3}",
        ) {
            let actions = [Action::Allow, Action::Ask, Action::Deny];
            let rule = |(permission, pattern, action): (_, _, usize)| Rule { permission, pattern, action: actions[action] };
            let rules = Vec::from_iter(rules.into_iter().map(rule));
            let last = rules.iter().rfind(|rule| rule.permission != "b" && Pattern::new(&rule.pattern).matches(&text));
            prop_assert_eq!(Rules::of(&rules, "a").deciding(&text).action, last.map_or(Action::Ask, |rule| rule.action));
        }
    }
}

//! A permission question, which the user's rules or the user must answer, and the list of them that a request raises.

use indexmap::IndexSet;
use serde::Serialize;
use ts_rs::TS;

use super::rules::{Action, Rule, Rules};

#[derive(Clone, Copy, Debug, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Folder,
    Command,
    Files,
    Search,
    Tool,
    Subagent,
    UncheckedCommand,
    BeyondSandbox,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "PolicyQuestion", optional_fields)]
pub struct Question {
    #[ts(inline)]
    pub subject: Subject,
    pub permission: String,
    /// The rules, or the user, must allow every one of these.
    pub patterns: Vec<String>,
    /// What the answer "always" allows from then on.
    pub always: Vec<String>,
    /// The files or folders to show.
    pub paths: Vec<String>,
    pub reason: Option<String>,
    /// A rule for all permissions allows this, and that is not enough.
    pub must_ask: bool,
    /// What the rules answer: the strictest of their answers to the patterns.
    #[ts(inline)]
    pub action: Action,
}

impl Question {
    pub(super) fn answered_by(self, rules: &[Rule]) -> Self {
        let rules = Rules::of(rules, &self.permission);
        let mildest = if self.must_ask { Action::Ask } else { Action::Allow };
        let action = self.patterns.iter().map(|pattern| rules.deciding(pattern).action).fold(mildest, Action::max);
        Self { action, ..self }
    }

    /// Makes a question whose answer "always" allows the whole permission, with any pattern.
    pub(super) fn new(subject: Subject, permission: &str, patterns: Vec<String>) -> Self {
        let always = vec!["*".into()];
        Self {
            subject,
            permission: permission.into(),
            patterns,
            always,
            paths: Vec::new(),
            reason: None,
            must_ask: false,
            action: Action::Ask,
        }
    }
}

#[derive(Default)]
pub(super) struct Questions(Vec<Question>);

impl Questions {
    pub fn answered_by(self, rules: &[Rule]) -> Vec<Question> {
        self.0.into_iter().map(|question| question.answered_by(rules)).collect()
    }

    /// Adds a question without its duplicate patterns. A question that has no patterns is left out.
    pub fn add(&mut self, question: Question) {
        let unique = |texts| Vec::from_iter(IndexSet::<String>::from_iter(texts));
        if !question.patterns.is_empty() {
            self.0.push(Question { patterns: unique(question.patterns), always: unique(question.always), ..question });
        }
    }
}

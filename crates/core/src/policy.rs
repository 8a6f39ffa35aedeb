//! Turns a call into the questions that a user's permission rules must answer. The host answers them, or asks the user.
//!
//! Every real name is a question. Another spelling of a command or a path is one only if a rule restricts it by name,
//! because asking about every spelling would break lists of allowed commands.

mod commands;
mod files;
mod project;
mod question;
mod rules;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use self::project::Project;
use self::question::Questions;
pub use self::question::{Question, Subject};
pub use self::rules::Rule;
use self::rules::{Action, Rules};
use crate::error::{Code, Result};
use crate::toolbox::ChildUse;
use crate::workspace::{Operation, Permissions, Request};

const READ: &str = "read";
const EDIT: &str = "edit";
const EXTERNAL_DIRECTORY: &str = "external_directory";
/// The user is asked about these two unless a rule names them.
const UNCHECKED_COMMAND: &str = "unchecked_command";
const BEYOND_SANDBOX: &str = "beyond_sandbox";
/// A rule on one of the other names also holds for our tool, which would otherwise be a way round it.
const EDITING_TOOLS: [(&str, &[&str]); 2] =
    [("write_file", &["apply_patch", "write"]), ("edit_file", &["apply_patch"])];
/// These tools have the name of a permission, which is checked later and with its patterns.
const TOOLS_NAMED_LIKE_A_PERMISSION: [&str; 3] = ["bash", "glob", "grep"];

#[derive(Deserialize, TS)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[ts(optional_fields)]
pub struct PolicyOptions {
    directory: PathBuf,
    /// The top of the repository, which belongs to the project too.
    worktree: Option<PathBuf>,
    /// If true, rules match every path relative to `worktree`. By default, the project's files are relative to `directory`,
    /// and other paths are absolute.
    #[serde(default)]
    #[ts(as = "Option<_>", optional)]
    paths_from_worktree: bool,
    /// Default: `bash`.
    shell_permission: Option<String>,
    /// Default: `task`.
    subagent_permission: Option<String>,
}

#[derive(Deserialize, TS)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[ts(rename = "PolicyCaller", optional_fields)]
pub struct Caller {
    rules: Vec<Rule>,
    /// The call is for an SSH environment.
    #[serde(default)]
    #[ts(as = "Option<_>", optional)]
    is_remote: bool,
    #[serde(default)]
    #[ts(as = "Option<_>", optional)]
    is_read_only: bool,
    /// For a subagent: the rules from `childRights`. Its own session denies all subagents.
    root_rules: Option<Vec<Rule>>,
}

#[derive(Serialize, TS)]
#[ts(rename = "PolicyReview", optional_fields)]
pub struct Review {
    /// The call may go ahead once each of these has been allowed, in this order.
    questions: Vec<Question>,
    /// For a `grep`: answer `approve` with `{ hide }`.
    #[serde(skip_serializing_if = "Option::is_none")]
    hide: Option<Vec<String>>,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct ChildRights {
    read_only: bool,
    root_rules: Vec<Rule>,
}

pub struct Policy {
    project: Project,
    shell_permission: String,
    subagent_permission: String,
}

/// One request, while its questions are collected.
struct Reviewer<'a> {
    request: &'a Request<'a>,
    caller: &'a Caller,
    project: &'a Project,
    questions: Questions,
}

impl Policy {
    pub fn new(options: PolicyOptions) -> Result<Self> {
        Ok(Self {
            project: Project::local(&options.directory, options.worktree.as_deref(), options.paths_from_worktree)?,
            shell_permission: options.shell_permission.unwrap_or("bash".into()),
            subagent_permission: options.subagent_permission.unwrap_or("task".into()),
        })
    }

    /// Blocks: it looks at the disk, and a command line can be long.
    pub fn review(&self, request: &Request, caller: &Caller) -> Review {
        let remote = caller.is_remote.then(|| Project::remote(&request.root));
        let project = remote.as_ref().unwrap_or(&self.project);
        let mut reviewer = Reviewer { request, caller, project, questions: Questions::default() };
        reviewer.ask_about_folders();
        match request.kind {
            Operation::Command => reviewer.ask_about_command(&self.shell_permission),
            Operation::Glob | Operation::Grep => reviewer.ask_about_search(),
            Operation::Read | Operation::List => reviewer.ask_about_files(READ, &request.paths),
            Operation::Patch | Operation::Write | Operation::Permissions => {
                reviewer.ask_about_sources();
                reviewer.ask_about_files(EDIT, &request.paths);
            }
            Operation::Network => {}
        }
        if request.beyond_sandbox {
            let patterns = match request.kind {
                Operation::Command => Vec::from_iter(request.command.map(Into::into)),
                Operation::Network => vec![format!("connect to {}", request.destination())],
                Operation::Permissions => request.permissions.iter().flat_map(Permissions::phrases).collect(),
                _ => request.paths.clone(),
            };
            reviewer.ask_the_user(Subject::BeyondSandbox, BEYOND_SANDBOX, patterns, request.reason);
        }
        let hide = (request.kind == Operation::Grep).then(|| reviewer.unreadable_files());
        Review { questions: reviewer.questions.answered_by(&caller.rules), hide }
    }

    /// A host hides a tool that a rule denies by name, but a script could still call it.
    pub fn review_tool(&self, tool: &str, caller: &Caller) -> Vec<Question> {
        let names = EDITING_TOOLS.iter().find(|(ours, _)| *ours == tool).map_or(&[][..], |(_, others)| others);
        let must_ask = |name: &&&str| {
            let rules = Rules::of(&caller.rules, name);
            let is_named = rules.general().action != Action::Allow && !rules::is_catch_all(&rules.general().permission);
            is_named && !TOOLS_NAMED_LIKE_A_PERMISSION.contains(name)
        };
        let question = |name: &&str| Question::new(Subject::Tool, name, vec!["*".into()]).answered_by(&caller.rules);
        [&tool].into_iter().chain(names).filter(must_ask).map(question).collect()
    }

    /// A child counts as the host's built-in subagent that has its rights, and also as its role if a rule names that.
    pub fn review_child(&self, child: &ChildUse, caller: &Caller) -> Result<Vec<Question>> {
        let rules = Rules::of(caller.root_rules.as_ref().unwrap_or(&caller.rules), &self.subagent_permission);
        let mut patterns = vec![String::from(if child.read_only { "explore" } else { "general" })];
        patterns.extend(Some(child.agent_type.clone()).filter(|role| rules.singles_out(role) && *role != patterns[0]));
        if caller.root_rules.is_none() {
            let question = Question::new(Subject::Subagent, &self.subagent_permission, patterns.clone());
            return Ok(vec![Question { always: patterns, ..question.answered_by(&caller.rules) }]);
        }
        // Nobody can be asked in a subagent's session. A rule that asks about all subagents was answered for its root.
        let is_refused = |name: &&String| rules.singles_out(name) || rules.deciding(name).action == Action::Deny;
        match patterns.iter().find(is_refused) {
            Some(name) => Err(Code::PermissionDenied
                .error(format!("Permission denied: the user's rules do not let a subagent start {name:?}"))),
            None => Ok(Vec::new()),
        }
    }

    /// An agent that may not edit gets only read-only children.
    pub fn child_rights(&self, rules: &[Rule]) -> ChildRights {
        ChildRights {
            read_only: Rules::of(rules, EDIT).general().action == Action::Deny,
            root_rules: Rules::of(rules, &self.subagent_permission).all().cloned().collect(),
        }
    }
}

impl Reviewer<'_> {
    fn rules(&self, permission: &str) -> Rules {
        Rules::of(&self.caller.rules, permission)
    }

    /// Returns those of `texts` that a rule restricts by name, in any spelling that the file system would take.
    fn singled_out(&self, permission: &str, mut texts: Vec<String>) -> Vec<String> {
        let rules = self.rules(permission);
        if self.request.folds_names {
            texts.extend(rules.respelled(&texts));
        }
        texts.retain(|text| rules.singles_out(text));
        texts
    }

    /// For a permission of ours, which a rule for all permissions does not allow.
    fn ask_the_user(&mut self, subject: Subject, permission: &str, patterns: Vec<String>, reason: Option<&str>) {
        let rules = self.rules(permission);
        let is_allowed_in_passing = |rule: &Rule| rule.action == Action::Allow && rule.permission != permission;
        self.questions.add(Question {
            must_ask: patterns.iter().any(|pattern| is_allowed_in_passing(rules.deciding(pattern))),
            // A wildcard in a saved answer would approve more than the user saw.
            always: patterns.iter().filter(|pattern| !pattern.contains(['*', '?'])).cloned().collect(),
            reason: reason.map(Into::into),
            ..Question::new(subject, permission, patterns)
        });
    }
}

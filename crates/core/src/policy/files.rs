//! Chooses the permission questions that files, folders and searches raise.

use std::collections::HashSet;
use std::path::Path;

use path_clean::clean;

use super::rules::{Action, Rule};
use super::{EXTERNAL_DIRECTORY, Question, READ, Reviewer, Subject};
use crate::workspace::Operation;

impl Reviewer<'_> {
    /// Asks about each folder outside the project that the request names, or that holds a file which it names.
    pub(super) fn ask_about_folders(&mut self) {
        let working_folder = (self.request.kind == Operation::Command).then(|| self.request.cwd.clone());
        let paths = Vec::from_iter(working_folder.into_iter().chain(self.request.paths.iter().cloned()));
        let mut patterns = self.outside_folders(&paths);
        let all_spellings = [patterns.clone(), self.outside_folders(&self.as_written(&paths))].concat();
        patterns.extend(self.singled_out(EXTERNAL_DIRECTORY, all_spellings));
        self.questions.add(Question {
            always: patterns.clone(),
            paths: paths.into_iter().filter(|path| !self.project.contains(path)).collect(),
            ..Question::new(Subject::Folder, EXTERNAL_DIRECTORY, patterns)
        });
    }

    pub(super) fn ask_about_files(&mut self, permission: &str, paths: &[String]) {
        let mut patterns: Vec<_> = paths.iter().map(|path| self.project.spell(path)).collect();
        patterns.extend(self.singled_out_files(permission, paths));
        self.questions.add(Question { paths: paths.into(), ..Question::new(Subject::Files, permission, patterns) });
    }

    /// Asks about reading the files that an edit starts from, if a rule denies that or restricts them by name. An edit
    /// can reveal such a file: it can move or copy it, and a failed patch quotes it.
    pub(super) fn ask_about_sources(&mut self) {
        let paths = self.request.reads.clone().unwrap_or_default();
        let rules = self.rules(READ);
        let spelled = paths.iter().map(|path| self.project.spell(path));
        let mut patterns: Vec<_> = spelled.filter(|path| rules.deciding(path).action == Action::Deny).collect();
        patterns.extend(self.singled_out_files(READ, &paths));
        self.questions.add(Question { paths, ..Question::new(Subject::Files, READ, patterns) });
    }

    pub(super) fn ask_about_search(&mut self) {
        let permission = if self.request.kind == Operation::Glob { "glob" } else { "grep" };
        let question =
            Question::new(Subject::Search, permission, vec![self.request.pattern.unwrap_or_default().into()]);
        self.questions.add(Question { paths: self.request.paths.clone(), ..question });
    }

    /// Returns the spellings of `paths` that a rule restricts by name.
    pub(super) fn singled_out_files(&self, permission: &str, paths: &[String]) -> Vec<String> {
        let written = self.as_written(paths);
        self.singled_out(permission, paths.iter().chain(&written).map(|path| self.project.spell(path)).collect())
    }

    /// Returns patterns for the files that a search must skip. A search shows what files hold, so it skips those that
    /// the rules on reading deny or restrict by name.
    pub(super) fn unreadable_files(&self) -> Vec<String> {
        let leaves_project = self.request.paths.iter().any(|root| !self.project.contains(root));
        let rules = self.rules(READ);
        let mut hidden = Vec::from_iter((rules.general().action == Action::Deny).then(|| "*".to_owned()));
        for Rule { pattern, action, .. } in rules.all().skip(1) {
            let negation = if *action == Action::Allow { "!" } else { "" };
            hidden.push(format!("{negation}{}", clean(self.project.base.join(pattern)).display()));
            hidden.extend(leaves_project.then(|| format!("{negation}{pattern}")));
        }
        hidden
    }

    /// Returns a pattern such as `/etc/*` for each of `paths` that is outside the project.
    fn outside_folders(&self, paths: &[String]) -> Vec<String> {
        let pattern = |path: &String| {
            let folder = Path::new(path).parent().filter(|_| !self.is_folder(path)).unwrap_or(path.as_ref());
            folder.join("*").display().to_string()
        };
        paths.iter().filter(|path| !self.project.contains(path)).map(pattern).collect()
    }

    fn is_folder(&self, path: &str) -> bool {
        if self.caller.is_remote {
            path == self.request.cwd || matches!(self.request.kind, Operation::Glob | Operation::Grep)
        } else {
            Path::new(path).is_dir()
        }
    }

    /// Returns the names that the caller used for `paths`, where those differ, as through a link.
    fn as_written(&self, paths: &[String]) -> Vec<String> {
        let wanted: HashSet<_> = paths.iter().collect();
        let spellings = self.request.spellings.iter().filter(|spelling| wanted.contains(&spelling.path));
        spellings.map(|spelling| clean(&spelling.written).display().to_string()).collect()
    }
}

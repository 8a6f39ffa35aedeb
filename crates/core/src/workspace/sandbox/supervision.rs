//! Follows one confined command: serves its system calls, watches the protected files, and gathers what was denied.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexSet;
use parking_lot::Mutex;
use sys::confine::{Rename, Request as SystemRequest, Supervisor, SystemCall, View};
use sys::process::Pid;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use wire::sandbox::FileLimits;

use super::boundary::Boundary;
use super::denials;
use super::hosts::Endpoint;
use super::protection::Undone;
use super::rules::Rules;
use crate::blocking::spawn_blocking;
use crate::exec::Overseer;
use crate::workspace::{Operation, Request, Workspace};

/// How often the protected files are looked at while a command runs.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// Further calls of one command wait in the kernel, where they cost the host nothing.
const MAX_CALLS_AT_ONCE: usize = 64;
const MAX_NOTES: usize = 8;
/// A command that keeps changing protected files is not asked about again and again.
const MAX_QUESTIONS_ABOUT_CHANGES: usize = 3;

/// Empty while the user is being asked. An error says why the host was refused.
type Answer = OnceCell<Result<(), String>>;

/// The command, as a question names it.
pub struct Subject {
    pub environment: usize,
    pub line: String,
    pub cwd: PathBuf,
    pub call_id: Option<String>,
}

/// While this lives, changes to protected files count as the command's.
pub struct Registration {
    pub boundary: Arc<Boundary>,
    pub id: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        if !self.boundary.protection.try_forget(self.id) {
            let boundary = self.boundary.clone();
            let id = self.id;
            drop(spawn_blocking(move || boundary.protection.forget(id)));
        }
    }
}

pub struct Supervision {
    this: Weak<Self>,
    pub(super) workspace: Arc<Workspace>,
    pub(super) subject: Subject,
    pub(super) rules: Rules,
    files: FileLimits,
    /// The keeper has to find the view's descriptors open.
    view: Mutex<Option<Arc<View>>>,
    registration: Mutex<Option<Registration>>,
    supervisor: Mutex<Option<Arc<Supervisor>>>,
    /// The system allowed no supervisor, so the command has no network.
    is_unsupervised: AtomicBool,
    /// The answer for each host that this command has wanted.
    pub(super) answers: Mutex<HashMap<Endpoint, Arc<Answer>>>,
    notes: Mutex<IndexSet<String>>,
    undone: Mutex<Vec<Arc<Undone>>>,
    /// Cancelled when the command has no process left.
    pub(super) ended: CancellationToken,
    /// Cancelled when nobody waits for the command's questions any more.
    settled: CancellationToken,
}

impl Supervision {
    pub(super) fn new(
        workspace: Arc<Workspace>,
        subject: Subject,
        rules: Rules,
        files: FileLimits,
        view: Option<Arc<View>>,
        registration: Option<Registration>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            workspace,
            subject,
            rules,
            files,
            view: Mutex::new(view),
            registration: Mutex::new(registration),
            supervisor: Mutex::default(),
            is_unsupervised: AtomicBool::new(false),
            answers: Mutex::default(),
            notes: Mutex::default(),
            undone: Mutex::default(),
            ended: CancellationToken::new(),
            settled: CancellationToken::new(),
        })
    }

    pub(super) fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if notes.len() < MAX_NOTES {
            notes.insert(note);
        }
    }

    /// A question to the user about this command.
    pub(super) fn request(&self, kind: Operation) -> Request<'_> {
        Request {
            kind,
            environment_id: &self.workspace.environments[self.subject.environment].spec.id,
            call_id: self.subject.call_id.as_deref(),
            beyond_sandbox: true,
            root: self.rules.boundary.cwd.display().to_string(),
            cwd: self.subject.cwd.display().to_string(),
            command: Some(&self.subject.line),
            ..Request::default()
        }
    }

    fn watch_id(&self) -> Option<u64> {
        self.registration.lock().as_ref().map(|registration| registration.id)
    }

    async fn serve(self: Arc<Self>, supervisor: Option<Arc<Supervisor>>) {
        let mut calls = JoinSet::new();
        let mut supervisor = supervisor;
        let mut next_look = std::pin::pin!(tokio::time::sleep(LOOK_INTERVAL));
        loop {
            let has_room = calls.len() < MAX_CALLS_AT_ONCE;
            let next_call = async { supervisor.as_ref()?.next().await };
            tokio::select! {
                call = next_call, if has_room && supervisor.is_some() => match call {
                    Some(call) => drop(calls.spawn(self.clone().answer(call))),
                    None => supervisor = None,
                },
                Some(_) = calls.join_next() => {}
                () = &mut next_look, if self.watch_id().is_some() => {
                    let this = self.clone();
                    calls.spawn(async move { this.look(true).await });
                    next_look.set(tokio::time::sleep(LOOK_INTERVAL));
                }
                else => return,
            }
        }
    }

    async fn answer(self: Arc<Self>, call: SystemCall) {
        let this = self.clone();
        let serve = move || match call.serve()? {
            SystemRequest::Connect(connection) => Some(connection),
            SystemRequest::Rename(rename) => {
                this.rename(rename);
                None
            }
        };
        if let Ok(Some(connection)) = self.workspace.budget.blocking(serve).await {
            self.connect(connection).await;
        }
    }

    /// Blocks.
    fn rename(&self, rename: Rename) {
        let git_dir = rename
            .to
            .parent()
            .filter(|_| rename.to.ends_with("config") && rename.from == rename.to.with_extension("lock"));
        let Some((git_dir, id)) = git_dir.and_then(|folder| folder.canonicalize().ok()).zip(self.watch_id()) else {
            return rename.resume();
        };
        match self.rules.boundary.protection.replace_config(id, &git_dir.join("config.lock"), &git_dir.join("config")) {
            Ok(true) => rename.finish(Ok(())),
            _ => rename.resume(),
        }
    }

    /// Undoes changes to protected files, and starts a question about each.
    async fn look(&self, is_routine: bool) {
        let Some((id, this)) = self.watch_id().zip(self.this.upgrade()) else { return };
        // The results are recorded on the blocking thread, because this future can be dropped while that works.
        let runtime = tokio::runtime::Handle::current();
        let look = move || {
            let boundary = &this.rules.boundary;
            for undone in boundary.protection.look(boundary, id, is_routine) {
                let mut all = this.undone.lock();
                if all.len() >= MAX_QUESTIONS_ABOUT_CHANGES {
                    this.note(denials::undone(&undone, &this.rules));
                    continue;
                }
                all.push(undone.clone());
                let this = this.clone();
                runtime.spawn(async move { this.settled.run_until_cancelled(this.ask_to_keep(&undone)).await });
            }
        };
        let _ = self.workspace.budget.blocking(look).await;
    }

    /// The change may have been the user's own, or one that they want.
    async fn ask_to_keep(&self, undone: &Arc<Undone>) -> bool {
        let ask = async || {
            let request = Request {
                paths: undone.changes.iter().map(|change| change.path.display().to_string()).collect(),
                reason: Some(
                    "This changed while the command ran, and other programs would obey it. It stays undone unless you approve.",
                ),
                ..self.request(Operation::Write)
            };
            if !self.workspace.ask(request, "").await.is_ok_and(|approval| approval.is_some()) {
                return false;
            }
            let boundary = self.rules.boundary.clone();
            let undone = undone.clone();
            let redone = self.workspace.budget.blocking(move || boundary.protection.redo(&boundary, &undone)).await;
            matches!(redone, Ok(Ok(())))
        };
        *undone.is_redone.get_or_init(ask).await
    }
}

#[async_trait]
impl Overseer for Supervision {
    fn begin(&self, keeper: Pid, notifications: Option<File>) -> io::Result<()> {
        self.view.lock().take();
        let family = self.workspace.confiner.family.clone();
        let supervisor = notifications.map(|file| Supervisor::new(file, keeper, family, &self.files).map(Arc::new));
        let supervisor = supervisor.transpose()?;
        self.is_unsupervised.store(supervisor.is_none(), Relaxed);
        *self.supervisor.lock() = supervisor;
        if let Some(this) = self.this.upgrade() {
            let serving = this.serve(self.supervisor.lock().clone());
            tokio::spawn(self.ended.clone().run_until_cancelled_owned(serving));
        }
        Ok(())
    }

    async fn review(&self) {
        self.look(false).await;
    }

    async fn end(&self) {
        self.ended.cancel();
        self.supervisor.lock().take();
        self.look(false).await;
        self.registration.lock().take();
    }

    async fn settle(&self, gives_up: &CancellationToken) {
        let undone = self.undone.lock().clone();
        for undone in &undone {
            gives_up.run_until_cancelled(self.ask_to_keep(undone)).await;
        }
        self.settled.cancel();
    }

    async fn explain(&self, output: &str) -> Option<String> {
        let mut notes = self.notes.lock().clone();
        let stays_undone = |undone: &&Arc<Undone>| undone.is_redone.get() != Some(&true);
        notes.extend(self.undone.lock().iter().filter(stays_undone).map(|undone| denials::undone(undone, &self.rules)));
        let is_asking = |(_, answer): &(_, &Arc<OnceCell<_>>)| !answer.initialized() && !self.ended.is_cancelled();
        let waiting = |(endpoint, _)| format!("The command is waiting while the user is asked about {endpoint}.");
        notes.extend(self.answers.lock().iter().filter(is_asking).map(waiting));
        notes.extend(denials::withheld_variables(&self.subject.line, output, &self.rules));
        let [symptom, remedy] = denials::PNPM_MISMATCH;
        notes.extend(denials::end_of(output).contains(symptom).then(|| remedy.into()));
        let lines = denials::failure_lines(output);
        let may_have_needed_one =
            !self.rules.has_open_network() && (!lines.is_empty() || denials::end_of(output).contains("connect"));
        notes.extend((self.is_unsupervised.load(Relaxed) && may_have_needed_one).then(|| denials::UNSUPERVISED.into()));
        if let Some(this) = self.this.upgrade().filter(|_| !lines.is_empty()) {
            let explain =
                move || denials::of_paths(&lines, &this.subject.cwd, &this.rules, this.has_view(), this.can_ask());
            notes.extend(self.workspace.budget.blocking(explain).await.ok().flatten());
        }
        Some(Vec::from_iter(notes).join(" ")).filter(|note| !note.is_empty())
    }
}

impl Supervision {
    fn has_view(&self) -> bool {
        matches!(self.files, FileLimits::View(_))
    }

    pub(super) fn can_ask(&self) -> bool {
        self.workspace.can_ask() && !self.rules.is_read_only
    }
}

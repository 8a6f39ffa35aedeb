//! The way that every file call goes: resolve its paths, check them, ask if need be, and only then do the work.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::approval::{Request, Spelling};
use super::environment::{Environment, FileSystem};
use super::resolve::resolve;
use super::sandbox::{ApprovedFile, Grants, Rules, Verdict};
use super::spelling::any_folds_names;
use super::{Access, Operation, Workspace};
use crate::blocking::{spawn_blocking, while_awaited};
use crate::budget::Budget;
use crate::error::{Code, Error, Result};

/// A path that a call will use.
pub struct Need {
    /// The call uses what the file holds now.
    reads: bool,
    pub path: String,
    pub write: bool,
    /// A link at the end of the path stands for its target.
    pub follow: bool,
}

impl Need {
    pub fn read(path: &str) -> Self {
        Self { path: path.into(), write: false, reads: true, follow: true }
    }

    pub fn write(path: &str) -> Self {
        Self { write: true, reads: false, ..Self::read(path) }
    }

    pub fn also_read(self) -> Self {
        Self { reads: true, ..self }
    }

    pub fn link_itself(self) -> Self {
        Self { follow: false, ..self }
    }
}

/// What the user is told that a call does.
#[derive(Default)]
pub struct Purpose<'a> {
    pub kind: Operation,
    pub patch: Option<&'a str>,
    pub diff: Option<&'a str>,
    pub pattern: Option<&'a str>,
}

impl From<Operation> for Purpose<'_> {
    fn from(kind: Operation) -> Self {
        Self { kind, ..Self::default() }
    }
}

/// Paths that may be used, now or later.
pub struct Approved {
    environment: Arc<Environment>,
    pub(super) fs: Arc<dyn FileSystem>,
    budget: Arc<Budget>,
    /// One for each need.
    pub paths: Arc<[PathBuf]>,
    /// The sandbox's roots for writing.
    pub(super) writable: Arc<[PathBuf]>,
    pub(super) rules: Arc<Rules>,
    /// The first, as the caller wrote it.
    pub(super) written: String,
    /// The conversation's turn to write, if it does.
    editing: Option<Arc<tokio::sync::Mutex<()>>>,
    /// The patterns of files that the host keeps out of a search.
    pub(super) hidden: Vec<String>,
    /// As the host was told, if it was asked.
    pub(super) folds_names: bool,
}

impl Approved {
    /// Runs `work` on a thread that may block. Its token is cancelled when nobody waits for it any more.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn FileSystem, &[PathBuf], &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = OptionFuture::from(self.editing.clone().map(|editing| editing.lock_owned())).await;
        let (cancel, _until_dropped) = while_awaited();
        let closed = self.environment.closed.clone();
        let paths = self.paths.clone();
        let rules_for_writing = self.editing.is_some().then(|| self.rules.clone());
        on_file_system(&self.environment, &self.fs, &self.budget, move |fs| {
            let _turn = turn;
            // The user, or an earlier edit, may have kept this waiting.
            if cancel.is_cancelled() || closed.is_cancelled() {
                return Err(Code::Closed.error("This workspace has been closed."));
            }
            match rules_for_writing {
                Some(rules) => rules.while_writing(&paths, || work(fs, &paths, &cancel)),
                None => work(fs, &paths, &cancel),
            }
        })
        .await
    }
}

impl Workspace {
    pub(super) async fn with_paths<T: Send + 'static>(
        &self,
        access: &Access,
        purpose: Purpose<'_>,
        needs: Vec<Need>,
        work: impl FnOnce(&dyn FileSystem, &[PathBuf]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.approve_paths(access, purpose, needs).await?.run(|fs, paths, _| work(fs, paths)).await
    }

    pub(super) async fn approve_paths(
        &self,
        access: &Access,
        purpose: Purpose<'_>,
        needs: Vec<Need>,
    ) -> Result<Approved> {
        let index = self.select(access.environment_id.as_deref())?;
        let environment = &self.environments[index];
        let writes = needs.iter().any(|need| need.write);
        if writes {
            self.check_not_read_only()?;
        }
        let fs = environment.connect(&access.host_env).await?;
        let boundary = environment.boundary(&fs, &self.budget, access.sandbox.as_ref(), &access.host_env).await?;
        // A call with a sandbox of its own gets no grants.
        let grants = access.sandbox.is_none().then(|| self.grants(index));
        let (granted, files) = grants.map(|grants| (grants.permissions, grants.files)).unzip();
        let mut file_rules = self.file_rules(boundary, granted, needs.iter().map(|need| need.path.as_ref())).await?;
        let host_env = access.host_env.clone();
        let (needs, paths, rules) = on_file_system(environment, &fs, &self.budget, move |fs| {
            let resolve_need = |need: &Need| match need.path.as_str() {
                "" => Err(Code::InvalidArguments.error("The path is empty.")),
                path => resolve(fs, &file_rules.locate(path.as_ref()), need.follow).map_err(at(path)),
            };
            let paths = needs.iter().map(resolve_need).collect::<Result<Arc<[_]>>>()?;
            file_rules.add_toolchains(&paths, &host_env);
            Ok((needs, paths, Arc::new(file_rules.rules)))
        })
        .await?;

        let is_approved =
            |path: &Path, write| files.iter().flatten().any(|file| file.path == path && file.for_writing >= write);
        let outside: Vec<_> = needs
            .iter()
            .zip(paths.iter())
            .filter(|(need, path)| rules.check(path, need.write) != Verdict::Allowed && !is_approved(path, need.write))
            .collect();
        let refusal = outside.first().map(|(need, path)| refusal(need, path, &rules));
        if let Some(refusal) = refusal.as_ref().filter(|_| access.sandbox.is_some()) {
            return Err(Code::PermissionDenied.error(refusal));
        }
        let mut hidden = Vec::new();
        let mut folds_names = false;
        if refusal.is_some() || self.asks_always() {
            let asked = paths.clone();
            folds_names = on_file_system(environment, &fs, &self.budget, move |fs| {
                Ok(any_folds_names(fs, asked.iter().map(PathBuf::as_path)))
            })
            .await?;
            let files = outside
                .iter()
                .map(|(need, path)| ApprovedFile { path: path.to_path_buf(), for_writing: need.write })
                .collect();
            let read_paths = needs.iter().zip(paths.iter()).filter(|(need, _)| writes && need.reads);
            let sources: Vec<_> = read_paths.map(|(_, path)| path.display().to_string()).collect();
            let request = Request {
                kind: purpose.kind,
                environment_id: &environment.spec.id,
                call_id: access.call_id.as_deref(),
                beyond_sandbox: refusal.is_some(),
                root: fs.cwd().display().to_string(),
                cwd: fs.cwd().display().to_string(),
                paths: paths
                    .iter()
                    .map(|path| path.display().to_string())
                    .collect::<indexmap::IndexSet<_>>()
                    .into_iter()
                    .collect(),
                spellings: needs
                    .iter()
                    .zip(paths.iter())
                    .filter_map(|(need, path)| Spelling::of(&fs.cwd().join(&need.path), path))
                    .collect(),
                folds_names,
                reads: Some(sources).filter(|sources| !sources.is_empty()),
                patch: purpose.patch,
                diff: purpose.diff,
                pattern: purpose.pattern,
                ..Request::default()
            };
            let refusal = refusal.unwrap_or_else(|| format!("The {} was refused", purpose.kind));
            hidden = self.require(index, request, &refusal, Grants { files, ..Grants::default() }).await?.hide;
        }
        Ok(Approved {
            environment: environment.clone(),
            fs,
            budget: self.budget.clone(),
            paths,
            written: needs.into_iter().next().map(|need| need.path).unwrap_or_default(),
            writable: rules.roots(true).cloned().collect(),
            rules,
            editing: writes.then(|| self.editing.clone()),
            hidden,
            folds_names,
        })
    }
}

pub(super) async fn on_file_system<T: Send + 'static>(
    environment: &Environment,
    fs: &Arc<dyn FileSystem>,
    budget: &Budget,
    work: impl FnOnce(&dyn FileSystem) -> Result<T> + Send + 'static,
) -> Result<T> {
    let fs = fs.clone();
    let Some(remote_calls) = environment.remote_calls.clone() else {
        return budget.blocking(move || work(&*fs)).await?;
    };
    // The conversation's own limit comes first, so that its queue is not everybody's.
    let thread = budget.thread().await;
    let place = remote_calls.acquire_owned().await;
    spawn_blocking(move || {
        let _held = (thread, place);
        work(&*fs)
    })
    .await?
}

fn refusal(need: &Need, path: &Path, rules: &Rules) -> String {
    match rules.check(path, need.write) {
        Verdict::Hidden => return format!("{} is not permitted, because the sandbox hides it", need.path),
        Verdict::Protected => {
            return format!("{} is protected, because programs outside the sandbox would obey it", need.path);
        }
        Verdict::OutsideTheRoots | Verdict::Allowed => {}
    }
    let rule = if need.write { "writable" } else { "readable" };
    let roots: indexmap::IndexSet<_> = rules.roots(need.write).take(8).map(|root| root.display().to_string()).collect();
    match Vec::from_iter(roots).join(", ") {
        roots if roots.is_empty() && need.write => {
            format!("{} cannot be written, because the sandbox is read-only", need.path)
        }
        roots => format!("{} is not permitted, because it is outside the sandbox's {rule} roots ({roots})", need.path),
    }
}

/// Names the path in an error.
pub fn at(path: impl AsRef<Path>) -> impl Fn(io::Error) -> Error {
    move |error| {
        let error = Error::from(error);
        Error { message: format!("{}: {}", path.as_ref().display(), error.message), ..error }
    }
}

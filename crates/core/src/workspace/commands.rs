//! The workspace as the exec engine's launcher: which environment, which folder, and confined or approved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::approval::{Request, Spelling};
use super::environment::{FileSystem, Kind};
use super::named::{Role, named_paths, resolve_all};
use super::resolve::{resolve, shown};
use super::sandbox::{ApprovedCommand, Grants, Sandbox};
use super::scope::on_file_system;
use super::spelling::any_folds_names;
use super::{Access, Operation, Workspace, patch};
use crate::error::{Code, Result};
use crate::exec::{Confinement, Launch, LaunchRequest, Launcher, Prepared, PrivateFolder, Program, host_variable};
use crate::shell;

#[async_trait]
impl Launcher for Workspace {
    async fn prepare(&self, request: LaunchRequest<'_>) -> Result<Prepared> {
        let index = self.select(request.environment_id)?;
        let environment = &self.environments[index];
        let fs = environment.connect(request.host_env).await?;
        let cwd = match request.workdir.map(str::to_owned) {
            Some(workdir) => {
                on_file_system(environment, &fs, &self.budget, move |fs| {
                    working_folder(fs, &workdir, request.allow_outside)
                })
                .await?
            }
            None => fs.cwd().to_owned(),
        };
        let shown_cwd = shown(&*fs, &cwd);

        let argv = match request.program {
            Program::Argv(argv) => argv.to_vec(),
            Program::Line { text, shell } => match shell::off_thread(text, &self.budget, patch::intercept).await?? {
                None => shell.argv(environment.shell(&*fs), text),
                Some((folder, patch)) => {
                    let environment_id = Some(environment.spec.id.clone());
                    let call_id = request.call_id.map(str::to_owned);
                    let access = Access { environment_id, call_id, sandbox: None, host_env: request.host_env.clone() };
                    let folder = cwd.join(folder).to_string_lossy().into_owned();
                    let apply = async {
                        let folder =
                            on_file_system(environment, &fs, &self.budget, move |fs| working_folder(fs, &folder, true))
                                .await?;
                        self.apply_patch(patch, Some(&folder), &access).await
                    };
                    let (output, exit_code) = match apply.await {
                        Ok(summary) => (summary, 0),
                        Err(error) => (error.message + "\n", 1),
                    };
                    return Ok(Prepared::Done { output, exit_code, shown_cwd });
                }
            },
        };

        let confinement = self.authorize(index, &fs, &cwd, &request).await?;
        let mut variables = request.variables;
        variables.push(("PWD".into(), cwd.to_string_lossy().into()));
        if let Some(scratch) = self.scratch.get().filter(|_| confinement.is_some()) {
            variables.push(("TMPDIR".into(), scratch.path().to_string_lossy().into()));
        }
        Ok(Prepared::Launch(
            fs.launch(Launch { argv, cwd, variables, confinement, shown_cwd, relay: None }, request.terminal),
        ))
    }
}

impl Workspace {
    /// Returns how to confine the command. It runs free only with full access or with the user's word.
    async fn authorize(
        &self,
        index: usize,
        fs: &Arc<dyn FileSystem>,
        cwd: &Path,
        request: &LaunchRequest<'_>,
    ) -> Result<Option<Confinement>> {
        let environment = &self.environments[index];
        if request.escalation.is_some() {
            self.check_not_read_only()?;
        }
        let is_limited = self.read_only || matches!(environment.sandbox, Sandbox::Limited { .. });
        let grants = self.grants(index);
        let unconfined = match request.escalation {
            _ if !is_limited => None,
            Some(reason) => Some(reason),
            None => (!fs.can_confine()).then_some("This environment cannot confine a command to its sandbox."),
        };
        let key = ApprovedCommand { line: request.line.to_owned(), cwd: cwd.to_owned() };
        let is_covered =
            grants.commands.contains(&key) || (request.escalation.is_none() && grants.permissions.allows(cwd, true));
        let beyond_sandbox = unconfined.is_some() && !is_covered;

        if beyond_sandbox || self.asks_always() {
            let folder = cwd.to_owned();
            let home = host_variable(request.host_env, "HOME").map(str::to_owned);
            let parse = move |text: &str| {
                let line = shell::parse(text);
                (named_paths(&line, &folder, home.as_deref()), line)
            };
            let ((named, is_cut), line) = shell::off_thread(request.line, &self.budget, parse).await?;
            let probe_cwd = || on_file_system(environment, fs, &self.budget, |fs| Ok(any_folds_names(fs, [fs.cwd()])));
            let mut folds_names = *environment.folds_names.get_or_try_init(probe_cwd).await?;
            let (named, has_more_paths) = match named.is_empty() {
                true => (named, false),
                false => {
                    let resolve = |fs: &dyn FileSystem| {
                        let (named, has_more_paths) = resolve_all(fs, named);
                        Ok((any_folds_names(fs, named.iter().map(|named| &*named.path)), named, has_more_paths))
                    };
                    let (folds, named, has_more_paths) = on_file_system(environment, fs, &self.budget, resolve).await?;
                    folds_names |= folds;
                    (named, has_more_paths)
                }
            };
            let paths = |wanted: Option<Role>| {
                let chosen = named.iter().filter(|named| wanted.is_none_or(|wanted| wanted == named.role));
                chosen.map(|named| named.path.display().to_string()).collect()
            };
            let question = Request {
                kind: Operation::Command,
                environment_id: &environment.spec.id,
                call_id: request.call_id,
                beyond_sandbox,
                reason: unconfined,
                root: fs.cwd().display().to_string(),
                cwd: cwd.display().to_string(),
                paths: paths(None),
                spellings: named.iter().filter_map(|named| Spelling::of(&named.written, &named.path)).collect(),
                reads: Some(paths(Some(Role::Read))),
                writes: Some(paths(Some(Role::Written))),
                folds_names,
                has_more_paths: Some(has_more_paths || is_cut),
                open_input: Some(request.open_input),
                command: Some(request.line),
                opaque: Some(line.opaque),
                commands: Some(line.commands),
                ..Request::default()
            };
            let refusal = if beyond_sandbox {
                "The command would run outside the sandbox, which needs approval"
            } else {
                "The command was refused"
            };
            let commands = if beyond_sandbox { vec![key] } else { Vec::new() };
            self.require(index, question, refusal, Grants { commands, ..Grants::default() }).await?;
        }
        if !is_limited || unconfined.is_some() {
            return Ok(None);
        }

        let mut rights = environment.rights(fs, &self.budget, None).await?;
        rights.extend(grants.permissions);
        if self.read_only {
            rights = rights.without_writing();
        }
        if self.scratch.get().is_none() {
            let _ = self.scratch.set(Arc::new(PrivateFolder::new()?));
        }
        Ok(self.scratch.get().map(|scratch| rights.confinement(scratch.path())))
    }
}

fn working_folder(fs: &dyn FileSystem, workdir: &str, allow_outside: bool) -> Result<PathBuf> {
    let missing = || Code::InvalidExecDir.error(format!("The working directory {workdir:?} is not a directory."));
    let unless_disconnected =
        |error: std::io::Error| if error.kind() == std::io::ErrorKind::NotConnected { error.into() } else { missing() };
    let folder = resolve(fs, workdir.as_ref(), true).map_err(unless_disconnected)?;
    if !allow_outside && !folder.starts_with(fs.cwd()) {
        let root = fs.cwd().display();
        return Err(Code::PathEscapesWorkspace
            .error(format!("The working directory must be within the current session workspace ({root}).")));
    }
    if fs.metadata(&folder).map_err(unless_disconnected)?.kind == Kind::Directory { Ok(folder) } else { Err(missing()) }
}

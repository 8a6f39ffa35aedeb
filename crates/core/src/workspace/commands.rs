//! The workspace as the exec engine's launcher: which environment, which folder, and confined or approved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::approval::{Request, Spelling};
use super::environment::{FileSystem, Kind};
use super::named::{Role, named_paths, resolve_all};
use super::patch::in_shell::{self, Use};
use super::resolve::{resolve, shown};
use super::sandbox::{ApprovedCommand, Grants, Sandbox, Subject, can_confine};
use super::scope::on_file_system;
use super::spelling::any_folds_names;
use super::{Access, Edit, Operation, Workspace};
use crate::error::{Code, Result};
use crate::exec::{Launch, LaunchRequest, Launcher, Prepared, Program, Sandboxed, ServeChannel, host_variable};
use crate::shell;

#[async_trait]
impl Launcher for Workspace {
    fn set_state_dir(&self, state_dir: &Path) {
        self.confiner.set_state_dir(state_dir);
    }

    async fn prepare(self: Arc<Self>, request: LaunchRequest<'_>) -> Result<Prepared> {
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

        let access = || Access {
            environment_id: Some(environment.spec.id.clone()),
            call_id: request.call_id.map(str::to_owned),
            sandbox: None,
            host_env: request.host_env.clone(),
        };
        let mut serve_channel: Option<ServeChannel> = None;
        let argv = match request.program {
            Program::Argv(argv) => argv.to_vec(),
            Program::Line { text, shell } => match shell::off_thread(text, &self.budget, in_shell::use_in).await?? {
                Use::None => shell.argv(environment.shell(&*fs), text),
                Use::InLongerLine => {
                    let workspace = self.clone();
                    let access = access();
                    serve_channel =
                        Some(Box::new(|socket| drop(tokio::spawn(workspace.serve_patches(socket, access)))));
                    let default = environment.shell(&*fs);
                    shell.argv(
                        default,
                        &in_shell::with_function(text, shell.program.as_deref().unwrap_or(default), fs.is_local())?,
                    )
                }
                Use::Alone { folder, patch } => {
                    let folder = cwd.join(folder).to_string_lossy().into_owned();
                    let apply = async {
                        let folder =
                            on_file_system(environment, &fs, &self.budget, move |fs| working_folder(fs, &folder, true))
                                .await?;
                        self.edit(Edit::Patch(patch), Some(&folder), &access()).await
                    };
                    let (output, exit_code) = in_shell::as_output(apply.await);
                    return Ok(Prepared::Done { output, exit_code, shown_cwd });
                }
            },
        };

        let sandbox = self.authorize(index, &fs, &cwd, &request).await?;
        let mut variables = request.variables;
        variables.push(("PWD".into(), cwd.to_string_lossy().into()));
        let launch = Launch { argv, cwd, variables, sandbox, shown_cwd, relay: None, serve_channel };
        Ok(Prepared::Launch(fs.launch(launch, request.terminal).into()))
    }
}

impl Workspace {
    /// Returns how to confine the command. It runs free only with full access or with the user's word.
    async fn authorize(
        self: &Arc<Self>,
        index: usize,
        fs: &Arc<dyn FileSystem>,
        cwd: &Path,
        request: &LaunchRequest<'_>,
    ) -> Result<Option<Sandboxed>> {
        let environment = &self.environments[index];
        if request.escalation.is_some() {
            self.check_not_read_only()?;
        }
        let is_limited = self.read_only || matches!(environment.sandbox, Sandbox::Limited(_));
        let command = ApprovedCommand { line: request.line.to_owned(), cwd: cwd.to_owned() };
        let grants = self.grants(index);
        let describe = || Box::pin(self.describe_command(index, fs, cwd, request));
        let why_unconfined = match request.escalation {
            None if is_limited && !(fs.is_local() && can_confine().await?) => {
                Some("This environment cannot confine a command to its sandbox.")
            }
            reason => reason.filter(|_| is_limited),
        };
        let is_covered = grants.commands.contains(&command)
            || (request.escalation.is_none() && grants.permissions.allows_writing(cwd));
        if why_unconfined.is_some() && !is_covered {
            let question = Request { beyond_sandbox: true, reason: why_unconfined, ..describe().await? };
            let refusal = "The command would run outside the sandbox, which needs approval";
            self.require(index, question, refusal, Grants { commands: vec![command], ..Grants::default() }).await?;
            return Ok(None);
        }
        if self.asks_always() {
            let question = Request { reason: why_unconfined, ..describe().await? };
            self.require(index, question, "The command was refused", Grants::default()).await?;
        }
        if !is_limited || why_unconfined.is_some() {
            return Ok(None);
        }

        let boundary = environment.boundary(fs, &self.budget, None, request.host_env).await?;
        let make_plan = || self.plan(boundary.clone(), self.grants(index).permissions, request.host_env);
        let mut plan = make_plan().await?;
        if let Some(exposure) = plan.exposure.take().filter(|_| !grants.exposed_commands.contains(&command)) {
            // While a plan exists, the user's own changes to protected files would be taken for its command's.
            drop(plan);
            let question =
                Request { beyond_sandbox: true, is_confined: true, reason: Some(&exposure), ..describe().await? };
            let refusal = format!("{exposure} So it needs approval");
            self.require(
                index,
                question,
                &refusal,
                Grants { exposed_commands: vec![command.clone()], ..Grants::default() },
            )
            .await?;
            plan = make_plan().await?;
        }
        let call_id = request.call_id.map(Into::into);
        let subject = Subject { environment: index, line: command.line, cwd: command.cwd, call_id };
        self.confine(plan, subject).await.map(Some)
    }

    /// The request that asks about a command, with the commands and the paths that its line shows.
    async fn describe_command<'a>(
        &'a self,
        index: usize,
        fs: &Arc<dyn FileSystem>,
        cwd: &Path,
        request: &LaunchRequest<'a>,
    ) -> Result<Request<'a>> {
        let environment = &self.environments[index];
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
        Ok(Request {
            kind: Operation::Command,
            environment_id: &environment.spec.id,
            call_id: request.call_id,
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
        })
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

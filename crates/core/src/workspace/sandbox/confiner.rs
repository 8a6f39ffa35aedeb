//! One conversation's side of the sandbox: its temporary folders and its views, and what each command is started with.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use parking_lot::Mutex;
use sys::Identity;
use sys::confine::{Family, View};
use tokio::sync::Semaphore;
use wire::sandbox::{Access, Confinement, FileLimits, Layout, PathRule};

use super::boundary::Boundary;
use super::layout::{SHARED_MEMORY, TEMPORARY, hidden_below_writable};
use super::method::{Method, method};
use super::names::{self, Names};
use super::protection::{Surveyed, Watched};
use super::rules::{Rules, is_within};
use super::store::{self, Places, Store};
use super::substitutes::{places, substitutes};
use super::supervision::{Registration, Subject, Supervision};
use super::user_setup::UserSetup;
use super::{Rights, proxy};
use crate::error::Result;
use crate::exec::{self, PrivateFolder, Sandboxed, Variable};
use crate::workspace::Workspace;

/// Each takes a descriptor while a view is built, and a look before each command.
const MAX_HIDDEN_ENTRIES: usize = 10_000;
/// How many connections one conversation's commands have open through the proxy. Each costs the host two descriptors.
const MAX_PROXIED: usize = 256;
const MAX_LOOKUPS: usize = 4;

pub struct Confiner {
    /// With its links resolved. Unknown until commands can be run.
    state_dir: OnceLock<PathBuf>,
    pub(super) scratch: OnceLock<Scratch>,
    /// By the environment's folder.
    stores: Mutex<HashMap<PathBuf, FilledStore>>,
    /// By the environment's folder: the view of the latest command, which is nearly always the next one's too.
    views: tokio::sync::Mutex<HashMap<PathBuf, BuiltView>>,
    /// The empty files and folders that were made for grants of paths that did not exist.
    placeholders: Mutex<Vec<PathBuf>>,
    pub(super) family: Arc<Family>,
    pub(super) names: Names,
    /// Held during a question about a host, so that commands which want the same host cause one question.
    pub(super) asking: tokio::sync::Mutex<()>,
    /// A name server that does not answer holds a thread for many seconds, so lookups have a limit of their own.
    pub(super) lookups: Arc<Semaphore>,
    pub(super) proxied: Arc<Semaphore>,
}

pub(super) struct Scratch {
    folder: PrivateFolder,
    /// What a view shows as `/tmp`.
    pub temporary: PathBuf,
    /// What a view shows as `/dev/shm`.
    pub shared_memory: PathBuf,
    /// What a view shows as `/etc/resolv.conf`.
    pub resolver: PathBuf,
    /// `$TMPDIR`, which has the same path inside and outside.
    pub own: PathBuf,
}

struct FilledStore {
    store: Arc<Store>,
    filled_from: Arc<UserSetup>,
}

struct BuiltView {
    view: Arc<View>,
    layout: Layout,
    identities: Vec<Option<Identity>>,
}

/// All that a command is confined with, before the user is asked about it.
pub struct Plan {
    method: Method,
    rules: Rules,
    layout: Layout,
    /// Which file each rule names. A view holds on to the files themselves, so it is stale when one has been replaced.
    identities: Vec<Option<Identity>>,
    variables: Vec<Variable>,
    registration: Option<Registration>,
    /// Why the command would see what it should not, if this system cannot prevent that.
    pub exposure: Option<String>,
}

impl Default for Confiner {
    fn default() -> Self {
        Self {
            state_dir: OnceLock::new(),
            scratch: OnceLock::new(),
            stores: Mutex::default(),
            views: Default::default(),
            placeholders: Mutex::default(),
            family: Arc::default(),
            names: Names::default(),
            asking: Default::default(),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
            proxied: Arc::new(Semaphore::new(MAX_PROXIED)),
        }
    }
}

impl Confiner {
    pub fn set_state_dir(&self, state_dir: &Path) {
        self.state_dir.get_or_init(|| {
            let resolve =
                |existing: &Path| Some(existing.canonicalize().ok()?.join(state_dir.strip_prefix(existing).ok()?));
            state_dir.ancestors().find_map(resolve).unwrap_or(state_dir.into()).components().collect()
        });
    }

    /// Removes the temporary folders, and the placeholders that nothing has filled. Blocks.
    pub fn clear(&self) {
        self.scratch.get().inspect(|scratch| scratch.folder.remove());
        for path in std::mem::take(&mut *self.placeholders.lock()).into_iter().rev() {
            let _ = match sys::files::metadata(&path) {
                Ok(metadata) if metadata.kind == sys::Kind::File && metadata.size == 0 => {
                    sys::files::remove(&path, false)
                }
                _ => sys::files::remove(&path, true),
            };
        }
    }

    pub async fn drop_views(&self) {
        self.views.lock().await.clear();
    }

    pub(super) fn scratch(&self) -> io::Result<&Scratch> {
        if let Some(scratch) = self.scratch.get() {
            return Ok(scratch);
        }
        let folder = PrivateFolder::new()?;
        let top = folder.path().canonicalize()?;
        let [temporary, shared_memory, own, resolver] = ["tmp", "shm", "t", "resolv.conf"].map(|name| top.join(name));
        [&temporary, &shared_memory, &own].into_iter().try_for_each(fs::create_dir)?;
        fs::write(&resolver, names::resolver_settings())?;
        Ok(self.scratch.get_or_init(|| Scratch { folder, temporary, shared_memory, own, resolver }))
    }

    fn store(&self, rules: &Rules, setup: &Arc<UserSetup>, places: &Places) -> io::Result<Arc<Store>> {
        let mut stores = self.stores.lock();
        let known = stores.get(&rules.boundary.cwd).filter(|known| known.store.path.is_dir());
        if let Some(known) = known.filter(|known| Arc::ptr_eq(&known.filled_from, setup)) {
            return Ok(known.store.clone());
        }
        let open_in = |folder: &Path| Store::open(folder, &rules.boundary.cwd, rules.is_read_only).map(Arc::new);
        let store = match known {
            Some(known) => known.store.clone(),
            // Without a state folder that can be written, caches last only for this conversation.
            None => (self.state_dir.get().and_then(|folder| open_in(folder).ok()))
                .map_or_else(|| open_in(self.scratch()?.folder.path()), Ok)?,
        };
        store.copy_settings(&setup.settings, places);
        stores.insert(rules.boundary.cwd.clone(), FilledStore { store: store.clone(), filled_from: setup.clone() });
        Ok(store)
    }

    /// The system can open only a path that exists. A name with an extension is taken for a file.
    fn make_placeholders(&self, rules: &Rules) {
        for path in rules.roots(true).filter(|path| path.symlink_metadata().is_err()) {
            let missing: Vec<_> = path.ancestors().take_while(|path| path.symlink_metadata().is_err()).collect();
            let existing = path.ancestors().nth(missing.len()).unwrap_or(path);
            if rules.is_read_only || rules.command_access(existing) == Access::Write {
                continue;
            }
            for entry in missing.into_iter().rev() {
                let is_an_extension = |it: &str| it != "d" && it.starts_with(|first: char| first.is_ascii_alphabetic());
                let is_file =
                    entry == path && entry.extension().and_then(|it| it.to_str()).is_some_and(is_an_extension);
                let made = if is_file {
                    sys::files::create(entry, 0o666).map(drop)
                } else {
                    sys::files::create_dir(entry, 0o777)
                };
                self.placeholders.lock().extend(made.ok().map(|()| entry.to_owned()));
            }
        }
    }

    /// Blocks.
    fn plan(&self, method: Method, mut rules: Rules, host_env: &Arc<[u8]>) -> io::Result<Plan> {
        let boundary = rules.boundary.clone();
        let setup = boundary.user_setup(host_env);
        let scratch = self.scratch()?;
        rules.setup = Some(setup.clone());
        let places = places(method, &rules, &setup);
        let store = self.store(&rules, &setup, &places)?;
        rules.scratch = vec![scratch.own.clone(), store.path.clone()];
        let substitutes = match method {
            Method::View => substitutes(&rules, scratch, &store, &setup, &places),
            Method::Rules => {
                let shared = [TEMPORARY, SHARED_MEMORY].into_iter().filter_map(|folder| fs::canonicalize(folder).ok());
                let shared: Vec<_> = shared.filter(|folder| rules.can_share(folder)).collect();
                rules.scratch.extend(shared);
                Vec::new()
            }
        };
        self.make_placeholders(&rules);

        let can_write = !rules.is_read_only && !boundary.rights.writable.is_empty();
        let mut surveyed = (can_write || boundary.hide.has_globs()).then(|| boundary.protection.survey(&boundary));
        let mut survey = surveyed.as_mut().map(|it| std::mem::take(&mut it.survey)).unwrap_or_default();
        let is_too_much = boundary.hide.has_globs() && (survey.is_partial || survey.hidden.len() > MAX_HIDDEN_ENTRIES);
        survey.hidden.truncate(MAX_HIDDEN_ENTRIES);
        let layout = rules.layout(&survey, substitutes);
        let identity = |rule: &PathRule| sys::files::identity(rule.source.as_ref().unwrap_or(&rule.path)).ok();
        let identities: Vec<_> = layout.rules.iter().map(identity).collect();

        let exposed = if method == Method::Rules { hidden_below_writable(&layout) } else { Vec::new() };
        let exposure = match exposed.first() {
            _ if is_too_much => Some("The workspace has too many files for all that `hide` names to be hidden.".into()),
            Some(first) => Some(format!(
                "This system cannot hide files in a writable folder, so the command could read {}{}.",
                first.display(),
                if exposed.len() > 1 { format!(" and {} more", exposed.len() - 1) } else { String::new() }
            )),
            None => None,
        };
        let watch = |surveyed: Surveyed| {
            let is_frozen = |rule: &PathRule| {
                method == Method::View && rule.access != Access::Write && survey.anchored.contains(&rule.path)
            };
            let frozen = layout.rules.iter().zip(&identities).filter(|(rule, _)| is_frozen(rule));
            let names_a_protected_path = |root: &&PathBuf| {
                root.ancestors()
                    .take_while(|entry| !is_within(&boundary.cwd, entry))
                    .any(|entry| boundary.protects(entry))
            };
            let id = surveyed.watch(Watched {
                frozen: frozen.filter_map(|(rule, identity)| Some((rule.path.clone(), (*identity)?))).collect(),
                granted: rules.roots(true).filter(names_a_protected_path).cloned().collect(),
                keep_in: store.path.parent().unwrap_or(Path::new(store::FOLDER)).into(),
                undone: Vec::new(),
            })?;
            io::Result::Ok(Registration { boundary: boundary.clone(), id })
        };
        let registration = surveyed.filter(|_| can_write).map(watch).transpose()?;

        let mut variables = Vec::from_iter(store.variables(&places));
        variables.push(("TMPDIR".into(), scratch.own.to_string_lossy().into()));
        // A view has the cache on another mount than the project, and uv would warn at each install.
        variables.extend((method == Method::View).then(|| ("UV_LINK_MODE".into(), "copy".into())));
        variables.extend(if rules.has_open_network() { proxy::users_variables(&setup) } else { proxy::variables() });
        Ok(Plan { method, rules, layout, identities, variables, registration, exposure })
    }

    async fn view(&self, plan: &Plan) -> io::Result<Arc<View>> {
        let mut views = self.views.lock().await;
        let key = &plan.rules.boundary.cwd;
        if let Some(built) =
            views.get(key).filter(|built| built.layout == plan.layout && built.identities == plan.identities)
        {
            return Ok(built.view.clone());
        }
        let view = exec::build_view(plan.layout.clone()).await?;
        let view =
            Arc::new(view.map_err(|cause| io::Error::other(format!("The sandbox could not be set up: {cause}")))?);
        views.insert(
            key.clone(),
            BuiltView { view: view.clone(), layout: plan.layout.clone(), identities: plan.identities.clone() },
        );
        Ok(view)
    }
}

impl Workspace {
    pub(super) fn rules(&self, boundary: Arc<Boundary>, granted: Rights) -> Rules {
        Rules::new(boundary, granted, self.read_only, self.confiner.state_dir.get().map(PathBuf::as_path))
    }

    /// Only where [`super::can_confine`].
    pub(in crate::workspace) async fn plan(
        &self,
        boundary: Arc<Boundary>,
        granted: Rights,
        host_env: &Arc<[u8]>,
    ) -> Result<Plan> {
        let method = method().await?.ok_or_else(|| io::Error::other("this system cannot confine a command"))?;
        let rules = self.rules(boundary, granted);
        let confiner = self.confiner.clone();
        let host_env = host_env.clone();
        Ok(self.budget.blocking(move || confiner.plan(method, rules, &host_env)).await??)
    }

    pub(in crate::workspace) async fn confine(self: &Arc<Self>, plan: Plan, subject: Subject) -> Result<Sandboxed> {
        let view = if plan.method == Method::View { Some(self.confiner.view(&plan).await?) } else { None };
        let Plan { rules, layout, mut variables, registration, .. } = plan;
        // husky rewrites git's hooks during `npm install`, and fails it if it cannot. This also turns its hooks off.
        variables.extend((!subject.line.contains("git ")).then(|| ("HUSKY".into(), "0".into())));
        let reports_renames = registration.is_some() && layout.rules.iter().any(|rule| rule.path.ends_with("config"));
        let files = view.as_ref().map_or(FileLimits::Rules(layout.rules), |view| FileLimits::View(view.handle()));
        let confinement = Confinement { files, has_open_network: rules.has_open_network(), reports_renames };
        let environment = rules.setup.as_ref().map(|setup| setup.environment.entries.clone()).unwrap_or_default();
        let overseer = Supervision::new(self.clone(), subject, rules, confinement.files.clone(), view, registration);
        Ok(Sandboxed { confinement, environment, variables, overseer })
    }
}

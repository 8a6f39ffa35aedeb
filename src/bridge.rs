//! Lets any Rust thread run code on one JavaScript thread,
//! through a single queue of jobs that run in order and in batches.
//!
//! There is one bridge for the main thread and one for each Worker. It keeps its thread alive only while a promise is
//! open or background work runs.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use napi::bindgen_prelude::{
    FnArgs, FromNapiValue, Function, FunctionCallContext, JsObjectValue, JsValuesTupleIntoVec, Object, ObjectRef,
    ToNapiValue,
};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, JsValue, Status};
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::callback;

/// How long jobs may run before the event loop gets a turn.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// How long the JavaScript thread spins for a job: long enough for a script to take a reply and make its next call.
const SPIN: Duration = Duration::from_micros(50);

type Job = Box<dyn FnOnce(&Env, &Bridge) -> napi::Result<()> + Send>;
type Waker = ThreadsafeFunction<(), (), (), Status, false, true>;

/// The side of a bridge that other threads hold, to post jobs to the JavaScript thread.
pub struct Mailbox {
    queue: Mutex<Queue>,
    /// Wakes the JavaScript thread. It is removed when that thread ends, because waking a dead one crashes the runtime.
    waker: Mutex<Option<Waker>>,
    /// Cancelled when the JavaScript thread ends.
    pub closed: CancellationToken,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    awake: bool,
}

impl Mailbox {
    pub fn post(&self, job: impl FnOnce(&Env, &Bridge) -> napi::Result<()> + Send + 'static) {
        if self.closed.is_cancelled() {
            return;
        }
        let was_awake = {
            let mut queue = self.queue.lock();
            queue.jobs.push_back(Box::new(job));
            std::mem::replace(&mut queue.awake, true)
        };
        if !was_awake && let Some(waker) = &*self.waker.lock() {
            waker.call((), ThreadsafeFunctionCallMode::NonBlocking);
        }
    }

    /// Ends once the jobs that have been posted so far have run.
    pub fn caught_up(&self) -> impl Future<Output = ()> + use<> {
        let (reached, is_reached) = tokio::sync::oneshot::channel::<()>();
        self.post(move |_, _| {
            drop(reached);
            Ok(())
        });
        async { drop(is_reached.await) }
    }

    /// Waits a moment for a job without sleeping. Returns true if the caller must now run the jobs,
    /// because no wake-up will be sent for them.
    fn spin(&self) -> bool {
        if std::mem::replace(&mut self.queue.lock().awake, true) {
            return false;
        }
        let started = Instant::now();
        while self.queue.lock().jobs.is_empty() && started.elapsed() < SPIN {
            std::thread::yield_now();
        }
        true
    }

    fn next_job(&self) -> Option<Job> {
        let mut queue = self.queue.lock();
        let job = queue.jobs.pop_front();
        queue.awake = job.is_some();
        job
    }

    fn close(&self) {
        self.closed.cancel();
        self.waker.lock().take();
        // Dropping a job may post another, so that happens outside the lock.
        let jobs = std::mem::take(&mut self.queue.lock().jobs);
        drop(jobs);
    }
}

/// The side of a bridge that stays on the JavaScript thread.
pub struct Bridge {
    pub mailbox: Arc<Mailbox>,
    pub runtime: &'static Runtime,
    /// What to do when each open call of a callback finishes.
    pub open_calls: RefCell<HashMap<i64, callback::OpenCall>>,
    /// While [`callback::Held::during`] runs, this collects the ids of the callbacks that are registered.
    pub recording: RefCell<Option<Vec<i64>>>,
    script: ObjectRef<false>,
    /// A cache of the functions of `script`, because looking one up by its name costs as much as calling it.
    functions: RefCell<Vec<(&'static str, ObjectRef<false>)>>,
    last_id: Cell<i64>,
    /// How many open promises and pieces of background work keep the thread alive.
    holds: Cell<usize>,
    /// The time that jobs have taken since `run_jobs` last stopped to give the event loop a turn.
    busy: Cell<Duration>,
    first_spin: Cell<Instant>,
}

impl Bridge {
    pub fn of(env: &Env) -> napi::Result<Rc<Self>> {
        if let Some(bridge) = env.get_instance_data::<Rc<Self>>()? {
            return Ok(bridge.clone());
        }
        let bridge = Rc::new(Self::install(env)?);
        env.set_instance_data(bridge.clone(), (), |_| {})?;
        Ok(bridge)
    }

    fn install(env: &Env) -> napi::Result<Self> {
        let mut rust = Object::new(env)?;
        export(env, &mut rust, "runJobs", |call| Ok(Self::of(call.env)?.run_jobs(call.env)))?;
        export(env, &mut rust, "spin", |call| Ok(Self::of(call.env)?.spin(call.first_arg()?)))?;
        export(env, &mut rust, "finishCalls", callback::finish_calls)?;
        export(env, &mut rust, "sendPart", callback::send_part)?;
        export(env, &mut rust, "seesVariable", |call| Ok(std::env::var_os(call.first_arg::<String>()?).is_some()))?;
        let mut outcomes = Object::new(env)?;
        for kind in callback::OutcomeKind::VARIANTS {
            outcomes.set(<&str>::from(kind), *kind as u32)?;
        }
        rust.set("outcomes", outcomes)?;
        let plain_json: napi::Unknown = env.run_script(wire::PLAIN_JSON_JS)?;
        let script: Object = env
            .run_script::<_, Function<_, _>>(include_str!("bridge.js"))?
            .call(FnArgs { data: (rust, plain_json) })?;
        let wake = script
            .get::<Function<(), ()>>("wake")?
            .ok_or_else(|| napi::Error::from_status(Status::FunctionExpected))?;
        let waker = wake.build_threadsafe_function().callee_handled::<false>().weak::<true>().build()?;
        let mailbox = Arc::new(Mailbox {
            queue: Mutex::default(),
            waker: Mutex::new(Some(waker)),
            closed: CancellationToken::new(),
        });
        // Cleanup hooks run in reverse order, so this one runs before the waker's own, which was added earlier.
        env.add_env_cleanup_hook(mailbox.clone(), |mailbox| mailbox.close())?;
        Ok(Self {
            mailbox,
            runtime: runtime()?,
            open_calls: RefCell::default(),
            recording: RefCell::default(),
            script: script.create_ref()?,
            functions: RefCell::default(),
            last_id: Cell::new(0),
            holds: Cell::new(0),
            busy: Cell::default(),
            first_spin: Cell::new(Instant::now()),
        })
    }

    /// Calls a function of `bridge.js`.
    pub fn call<Arguments, Return: FromNapiValue>(
        &self,
        env: &Env,
        name: &'static str,
        arguments: Arguments,
    ) -> napi::Result<Return>
    where
        FnArgs<Arguments>: JsValuesTupleIntoVec,
    {
        let known = self.functions.borrow().iter().find(|(known, _)| *known == name).map(|(_, it)| it.get_value(env));
        let function = known.unwrap_or_else(|| {
            let function: Object = self.script.get_value(env)?.get_named_property_unchecked(name)?;
            self.functions.borrow_mut().push((name, function.create_ref()?));
            Ok(function)
        })?;
        Function::<FnArgs<Arguments>, Return>::from_unknown(function.to_unknown())?.call(FnArgs { data: arguments })
    }

    /// Returns the value of the JavaScript in `source`, which is evaluated once for this thread
    /// and cached under `name`.
    pub fn module<T: FromNapiValue>(&self, env: &Env, name: &str, source: &str) -> napi::Result<T> {
        match self.call::<_, Option<T>>(env, "module", (name,))? {
            Some(module) => Ok(module),
            None => self.call(env, "module", (name, env.run_script::<_, napi::Unknown>(source)?)),
        }
    }

    pub fn new_id(&self) -> i64 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    /// Adds or removes one reason to keep the event loop alive, such as an open promise.
    #[expect(deprecated, reason = "napi offers no other way to hold the event loop open only at times")]
    pub fn hold_event_loop(&self, env: &Env, hold: bool) -> napi::Result<()> {
        self.holds.update(|open| if hold { open + 1 } else { open - 1 });
        match &mut *self.mailbox.waker.lock() {
            Some(waker) if self.holds.get() > 0 => waker.refer(env),
            Some(waker) => waker.unref(env),
            None => Ok(()),
        }
    }

    /// Spins for a job, for at most one time slice in each turn of the event loop. The jobs that follow a spin run in a
    /// microtask, which holds up the loop.
    fn spin(&self, is_first_this_turn: bool) -> bool {
        if is_first_this_turn {
            self.first_spin.set(Instant::now());
        }
        self.first_spin.get().elapsed() < TIME_SLICE && self.mailbox.spin()
    }

    /// Runs the queued jobs. Returns true if it stopped to give the event loop a turn, and must be called again.
    fn run_jobs(&self, env: &Env) -> bool {
        let started = Instant::now();
        // Node may run one wake-up after another without returning to its loop, so `busy` carries the time across them.
        while self.busy.get() + started.elapsed() < TIME_SLICE {
            let Some(job) = self.mailbox.next_job() else {
                self.busy.update(|busy| busy + started.elapsed());
                return false;
            };
            // A job fails only when its thread is ending, and then nobody is left to tell.
            let _ = job(env, self);
        }
        self.busy.take();
        true
    }
}

/// Adds a Rust function to `object` as a method, for the addon's embedded JavaScript to call.
pub fn export<T: ToNapiValue>(
    env: &Env,
    object: &mut Object,
    name: &str,
    body: impl Fn(FunctionCallContext) -> napi::Result<T> + 'static,
) -> napi::Result<()> {
    object.set_named_property(name, env.create_function_from_closure::<(), _, _>(name, body)?)
}

/// The tokio runtime, which all Workers share. Its one thread only moves messages; whatever blocks runs on others.
fn runtime() -> std::io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("agent-tack").enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

//! QuickJS: a new runtime for each cell, with the prelude and the `Intl` bridge loaded from bytecode.

mod collation;
mod heap;

use std::cell::RefCell;

use rquickjs::function::Rest;
use rquickjs::loader::{BuiltinLoader, ImportAttributes, Resolver};
use rquickjs::module::{Evaluated, WriteOptions};
use rquickjs::promise::PromiseState;
use rquickjs::{Array, Context, Ctx, Exception, Function, Module, Persistent, Promise, Result, Value};
use wire::cell::SCRIPT_NAME;

use crate::engine::{Engine, PRELUDE_NAME, Realm, import_error, prelude};
use crate::rejections::Rejections;
use crate::script::{self, Arguments};

const INTL: &str = include_str!("quickjs/intl.js");
const STACK_BYTES: usize = 4 << 20;

type Kept = Persistent<Value<'static>>;

thread_local! {
    /// The rejected promises that have no handler, each with its reason.
    static REJECTIONS: RefCell<Rejections<(Kept, Kept)>> = const { RefCell::new(Rejections::new()) };
}

pub struct QuickJs {
    heap_bytes: usize,
    prelude: Vec<u8>,
    intl: Vec<u8>,
}

impl Engine for QuickJs {
    fn start(heap_bytes: usize) -> Self {
        let compile = |ctx: Ctx| -> Result<Self> {
            // Use a date while files can still be opened: the first use reads the time zone from the file system.
            ctx.eval::<(), _>("new Date().getHours()")?;
            let bytecode = |name: &str, code: &str| {
                Module::declare(ctx.clone(), name, format!("export default {code}"))?
                    .write(WriteOptions { strip_source: true, ..WriteOptions::default() })
            };
            Ok(Self {
                heap_bytes,
                prelude: bytecode(PRELUDE_NAME, &prelude())?,
                intl: bytecode("agent-tack:intl", &crate::engine::with_numbers(INTL))?,
            })
        };
        new_context(heap_bytes).and_then(|context| context.with(compile)).expect("the prelude compiles")
    }

    fn with_realm(&mut self, cell: impl FnOnce(&mut dyn Realm)) {
        new_context(self.heap_bytes)
            .and_then(|context| context.with(|ctx| self.install_prelude(ctx).map(|mut realm| cell(&mut realm))))
            .expect("the prelude runs");
    }
}

impl QuickJs {
    fn install_prelude<'js>(&self, ctx: Ctx<'js>) -> Result<QuickJsRealm<'js>> {
        let load = |bytecode: &[u8]| -> Result<Function<'js>> {
            #[allow(unsafe_code)]
            // SAFETY: this process wrote the bytecode in `start`, and keeps it for longer than any runtime.
            let module = unsafe { Module::load(ctx.clone(), bytecode) }?;
            module.eval()?.0.get("default")
        };
        let native = Function::new(ctx.clone(), native)?;
        load(&self.intl)?.call::<_, ()>((native.clone(), Function::new(ctx.clone(), collation::comparer)?))?;
        let hooks: Array = load(&self.prelude)?.call((native,))?;
        Ok(QuickJsRealm {
            deliver: hooks.get(0)?,
            fail: hooks.get(1)?,
            is_lone_function: hooks.get(2)?,
            call_default_export: hooks.get(3)?,
            exports: None,
            module: None,
            ctx,
        })
    }
}

fn new_context(heap_bytes: usize) -> Result<Context> {
    let context = heap::limited_context(heap_bytes)?;
    context.runtime().set_max_stack_size(STACK_BYTES);
    context.runtime().set_loader(RefuseImports, BuiltinLoader::default());
    context.runtime().set_host_promise_rejection_tracker(Some(Box::new(track_rejection)));
    Ok(context)
}

fn track_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
    let promise = Persistent::save(&ctx, promise);
    REJECTIONS.with_borrow_mut(|rejections| match is_handled {
        true => rejections.handled(|(kept, _)| *kept == promise),
        false => rejections.add(|| (promise, Persistent::save(&ctx, reason))),
    });
}

struct QuickJsRealm<'js> {
    ctx: Ctx<'js>,
    deliver: Function<'js>,
    fail: Function<'js>,
    is_lone_function: Function<'js>,
    call_default_export: Function<'js>,
    exports: Option<Module<'js, Evaluated>>,
    /// The module's promise, until it has settled.
    module: Option<Promise<'js>>,
}

impl QuickJsRealm<'_> {
    fn fail_with_pending_exception(&self) {
        let _ = self.fail.call::<_, ()>((self.ctx.catch(),));
    }
}

impl Drop for QuickJsRealm<'_> {
    fn drop(&mut self) {
        REJECTIONS.with_borrow_mut(Rejections::take_first);
    }
}

impl Realm for QuickJsRealm<'_> {
    fn run(&mut self, source: &str) {
        match Module::declare(self.ctx.clone(), SCRIPT_NAME, source).and_then(Module::eval) {
            Ok((exports, promise)) => {
                self.exports = Some(exports);
                self.module = Some(promise);
            }
            Err(rquickjs::Error::Exception) => self.fail_with_pending_exception(),
            Err(other) => drop(self.fail.call::<_, ()>((other.to_string(),))),
        }
    }

    fn is_lone_function(&mut self, code: &str) -> bool {
        self.is_lone_function.call((code,)).unwrap_or(false)
    }

    fn call_default_export(&mut self) {
        let exports = self.exports.take().and_then(|module| module.namespace().ok());
        self.module = exports.and_then(|exports| self.call_default_export.call((exports,)).ok());
    }

    fn deliver(&mut self, kind: u32, id: u32, body: &[u8]) {
        let _ = self.deliver.call::<_, ()>((kind, id, &*String::from_utf8_lossy(body)));
    }

    fn drain(&mut self) -> bool {
        // Only a finalizer can throw out of a job, and that is not the script's failure.
        while self.ctx.drain_jobs().is_err() {}
        if self.module.as_ref().is_some_and(|promise| promise.state() == PromiseState::Pending) {
            return false;
        }
        if let Some(Err(_)) = self.module.take().and_then(|promise| promise.result::<Value>()) {
            self.fail_with_pending_exception();
        }
        true
    }

    fn report_unhandled(&mut self) {
        if let Some((_, reason)) = REJECTIONS.with_borrow_mut(Rejections::take_first) {
            let _ = reason.restore(&self.ctx).and_then(|reason| self.fail.call::<_, ()>((reason,)));
        }
    }

    fn heap_bytes(&mut self) -> usize {
        heap::peak()
    }
}

fn native(operation: u32, given: Rest<Value>) -> Result<Option<String>> {
    let mut arguments = Arguments::default();
    for value in given.iter() {
        if let Some(text) = value.as_string() {
            arguments.push_string(text.to_string_lossy()?);
        } else if let Some(number) = value.as_number() {
            arguments.push_number(number);
        }
    }
    Ok(script::native(operation, arguments))
}

struct RefuseImports;

impl Resolver for RefuseImports {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        _: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        Err(Exception::throw_message(ctx, &import_error(name)))
    }
}

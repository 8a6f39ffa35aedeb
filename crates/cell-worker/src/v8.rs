//! V8: one isolate for the life of the worker, and a new context for each cell.

mod heap;

use std::cell::RefCell;

use v8::script_compiler::{self, CompileOptions, NoCacheReason, Source};
use v8::{Function, Global, Local, PinScope, Promise, PromiseState, Value};
use wire::cell::{Breach, SCRIPT_NAME};

use crate::engine::{Engine, PRELUDE_NAME, Realm, import_error, prelude};
use crate::rejections::Rejections;
use crate::script::{self, Arguments};

/// `--single-threaded`: with no helper threads, the process's CPU time is the script's own, and the system-call filter
/// covers all of V8.
///
/// `--expose-gc-as`: V8 collects on request, keeping its pages, only if it also exposes a global function for that. The
/// global is named `exit`, so that the prelude overwrites it.
///
/// `--invocation-count-for-maglev`: optimising pauses the script, and the result is lost with the cell, so only code
/// that is hotter than usual is optimised.
const FLAGS: &str = "--single-threaded --expose-gc-as=exit --stack-size=3900 --invocation-count-for-maglev=3000";

/// Replaces Abseil's measurement of the processor's frequency, which sleeps for 3 ms or more. V8 needs it only for a
/// profiler and for threads that we do not have. The linker sends the call here, and 1 is Abseil's own answer where it
/// cannot tell.
#[allow(unsafe_code)]
// SAFETY: only the linker's `--wrap` in build.rs gives this name a meaning.
#[unsafe(export_name = "__wrap__ZN4absl13base_internal19NominalCPUFrequencyEv")]
extern "C" fn cpu_frequency() -> f64 {
    1.0
}

thread_local! {
    static REJECTIONS: RefCell<Rejections<Global<Promise>>> = const { RefCell::new(Rejections::new()) };
}

pub struct V8 {
    prelude: Global<v8::UnboundScript>,
    /// The context that the prelude was compiled in. No script has seen it, so the first cell uses it.
    first_context: Option<Global<v8::Context>>,
    isolate: v8::OwnedIsolate,
}

impl Engine for V8 {
    fn start(heap_bytes: usize) -> Self {
        v8::V8::set_flags_from_string(FLAGS);
        // The platform's tasks are never run: they would let one cell's finalizers run during the next.
        v8::V8::initialize_platform(v8::new_single_threaded_default_platform(false).make_shared());
        v8::V8::initialize();
        let mut isolate = heap::limited_isolate(heap_bytes);
        isolate.set_microtasks_policy(v8::MicrotasksPolicy::Explicit);
        isolate.set_promise_reject_callback(track_rejection);
        isolate.set_host_import_module_dynamically_callback(refuse_dynamic_import);
        let (prelude, first_context) = {
            v8::scope!(let scope, &mut isolate);
            let context = v8::Context::new(scope, Default::default());
            let scope = &mut v8::ContextScope::new(scope, context);
            // Use a date while files can still be opened: the first use reads the time zone from the file system.
            v8::Script::compile(scope, string(scope, "new Date().getHours()"), None).and_then(|date| date.run(scope));
            let prelude = script_compiler::compile_unbound_script(
                scope,
                &mut source(scope, PRELUDE_NAME, &prelude(), false),
                CompileOptions::NoCompileOptions,
                NoCacheReason::NoReason,
            );
            (Global::new(scope, prelude.expect("the prelude compiles")), Some(Global::new(scope, context)))
        };
        Self { prelude, first_context, isolate }
    }

    fn with_realm(&mut self, cell: impl FnOnce(&mut dyn Realm)) {
        heap::collect_if_cluttered(&mut self.isolate);
        v8::scope!(let scope, &mut self.isolate);
        let first = self.first_context.take().map(|context| Local::new(scope, context));
        let context = first.unwrap_or_else(|| v8::Context::new(scope, Default::default()));
        let scope = &mut v8::ContextScope::new(scope, context);
        let [deliver, fail, is_lone_function, call_default_export] =
            install_prelude(scope, &self.prelude).expect("the prelude runs");
        cell(&mut V8Realm { scope, deliver, fail, is_lone_function, call_default_export, exports: None, module: None });
        REJECTIONS.with_borrow_mut(Rejections::take_first);
    }
}

struct V8Realm<'a, 's, 'i> {
    scope: &'a mut PinScope<'s, 'i>,
    deliver: Local<'s, Function>,
    fail: Local<'s, Function>,
    is_lone_function: Local<'s, Function>,
    call_default_export: Local<'s, Function>,
    exports: Option<Global<v8::Module>>,
    /// The module's promise, until it has settled.
    module: Option<Global<Promise>>,
}

impl Realm for V8Realm<'_, '_, '_> {
    fn run(&mut self, code: &str) {
        v8::tc_scope!(let scope, self.scope);
        let mut code = source(scope, SCRIPT_NAME, code, true);
        let promise = script_compiler::compile_module(scope, &mut code).and_then(|module| {
            module.instantiate_module(scope, refuse_static_import)?;
            self.exports = Some(Global::new(scope, module));
            Local::<Promise>::try_from(module.evaluate(scope)?).ok()
        });
        self.module = promise.map(|promise| Global::new(scope, promise));
        if let (None, Some(error), Some(message)) = (promise, scope.exception(), scope.message()) {
            // The stack of a syntax error does not say where it is.
            let position = message
                .get_line_number(scope)
                .filter(|&line| line > 0)
                .map(|line| format!("\n    at {SCRIPT_NAME}:{line}:{}", message.get_start_column() + 1));
            let position = string(scope, position.unwrap_or_default());
            self.fail.call(scope, v8::undefined(scope).into(), &[error, position.into()]);
        }
    }

    fn is_lone_function(&mut self, code: &str) -> bool {
        v8::scope!(let scope, self.scope);
        let answer = self.is_lone_function.call(scope, v8::undefined(scope).into(), &[string(scope, code).into()]);
        answer.is_some_and(|answer| answer.is_true())
    }

    fn call_default_export(&mut self) {
        let Some(module) = self.exports.take() else { return };
        v8::scope!(let scope, self.scope);
        let exports = Local::new(scope, module).get_module_namespace();
        let call = self.call_default_export.call(scope, v8::undefined(scope).into(), &[exports]);
        self.module = call.and_then(|call| call.try_cast::<Promise>().ok()).map(|promise| Global::new(scope, promise));
    }

    fn deliver(&mut self, kind: u32, id: u32, body: &[u8]) {
        v8::scope!(let scope, self.scope);
        let number = |number| v8::Integer::new_from_unsigned(scope, number).into();
        self.deliver.call(scope, v8::undefined(scope).into(), &[number(kind), number(id), string(scope, body).into()]);
    }

    fn drain(&mut self) -> bool {
        v8::scope!(let scope, self.scope);
        scope.perform_microtask_checkpoint();
        let Some(promise) = self.module.as_ref().map(|promise| Local::new(scope, promise)) else { return true };
        match promise.state() {
            PromiseState::Pending => return false,
            PromiseState::Rejected => {
                self.fail.call(scope, v8::undefined(scope).into(), &[promise.result(scope)]);
            }
            PromiseState::Fulfilled => {}
        }
        self.module = None;
        true
    }

    fn report_unhandled(&mut self) {
        let Some(promise) = REJECTIONS.with_borrow_mut(Rejections::take_first) else { return };
        v8::scope!(let scope, self.scope);
        self.fail.call(scope, v8::undefined(scope).into(), &[Local::new(scope, promise).result(scope)]);
    }

    fn heap_bytes(&mut self) -> usize {
        heap::checked_footprint(self.scope)
    }
}

fn install_prelude<'s>(
    scope: &mut PinScope<'s, '_>,
    prelude: &Global<v8::UnboundScript>,
) -> Option<[Local<'s, Function>; 4]> {
    let install = Local::new(scope, prelude).bind_to_current_context(scope).run(scope)?.try_cast::<Function>().ok()?;
    let native = Function::new(scope, native)?;
    let hooks = install.call(scope, v8::undefined(scope).into(), &[native.into()])?.try_cast::<v8::Array>().ok()?;
    let hook = |index| hooks.get_index(scope, index)?.try_cast().ok();
    Some([hook(0)?, hook(1)?, hook(2)?, hook(3)?])
}

fn native(scope: &mut PinScope, given: v8::FunctionCallbackArguments, mut result: v8::ReturnValue) {
    let mut arguments = Arguments::default();
    for value in (1..given.length()).map(|index| given.get(index)) {
        if let Ok(text) = value.try_cast::<v8::String>() {
            arguments.push_string(text.to_rust_string_lossy(scope));
        } else if let Ok(number) = value.try_cast::<v8::Number>() {
            arguments.push_number(number.value());
        }
    }
    let operation = given.get(0).uint32_value(scope).unwrap_or(u32::MAX);
    if let Some(answer) = script::native(operation, arguments) {
        result.set(string(scope, answer).into());
    }
}

extern "C" fn track_rejection(message: v8::PromiseRejectMessage) {
    #[allow(unsafe_code)]
    // SAFETY: V8 calls this inside the context of the message's promise.
    let scope = std::pin::pin!(unsafe { v8::CallbackScope::new(&message) });
    let scope = &scope.init();
    let promise = message.get_promise();
    REJECTIONS.with_borrow_mut(|rejections| match message.get_event() {
        v8::PromiseRejectEvent::PromiseRejectWithNoHandler => rejections.add(|| Global::new(scope, promise)),
        v8::PromiseRejectEvent::PromiseHandlerAddedAfterReject => rejections.handled(|kept| promise == *kept),
        _ => {}
    });
}

fn refuse_static_import<'s>(
    context: Local<'s, v8::Context>,
    specifier: Local<'s, v8::String>,
    _attributes: Local<'s, v8::FixedArray>,
    _referrer: Local<'s, v8::Module>,
) -> Option<Local<'s, v8::Module>> {
    #[allow(unsafe_code)]
    // SAFETY: V8 calls this with the context that it has entered.
    let scope = std::pin::pin!(unsafe { v8::CallbackScope::new(context) });
    let scope = &scope.init();
    scope.throw_exception(import_exception(scope, specifier));
    None
}

fn refuse_dynamic_import<'s>(
    scope: &mut PinScope<'s, '_>,
    _options: Local<'s, v8::Data>,
    _referrer: Local<'s, Value>,
    specifier: Local<'s, v8::String>,
    _attributes: Local<'s, v8::FixedArray>,
) -> Option<Local<'s, Promise>> {
    let resolver = v8::PromiseResolver::new(scope)?;
    resolver.reject(scope, import_exception(scope, specifier));
    Some(resolver.get_promise(scope))
}

fn import_exception<'s>(scope: &PinScope<'s, '_>, specifier: Local<v8::String>) -> Local<'s, Value> {
    v8::Exception::error(scope, string(scope, import_error(&specifier.to_rust_string_lossy(scope))))
}

fn source(scope: &PinScope, name: &str, code: &str, is_module: bool) -> Source {
    let name = string(scope, name).into();
    let origin = v8::ScriptOrigin::new(scope, name, 0, 0, false, 0, None, false, false, is_module, None);
    Source::new(string(scope, code), Some(&origin))
}

fn string<'s>(scope: &PinScope<'s, '_>, text: impl AsRef<[u8]>) -> Local<'s, v8::String> {
    v8::String::new_from_utf8(scope, text.as_ref(), v8::NewStringType::Normal)
        .unwrap_or_else(|| crate::limits::breach(Breach::Heap))
}

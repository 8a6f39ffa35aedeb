//! How each of the core's results becomes a JavaScript value.

use std::io::{self, Write};

use napi::bindgen_prelude::{Buffer, ToNapiValue};
use napi::sys::{napi_env, napi_value};
use napi::{Env, JsValue, Unknown};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use tack_core::{agents, cell, exec, jobs, policy, search, toolbox, workspace};

use crate::bridge::Bridge;
use crate::exec::CapturedProcess;
use crate::jobs::AgentJobs;

/// What a promise can resolve with.
pub trait Output: 'static {
    type Js: ToNapiValue + Send + 'static;

    /// Converts the result before it reaches the JavaScript thread,
    /// so that writing its JSON does not hold that thread up.
    fn prepare(self) -> Self::Js;
}

macro_rules! outputs {
    ($convert:path => $js:ty: $($result:ty),+) => {$(
        impl Output for $result {
            type Js = $js;

            fn prepare(self) -> $js {
                $convert(self)
            }
        }
    )+};
}

outputs!(std::convert::identity => Self: (), String, Buffer, CapturedProcess, AgentJobs);

// These results need their keys renamed: the core writes them in snake_case, because a model reads them too.
outputs!(camel => Json:
    exec::ExecResult, exec::BashResult, exec::Snapshot, Vec<exec::Snapshot>, exec::Page, jobs::Job, Vec<jobs::Job>
);

outputs!(json => Json:
    serde_json::Value, cell::Response, toolbox::Reply, search::Found, policy::Review,
    workspace::Globbed, Vec<workspace::DirectoryEntry>, workspace::FileMetadata, workspace::Granted,
    agents::Info, agents::Waited, jobs::Verdict, Vec<jobs::Item>
);

/// JSON text that JavaScript receives parsed. One `JSON.parse` is faster than building an object field by field.
pub struct Json(pub String);

pub fn json(value: impl Serialize) -> Json {
    Json(serde_json::to_string(&value).expect("a result is plain data"))
}

/// Serializes a result with its keys in camelCase.
/// Do not use it for one that holds a user's data, whose keys it would rename too.
pub fn camel(result: impl Serialize) -> Json {
    let mut bytes = Vec::with_capacity(256);
    result
        .serialize(&mut Serializer::with_formatter(&mut bytes, CamelKeys { in_key: false }))
        .expect("a result is plain data");
    Json(String::from_utf8(bytes).expect("JSON is UTF-8"))
}

impl ToNapiValue for Json {
    unsafe fn to_napi_value(env: napi_env, json: Self) -> napi::Result<napi_value> {
        let env = Env::from_raw(env);
        Ok(Bridge::of(&env)?.call::<_, Unknown>(&env, "parse", (json.0,))?.raw())
    }
}

struct CamelKeys {
    in_key: bool,
}

impl Formatter for CamelKeys {
    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.in_key = true;
        writer.write_all(if first { b"" } else { b"," })
    }

    fn end_object_key<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.in_key = false;
        Ok(())
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        if !self.in_key {
            return writer.write_all(fragment.as_bytes());
        }
        fragment.split('_').enumerate().try_for_each(|(index, word)| match word.as_bytes() {
            [first, rest @ ..] if index > 0 => {
                writer.write_all(&[first.to_ascii_uppercase()]).and(writer.write_all(rest))
            }
            word => writer.write_all(word),
        })
    }
}

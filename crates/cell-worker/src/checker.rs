//! The worker's other mode: it runs no script, but checks JSON against a schema and matches regular expressions.

use std::time::Duration;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use jsonschema::Validator;
use serde_json::Value;
use wire::checker::{Check, RegexSource, Request, Verdict};

use crate::{channel, limits};

const MAX_MISFITS: usize = 5;
const MAX_PROBLEM_BYTES: usize = 4096;

#[derive(Default)]
struct Compiled {
    schema: Option<Validator>,
    regex: Option<(RegexSource, RegexMatcher)>,
}

pub fn serve(heap_bytes: usize, host_pid: i32) -> ! {
    sys::own_process::detach_worker();
    // Carry on if the limits cannot be imposed, as on a system without seccomp, since a checker runs no script.
    let _ = limits::impose(host_pid, heap_bytes);
    let mut compiled = Compiled::default();
    loop {
        let frame = channel::receive();
        let (Request { check, cpu_ms }, text) = frame.decode();
        sys::watchdog::allow_cpu(Duration::from_millis(cpu_ms));
        let verdict = compiled.check(check, text).unwrap_or_else(|problem| {
            Verdict::Invalid(problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)].into())
        });
        channel::send_now(&verdict);
    }
}

impl Compiled {
    fn check(&mut self, check: Check, text: &[u8]) -> Result<Verdict, String> {
        let json = || serde_json::from_slice::<Value>(text).map_err(|error| error.to_string());
        match check {
            Check::Schema => {
                self.schema = Some(jsonschema::validator_for(&json()?).map_err(|error| error.to_string())?);
                Ok(Verdict::Valid)
            }
            Check::Instance => {
                let instance = json()?;
                let misfits = self.schema.as_ref().ok_or("there is no schema")?.iter_errors(&instance);
                let describe =
                    |misfit: jsonschema::ValidationError| format!("result{}: {misfit}", misfit.instance_path());
                let misfits: Vec<_> = misfits.take(MAX_MISFITS).map(describe).collect();
                if misfits.is_empty() { Ok(Verdict::Valid) } else { Err(misfits.join("; ")) }
            }
            Check::Find(source) => {
                let matcher = match self.regex.take().filter(|(known, _)| *known == source) {
                    Some((_, matcher)) => matcher,
                    None => source.compile().map_err(|error| error.to_string())?,
                };
                let found = matcher.find(text).ok().flatten();
                self.regex = Some((source, matcher));
                Ok(Verdict::Found(found.map(|found| found.start()..found.end())))
            }
        }
    }
}

//! Advises a model that keeps polling a silent command to do something else. The caller passes in the time, and no
//! command is ever stopped from here.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;
use ts_rs::TS;

use super::status::PollingState;

const QUIET_TIME: Duration = Duration::from_secs(90);
const ADVISORY: &str = "This command has been silent for a while. Do other work, or check its progress another way, before you poll again.";

#[derive(Debug, Serialize, TS)]
#[ts(rename_all = "camelCase", optional_fields)]
pub struct Polling {
    pub elapsed_ms: u64,
    pub output_idle_ms: u64,
    pub consecutive_empty_readouts: u32,
    /// The shell has exited, and the last output is being awaited.
    pub exit_observed: bool,
    #[ts(inline)]
    pub state: PollingState,
    pub terminal_result_ttl_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advisory: Option<&'static str>,
}

pub struct Silence {
    started: Instant,
    last_output: Instant,
    captured: bool,
    empty_readouts: u32,
}

impl Silence {
    pub fn new(now: Instant) -> Self {
        Self { started: now, last_output: now, captured: false, empty_readouts: 0 }
    }

    pub fn last_output(&self) -> Instant {
        self.last_output
    }

    pub fn output(&mut self, now: Instant) {
        self.last_output = now;
        self.captured = true;
    }

    pub fn input(&mut self) {
        self.empty_readouts = 0;
    }

    pub fn readout(&mut self, now: Instant, exit_observed: bool, ttl: Duration) -> Polling {
        self.empty_readouts =
            if std::mem::take(&mut self.captured) { 0 } else { self.empty_readouts.saturating_add(1) };
        let idle = now - self.last_output;
        let quiet_for = |readouts| idle >= QUIET_TIME && self.empty_readouts >= readouts;
        Polling {
            elapsed_ms: (now - self.started).as_millis() as u64,
            output_idle_ms: idle.as_millis() as u64,
            consecutive_empty_readouts: self.empty_readouts,
            exit_observed,
            state: if quiet_for(6) { PollingState::NeedsDiagnosis } else { PollingState::Waiting },
            terminal_result_ttl_ms: ttl.as_millis() as u64,
            advisory: quiet_for(3).then_some(ADVISORY),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_needs_both_a_long_silence_and_several_empty_polls() {
        for (polls, idle_ms, advised, state) in [
            (100, 50, false, PollingState::Waiting),
            (6, 89_999, false, PollingState::Waiting),
            (2, 90_000, false, PollingState::Waiting),
            (3, 90_000, true, PollingState::Waiting),
            (5, 90_000, true, PollingState::Waiting),
            (6, 90_000, true, PollingState::NeedsDiagnosis),
        ] {
            let start = Instant::now();
            let mut silence = Silence::new(start);
            let now = start + Duration::from_millis(idle_ms);
            let last = (0..polls).map(|_| silence.readout(now, false, Duration::ZERO)).last().unwrap();
            assert_eq!((last.advisory.is_some(), last.state, last.consecutive_empty_readouts), (advised, state, polls));
        }
    }

    #[test]
    fn output_resets_the_count_and_the_idle_time_but_input_only_the_count() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut silence = Silence::new(start);
        let brief = |polling: Polling| (polling.consecutive_empty_readouts, polling.output_idle_ms);
        silence.readout(at(1), false, Duration::ZERO);
        silence.input();
        assert_eq!(brief(silence.readout(at(2), false, Duration::ZERO)), (1, 2000));
        silence.output(at(3));
        assert_eq!(brief(silence.readout(at(4), false, Duration::ZERO)), (0, 1000));
    }
}

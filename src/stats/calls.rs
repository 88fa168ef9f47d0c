//! Each command's calls, failures and times, and errors by their codes, as one thread saw them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::{Counter, Distribution, Histogram, Stats};
use crate::primitives::sync::{Mutex, lock};

/// More than there are commands and subcommands.
pub const MAX_COMMANDS: usize = 1024;
/// Errors with further codes count only in the total.
const MAX_CODES: usize = 128;
const MAX_CODE_LEN: usize = 32;

#[derive(Default)]
struct Calls {
    calls: Counter,
    nanos: Counter,
    rejected: Counter,
    failed: Counter,
    latency: Histogram,
}

pub struct CallStats {
    /// Indexed by the command's id. An entry is made when its command is first used.
    commands: Box<[OnceLock<Box<Calls>>; MAX_COMMANDS]>,
    errors: Counter,
    codes: Mutex<BTreeMap<String, u64>>,
}

impl Default for CallStats {
    fn default() -> Self {
        Self {
            commands: Box::new([const { OnceLock::new() }; _]),
            errors: Counter::default(),
            codes: Mutex::default(),
        }
    }
}

impl CallStats {
    #[inline]
    fn of(&self, command: u16) -> &Calls {
        self.commands[usize::from(command) % MAX_COMMANDS].get_or_init(Box::default)
    }

    /// Counts some calls of a command. `nanos` is their time together, and `each` the time of one, if
    /// percentiles are tracked.
    #[inline]
    pub fn note_calls(&self, command: u16, calls: u64, nanos: u64, each: Option<u64>) {
        let own = self.of(command);
        own.calls.add(calls);
        own.nanos.add(nanos);
        if let Some(each) = each {
            own.latency.record(each, calls);
        }
    }

    /// Counts a command that ran and gave this error. `text` begins with the error's code.
    #[cold]
    pub fn note_failure(&self, command: Option<u16>, text: &[u8]) {
        command
            .into_iter()
            .for_each(|command| self.note_failed_call(command));
        self.note_error(text);
    }

    /// Counts a command that failed with an error which has been counted already.
    pub fn note_failed_call(&self, command: u16) {
        self.of(command).failed.add(1);
    }

    /// Counts a command that was refused with this error, and was not run.
    #[cold]
    pub fn note_rejection(&self, command: Option<u16>, text: &[u8]) {
        command
            .into_iter()
            .for_each(|command| self.of(command).rejected.add(1));
        self.note_error(text);
    }

    fn note_error(&self, text: &[u8]) {
        self.errors.add(1);
        let word = text
            .split(u8::is_ascii_whitespace)
            .next()
            .unwrap_or_default();
        let is_code = |word: &&str| {
            word.len() <= MAX_CODE_LEN
                && word
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let code = str::from_utf8(word).ok().filter(is_code).unwrap_or("ERR");
        let mut codes = lock(&self.codes);
        if let Some(count) = codes.get_mut(code) {
            *count += 1;
        } else if codes.len() < MAX_CODES {
            codes.insert(code.into(), 1);
        }
    }

    pub(super) fn reset(&self) {
        for own in self.commands.iter().filter_map(OnceLock::get) {
            [&own.calls, &own.nanos, &own.rejected, &own.failed]
                .into_iter()
                .for_each(Counter::reset);
            own.latency.reset();
        }
        self.errors.reset();
        lock(&self.codes).clear();
    }
}

/// One command's statistics, summed over all workers.
pub struct CommandStats {
    pub calls: u64,
    pub nanos: u64,
    pub rejected: u64,
    pub failed: u64,
    /// In nanoseconds.
    pub latency: Distribution,
}

impl Stats {
    /// Gives nothing for a command that has been neither run nor rejected.
    pub fn of_command(&self, command: u16) -> Option<CommandStats> {
        let all = || {
            self.posters()
                .filter_map(|poster| Some(&**poster.calls.commands[usize::from(command)].get()?))
        };
        let sum = |counter: fn(&Calls) -> &Counter| all().map(|own| counter(own).get()).sum();
        let calls = sum(|own| &own.calls);
        let rejected = sum(|own| &own.rejected);
        let failed = sum(|own| &own.failed);
        (calls + rejected + failed > 0).then(|| CommandStats {
            calls,
            nanos: sum(|own| &own.nanos),
            rejected,
            failed,
            latency: all().map(|own| &own.latency).collect(),
        })
    }

    pub fn error_replies(&self) -> u64 {
        self.posters().map(|poster| poster.calls.errors.get()).sum()
    }

    pub fn errors_by_code(&self) -> BTreeMap<String, u64> {
        let mut all = BTreeMap::new();
        for poster in self.posters() {
            for (code, count) in &*lock(&poster.calls.codes) {
                *all.entry(code.clone()).or_default() += count;
            }
        }
        all
    }
}

//! What lasts for one run of a script. Settings that Redis keeps from one script to the next are here
//! too, so that no script can affect another.

use std::cell::{Cell, OnceCell, RefCell};

use super::json::JsonSettings;
use super::libraries::Function;
use super::random::Rand48;
use super::running::Running;
use super::stack::{Fault, Location, NO_MEMORY, Stack, StackSlot, Value};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::resp::{Error, Protocol, StoredRequests};
use crate::stats::Stopwatch;
use crate::store::keyspace::Destinations;

/// A thread has 2 MB of stack, and Lua sets no limit on how deeply a pattern recurses.
const NATIVE_STACK_BYTES: usize = 768 * 1024;
/// Lua gives up on a chain of `__index` tables after this many.
const MOST_ANCESTORS: usize = 100;
/// The field of an error that says that INFO has counted it.
pub const COUNTED: &str = "ignore_error_stats_update";

/// The server, as a script sees it.
pub trait Host {
    /// Runs a command, and appends its reply or its error.
    fn call(&mut self, request: &StoredRequests, protocol: Protocol, reply: &mut Vec<u8>);
    /// Whether the caller's user may run a command.
    fn may_call(&mut self, request: &StoredRequests) -> Result<bool, Error>;
    /// Chooses who is given what later commands change.
    fn set_destinations(&mut self, destinations: Destinations);
    fn random_seed(&mut self) -> u32;
}

/// Kept from one run to the next, to spare allocating.
#[derive(Default)]
pub struct Buffers {
    pub request: StoredRequests,
    pub reply: Vec<u8>,
}

/// What may end a run early.
#[derive(Clone, Copy)]
pub enum Timeout<'a> {
    Endless,
    UntilKilled(&'a Running),
    /// The time limit on a library's top-level code, in nanoseconds.
    Limited(Stopwatch, u64),
}

/// Keeps scripts that run at once within one memory limit. Each may use a small share of it. One that needs more
/// first waits until no other does, so no script fails because of another.
#[derive(Clone, Copy)]
pub struct LargeRuns<'a> {
    pub(super) share: usize,
    pub(super) lock: &'a Mutex<()>,
}

pub struct Run<'a> {
    /// There is none while code is being loaded.
    host: RefCell<Option<&'a mut dyn Host>>,
    timeout: Timeout<'a>,
    stack_start: usize,
    /// On the interpreter, and on each text that is built outside it.
    pub memory_limit: usize,
    pub large_runs: Option<LargeRuns<'a>>,
    large: OnceCell<MutexGuard<'a, ()>>,
    pub buffers: RefCell<Buffers>,
    /// The protocol in which `redis.call` returns replies, as `redis.setresp` chose.
    pub protocol: Cell<Protocol>,
    pub json: Cell<JsonSettings>,
    pub random: Cell<Option<Rand48>>,
    /// While a library is being loaded, its functions so far.
    pub registered: RefCell<Option<Vec<Function>>>,
    /// Where the error that ended it was raised.
    pub location: RefCell<Option<Location>>,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(host: Option<&'a mut dyn Host>, timeout: Timeout<'a>, memory_limit: usize) -> Self {
        Self {
            host: RefCell::new(host),
            timeout,
            stack_start: stack_position(),
            memory_limit,
            large_runs: None,
            large: OnceCell::new(),
            buffers: RefCell::default(),
            protocol: Cell::default(),
            json: Cell::default(),
            random: Cell::default(),
            registered: RefCell::default(),
            location: RefCell::default(),
        }
    }

    #[inline]
    pub fn with_host<T>(&self, ask: impl FnOnce(&mut dyn Host) -> T) -> Result<T, Fault> {
        match &mut *self.host.borrow_mut() {
            Some(host) => Ok(ask(&mut **host)),
            None => Err("this function can be called only while a script runs".into()),
        }
    }

    /// The memory that the run may add before it must call [`Self::become_large`].
    #[inline]
    pub fn share(&self) -> usize {
        self.large_runs.map_or(usize::MAX, |runs| runs.share)
    }

    #[cold]
    pub fn become_large(&self) {
        if let Some(runs) = self.large_runs {
            self.large.get_or_init(|| lock(runs.lock));
        }
    }

    #[inline]
    pub fn is_large(&self) -> bool {
        self.large.get().is_some()
    }

    /// Why the run must end, if it must. Once there is a reason, there always will be.
    #[inline]
    pub fn stop_reason(&self) -> Option<Error> {
        match self.timeout {
            Timeout::UntilKilled(running) if running.is_killed() => Some(Running::KILLED),
            Timeout::Limited(mut since, nanos) => {
                (since.lap() > nanos).then_some(Error::new("ERR FUNCTION LOAD timeout"))
            }
            _ => None,
        }
    }

    /// Fails if the run has taken its share of the thread's stack.
    #[inline]
    pub fn check_depth(&self) -> Result<(), Fault> {
        match self.stack_start.abs_diff(stack_position()) > NATIVE_STACK_BYTES {
            true => Err("C stack overflow".into()),
            false => Ok(()),
        }
    }

    /// A table that holds another many times over takes little memory, but its text need not.
    #[inline]
    pub fn check_size(&self, bytes: usize) -> Result<(), Fault> {
        if bytes > self.share() {
            self.become_large();
        }
        match bytes > self.memory_limit {
            true => Err(Fault::Bare(NO_MEMORY)),
            false => Ok(()),
        }
    }
}

#[inline(always)]
fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(&marker).addr()
}

impl Stack<'_> {
    /// Pushes the table that stands for an error reply.
    pub fn push_error(&mut self, text: &[u8]) -> StackSlot {
        self.push_tagged("err", |stack| stack.push_string(text))
    }

    /// Pushes the table that stands for whatever was thrown, which is the value itself if it is one.
    pub fn push_as_error(&mut self, thrown: StackSlot) -> StackSlot {
        let kind = self.type_name(thrown).as_bytes();
        let description = match self.value(thrown) {
            Value::Table => {
                self.push_copy(thrown);
                return self.top();
            }
            Value::Boolean(true) => b"true",
            Value::Boolean(false) => &b"false"[..],
            Value::Null => b"userdata: (nil)",
            _ => self.text(thrown).unwrap_or(kind),
        };
        let text = [b"ERR ", description].concat();
        self.push_error(&text)
    }

    /// Pushes the field `err` of an error's table, which may come from its metatable's `__index`.
    pub fn push_error_text(&mut self, mut table: StackSlot) -> StackSlot {
        for _ in 0..MOST_ANCESTORS {
            let text = self.get_field(table, "err");
            let metatable = self.push_metatable(table);
            let Some(metatable) = metatable.filter(|_| self.value(text) == Value::Nil) else {
                return text;
            };
            let index = self.get_field(metatable, "__index");
            match self.value(index) {
                Value::Table => table = index,
                Value::Function => {
                    self.push_copy(table);
                    self.push_string(b"err");
                    let has_result = self.try_call(index, None) && self.top() >= index;
                    return if has_result { index } else { text };
                }
                _ => return text,
            }
        }
        self.push(Value::Nil);
        self.top()
    }

    /// An error that is raised as such a table.
    pub fn refusal(&mut self, text: impl AsRef<[u8]>) -> Fault {
        self.push_error(text.as_ref());
        Fault::Thrown
    }

    #[inline]
    pub fn stop_if_asked(&mut self) -> Result<(), Fault> {
        let reason = self.run.stop_reason();
        reason.map_or(Ok(()), |error| Err(self.refusal(error.text())))
    }

    /// Whether an error's table says that a command gave it.
    pub fn is_counted(&mut self, table: StackSlot) -> bool {
        let field = self.get_field(table, COUNTED);
        self.value(field) == Value::Boolean(true)
    }
}

/// The error that ended a run.
#[derive(Default)]
pub struct Failure {
    /// The error's text, which begins with its code, such as `ERR`.
    pub text: Vec<u8>,
    pub location: Option<Location>,
    /// A command gave it, so it is among INFO's errors already.
    pub is_counted: bool,
}

impl Failure {
    /// Once a run has been told to stop, that is its failure, whatever error came of it.
    #[cold]
    pub(super) fn of(stack: &mut Stack, fault: Fault) -> Self {
        let location = stack.run.location.take();
        if let Some(reason) = stack.run.stop_reason() {
            return Self {
                location,
                ..reason.into()
            };
        }
        stack.push_fault(fault);
        let error = stack.push_as_error(stack.top());
        let is_counted = stack.is_counted(error);
        let field = stack.push_error_text(error);
        let mut text = before_nul(stack.text(field).unwrap_or(b"ERR unknown error")).to_vec();
        if text.strip_prefix(b"ERR ") == Some(NO_MEMORY.as_bytes()) {
            let limit = stack.run.memory_limit;
            text.extend(format!(": scripts may use {limit} bytes (lua-memory-limit)").bytes());
        }
        Self {
            text,
            location,
            is_counted,
        }
    }

    /// The text of the error reply of the script or function with this name.
    pub(super) fn describe(&self, name: &[u8]) -> Vec<u8> {
        let Some(Location { source, line }) = &self.location else {
            return self.text.clone();
        };
        let end = format!(":{line}.");
        [
            &self.text,
            &b" script: "[..],
            name,
            b", on ",
            source,
            end.as_bytes(),
        ]
        .concat()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            text: error.text().to_vec(),
            ..Self::default()
        }
    }
}

/// Redis cuts the text of a status or an error there.
pub fn before_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// Redis drops the line breaks at the end of an error that a script returns.
pub fn trim_line_end(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

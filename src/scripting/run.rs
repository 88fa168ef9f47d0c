//! What lasts for one run of a script. Settings that Redis keeps from one script to the next are here
//! too, so that no script can affect another.

use std::cell::{Cell, RefCell};

use super::json::JsonSettings;
use super::libraries::Function;
use super::random::Rand48;
use super::running::Running;
use super::stack::{Fault, Slot, Stack, Value};
use crate::resp::{Error, Protocol, StoredRequests};
use crate::stats::Stopwatch;

/// A thread has 2 MB of stack, and LuaJIT sets no limit on calls that pass through C.
const NATIVE_STACK_BYTES: usize = 768 * 1024;
/// The field of an error that says that INFO has counted it.
pub const COUNTED: &str = "ignore_error_stats_update";

/// The server, as a script sees it.
pub trait Host {
    /// Runs a command, and appends its reply or its error.
    fn call(&mut self, request: &StoredRequests, protocol: Protocol, reply: &mut Vec<u8>);
    /// Whether the caller's user may run a command.
    fn may_call(&mut self, request: &StoredRequests) -> Result<bool, Error>;
    /// Whether what later commands change goes to the AOF and to replicas.
    fn set_logged(&mut self, is_logged: bool);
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
pub enum Patience<'a> {
    Endless,
    UntilKilled(&'a Running),
    /// That of a library's own code, in nanoseconds.
    Limited(Stopwatch, u64),
}

pub struct Run<'a> {
    /// There is none while code is being loaded.
    host: RefCell<Option<&'a mut dyn Host>>,
    patience: Patience<'a>,
    stack_start: usize,
    /// On the interpreter, and on each text that is built outside it.
    pub memory_limit: usize,
    pub buffers: RefCell<Buffers>,
    /// That of the commands' replies.
    pub protocol: Cell<Protocol>,
    pub json: Cell<JsonSettings>,
    pub random: Cell<Option<Rand48>>,
    pub has_tuned_collector: Cell<bool>,
    /// While a library is being loaded, its functions so far.
    pub registered: RefCell<Option<Vec<Function>>>,
    /// Where the error that ended it was raised.
    pub line: Cell<Option<u32>>,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(
        host: Option<&'a mut dyn Host>,
        patience: Patience<'a>,
        memory_limit: usize,
    ) -> Self {
        Self {
            host: RefCell::new(host),
            patience,
            stack_start: stack_position(),
            memory_limit,
            buffers: RefCell::default(),
            protocol: Cell::default(),
            json: Cell::default(),
            random: Cell::default(),
            has_tuned_collector: Cell::default(),
            registered: RefCell::default(),
            line: Cell::default(),
        }
    }

    #[inline]
    pub fn with_host<T>(&self, ask: impl FnOnce(&mut dyn Host) -> T) -> Result<T, Fault> {
        match &mut *self.host.borrow_mut() {
            Some(host) => Ok(ask(&mut **host)),
            None => Err("this function can be called only while a script runs".into()),
        }
    }

    pub fn has_time_limit(&self) -> bool {
        matches!(self.patience, Patience::Limited(..))
    }

    /// Once it has one, it always will.
    #[inline]
    pub fn stop_reason(&self) -> Option<Error> {
        match self.patience {
            Patience::UntilKilled(running) if running.is_killed() => Some(Running::KILLED),
            Patience::Limited(mut since, nanos) => {
                (since.lap() > nanos).then_some(Error::new("ERR FUNCTION LOAD timeout"))
            }
            _ => None,
        }
    }

    /// Whatever calls Lua from Rust or C asks this first.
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
        match bytes > self.memory_limit {
            true => Err(Fault::Bare("not enough memory")),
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
    pub fn push_error(&mut self, text: &[u8]) -> Slot {
        let table = self.push_table(0, 2);
        self.set_field(table, "err", |stack| stack.push_string(text));
        table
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
    pub fn is_counted(&mut self, table: Slot) -> bool {
        let field = self.get_field(table, COUNTED);
        self.value(field) == Value::Boolean(true)
    }
}

/// The error that ended a run.
#[derive(Default)]
pub struct Failure {
    /// It begins with its code.
    pub text: Vec<u8>,
    pub line: Option<u32>,
    /// A command gave it, so it is among INFO's errors already.
    pub is_counted: bool,
}

impl Failure {
    pub(super) fn of(stack: &mut Stack, error: Slot) -> Self {
        let mut is_counted = false;
        let text = match stack.value(error) {
            Value::Table => {
                is_counted = stack.is_counted(error);
                let field = stack.get_field(error, "err");
                stack.text(field).unwrap_or(b"ERR unknown error").to_vec()
            }
            Value::Boolean(value) => format!("ERR {value}").into(),
            _ => {
                let kind = stack.type_name(error).as_bytes();
                [b"ERR ", stack.text(error).unwrap_or(kind)].concat()
            }
        };
        Self {
            text: before_nul(&text).to_vec(),
            line: stack.run.line.get(),
            is_counted,
        }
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

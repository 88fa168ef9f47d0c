//! One Lua state with its sandbox, and what is done between runs to keep its memory down.

use super::run::{Failure, Run, Timeout};
use super::sandbox::{Purpose, Sandbox};
use super::stack::{Fault, Kept, Stack, Value};
use super::state::State;

/// Garbage beyond this is not left for later scripts to clear up.
const TOLERATED_GARBAGE: usize = 16 << 20;

/// The globals that a script finds its arguments in.
pub const ARGUMENT_LISTS: [&str; 2] = ["KEYS", "ARGV"];

pub struct Interpreter {
    state: State,
    sandbox: Sandbox,
    /// What was in use after the last full collection.
    settled_bytes: usize,
}

impl Interpreter {
    pub fn new(purpose: Purpose) -> Self {
        let mut state = State::new();
        let sandbox = state.enter(&housekeeping(), |stack| Sandbox::build(stack, purpose));
        let mut interpreter = Self {
            state,
            sandbox,
            settled_bytes: 0,
        };
        interpreter.collect();
        interpreter
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.state.controls().used_bytes.get()
    }

    /// Follow it with [`Self::maintain`].
    #[inline]
    pub fn enter<T>(
        &mut self,
        run: &Run,
        body: impl FnOnce(&mut Stack, &Sandbox) -> Result<T, Fault>,
    ) -> Result<T, Failure> {
        self.state.limit_memory(run.memory_limit);
        self.state.enter(run, |stack| {
            body(stack, &self.sandbox).map_err(|fault| Failure::of(stack, fault))
        })
    }

    pub fn release(&mut self, values: impl Iterator<Item = Kept>) {
        self.state.enter(&housekeeping(), |stack| {
            values.for_each(|value| stack.release(value))
        });
    }

    /// Undoes whatever a run may have left behind.
    #[inline]
    pub fn maintain(&mut self) {
        self.state.reset_collector();
        let limit = self.state.controls().memory_limit.get();
        let tolerated = (self.settled_bytes + TOLERATED_GARBAGE)
            .min(limit.saturating_sub(self.settled_bytes) / 2);
        if self.used_bytes() > self.settled_bytes + tolerated {
            self.collect();
        }
    }

    /// Drops the last script's arguments if keeping them could leave too little memory for large new ones.
    #[inline]
    pub fn make_room(&mut self, bytes: usize, memory_limit: usize) {
        if bytes > TOLERATED_GARBAGE.min(memory_limit / 16)
            && self.used_bytes() + bytes > memory_limit / 2
        {
            self.collect();
        }
    }

    /// The last script's arguments go too.
    pub fn collect(&mut self) {
        self.state.enter(&housekeeping(), |stack| {
            let globals = stack.push_globals();
            for name in ARGUMENT_LISTS {
                stack.set_field(globals, name, |stack| stack.push(Value::Nil));
            }
        });
        // Lua halves its buffers with each cycle.
        loop {
            let before = self.used_bytes();
            self.state.collect();
            self.settled_bytes = self.used_bytes();
            if self.settled_bytes >= before / 4 * 3 {
                return;
            }
        }
    }
}

/// The run of work that involves no script.
fn housekeeping() -> Run<'static> {
    Run::new(None, Timeout::Endless, usize::MAX)
}

//! One Lua state with its sandbox. All that touches it runs in protected mode, so that no error, not
//! even a lack of memory, gets further than [`Interpreter::enter`]. The JIT is never turned on.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use mlua::ffi::{self, lua_Debug, lua_State};
use mlua::{Lua, LuaOptions, StdLib};

use super::run::{Failure, Patience, Run};
use super::sandbox::{Purpose, Sandbox};
use super::stack::{self, Fault, Kept, Stack, Value};

/// Two functions stay at the bottom of the main stack.
const ERROR_HANDLER: c_int = 1;
const ENTRY: c_int = 2;
/// Garbage beyond this is not left for later scripts to clear up.
const TOLERATED_GARBAGE: usize = 16 << 20;
/// While a run has a time limit, it looks at the clock after this many instructions.
const CLOCK_PERIOD: c_int = 10_000;

/// The globals that a script finds its arguments in.
pub const ARGUMENT_LISTS: [&str; 2] = ["KEYS", "ARGV"];

type Body<'a> = &'a mut dyn FnMut(&mut Stack) -> Result<(), Fault>;

pub struct Interpreter {
    lua: Lua,
    state: State,
    sandbox: Option<Sandbox>,
    memory_limit: usize,
    /// What was in use after the last full collection.
    settled_bytes: usize,
}

/// Lets another thread stop the interpreter. It must be dropped before the interpreter is.
#[derive(Clone, Copy)]
pub(super) struct State(NonNull<lua_State>);

// SAFETY: a Lua state belongs to no thread, and `interrupt` may be called from any.
unsafe impl Send for State {}

impl State {
    /// Has the run asked whether it must stop, before each instruction from now on. A hook that is
    /// always set would halve the interpreter's speed. If the request crosses an error that is being
    /// caught it is lost, so it must be repeated.
    pub fn interrupt(self) {
        self.set_hook(1);
    }

    fn set_hook(self, period: c_int) {
        let hook = (period > 0).then_some(stop_if_asked as ffi::lua_Hook);
        // SAFETY: the state is alive, and LuaJIT lets this one function be called while it runs.
        unsafe { ffi::lua_sethook(self.0.as_ptr(), hook, ffi::LUA_MASKCOUNT, period) };
    }
}

unsafe extern "C-unwind" fn stop_if_asked(state: *mut lua_State, _: *mut lua_Debug) {
    // SAFETY: Lua code runs only within `protect`.
    unsafe { Stack::serve(state, |stack| stack.stop_if_asked().map(|()| 0)) };
}

unsafe extern "C-unwind" fn note_line(state: *mut lua_State) -> c_int {
    // SAFETY: as above.
    unsafe {
        Stack::serve(state, |stack| {
            stack.run.line.set(stack.line());
            Ok(1)
        })
    }
}

unsafe extern "C-unwind" fn run_body(state: *mut lua_State) -> c_int {
    // SAFETY: only `protect` can call it, with the body as its first argument.
    unsafe {
        let body = &mut *ffi::lua_touserdata(state, 1).cast::<Body>();
        Stack::serve(state, |stack| body(stack).map(|()| 0))
    }
}

impl Interpreter {
    pub fn new(purpose: Purpose, run: &Run) -> Self {
        let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::BIT | StdLib::OS;
        let lua = Lua::new_with(libraries, LuaOptions::new()).expect("these libraries are safe");
        let state = NonNull::new(lua.current_thread().state()).expect("there is a main thread");
        // SAFETY: mlua is not asked to use the stack again, and there is no limit on memory yet.
        unsafe {
            ffi::lua_settop(state.as_ptr(), 0);
            ffi::lua_pushcfunction(state.as_ptr(), note_line);
            ffi::lua_pushcfunction(state.as_ptr(), run_body);
        }
        let mut interpreter = Self {
            lua,
            state: State(state),
            sandbox: None,
            memory_limit: 0,
            settled_bytes: 0,
        };
        let mut sandbox = None;
        let is_built = interpreter.protect(run, None, &mut |stack| {
            sandbox = Some(Sandbox::build(stack, purpose));
            Ok(())
        });
        assert!(is_built);
        interpreter.sandbox = sandbox;
        interpreter.collect();
        interpreter
    }

    pub(super) fn state(&self) -> State {
        self.state
    }

    pub fn used_bytes(&self) -> usize {
        self.lua.used_memory()
    }

    /// Follow it with [`Self::tidy`], once nothing can interrupt it any more.
    #[inline]
    pub fn enter<T>(
        &mut self,
        run: &Run,
        body: impl FnOnce(&mut Stack, &Sandbox) -> Result<T, Fault>,
    ) -> Result<T, Failure> {
        self.limit_memory(run.memory_limit);
        if run.has_time_limit() {
            self.state.set_hook(CLOCK_PERIOD);
        }
        let sandbox = self.sandbox.as_ref().expect("it has been built");
        let (mut body, mut result) = (Some(body), None);
        self.protect(run, None, &mut |stack| {
            result = Some(body.take().expect("it runs once")(stack, sandbox)?);
            Ok(())
        });
        result.ok_or_else(|| self.take_failure(run))
    }

    pub fn release(&mut self, values: impl Iterator<Item = Kept>) {
        let released = self.enter(&Run::new(None, Patience::Endless, 0), |stack, _| {
            values.for_each(|value| stack.release(value));
            Ok(())
        });
        assert!(released.is_ok());
    }

    /// Undoes whatever a run may have left behind.
    #[inline]
    pub fn tidy(&mut self, run: &Run) {
        // SAFETY: nothing is running, and none of these allocates.
        unsafe {
            let state = self.state.0.as_ptr();
            if ffi::lua_gethookmask(state) != 0 || run.stop_reason().is_some() {
                self.state.set_hook(0);
            }
            if run.has_tuned_collector.get() {
                ffi::lua_gc(state, ffi::LUA_GCSETPAUSE, 200);
                ffi::lua_gc(state, ffi::LUA_GCSETSTEPMUL, 200);
                ffi::lua_gc(state, ffi::LUA_GCRESTART, 0);
            }
        }
        let tolerated = (self.settled_bytes + TOLERATED_GARBAGE)
            .min(self.memory_limit.saturating_sub(self.settled_bytes) / 2);
        if self.used_bytes() > self.settled_bytes + tolerated {
            self.collect();
        }
    }

    /// LuaJIT does not collect when it finds itself at the limit.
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
        // Shrinking a buffer or a stack may allocate.
        self.limit_memory(0);
        let forgotten = self.enter(&Run::new(None, Patience::Endless, 0), |stack, sandbox| {
            let globals = stack.push_kept(&sandbox.globals);
            for name in ARGUMENT_LISTS {
                stack.set_field(globals, name, |stack| stack.push(Value::Nil));
            }
            Ok(())
        });
        assert!(forgotten.is_ok());
        // LuaJIT halves its buffers with each cycle.
        loop {
            let before = self.used_bytes();
            // SAFETY: nothing is running, and no value has a finalizer that could raise an error.
            unsafe { ffi::lua_gc(self.state.0.as_ptr(), ffi::LUA_GCCOLLECT, 0) };
            self.settled_bytes = self.used_bytes();
            if self.settled_bytes >= before / 4 * 3 {
                return;
            }
        }
    }

    #[inline]
    fn limit_memory(&mut self, bytes: usize) {
        if std::mem::replace(&mut self.memory_limit, bytes) != bytes {
            let limited = self.lua.set_memory_limit(bytes);
            limited.expect("mlua made the state");
        }
    }

    /// `argument` is a slot of the main stack. If the body fails, its error is left on that stack.
    #[inline]
    fn protect(&self, run: &Run, argument: Option<c_int>, mut body: Body) -> bool {
        let state = self.state.0.as_ptr();
        // SAFETY: the main stack has room for these, and `body` outlives the call.
        stack::during(run, || unsafe {
            ffi::lua_pushvalue(state, ENTRY);
            ffi::lua_pushlightuserdata(state, (&raw mut body).cast::<c_void>());
            argument
                .into_iter()
                .for_each(|slot| ffi::lua_pushvalue(state, slot));
            ffi::lua_pcall(state, 1 + c_int::from(argument.is_some()), 0, ERROR_HANDLER) == 0
        })
    }

    #[cold]
    fn take_failure(&mut self, run: &Run) -> Failure {
        let limit = self.memory_limit;
        self.limit_memory(0);
        let mut failure = Failure::default();
        self.protect(run, Some(ENTRY + 1), &mut |stack| {
            failure = Failure::of(stack, 2);
            if stack.value(2) == Value::String(b"not enough memory") {
                let advice = format!(": scripts may use {limit} bytes (lua-memory-limit)");
                failure.text.extend(advice.bytes());
            }
            Ok(())
        });
        // SAFETY: this drops the errors.
        unsafe { ffi::lua_settop(self.state.0.as_ptr(), ENTRY) };
        self.limit_memory(limit);
        failure
    }
}

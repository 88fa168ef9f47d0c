//! Calls from Rust to Lua and from Lua to Rust. Rust calls Lua only in protected mode, and returns
//! its own errors to `glue.c`, which raises them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use mlua_sys::{self as ffi, lua_State};

use super::{FREE_SLOTS, Fault, Native, Stack, StackSlot, Value};
use crate::lua::run::Run;
use crate::lua::state::{Controls, State};

/// Lua asks whether it may go on after this many jumps and calls.
const POLL_PERIOD: c_int = 64;
/// What `shardine_serve` returns to have an error raised. `glue.c` explains them.
const RAISE: c_int = -1;
const OUT_OF_MEMORY: c_int = -2;
const BLAME_ARGUMENT: c_int = -3;

unsafe extern "C-unwind" {
    fn shardine_call_native(state: *mut lua_State) -> c_int;
}

/// A value that the interpreter keeps until [`Stack::release`].
pub struct Kept(c_int);

/// Where in a script something happened.
pub struct Location {
    /// The chunk's name, such as `@user_script`.
    pub source: Vec<u8>,
    /// -1 outside code that is written in Lua.
    pub line: c_int,
}

/// The standard Lua libraries that are compiled in.
#[derive(Clone, Copy)]
pub enum StandardLibrary {
    /// The basic functions and `coroutine`.
    Base,
    Table,
    String,
    Math,
}

impl State {
    /// Lends the main thread's stack, which is empty before and after.
    #[inline]
    pub fn enter<T>(&mut self, run: &Run, body: impl FnOnce(&mut Stack) -> T) -> T {
        let controls = self.controls();
        controls.run.set(ptr::from_ref(run).cast());
        controls.countdown.set(POLL_PERIOD);
        (controls.large_above).set(controls.used_bytes.get().saturating_add(run.share()));
        // SAFETY: nothing else is running on this state, which is borrowed until `body` has ended.
        let mut stack = unsafe {
            ffi::lua_settop(self.main_thread(), 0);
            Stack::new(self.main_thread(), controls, None)
        };
        let result = body(&mut stack);
        stack.cut(0);
        controls.large_above.set(usize::MAX);
        result
    }
}

/// Runs a native function for `shardine_call_native`, which has set `is_in_host`.
#[unsafe(no_mangle)]
unsafe extern "C" fn shardine_serve(
    state: *mut lua_State,
    controls: &Controls,
    native: *mut c_void,
    arguments: c_int,
) -> c_int {
    // SAFETY: Lua runs only within `State::enter`, and `push_closure` stored a `Native`.
    let (mut stack, native) = unsafe {
        (
            Stack::new(state, controls, Some(arguments)),
            std::mem::transmute::<*mut c_void, Native>(native),
        )
    };
    let outcome = match native(&mut stack) {
        Ok(results) => results.min(stack.top as usize) as c_int,
        Err(fault) => stack.push_fault(fault),
    };
    if stack.check_room(0).is_ok() {
        return outcome;
    }
    // What the function has made is freed now, so that whoever catches the error can go on.
    stack.cut(arguments);
    _ = stack.check_room(0);
    OUT_OF_MEMORY
}

/// Returns why the script may not go on, or null. After a refusal it is asked again at every jump
/// and call, in every coroutine, so a script that catches the error gets nowhere.
#[unsafe(no_mangle)]
unsafe extern "C" fn shardine_poll(state: *mut lua_State, controls: &Controls) -> *const c_char {
    // SAFETY: Lua runs only within `State::enter`, whose run this is.
    let run = unsafe { &*controls.run.get().cast::<Run>() };
    let reason = if run.stop_reason().is_some() {
        c"the script was stopped"
    } else if run.check_depth().is_err() {
        c"C stack overflow"
    } else {
        controls.countdown.set(POLL_PERIOD);
        return ptr::null();
    };
    controls.countdown.set(0);
    // SAFETY: `state` is the running thread.
    run.location.replace(unsafe { locate(state, 0) });
    reason.as_ptr()
}

/// Where the function at this level of the calls has got to, or its caller if it is not written in Lua.
///
/// # Safety
/// `state` must be the running thread.
unsafe fn locate(state: *mut lua_State, level: c_int) -> Option<Location> {
    // SAFETY: the record is plain data, which the two calls fill in without touching the stack.
    let describe = |level| unsafe {
        let mut record: ffi::lua_Debug = std::mem::zeroed();
        (ffi::lua_getstack(state, level, &mut record) != 0).then(|| {
            ffi::lua_getinfo(state, c"Sl".as_ptr(), &mut record);
            let location = Location {
                source: CStr::from_ptr(record.source).to_bytes().to_vec(),
                line: record.currentline,
            };
            (location, CStr::from_ptr(record.what) == c"C")
        })
    };
    match describe(level)? {
        (_, true) => describe(level + 1).map(|(caller, _)| caller),
        (location, false) => Some(location),
    }
}

impl<'a> Stack<'a> {
    /// `call` is the number of arguments, if Lua has called a native function.
    ///
    /// # Safety
    /// `state` must be the running thread, with exactly those arguments on its stack, and nothing
    /// else may use it for `'a`. `controls` must be its own, with a run that outlives `'a`.
    #[inline(always)]
    unsafe fn new(state: *mut lua_State, controls: &'a Controls, call: Option<StackSlot>) -> Self {
        let arguments = call.unwrap_or(0);
        Self {
            state,
            controls,
            is_native_call: call.is_some(),
            arguments,
            floor: arguments,
            top: arguments,
            room: arguments + FREE_SLOTS,
            // SAFETY: this shortens the run's own lifetime too, which is sound because a run takes
            // its references only when it is made.
            run: unsafe { &*controls.run.get().cast() },
        }
    }

    /// Leaves the error's value at the top, and returns how `glue.c` is to raise it.
    #[cold]
    pub fn push_fault(&mut self, fault: Fault) -> c_int {
        match fault {
            Fault::Text(text) => {
                let position = self.add_slot();
                // SAFETY: it pushes one string.
                unsafe { ffi::luaL_where(self.state, 1) };
                let whole = [self.text(position).unwrap_or_default(), text.as_bytes()].concat();
                self.push_string(&whole);
            }
            Fault::Bare(text) => self.push_string(text.as_bytes()),
            Fault::Argument(slot, text) => {
                self.push_string(text.as_bytes());
                return BLAME_ARGUMENT - slot.max(0);
            }
            Fault::Thrown => self.push_copy(self.top.max(1)),
        }
        RAISE
    }

    /// The function finds the value of `captured` by [`Self::push_captured`].
    pub fn push_closure(&mut self, native: Native, captured: Option<StackSlot>) {
        self.add_slot();
        // SAFETY: it pushes one value.
        unsafe { ffi::lua_pushlightuserdata(self.state, native as *mut c_void) };
        match captured {
            Some(slot) => self.push_copy(slot),
            None => self.push(Value::Nil),
        }
        self.take_slots(1);
        // SAFETY: it replaces those two with the closure. `shardine_call_native` expects the first.
        unsafe { ffi::lua_pushcclosure(self.state, shardine_call_native, 2) };
    }

    /// Pushes nil unless this is the call of a native function.
    pub fn push_captured(&mut self) -> StackSlot {
        if !self.is_native_call {
            self.push(Value::Nil);
            return self.top;
        }
        self.add_slot();
        // SAFETY: the running function is a closure with two upvalues.
        unsafe { ffi::lua_pushvalue(self.state, ffi::lua_upvalueindex(2)) };
        self.top
    }

    /// Adds one of Lua's libraries to the globals.
    pub fn open(&mut self, library: StandardLibrary) {
        let opener: ffi::lua_CFunction = match library {
            StandardLibrary::Base => ffi::luaopen_base,
            StandardLibrary::Table => ffi::luaopen_table,
            StandardLibrary::String => ffi::luaopen_string,
            StandardLibrary::Math => ffi::luaopen_math,
        };
        let function = self.add_slot();
        // SAFETY: it pushes one value.
        unsafe { ffi::lua_pushcfunction(self.state, opener) };
        assert!(self.try_call(function, None));
        self.cut(function - 1);
    }

    pub fn keep(&mut self, slot: StackSlot) -> Kept {
        self.push_copy(slot);
        self.take_slots(1);
        // SAFETY: it takes the copy.
        Kept(unsafe { ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX) })
    }

    #[inline]
    pub fn push_kept(&mut self, kept: &Kept) -> StackSlot {
        self.add_slot();
        // SAFETY: the registry is a table, and this pushes one value.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, kept.0) };
        self.top
    }

    pub fn release(&mut self, kept: Kept) {
        self.ensure_free_slot();
        // SAFETY: the registry is a table, and there is room for the value that this pushes and takes.
        unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, kept.0) }
    }

    /// Pushes the function that source text makes, or else why it makes none.
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> bool {
        self.add_slot();
        let start = source.as_ptr().cast();
        // SAFETY: the compiler catches its own errors, and pushes one value.
        self.let_lua_run(|state| unsafe {
            ffi::luaL_loadbuffer(state, start, source.len(), name.as_ptr())
        })
    }

    /// The bytecode of the Lua function at the top.
    pub fn dump(&mut self) -> Vec<u8> {
        unsafe extern "C-unwind" fn append(
            _: *mut lua_State,
            bytes: *const c_void,
            len: usize,
            out: *mut c_void,
        ) -> c_int {
            if len > 0 {
                // SAFETY: Lua passes that many bytes, and the vector that is given to it below.
                unsafe {
                    let bytes = std::slice::from_raw_parts(bytes.cast(), len);
                    (*out.cast::<Vec<u8>>()).extend_from_slice(bytes);
                }
            }
            0
        }
        assert!(self.top > 0);
        let mut out = Vec::new();
        // SAFETY: there is a value at the top. Dumping only reads it, and raises no error.
        unsafe { ffi::lua_dump(self.state, append, (&raw mut out).cast(), 0) };
        out.shrink_to_fit();
        out
    }

    /// Calls the function in this slot with what is above it, and says whether it succeeded. Its
    /// results take their place, or else its error, after that has passed through `handler`.
    #[inline]
    pub fn try_call(&mut self, function: StackSlot, handler: Option<StackSlot>) -> bool {
        assert!(self.floor < function && function <= self.top);
        assert!(handler.is_none_or(|handler| (1..function).contains(&handler)));
        let arguments = self.top - function;
        let handler = handler.unwrap_or(0);
        // SAFETY: the slots are checked just above, and the call catches every error.
        self.let_lua_run(|state| unsafe {
            ffi::lua_pcall(state, arguments, ffi::LUA_MULTRET, handler)
        })
    }

    #[inline(always)]
    fn let_lua_run(&mut self, protected: impl FnOnce(*mut lua_State) -> c_int) -> bool {
        self.controls.is_in_host.set(false);
        let status = protected(self.state);
        self.controls.is_in_host.set(true);
        // SAFETY: it only reads.
        self.top = unsafe { ffi::lua_gettop(self.state) };
        status == ffi::LUA_OK
    }

    /// Where the function that called this native one has got to.
    pub fn caller(&self) -> Option<Location> {
        // SAFETY: `state` is the running thread.
        unsafe { locate(self.state, 1) }
    }
}

//! Lua's stack, as a function written in Rust sees it. mlua's handles cost more than a whole GET, and
//! its errors are not the strings that scripts expect, so values are moved through the C interface.
//!
//! Whatever allocates may raise a Lua error, which unwinds through the caller.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::ptr;

use mlua::ffi::{self, lua_State};

use super::run::Run;

#[cfg(panic = "abort")]
compile_error!("Lua's errors unwind through Rust's frames");

/// A place on the stack, counted from 1. One past the top holds nil.
pub type Slot = c_int;
/// It returns how many of the values at the top are its results.
pub type Native = fn(&mut Stack) -> Returned;
pub type Returned = Result<usize, Fault>;

/// An error for a native function to raise.
pub enum Fault {
    /// A string, after the position of the calling line.
    Text(String),
    /// A string by itself.
    Bare(&'static str),
    Argument(Slot, String),
    /// Whatever is at the top.
    Thrown,
}

impl<T: Into<String>> From<T> for Fault {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    Function,
    /// `cjson.null`.
    Null,
    Other,
}

/// A value that the interpreter keeps until [`Stack::release`].
pub struct Kept(c_int);

thread_local! {
    /// Set for as long as Lua code may run on this thread.
    static RUN: Cell<*const c_void> = const { Cell::new(ptr::null()) };
}

/// LuaJIT grows the stack with each push, and raises an error at its limit.
pub struct Stack<'a> {
    state: *mut lua_State,
    /// They are never removed or replaced, so their strings may be borrowed throughout.
    arguments: Slot,
    pub run: &'a Run<'a>,
}

/// Lets the native functions that `enter` causes to be called reach `run`.
pub(super) fn during<T>(run: &Run, enter: impl FnOnce() -> T) -> T {
    let outer = RUN.replace(ptr::from_ref(run).cast());
    let result = enter();
    RUN.set(outer);
    result
}

unsafe extern "C-unwind" fn call_native(state: *mut lua_State) -> c_int {
    // SAFETY: `push_closure` made this closure, with a `Native` as its first upvalue.
    unsafe {
        let address = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        Stack::serve(state, std::mem::transmute::<*mut c_void, Native>(address))
    }
}

impl<'a> Stack<'a> {
    /// Runs the body of a C function.
    ///
    /// # Safety
    /// `state` must have called that function, within [`during`].
    #[inline(always)]
    pub(super) unsafe fn serve(
        state: *mut lua_State,
        body: impl FnOnce(&mut Stack) -> Returned,
    ) -> c_int {
        // SAFETY: the run outlives the call, and lets nothing of a shorter life be put in it.
        let (arguments, run) = unsafe { (ffi::lua_gettop(state), &*RUN.get().cast()) };
        let mut stack = Stack {
            state,
            arguments,
            run,
        };
        match body(&mut stack) {
            Ok(results) => results.min(stack.top() as usize) as c_int,
            Err(fault) => stack.raise(fault),
        }
    }

    #[cold]
    fn raise(&mut self, fault: Fault) -> ! {
        // SAFETY: each of these only pushes, or takes what was just pushed.
        unsafe {
            match fault {
                Fault::Text(text) => {
                    ffi::luaL_where(self.state, 1);
                    self.push_string(text.as_bytes());
                    ffi::lua_concat(self.state, 2);
                }
                Fault::Bare(text) => self.push_string(text.as_bytes()),
                Fault::Argument(slot, text) => {
                    let text = CString::new(text).unwrap_or_default();
                    ffi::luaL_argerror(self.state, slot, text.as_ptr());
                }
                Fault::Thrown => self.push_copy(self.top()),
            }
            ffi::lua_error(self.state)
        }
    }

    pub fn arguments(&self) -> Slot {
        self.arguments
    }

    #[inline]
    pub fn top(&self) -> Slot {
        // SAFETY: here and below, `state` is the running thread, and has called a C function.
        unsafe { ffi::lua_gettop(self.state) }
    }

    /// Drops everything above this slot.
    #[inline]
    pub fn cut(&mut self, top: Slot) {
        assert!(top >= self.arguments);
        // SAFETY: the arguments stay.
        unsafe { ffi::lua_settop(self.state, top) }
    }

    #[inline]
    pub fn pop(&mut self) {
        self.cut(self.top() - 1);
    }

    #[inline]
    pub fn value(&self, slot: Slot) -> Value<'_> {
        assert!(slot > 0);
        // SAFETY: any positive index may be read. A string stays while the stack is borrowed.
        unsafe {
            match ffi::lua_type(self.state, slot) {
                ffi::LUA_TNONE | ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, slot) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, slot)),
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, slot, &mut len);
                    Value::String(std::slice::from_raw_parts(start.cast(), len))
                }
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                _ => Value::Other,
            }
        }
    }

    pub fn type_name(&self, slot: Slot) -> &'static str {
        assert!(slot > 0);
        // SAFETY: the names are static.
        let name = unsafe { std::ffi::CStr::from_ptr(ffi::luaL_typename(self.state, slot)) };
        name.to_str().unwrap_or_default()
    }

    /// A string, or a number that it first makes into one.
    pub fn text(&mut self, slot: Slot) -> Option<&[u8]> {
        if let Value::Number(_) = self.value(slot) {
            // SAFETY: only a number is replaced.
            unsafe { ffi::lua_tolstring(self.state, slot, ptr::null_mut()) };
        }
        match self.value(slot) {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// These two convert an argument as Lua's own functions do.
    pub fn string_argument(&mut self, slot: Slot) -> Result<&'a [u8], Fault> {
        let is_argument = slot <= self.arguments;
        match self.text(slot).filter(|_| is_argument).map(ptr::from_ref) {
            // SAFETY: an argument stays on the stack until the function returns.
            Some(text) => Ok(unsafe { &*text }),
            None => Err(self.wrong_type(slot, "string")),
        }
    }

    pub fn number_argument(&mut self, slot: Slot) -> Result<f64, Fault> {
        // SAFETY: any positive index may be read.
        unsafe {
            match (1..=self.arguments).contains(&slot) && ffi::lua_isnumber(self.state, slot) != 0 {
                true => Ok(ffi::lua_tonumber(self.state, slot)),
                false => Err(self.wrong_type(slot, "number")),
            }
        }
    }

    pub fn wrong_type(&self, slot: Slot, wanted: &str) -> Fault {
        let got = match slot <= self.arguments {
            true => self.type_name(slot),
            false => "no value",
        };
        Fault::Argument(slot, format!("{wanted} expected, got {got}"))
    }

    /// A table or a function is pushed empty, or as nil.
    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        // SAFETY: these only push.
        unsafe {
            match value {
                Value::Boolean(value) => ffi::lua_pushboolean(self.state, value.into()),
                Value::Number(number) => ffi::lua_pushnumber(self.state, number),
                Value::String(text) => {
                    ffi::lua_pushlstring_(self.state, text.as_ptr().cast(), text.len())
                }
                Value::Table => ffi::lua_newtable(self.state),
                Value::Null => ffi::lua_pushlightuserdata(self.state, ptr::null_mut()),
                Value::Nil | Value::Function | Value::Other => ffi::lua_pushnil(self.state),
            }
        }
    }

    /// For a native function's only result.
    pub fn give(&mut self, value: Value) -> Returned {
        self.push(value);
        Ok(1)
    }

    #[inline]
    pub fn push_string(&mut self, text: &[u8]) {
        self.push(Value::String(text));
    }

    #[inline]
    pub fn push_copy(&mut self, slot: Slot) {
        assert!(slot > 0);
        // SAFETY: any positive index may be read.
        unsafe { ffi::lua_pushvalue(self.state, slot) }
    }

    /// With room for this many items and fields.
    #[inline]
    pub fn push_table(&mut self, items: usize, fields: usize) -> Slot {
        let room = |count: usize| count.min(1 << 24) as c_int;
        // SAFETY: it only pushes.
        unsafe { ffi::lua_createtable(self.state, room(items), room(fields)) };
        self.top()
    }

    /// The function finds the value of `captured` by [`Self::push_captured`].
    pub fn push_closure(&mut self, native: Native, captured: Option<Slot>) {
        // SAFETY: `call_native` expects these upvalues.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            match captured {
                Some(slot) => self.push_copy(slot),
                None => self.push(Value::Nil),
            }
            ffi::lua_pushcclosure(self.state, call_native, 2);
        }
    }

    pub fn push_captured(&mut self) -> Slot {
        // SAFETY: an upvalue that is missing reads as nil.
        unsafe { ffi::lua_pushvalue(self.state, ffi::lua_upvalueindex(2)) };
        self.top()
    }

    /// Checks that this is a table, and that `taken` values above the arguments can be taken.
    #[inline]
    fn expect_table(&self, table: Slot, taken: Slot) {
        // SAFETY: any positive index may be read.
        assert!(table > 0 && unsafe { ffi::lua_type(self.state, table) } == ffi::LUA_TTABLE);
        assert!(taken == 0 || self.top() - taken >= self.arguments);
    }

    /// Replaces the key at the top with its value. No access to a table uses its metatable.
    #[inline]
    pub fn get(&mut self, table: Slot) -> Slot {
        self.expect_table(table, 1);
        // SAFETY: checked just above.
        unsafe { ffi::lua_rawget_(self.state, table) };
        self.top()
    }

    pub fn get_field(&mut self, table: Slot, name: &str) -> Slot {
        self.push_string(name.as_bytes());
        self.get(table)
    }

    #[inline]
    pub fn get_item(&mut self, table: Slot, index: usize) -> Slot {
        self.expect_table(table, 0);
        // SAFETY: checked just above.
        unsafe { ffi::lua_rawgeti_(self.state, table, index as c_int) };
        self.top()
    }

    /// Takes a key and a value from the top.
    #[inline]
    pub fn set(&mut self, table: Slot) {
        self.expect_table(table, 2);
        // SAFETY: checked just above.
        unsafe { ffi::lua_rawset(self.state, table) }
    }

    /// `push` pushes the value.
    #[inline]
    pub fn set_field(&mut self, table: Slot, name: &str, push: impl FnOnce(&mut Self)) {
        self.push_string(name.as_bytes());
        push(self);
        self.set(table);
    }

    /// Takes the value from the top.
    #[inline]
    pub fn set_item(&mut self, table: Slot, index: usize) {
        self.expect_table(table, 1);
        // SAFETY: checked just above.
        unsafe { ffi::lua_rawseti_(self.state, table, index as c_int) }
    }

    #[inline]
    pub fn len(&self, table: Slot) -> usize {
        self.expect_table(table, 0);
        // SAFETY: checked just above.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    /// Calls `visit` with the slots of each key and its value, until it returns false. Says whether
    /// it never did.
    #[inline]
    pub fn all_pairs(
        &mut self,
        table: Slot,
        mut visit: impl FnMut(&mut Self, Slot, Slot) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        self.expect_table(table, 0);
        self.push(Value::Nil);
        let key = self.top();
        assert!(table < key);
        // SAFETY: the table and the key are below whatever `visit` may remove.
        while unsafe { ffi::lua_next(self.state, table) } != 0 {
            let arguments = std::mem::replace(&mut self.arguments, key);
            let goes_on = visit(self, key, key + 1);
            self.arguments = arguments;
            if !goes_on? {
                self.cut(key - 1);
                return Ok(false);
            }
            self.cut(key);
        }
        Ok(true)
    }

    /// Pushes nothing if the value has none.
    #[inline]
    pub fn push_metatable(&mut self, slot: Slot) -> Option<Slot> {
        assert!(slot > 0);
        // SAFETY: any positive index may be read.
        (unsafe { ffi::lua_getmetatable(self.state, slot) } != 0).then(|| self.top())
    }

    /// Takes the metatable from the top.
    pub fn set_metatable(&mut self, table: Slot) {
        self.expect_table(table, 0);
        self.expect_table(self.top(), 1);
        // SAFETY: checked just above.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    pub fn are_same(&self, first: Slot, second: Slot) -> bool {
        assert!(first > 0 && second > 0);
        // SAFETY: any positive index may be read.
        unsafe { ffi::lua_rawequal(self.state, first, second) != 0 }
    }

    /// The table that new functions find their globals in.
    pub fn push_globals(&mut self) -> Slot {
        // SAFETY: it only pushes.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        self.top()
    }

    /// Takes that table from the top.
    pub fn set_globals(&mut self) {
        self.expect_table(self.top(), 1);
        // SAFETY: checked just above.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) }
    }

    pub fn keep(&mut self, slot: Slot) -> Kept {
        self.push_copy(slot);
        // SAFETY: it takes the copy.
        Kept(unsafe { ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX) })
    }

    #[inline]
    pub fn push_kept(&mut self, kept: &Kept) -> Slot {
        // SAFETY: the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, kept.0) };
        self.top()
    }

    pub fn release(&mut self, kept: Kept) {
        // SAFETY: the registry is a table.
        unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, kept.0) }
    }

    /// Pushes the function that source text makes, or else why it makes none. It takes no bytecode.
    pub fn compile(&mut self, source: &[u8], name: &[u8]) -> bool {
        let name = CString::new(name).unwrap_or_default();
        let (start, mode) = (source.as_ptr().cast(), c"t".as_ptr());
        // SAFETY: the text and the names outlive the call.
        unsafe { ffi::luaL_loadbufferx(self.state, start, source.len(), name.as_ptr(), mode) == 0 }
    }

    /// Calls the function in this slot with what is above it. All its results take their place.
    #[inline]
    pub fn call(&mut self, function: Slot) -> usize {
        assert!(function > self.arguments && function <= self.top());
        // SAFETY: checked just above.
        unsafe { ffi::lua_call(self.state, self.top() - function, ffi::LUA_MULTRET) };
        (self.top() + 1 - function) as usize
    }

    /// Likewise, but an error takes their place if there is one. Says whether there was none.
    pub fn try_call(&mut self, function: Slot) -> bool {
        assert!(function > self.arguments && function <= self.top());
        // SAFETY: checked just above.
        unsafe { ffi::lua_pcall(self.state, self.top() - function, ffi::LUA_MULTRET, 0) == 0 }
    }

    /// Ends a native function by calling the one that it captured, with the same arguments.
    #[inline]
    pub fn forward(&mut self) -> Returned {
        let function = self.push_captured();
        (1..=self.arguments).for_each(|slot| self.push_copy(slot));
        Ok(self.call(function))
    }

    /// Likewise for a function of Lua's libraries that has no upvalues. It runs in this one's frame,
    /// which is quicker, and lets its errors name it and the calling line.
    ///
    /// No string that [`Self::string_argument`] gave may be used afterwards.
    #[inline]
    pub(super) fn become_captured(&mut self) -> Returned {
        self.cut(self.arguments);
        // SAFETY: a C function expects only its arguments on the stack.
        unsafe {
            match ffi::lua_tocfunction(self.state, ffi::lua_upvalueindex(2)) {
                Some(function) => Ok(function(self.state) as usize),
                None => self.forward(),
            }
        }
    }

    /// The line that the innermost function written in Lua has reached.
    pub fn line(&self) -> Option<u32> {
        // SAFETY: the record is plain data, which these two calls fill in.
        unsafe {
            let mut record: ffi::lua_Debug = std::mem::zeroed();
            for level in 0.. {
                if ffi::lua_getstack(self.state, level, &mut record) == 0 {
                    break;
                }
                ffi::lua_getinfo(self.state, c"l".as_ptr(), &mut record);
                if let Ok(line) = record.currentline.try_into() {
                    return Some(line);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests;

//! Lua's stack, as Rust sees it. Values are moved through Lua's C interface, since handles to them
//! would cost more than a whole GET.
//!
//! No method here raises a Lua error, so none is jumped over. In return, pushing a value never
//! fails, and whatever can push without bound must call [`Stack::check_room`] as it goes.
//!
//! The `unsafe` blocks of this module and its children all rest on three invariants:
//!
//! - `state` is the running Lua thread, and `Controls::is_in_host` is set.
//! - `top` is the number of values on its stack, and slots up to `room` may be filled.
//! - No value in a slot up to `floor` is removed, and no string there is replaced.
#![allow(unsafe_code)]

mod calls;
mod tables;

use std::ffi::{CStr, c_int};
use std::ptr;

use mlua_sys::{self as ffi, lua_State};

pub use self::calls::{Kept, Location, StandardLibrary};
use super::run::Run;
use super::state::Controls;

/// A place on the stack, counted from 1. Those past the top hold nil.
pub type StackSlot = c_int;
/// A function that scripts can call. It returns how many of the values at the top are its results.
pub type Native = fn(&mut Stack) -> Returned;
pub type Returned = Result<usize, Fault>;

pub const NO_MEMORY: &str = "not enough memory";
/// Lua gives each call 20 free slots. The rest of them are left for its own temporary values.
const FREE_SLOTS: StackSlot = 16;

unsafe extern "C" {
    fn shardine_reserve(state: *mut lua_State, slots: c_int);
}

/// An error for a native function to raise.
pub enum Fault {
    /// A string, after the position of the calling line.
    Text(String),
    /// A string by itself.
    Bare(&'static str),
    Argument(StackSlot, String),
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
    Coroutine,
}

/// `'a` is one call from Lua, or one entry into the interpreter. Code that is lent a `Stack` must
/// accept any `'a`, so nothing that is borrowed for `'a` can outlast that call.
pub struct Stack<'a> {
    state: *mut lua_State,
    controls: &'a Controls,
    is_native_call: bool,
    /// How many the call has. This never changes, and is never above `floor`.
    arguments: StackSlot,
    floor: StackSlot,
    top: StackSlot,
    room: StackSlot,
    pub run: &'a Run<'a>,
}

impl<'a> Stack<'a> {
    #[inline]
    pub fn arguments(&self) -> StackSlot {
        self.arguments
    }

    #[inline]
    pub fn top(&self) -> StackSlot {
        // SAFETY: it only reads.
        debug_assert_eq!(self.top, unsafe { ffi::lua_gettop(self.state) });
        self.top
    }

    /// Drops everything above this slot.
    #[inline]
    pub fn cut(&mut self, top: StackSlot) {
        assert!(self.floor <= top && top <= self.top);
        self.top = top;
        // SAFETY: checked just above.
        unsafe { ffi::lua_settop(self.state, top) }
    }

    #[inline]
    pub fn pop(&mut self) {
        self.cut(self.top - 1);
    }

    /// Makes room for the one value that the caller then pushes, and returns its slot.
    #[inline(always)]
    fn add_slot(&mut self) -> StackSlot {
        self.ensure_free_slot();
        self.top += 1;
        self.top
    }

    #[inline(always)]
    fn ensure_free_slot(&mut self) {
        if self.top >= self.room {
            self.room = self.top + FREE_SLOTS;
            // SAFETY: it only grows the stack.
            unsafe { shardine_reserve(self.state, ffi::LUA_MINSTACK) };
        }
    }

    /// Accounts for values that the caller then has Lua take from the top.
    #[inline(always)]
    fn take_slots(&mut self, count: StackSlot) {
        assert!(self.top - count >= self.floor);
        self.top -= count;
    }

    #[inline(always)]
    fn kind(&self, slot: StackSlot) -> c_int {
        assert!(slot > 0);
        // SAFETY: any positive index may be read.
        unsafe { ffi::lua_type(self.state, slot) }
    }

    #[inline]
    pub fn value(&self, slot: StackSlot) -> Value<'_> {
        // SAFETY: the slot has a value of that kind. A string stays while the stack is borrowed.
        unsafe {
            match self.kind(slot) {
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
                _ => Value::Coroutine,
            }
        }
    }

    pub fn type_name(&self, slot: StackSlot) -> &'static str {
        // SAFETY: the names are static.
        let name = unsafe { CStr::from_ptr(ffi::lua_typename(self.state, self.kind(slot))) };
        name.to_str().unwrap_or_default()
    }

    /// A string, or a number that it first replaces with one.
    pub fn text(&mut self, slot: StackSlot) -> Option<&[u8]> {
        if self.kind(slot) == ffi::LUA_TNUMBER {
            // SAFETY: only a number is replaced.
            unsafe { ffi::lua_tolstring(self.state, slot, ptr::null_mut()) };
        }
        match self.value(slot) {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// A number, or a string that reads as one.
    #[inline]
    pub fn number(&self, slot: StackSlot) -> Option<f64> {
        assert!(slot > 0);
        // SAFETY: any positive index may be read.
        unsafe {
            let number = ffi::lua_tonumber(self.state, slot);
            (number != 0.0 || ffi::lua_isnumber(self.state, slot) != 0).then_some(number)
        }
    }

    /// Converts an argument as Lua's own functions do. The stack may be used while the result is held.
    pub fn string_argument(&mut self, slot: StackSlot) -> Result<&'a [u8], Fault> {
        let is_argument = slot <= self.arguments;
        match self.text(slot).filter(|_| is_argument).map(ptr::from_ref) {
            // SAFETY: an argument is never above `floor`, so this string keeps its slot for all of
            // `'a`. Lua neither frees nor moves a string that is on the stack.
            Some(text) => Ok(unsafe { &*text }),
            None => Err(self.wrong_type(slot, "string")),
        }
    }

    #[inline]
    pub fn number_argument(&self, slot: StackSlot) -> Result<f64, Fault> {
        let number = self.number(slot).filter(|_| slot <= self.arguments);
        number.ok_or_else(|| self.wrong_type(slot, "number"))
    }

    /// Keeps the low 32 bits, as Lua's own functions do where they take an `int`.
    pub fn int_argument(&self, slot: StackSlot) -> Result<i32, Fault> {
        Ok(truncate(self.number_argument(slot)?) as i32)
    }

    /// Whether an optional argument is there, and is not nil.
    pub fn has_argument(&self, slot: StackSlot) -> bool {
        slot <= self.arguments && self.value(slot) != Value::Nil
    }

    #[cold]
    pub fn wrong_type(&self, slot: StackSlot, wanted: &str) -> Fault {
        let got = match slot <= self.arguments {
            true => self.type_name(slot),
            false => "no value",
        };
        Fault::Argument(slot, format!("{wanted} expected, got {got}"))
    }

    /// A table is pushed empty, and a function or a coroutine as nil.
    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        self.add_slot();
        // SAFETY: each of these pushes one value.
        unsafe {
            match value {
                Value::Boolean(value) => ffi::lua_pushboolean(self.state, value.into()),
                Value::Number(number) => ffi::lua_pushnumber(self.state, number),
                Value::String(text) => {
                    ffi::lua_pushlstring_(self.state, text.as_ptr().cast(), text.len())
                }
                Value::Table => ffi::lua_newtable(self.state),
                Value::Null => ffi::lua_pushlightuserdata(self.state, ptr::null_mut()),
                Value::Nil | Value::Function | Value::Coroutine => ffi::lua_pushnil(self.state),
            }
        }
    }

    /// Pushes a native function's only result.
    #[inline]
    pub fn give(&mut self, value: Value) -> Returned {
        if let Value::String(text) = value {
            self.check_room(text.len())?;
        }
        self.push(value);
        Ok(1)
    }

    #[inline]
    pub fn push_string(&mut self, text: &[u8]) {
        self.push(Value::String(text));
    }

    #[inline]
    pub fn push_copy(&mut self, slot: StackSlot) {
        assert!(slot > 0);
        self.add_slot();
        // SAFETY: any positive index may be read.
        unsafe { ffi::lua_pushvalue(self.state, slot) }
    }

    /// Fails unless the interpreter's memory, with this many bytes more, is within its limit.
    #[inline]
    pub fn check_room(&mut self, bytes: usize) -> Result<(), Fault> {
        match self.has_room(bytes) || self.has_room_after_collecting(bytes) {
            true => Ok(()),
            false => Err(Fault::Bare(NO_MEMORY)),
        }
    }

    #[inline]
    fn has_room(&self, bytes: usize) -> bool {
        let wanted = self.controls.used_bytes.get().saturating_add(bytes);
        self.controls.expect_use(wanted);
        wanted <= self.controls.memory_limit.get()
    }

    #[cold]
    fn has_room_after_collecting(&mut self, bytes: usize) -> bool {
        // SAFETY: the collector keeps whatever is on the stack.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
        self.has_room(bytes)
    }
}

/// Converts as C does on x86-64, where whatever no integer can hold becomes the lowest one.
#[inline]
pub fn truncate(number: f64) -> i64 {
    match number < i64::MAX as f64 {
        true => number as i64,
        false => i64::MIN,
    }
}

#[cfg(test)]
mod tests;

//! Tables on the stack. No access to one uses its metatable.
//!
//! The order of `pairs`, and the result of `#` where there are holes, depend on how a table has
//! grown. Redis builds every table from empty, so those that scripts get must end up as if they were.

use std::ffi::c_int;

use mlua_sys::{self as ffi, lua_State};

use super::{Fault, Stack, StackSlot, Value};

/// The most items for which a new table reserves space, so that reserving cannot go far past the memory
/// limit.
const MOST_RESERVED_ITEMS: usize = 1 << 16;

unsafe extern "C" {
    fn shardine_make_read_only(state: *mut lua_State, table: c_int);
}

impl Stack<'_> {
    #[inline]
    pub fn push_table(&mut self) -> StackSlot {
        self.push(Value::Table);
        self.top
    }

    /// Pushes a table that is to be given this many items, none of them nil. It gets the size that
    /// it would have grown to.
    #[inline]
    pub fn push_array(&mut self, items: usize) -> StackSlot {
        match items {
            0 => self.push_table(),
            _ => self.push_sized(
                items.min(MOST_RESERVED_ITEMS).next_power_of_two() as c_int,
                0,
            ),
        }
    }

    /// Pushes a table of one field, whose value `push` pushes.
    #[inline]
    pub fn push_tagged(&mut self, name: &str, push: impl FnOnce(&mut Self)) -> StackSlot {
        let table = self.push_sized(0, 1);
        self.set_field(table, name, push);
        table
    }

    #[inline]
    fn push_sized(&mut self, items: c_int, fields: c_int) -> StackSlot {
        self.add_slot();
        // SAFETY: it pushes one value.
        unsafe { ffi::lua_createtable(self.state, items, fields) };
        self.top
    }

    #[inline]
    fn expect_table(&self, table: StackSlot) {
        assert!(self.kind(table) == ffi::LUA_TTABLE);
    }

    pub fn get_field(&mut self, table: StackSlot, name: &str) -> StackSlot {
        self.expect_table(table);
        self.push_string(name.as_bytes());
        // SAFETY: it replaces the name that was just pushed.
        unsafe { ffi::lua_rawget_(self.state, table) };
        self.top
    }

    #[inline]
    pub fn get_item(&mut self, table: StackSlot, index: usize) -> StackSlot {
        self.expect_table(table);
        self.add_slot();
        // SAFETY: it pushes one value.
        unsafe { ffi::lua_rawgeti_(self.state, table, index as c_int) };
        self.top
    }

    /// Takes a key and a value from the top.
    #[inline]
    pub fn set(&mut self, table: StackSlot) -> Result<(), Fault> {
        match self.value(self.top - 1) {
            Value::Nil => Err(Fault::Bare("table index is nil")),
            Value::Number(key) if key.is_nan() => Err(Fault::Bare("table index is NaN")),
            _ => {
                self.set_valid_key(table);
                Ok(())
            }
        }
    }

    /// `push` pushes the value.
    #[inline]
    pub fn set_field(&mut self, table: StackSlot, name: &str, push: impl FnOnce(&mut Self)) {
        self.push_string(name.as_bytes());
        push(self);
        self.set_valid_key(table);
    }

    #[inline]
    fn set_valid_key(&mut self, table: StackSlot) {
        self.expect_table(table);
        self.take_slots(2);
        // SAFETY: it takes those two values.
        unsafe { ffi::lua_rawset(self.state, table) }
    }

    /// Takes the value from the top.
    #[inline]
    pub fn set_item(&mut self, table: StackSlot, index: usize) {
        self.expect_table(table);
        self.take_slots(1);
        // SAFETY: it takes that value.
        unsafe { ffi::lua_rawseti_(self.state, table, index as c_int) }
    }

    #[inline]
    pub fn len(&self, table: StackSlot) -> usize {
        self.expect_table(table);
        // SAFETY: it only reads.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    /// Calls `visit` with the slots of each key and its value, until it returns false. Says whether
    /// it never did. `visit` must not turn the key into text.
    #[inline]
    pub fn all_pairs(
        &mut self,
        table: StackSlot,
        mut visit: impl FnMut(&mut Self, StackSlot, StackSlot) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        self.expect_table(table);
        self.push(Value::Nil);
        let key = self.top;
        loop {
            self.add_slot();
            // SAFETY: the table and the key are below whatever `visit` may remove. This replaces the
            // key with the next and pushes its value, or else takes the key.
            if unsafe { ffi::lua_next(self.state, table) } == 0 {
                self.top = key - 1;
                return Ok(true);
            }
            let floor = std::mem::replace(&mut self.floor, key);
            let goes_on = visit(self, key, key + 1);
            self.floor = floor;
            if !goes_on? {
                self.cut(key - 1);
                return Ok(false);
            }
            self.cut(key);
        }
    }

    /// Pushes nothing if the value has none.
    #[inline]
    pub fn push_metatable(&mut self, slot: StackSlot) -> Option<StackSlot> {
        assert!(slot > 0);
        let metatable = self.add_slot();
        // SAFETY: any positive index may be read.
        let has_one = unsafe { ffi::lua_getmetatable(self.state, slot) } != 0;
        self.top -= StackSlot::from(!has_one);
        has_one.then_some(metatable)
    }

    pub fn set_metatable(&mut self, table: StackSlot, metatable: StackSlot) {
        self.expect_table(table);
        self.expect_table(metatable);
        self.push_copy(metatable);
        self.take_slots(1);
        // SAFETY: it takes the copy.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// From here on no script can change the table, or give it another metatable.
    pub fn make_read_only(&mut self, table: StackSlot) {
        self.expect_table(table);
        // SAFETY: checked just above.
        unsafe { shardine_make_read_only(self.state, table) }
    }

    /// Pushes the table that new functions find their globals in.
    #[inline]
    pub fn push_globals(&mut self) -> StackSlot {
        self.add_slot();
        // SAFETY: it pushes one value.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        self.top
    }

    pub fn set_globals(&mut self, table: StackSlot) {
        self.expect_table(table);
        self.push_copy(table);
        self.take_slots(1);
        // SAFETY: it takes the copy.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) }
    }
}

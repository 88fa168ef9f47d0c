//! The globals that scripts get. All users' scripts share them, so every table that can be reached
//! from them is read-only, metatables included.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::run::before_nul;
use super::stack::{Kept, Native, Returned, Stack, StackSlot, StandardLibrary, Value};
use super::{bit, json, msgpack, packing, random, redis_api, registration};

/// Lua's basic functions that scripts do not get, because they reach outside the sandbox or into other
/// scripts.
const WITHHELD: [&str; 6] = [
    "dofile", "getfenv", "loadfile", "newproxy", "print", "setfenv",
];

pub type Natives<'a> = &'a [(&'a str, Native)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Scripts,
    Functions,
}

pub struct Sandbox {
    globals: Kept,
    /// All that a library's own code sees.
    loading_globals: Kept,
    error_handler: Kept,
}

impl Sandbox {
    pub fn build(stack: &mut Stack, purpose: Purpose) -> Self {
        let globals = push_standard_globals(stack);
        let api = redis_api::push_library(stack, purpose);
        for (name, library) in [
            ("os", stack.push_library(&[("clock", clock)], None)),
            ("cjson", json::push_library(stack, None)),
            ("struct", stack.push_library(packing::FUNCTIONS, None)),
            ("cmsgpack", msgpack::push_library(stack)),
            ("bit", stack.push_library(bit::FUNCTIONS, None)),
        ] {
            stack.set_field(globals, name, |stack| stack.push_copy(library));
        }
        let loading_globals = stack.push_table();
        let loading_api = registration::push_library(stack);
        for (table, api) in [(globals, api), (loading_globals, loading_api)] {
            // Valkey's scripts know it as `server`.
            for name in ["redis", "server"] {
                stack.set_field(table, name, |stack| stack.push_copy(api));
            }
            stack.refuse_unknown_fields(table);
            freeze(stack, table);
        }
        stack.push_string(b"");
        let methods = stack.push_metatable(stack.top());
        freeze(stack, methods.expect("strings have methods"));

        if purpose == Purpose::Functions {
            // A function keeps the table of globals that it was compiled with. So this one is empty,
            // and `set_loading` chooses what it reads from.
            let switch = stack.push_table();
            stack.inherit(switch, globals);
            freeze(stack, switch);
            stack.set_globals(switch);
        }
        // Lua makes this string after a protected call has ended, where allocating must not fail.
        stack.push_string(b"error in error handling");
        stack.keep(stack.top());
        stack.push_closure(handle_error, None);
        Self {
            error_handler: stack.keep(stack.top()),
            globals: stack.keep(globals),
            loading_globals: stack.keep(loading_globals),
        }
    }

    /// Chooses which globals the functions of all libraries see.
    pub fn set_loading(&self, stack: &mut Stack, is_loading: bool) {
        let switch = stack.push_globals();
        let metatable = stack.push_metatable(switch).expect("it has been built");
        let globals = if is_loading {
            &self.loading_globals
        } else {
            &self.globals
        };
        stack.set_field(metatable, "__index", |stack| _ = stack.push_kept(globals));
        stack.cut(switch - 1);
    }

    /// Pushes the handler that notes the line of an error which ends a run.
    #[inline]
    pub fn push_error_handler(&self, stack: &mut Stack) -> StackSlot {
        stack.push_kept(&self.error_handler)
    }
}

/// Opens Lua's own libraries, less what is withheld or replaced.
fn push_standard_globals(stack: &mut Stack) -> StackSlot {
    use StandardLibrary::{Base, Math, String, Table};
    for library in [Base, Table, String, Math] {
        stack.open(library);
    }
    let globals = stack.push_globals();
    for name in WITHHELD {
        stack.set_field(globals, name, |stack| stack.push(Value::Nil));
    }
    stack.add_functions(globals, &[("pcall", protected_call)], None);
    let math = stack.get_field(globals, "math");
    stack.add_functions(math, random::FUNCTIONS, None);
    let string = stack.get_field(globals, "string");
    stack.add_functions(string, &[("rep", repeat)], None);
    globals
}

/// Makes a table read-only, with its metatable and the tables that either holds. `_G` is the only
/// cycle among them.
fn freeze(stack: &mut Stack, table: StackSlot) {
    stack.make_read_only(table);
    if let Some(metatable) = stack.push_metatable(table) {
        freeze(stack, metatable);
    }
    _ = stack.all_pairs(table, |stack, key, value| {
        if stack.value(value) == Value::Table && stack.value(key) != Value::String(b"_G") {
            freeze(stack, value);
        }
        Ok(true)
    });
}

impl Stack<'_> {
    pub fn push_library(&mut self, functions: Natives, captured: Option<StackSlot>) -> StackSlot {
        let library = self.push_table();
        self.add_functions(library, functions, captured);
        library
    }

    pub fn add_functions(
        &mut self,
        library: StackSlot,
        functions: Natives,
        captured: Option<StackSlot>,
    ) {
        for &(name, native) in functions {
            self.set_field(library, name, |stack| stack.push_closure(native, captured));
        }
    }

    pub fn add_constants(&mut self, library: StackSlot, constants: &[(&str, Value)]) {
        for &(name, value) in constants {
            self.set_field(library, name, |stack| stack.push(value));
        }
    }

    /// Has a table read the fields that it lacks from `parent`, which is a table or a function.
    pub fn inherit(&mut self, table: StackSlot, parent: StackSlot) {
        let metatable = self.push_tagged("__index", |stack| stack.push_copy(parent));
        self.set_metatable(table, metatable);
        self.pop();
    }

    /// Makes it an error to read a field that the table lacks.
    pub fn refuse_unknown_fields(&mut self, table: StackSlot) {
        self.push_closure(refuse_unknown, None);
        self.inherit(table, self.top());
        self.pop();
    }
}

/// Notes where an error was raised that nothing catches, before the calls that led there are gone.
fn handle_error(stack: &mut Stack) -> Returned {
    stack.run.location.replace(stack.caller());
    stack.push_as_error(1);
    Ok(1)
}

fn refuse_unknown(stack: &mut Stack) -> Returned {
    let Some(name) = stack.text(2) else {
        return Err("Second argument to luaProtectedTableError must be a string or number".into());
    };
    let name = String::from_utf8_lossy(before_nul(name));
    Err(format!("Script attempted to access nonexistent global variable '{name}'").into())
}

/// As Lua's `pcall`, but an error reply is caught as its text.
fn protected_call(stack: &mut Stack) -> Returned {
    stack.push(Value::Boolean(true));
    let first = stack.top();
    // With no arguments it is this `true` that is called, which gives the error that Redis gives.
    (1..=stack.arguments().max(1)).for_each(|slot| stack.push_copy(slot));
    if stack.try_call(first + 1, None) {
        return Ok((stack.top() + 1 - first) as usize);
    }
    let error = stack.top();
    let caught: &[StackSlot] = match stack.value(error) {
        Value::Table => match stack.push_error_text(error) {
            text if matches!(stack.value(text), Value::String(_) | Value::Number(_)) => &[text],
            // Redis returns the field too, even if it is nil.
            other => &[error, other],
        },
        _ => &[error],
    };
    stack.push(Value::Boolean(false));
    caught.iter().for_each(|&slot| stack.push_copy(slot));
    Ok(1 + caught.len())
}

/// `string.rep`. Lua's own goes a byte at a time, and needs several times the result's memory.
fn repeat(stack: &mut Stack) -> Returned {
    let piece = stack.string_argument(1)?;
    let times = stack.int_argument(2)?;
    let times = usize::try_from(times).unwrap_or(0);
    stack.check_room(piece.len().saturating_mul(times))?;
    stack.give(Value::String(&piece.repeat(times)))
}

/// `os.clock`: the seconds of processor time that the server has used, to the microsecond.
fn clock(stack: &mut Stack) -> Returned {
    let used = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let micros = used.unwrap_or_default().as_micros();
    stack.give(Value::Number(micros as f64 / 1e6))
}

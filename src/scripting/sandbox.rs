//! The globals that scripts get. Only what is listed here can be reached, and none of it changed.
//!
//! A *seal* is an empty table that reads from another and refuses writes. The few functions that would
//! go round its metatable are guarded, and so is each that calls back into Lua through C.

use super::stack::{Fault, Kept, Native, Returned, Slot, Stack, Value};
use super::{dialect, json, msgpack, packing, random, redis_api, registration};

const READ_ONLY: &str = "Attempt to modify a readonly table";
/// The item of a seal's metatable that marks it. No script can make this key.
const MARK: Value = Value::Null;

/// Those of LuaJIT's own functions that are offered as they are.
const GLOBALS: &str = "_VERSION assert error gcinfo getmetatable ipairs next rawequal select tonumber tostring type unpack";
const STRING: &str = "byte char dump find gmatch len lower match rep reverse sub upper";
const TABLE: &str = "concat foreach foreachi getn maxn remove";
const MATH: &str = "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max min modf pi pow rad sin sinh sqrt tan tanh";
const COROUTINE: &str = "create running status yield";
const BIT: &str = "arshift band bnot bor bswap bxor lshift rol ror rshift  tobit";

/// Each of these captures LuaJIT's function of its name.
pub type Natives<'a> = &'a [(&'a str, Native)];

const GUARDED_GLOBALS: Natives = &[
    ("collectgarbage", collect_garbage),
    ("load", load),
    ("loadstring", load_string),
    ("pairs", pairs),
    ("pcall", protected_call),
    ("rawget", raw_get),
    ("rawset", unless_sealed),
    ("setmetatable", unless_sealed),
    ("xpcall", handled_call),
];

/// Its name, what it keeps, what is guarded or replaced, and the older names of 5.1.
const LIBRARIES: [(&str, &str, Natives, &[[&str; 2]]); 6] = [
    (
        "string",
        STRING,
        &[("format", nested), ("gsub", nested)],
        &[["gfind", "gmatch"]],
    ),
    (
        "table",
        TABLE,
        &[("insert", unless_sealed), ("sort", nested)],
        &[],
    ),
    ("math", MATH, random::FUNCTIONS, &[["mod", "fmod"]]),
    (
        "coroutine",
        COROUTINE,
        &[("resume", nested), ("wrap", wrap)],
        &[],
    ),
    ("bit", BIT, &[("tohex", to_hex)], &[]),
    ("os", "clock", &[], &[]),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Scripts,
    Functions,
}

pub struct Sandbox {
    /// The table behind the seal.
    pub globals: Kept,
    /// All that a library's own code has.
    loading_globals: Kept,
}

impl Sandbox {
    pub fn build(stack: &mut Stack, purpose: Purpose) -> Self {
        // Such a literal makes LuaJIT set up its C types, which it cannot survive running out of memory in.
        assert!(stack.compile(b"return 1LL", b""));
        let originals = stack.push_globals();
        let globals = stack.push_selection(originals, GLOBALS, GUARDED_GLOBALS);
        for (name, kept, guarded, aliases) in LIBRARIES {
            let original = stack.get_field(originals, name);
            let library = stack.push_selection(original, kept, guarded);
            for [alias, of] in aliases {
                stack.set_field(library, alias, |stack| _ = stack.get_field(library, of));
            }
            stack.set_field(globals, name, |stack| stack.push_seal(library));
            if name == "string" {
                stack.push_string(b"");
                let methods = stack
                    .push_metatable(stack.top())
                    .expect("strings have methods");
                stack.set_field(methods, "__index", |stack| stack.push_copy(library));
                let seal = stack.get_field(globals, name);
                stack.hide_metatable(methods, seal);
            }
        }
        for (name, library) in [
            ("cjson", json::push_library(stack, None)),
            ("cmsgpack", stack.push_library(msgpack::FUNCTIONS, None)),
            ("struct", stack.push_library(packing::FUNCTIONS, None)),
            ("redis", redis_api::push_library(stack, purpose)),
        ] {
            stack.set_field(globals, name, |stack| stack.push_seal(library));
        }

        let loading_globals = stack.push_table(0, 2);
        let loading_library = registration::push_library(stack);
        stack.set_field(loading_globals, "redis", |stack| {
            stack.push_seal(loading_library)
        });
        stack.push_seal(globals);
        let seal = stack.top();
        stack.set_field(globals, "_G", |stack| stack.push_copy(seal));
        stack.set_field(loading_globals, "_G", |stack| stack.push_copy(seal));
        stack.set_globals();
        for table in [globals, loading_globals, loading_library] {
            stack.push_library(&[("__index", refuse_unknown)], None);
            stack.set_metatable(table);
        }
        Self {
            globals: stack.keep(globals),
            loading_globals: stack.keep(loading_globals),
        }
    }

    /// Chooses which globals all functions see.
    pub fn set_loading(&self, stack: &mut Stack, is_loading: bool) {
        let seal = stack.push_globals();
        let metatable = stack.push_metatable(seal).expect("the globals are sealed");
        let globals = if is_loading {
            &self.loading_globals
        } else {
            &self.globals
        };
        stack.set_field(metatable, "__index", |stack| _ = stack.push_kept(globals));
    }
}

impl Stack<'_> {
    pub fn push_library(&mut self, functions: Natives, captured: Option<Slot>) -> Slot {
        let library = self.push_table(0, functions.len());
        for &(name, native) in functions {
            self.set_field(library, name, |stack| stack.push_closure(native, captured));
        }
        library
    }

    fn push_selection(&mut self, original: Slot, kept: &str, guarded: Natives) -> Slot {
        let library = self.push_table(0, 0);
        for name in kept.split(' ') {
            self.set_field(library, name, |stack| _ = stack.get_field(original, name));
        }
        for &(name, native) in guarded {
            let function = self.get_field(original, name);
            self.set_field(library, name, |stack| {
                stack.push_closure(native, Some(function))
            });
            self.pop();
        }
        library
    }

    pub fn push_seal(&mut self, contents: Slot) {
        let (seal, metatable) = self.push_open_seal(contents);
        self.hide_metatable(metatable, seal);
        self.cut(seal);
    }

    /// Pushes a seal and then its metatable, which is yet to be hidden.
    fn push_open_seal(&mut self, contents: Slot) -> (Slot, Slot) {
        let seal = self.push_table(0, 0);
        let metatable = self.push_library(&[("__newindex", |_| Err(READ_ONLY.into()))], None);
        self.set_field(metatable, "__index", |stack| stack.push_copy(contents));
        self.push(MARK);
        self.push_copy(metatable);
        self.set(metatable);
        self.push_copy(metatable);
        self.set_metatable(seal);
        (seal, metatable)
    }

    /// Has `getmetatable` give a sealed table in its place, whose `__index` is `shown`.
    pub fn hide_metatable(&mut self, metatable: Slot, shown: Slot) {
        let contents = self.push_table(0, 1);
        self.set_field(contents, "__index", |stack| stack.push_copy(shown));
        let (seal, own_metatable) = self.push_open_seal(contents);
        for hidden in [metatable, own_metatable] {
            self.set_field(hidden, "__metatable", |stack| stack.push_copy(seal));
        }
        self.cut(contents - 1);
    }

    /// If this is a seal, pushes what it reads from. That must not be handed to a script.
    #[inline]
    fn push_sealed(&mut self, slot: Slot) -> Option<Slot> {
        let metatable = self.push_metatable(slot)?;
        self.push(MARK);
        let mark = self.get(metatable);
        let is_seal = self.are_same(mark, metatable) && self.value(slot) == Value::Table;
        let contents = is_seal.then(|| self.get_field(metatable, "__index"));
        contents.filter(|&contents| self.value(contents) == Value::Table)
    }

    /// Pushes the function that source text makes, or else why it makes none.
    pub fn load(&mut self, source: &[u8], name: &[u8]) -> bool {
        self.compile(&dialect::adapt(source), name)
    }
}

fn refuse_unknown(stack: &mut Stack) -> Returned {
    let name = String::from_utf8_lossy(stack.string_argument(2)?);
    Err(format!("Script attempted to access nonexistent global variable '{name}'").into())
}

fn unless_sealed(stack: &mut Stack) -> Returned {
    match stack.push_sealed(1) {
        Some(_) => Err(Fault::Bare(READ_ONLY)),
        None => stack.become_captured(),
    }
}

fn raw_get(stack: &mut Stack) -> Returned {
    let Some(contents) = stack.push_sealed(1).filter(|_| stack.arguments() >= 2) else {
        return stack.become_captured();
    };
    stack.push_copy(2);
    stack.get(contents);
    Ok(1)
}

/// A seal gives a copy of its contents.
fn pairs(stack: &mut Stack) -> Returned {
    if stack.value(1) != Value::Table {
        return Err(stack.wrong_type(1, "table"));
    }
    let Some(contents) = stack.push_sealed(1) else {
        return stack.forward();
    };
    let original = stack.push_captured();
    let copy = stack.push_table(0, 0);
    stack.all_pairs(contents, |stack, key, value| {
        stack.push_copy(key);
        stack.push_copy(value);
        stack.set(copy);
        Ok(true)
    })?;
    Ok(stack.call(original))
}

fn nested(stack: &mut Stack) -> Returned {
    stack.run.check_depth()?;
    stack.become_captured()
}

fn wrap(stack: &mut Stack) -> Returned {
    stack.forward()?;
    let resume: Native = |stack| stack.run.check_depth().and_then(|()| stack.forward());
    stack.push_closure(resume, Some(stack.top()));
    Ok(1)
}

/// At most eight digits, where LuaJIT's would pad.
fn to_hex(stack: &mut Stack) -> Returned {
    let number = stack.number_argument(1)?;
    let digits = if stack.arguments() > 1 {
        stack.number_argument(2)?
    } else {
        8.0
    };
    let original = stack.push_captured();
    stack.push(Value::Number(number));
    stack.push(Value::Number(digits.clamp(-8.0, 8.0)));
    Ok(stack.call(original))
}

fn collect_garbage(stack: &mut Stack) -> Returned {
    stack.run.has_tuned_collector.set(true);
    stack.become_captured()
}

/// Pushes true and the results of argument 1, or else ends with its error at the top.
fn attempt(stack: &mut Stack, last_argument: Slot) -> Result<Option<usize>, Fault> {
    if stack.arguments() == 0 {
        return Err(Fault::Argument(1, "value expected".into()));
    }
    stack.run.check_depth()?;
    stack.push(Value::Boolean(true));
    let first = stack.top();
    (1..=last_argument).for_each(|slot| stack.push_copy(slot));
    if stack.try_call(first + 1) {
        return Ok(Some((stack.top() + 1 - first) as usize));
    }
    // Nothing may catch the error that stops a script.
    stack.stop_if_asked().map(|()| None)
}

/// An error reply is caught as its text.
fn protected_call(stack: &mut Stack) -> Returned {
    if let Some(results) = attempt(stack, stack.arguments())? {
        return Ok(results);
    }
    let mut error = stack.top();
    if stack.value(error) == Value::Table {
        let text = stack.get_field(error, "err");
        error = stack.text(text).map_or(error, |_| text);
    }
    stack.push(Value::Boolean(false));
    stack.push_copy(error);
    Ok(2)
}

/// The handler runs after the stack has unwound, where it can still be stopped. Without the `debug`
/// library it cannot tell.
fn handled_call(stack: &mut Stack) -> Returned {
    if stack.arguments() < 2 {
        return Err(Fault::Argument(2, "value expected".into()));
    }
    if let Some(results) = attempt(stack, 1)? {
        return Ok(results);
    }
    let error = stack.top();
    stack.push(Value::Boolean(false));
    stack.push_copy(2);
    stack.push_copy(error);
    if !stack.try_call(error + 2) {
        stack.stop_if_asked()?;
    }
    stack.cut(error + 2);
    Ok(2)
}

fn load_string(stack: &mut Stack) -> Returned {
    let source = stack.string_argument(1)?;
    give_loaded(stack, source, source)
}

fn load(stack: &mut Stack) -> Returned {
    if stack.value(1) != Value::Function {
        return Err(stack.wrong_type(1, "function"));
    }
    stack.run.check_depth()?;
    let (mut source, piece) = (Vec::new(), stack.arguments() + 1);
    loop {
        stack.push_copy(1);
        stack.call(piece);
        match stack.text(piece) {
            None | Some([]) => return give_loaded(stack, &source, b"=(load)"),
            Some(text) => source.extend_from_slice(text),
        }
        stack.run.check_size(source.len())?;
        stack.cut(piece - 1);
    }
}

fn give_loaded(stack: &mut Stack, source: &[u8], default_name: &[u8]) -> Returned {
    let name = stack.string_argument(2).unwrap_or(default_name);
    stack.push(Value::Nil);
    Ok(if stack.load(source, name) { 1 } else { 2 })
}

//! What indexing and calling do to values, including those of Lua's libraries. A global that is not listed here
//! ends the proof. That rules out metatables, so no operator or index can run a function.

use super::flow::{Analysis, Attempt, Object, Stage, TOO_LARGE};
use super::heap::Table;
use super::value::{Data, List, Value};

/// `pcall` may be given `pcall`. Past this depth, the proof ends.
const MOST_NESTED_CALLS: usize = 8;

/// The library's functions and tables that do more than compute new data from their arguments.
#[derive(Clone, Copy)]
pub enum Builtin {
    Redis,
    TableLibrary,
    Command,
    Register,
    /// Returns new data, and calls none of its arguments.
    Describe,
    Unpack,
    Pairs,
    Next,
    Select,
    Assert,
    Error,
    ProtectedCall,
    Insert,
    /// `table.remove` and `table.sort`.
    Rearrange,
}

impl Builtin {
    #[rustfmt::skip]
    const ALL: [Self; 14] = [
        Self::Redis, Self::TableLibrary, Self::Command, Self::Register, Self::Describe, Self::Unpack, Self::Pairs,
        Self::Next, Self::Select, Self::Assert, Self::Error, Self::ProtectedCall, Self::Insert, Self::Rearrange,
    ];
    const KEYS: usize = Self::ALL.len();
    const ARGV: usize = Self::KEYS + 1;

    /// The objects that exist before a script runs.
    pub fn first_objects<'a>() -> Vec<Object<'a>> {
        let tables = [Table::of_keys(), Table::of_arguments()];
        let tables = tables.map(Box::new).map(Object::Table);
        Self::ALL
            .map(Object::Builtin)
            .into_iter()
            .chain(tables)
            .collect()
    }

    /// What a registered function is called with.
    pub fn keys_and_arguments<'a>() -> List<'a> {
        List::of([Self::KEYS, Self::ARGV].map(Value::object))
    }

    fn value<'a>(self) -> Value<'a> {
        Value::object(self as usize)
    }

    pub fn global<'a>(name: &[u8]) -> Attempt<Value<'a>> {
        Ok(match name {
            b"KEYS" => Value::object(Self::KEYS),
            b"ARGV" => Value::object(Self::ARGV),
            b"redis" | b"server" => Self::Redis.value(),
            b"table" => Self::TableLibrary.value(),
            b"type" | b"tostring" | b"tonumber" | b"rawequal" => Self::Describe.value(),
            b"unpack" => Self::Unpack.value(),
            b"pairs" | b"ipairs" => Self::Pairs.value(),
            b"next" => Self::Next.value(),
            b"select" => Self::Select.value(),
            b"assert" => Self::Assert.value(),
            b"error" => Self::Error.value(),
            b"pcall" => Self::ProtectedCall.value(),
            b"string" | b"math" | b"bit" | b"struct" | b"cjson" | b"cmsgpack" | b"os"
            | b"collectgarbage" | b"_VERSION" => Value::ANYTHING,
            _ => return Err(format!("it uses the global `{}`", name.escape_ascii())),
        })
    }

    fn field<'a>(self, name: Option<&[u8]>) -> Attempt<Value<'a>> {
        Ok(match (self, name) {
            (Self::Redis, Some(b"call" | b"pcall")) => Self::Command.value(),
            (Self::Redis, Some(b"register_function")) => Self::Register.value(),
            (Self::Redis, Some(_)) => Value::ANYTHING,
            (Self::TableLibrary, Some(b"insert")) => Self::Insert.value(),
            (Self::TableLibrary, Some(b"remove" | b"sort")) => Self::Rearrange.value(),
            (Self::TableLibrary, Some(b"concat" | b"getn" | b"maxn")) => Self::Describe.value(),
            (Self::TableLibrary, Some(name)) => {
                return Err(format!("it uses `table.{}`", name.escape_ascii()));
            }
            (Self::Redis | Self::TableLibrary, None) => {
                return Err("it looks up a library's function by a computed name".into());
            }
            // Indexing a function raises an error.
            _ => Value::default(),
        })
    }
}

impl<'a> Analysis<'a> {
    /// `name` is the key's text, if the instruction spells it out.
    pub fn load(&mut self, from: &Value<'a>, name: Option<&[u8]>) -> Attempt<Value<'a>> {
        // Even a string has fields, which are the functions of `string`.
        let mut found = match from.data {
            Data::Nothing => Value::default(),
            _ => Value::ANYTHING,
        };
        for id in from.objects.ids() {
            self.spend(1)?;
            found.join(&match &self.objects[id] {
                Object::Builtin(builtin) => builtin.field(name)?,
                Object::Table(table) => table.load(name),
                Object::Function(_) => continue,
            });
        }
        Ok(found)
    }

    pub fn store(&mut self, into: &Value<'a>, key: &Value<'a>, value: &Value<'a>) -> Attempt<()> {
        if into.data == Data::Anything && !(key.objects.is_empty() && value.objects.is_empty()) {
            return Err(
                "it stores a table or a function in a table that a library has made".into(),
            );
        }
        self.change_tables(into, |table| table.store(key, value))
    }

    fn change_tables(
        &mut self,
        tables: &Value,
        change: impl Fn(&mut Table<'a>) -> bool,
    ) -> Attempt<()> {
        for id in tables.objects.ids() {
            self.spend(1)?;
            if let Object::Table(table) = &mut self.objects[id] {
                if matches!(&self.stage, Stage::Serving { lasting_objects, .. } if lasting_objects.contains(&id))
                {
                    return Err("it changes a table that lasts between calls".into());
                }
                self.has_grown |= change(table);
            }
        }
        Ok(())
    }

    pub fn call(
        &mut self,
        callee: &Value<'a>,
        arguments: &List<'a>,
        depth: usize,
    ) -> Attempt<List<'a>> {
        if depth > MOST_NESTED_CALLS {
            return Err(TOO_LARGE.into());
        }
        let mut results = List::default();
        if callee.data == Data::Anything {
            // `string.gmatch` would make a function with a state of its own, and `redis.log` must run only once.
            if matches!(self.stage, Stage::Loading) {
                return Err("it calls a built-in function while it is being loaded".into());
            }
            results = List::repeating(Value::ANYTHING);
            // `string.gsub` calls the function that it is given.
            let mut callbacks = arguments.any();
            callbacks.data = Data::Nothing;
            self.call(&callbacks, &results, depth + 1)?;
        }
        for id in callee.objects.ids() {
            self.spend(1 + arguments.fixed.len())?;
            results.join(&match self.objects[id] {
                Object::Builtin(builtin) => self.call_builtin(builtin, arguments, depth + 1)?,
                Object::Function(body) => self.call_body(body, arguments),
                Object::Table(_) => continue,
            });
        }
        Ok(results)
    }

    fn call_builtin(
        &mut self,
        builtin: Builtin,
        arguments: &List<'a>,
        depth: usize,
    ) -> Attempt<List<'a>> {
        let first = arguments.get(0);
        Ok(match builtin {
            Builtin::Redis | Builtin::TableLibrary => List::default(),
            Builtin::Command => {
                self.examine_command(arguments)?;
                List::of([Value::ANYTHING])
            }
            Builtin::Register => {
                // The function is the second argument, or a field of the first.
                let mut callback = self.load(first, None)?;
                callback.join(arguments.get(1));
                self.callbacks.add(callback.objects);
                List::default()
            }
            Builtin::Describe => List::of([Value::ANYTHING]),
            Builtin::Unpack => List::repeating(self.load(first, None)?),
            Builtin::Pairs => List::of([Builtin::Next.value(), first.clone(), Value::ANYTHING]),
            Builtin::Next => {
                let mut keys = self.load(&Value::of(first.data.clone()), None)?;
                for id in first.objects.ids() {
                    if let Object::Table(table) = &self.objects[id] {
                        keys.join(&table.keys);
                    }
                }
                List::of([keys, self.load(first, None)?])
            }
            Builtin::Select => {
                let mut any = arguments.skip(1).any();
                let is_index = |word: &&[u8]| !word.starts_with(b"#");
                if !first
                    .literals()
                    .is_some_and(|words| words.iter().all(is_index))
                {
                    any.join(&Value::ANYTHING);
                }
                List::repeating(any)
            }
            Builtin::Assert => arguments.clone(),
            Builtin::Error => {
                self.has_grown |= self.thrown.join(first);
                List::default()
            }
            Builtin::ProtectedCall => {
                let mut results = self.call(first, &arguments.skip(1), depth)?;
                // A caught table is returned with its field `err`.
                let mut caught = self.load(&self.thrown.clone(), Some(b"err"))?;
                caught.join(&self.thrown);
                caught.join(&Value::ANYTHING);
                results.join(&List::repeating(caught));
                List::new([Value::default()], results)
            }
            Builtin::Insert => {
                // The new value is the last of two or three arguments.
                let mut value = arguments.get(1).clone();
                value.join(arguments.get(2));
                self.store(first, &Value::ANYTHING, &value)?;
                self.change_tables(first, Table::shuffle)?;
                List::default()
            }
            Builtin::Rearrange => {
                self.change_tables(first, Table::shuffle)?;
                let items = List::repeating(self.load(first, None)?);
                self.call(arguments.get(1), &items, depth)?;
                items
            }
        })
    }
}

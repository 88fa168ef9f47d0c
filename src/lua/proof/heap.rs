//! What a script's tables could hold. All the tables that one constructor makes share a description, which covers
//! the whole run.

use std::collections::BTreeMap;

use super::value::{Data, Value, Word};

#[derive(Default)]
pub struct Table<'a> {
    /// What is stored under each key that the source spells out.
    fields: BTreeMap<&'a [u8], Value<'a>>,
    /// What may be stored under any key.
    anywhere: Value<'a>,
    /// What is stored under some key.
    pub values: Value<'a>,
    pub keys: Value<'a>,
    /// This is ARGV, and nothing changes it.
    is_untouched_argv: bool,
}

impl<'a> Table<'a> {
    pub fn of_keys() -> Self {
        let mut table = Self::default();
        table.store(&Value::ANYTHING, &Value::of(Data::Key));
        table
    }

    pub fn of_arguments() -> Self {
        let mut table = Self::default();
        table.store(&Value::ANYTHING, &Value::ANYTHING);
        table.is_untouched_argv = true;
        table
    }

    /// `name` is the key's text, if the instruction itself spells it out.
    pub fn load(&self, name: Option<&[u8]>) -> Value<'a> {
        let Some(name) = name else {
            return self.values.clone();
        };
        if self.is_untouched_argv
            && let Some(number) = str::from_utf8(name).ok().and_then(|text| text.parse().ok())
        {
            return Value::word(Word::Argument(number));
        }
        let mut found = self.fields.get(name).cloned().unwrap_or_default();
        found.join(&self.anywhere);
        found
    }

    /// Says whether this adds to the description.
    pub fn store(&mut self, key: &Value<'a>, value: &Value<'a>) -> bool {
        let mut has_grown = std::mem::take(&mut self.is_untouched_argv);
        has_grown |= self.keys.join(key) | self.values.join(value);
        match key.literals() {
            Some(names) => {
                for name in names {
                    has_grown |= self.fields.entry(name).or_default().join(value);
                }
            }
            None => has_grown |= self.anywhere.join(value),
        }
        has_grown
    }

    /// Notes that the table's values may move to other keys, as when it is sorted.
    pub fn shuffle(&mut self) -> bool {
        self.store(&Value::ANYTHING, &self.values.clone())
    }
}

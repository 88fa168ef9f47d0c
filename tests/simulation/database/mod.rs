//! One database of the model: plain maps, and the commands on them.

mod hashes;
mod tags;

use std::collections::{BTreeSet, HashMap, VecDeque};

use support::Value;

use self::hashes::Hash;

#[derive(Clone, Default, PartialEq)]
pub struct Item {
    value: String,
    deadline: Option<u64>,
}

impl Item {
    fn is_live_at(&self, now: u64) -> bool {
        self.deadline.is_none_or(|end| end >= now)
    }

    fn is(&self, parts: &[String], deadline: Option<u64>) -> bool {
        self.deadline == deadline && std::slice::from_ref(&self.value) == parts
    }
}

#[derive(Clone, Default)]
pub struct Database {
    items: HashMap<String, Item>,
    /// How many keys have expired or been invalidated. The server counts each of them until it gets round to it.
    pub expired: usize,
    /// The generator keeps the names of lists, hashes and strings apart.
    lists: HashMap<String, VecDeque<String>>,
    hashes: HashMap<String, Hash>,
    tags: HashMap<String, BTreeSet<String>>,
    /// Keys that have changed, in order, until the model takes them.
    pub changed: Vec<String>,
}

pub fn count(number: impl TryInto<i64>) -> Value {
    Value::Int(number.try_into().ok().unwrap())
}

impl Database {
    pub fn expire(&mut self, now: u64) {
        for (key, _) in self.items.extract_if(|_, item| !item.is_live_at(now)) {
            self.expired += 1;
            self.changed.push(key);
        }
        self.drop_unused_tags();
    }

    pub fn restore_tags(&mut self, key: &str, tags: &BTreeSet<String>) {
        self.tags.insert(key.to_owned(), tags.clone());
    }

    /// Starts it off with a list's elements, a string, or the value of a field that is named as "key field".
    pub fn restore(&mut self, name: &str, parts: &[String], deadline: Option<u64>) {
        let item = Item {
            value: parts.concat(),
            deadline,
        };
        if let Some((key, field)) = name.split_once(' ') {
            let hash = self.hashes.entry(key.to_owned()).or_default();
            hash.insert(field.to_owned(), item);
        } else if name.starts_with("list") {
            self.lists
                .insert(name.to_owned(), parts.iter().cloned().collect());
        } else {
            self.items.insert(name.to_owned(), item);
        }
    }

    /// Whether it has what [`Self::restore`] would give it.
    pub fn holds(&self, name: &str, parts: &[String], deadline: Option<u64>) -> bool {
        let item = match name.split_once(' ') {
            Some((key, field)) => self.hashes.get(key).and_then(|hash| hash.get(field)),
            None => self.items.get(name),
        };
        match item {
            Some(item) => item.is(parts, deadline),
            None => deadline.is_none() && self.lists.get(name).is_some_and(|list| *list == parts),
        }
    }

    /// Counts lists, strings and fields.
    pub fn entries_live_at(&self, now: u64) -> usize {
        let items = self.items.values().chain(self.fields());
        self.lists.len() + items.filter(|item| item.is_live_at(now)).count()
    }

    /// Removes a key of any type, and gives its deadline. A key that has expired is gone already.
    pub fn evict(&mut self, key: &str) -> Option<Option<u64>> {
        let deadline = (self.items.remove(key).map(|item| item.deadline))
            .or(self.lists.remove(key).map(|_| None))
            .or(self.hashes.remove(key).map(|_| None));
        self.tags.remove(key);
        deadline.inspect(|_| self.changed.push(key.to_owned()))
    }

    pub fn has_list(&self, key: &str) -> bool {
        self.lists.contains_key(key)
    }

    fn push(&mut self, key: &str, elements: &[&str]) -> Value {
        self.changed.push(key.to_owned());
        let list = self.lists.entry(key.to_owned()).or_default();
        list.extend(elements.iter().map(|&element| element.to_owned()));
        count(list.len())
    }

    fn pop(&mut self, key: &str) -> Option<String> {
        let element = self.lists.get_mut(key)?.pop_front();
        self.lists.retain(|_, list| !list.is_empty());
        self.changed.push(key.to_owned());
        element
    }

    fn remove(&mut self, key: &str) -> Option<Item> {
        self.items
            .remove(key)
            .inspect(|_| self.changed.push(key.to_owned()))
    }

    /// Of the sizes that the server may report, the nearest to `reply`.
    pub fn size_nearest(&mut self, reply: &Value) -> Value {
        let live = self.items.len() + self.lists.len() + self.hashes.len();
        let reported = reply.as_int().unwrap_or(0) as usize;
        self.expired = self.expired.min(reported.saturating_sub(live));
        count(live + self.expired)
    }

    fn get(&self, key: &str) -> Value {
        self.items
            .get(key)
            .map_or(Value::Null, |item| Value::bulk(&item.value))
    }

    fn set(&mut self, key: &str, value: &str, deadline: Option<u64>) -> Value {
        let value = value.to_owned();
        self.changed.push(key.to_owned());
        self.tags.remove(key);
        self.items.insert(key.to_owned(), Item { value, deadline });
        Value::ok()
    }

    fn increment(&mut self, key: &str) -> Value {
        let old = self.items.get(key).map_or("0", |item| &item.value);
        let Ok(old) = old.parse::<i64>() else {
            return Value::error("ERR value is not an integer or out of range");
        };
        self.items.entry(key.to_owned()).or_default().value = (old + 1).to_string();
        self.changed.push(key.to_owned());
        Value::Int(old + 1)
    }

    pub fn apply(&mut self, words: &[&str], now: u64) -> Value {
        let reply = self.run(words, now);
        self.drop_unused_tags();
        reply
    }

    fn run(&mut self, words: &[&str], now: u64) -> Value {
        let after = |life: &str| Some(now + life.parse::<u64>().unwrap());
        match *words {
            ["GET", key] => self.get(key),
            ["SET", key, value] => self.set(key, value, None),
            ["SET", key, value, "PX", life] => self.set(key, value, after(life)),
            ["INCR", key] => self.increment(key),
            ["APPEND", key, more] => {
                let item = self.items.entry(key.to_owned()).or_default();
                item.value.push_str(more);
                self.changed.push(key.to_owned());
                count(item.value.len())
            }
            ["PEXPIRE", key, life] => {
                let Some(item) = self.items.get_mut(key) else {
                    return Value::Int(0);
                };
                item.deadline = after(life);
                self.changed.push(key.to_owned());
                Value::Int(1)
            }
            ["PERSIST", key] => {
                let old = self
                    .items
                    .get_mut(key)
                    .and_then(|item| item.deadline.take());
                self.changed.extend(old.map(|_| key.to_owned()));
                count(old.is_some())
            }
            ["PTTL", key] => match self.items.get(key) {
                Some(item) => item.deadline.map_or(Value::Int(-1), |end| count(end - now)),
                None => Value::Int(-2),
            },
            ["MGET", ref keys @ ..] => Value::Array(keys.iter().map(|key| self.get(key)).collect()),
            ["MSET", ref pairs @ ..] => {
                for pair in pairs.chunks(2) {
                    self.set(pair[0], pair[1], None);
                }
                Value::ok()
            }
            ["DEL", ref keys @ ..] => {
                count(keys.iter().filter_map(|&key| self.remove(key)).count())
            }
            ["EXISTS", ref keys @ ..] => {
                count(keys.iter().filter_map(|&key| self.items.get(key)).count())
            }
            ["FLUSHDB", _] => {
                self.changed.extend(self.items.drain().map(|(key, _)| key));
                self.changed.extend(self.lists.drain().map(|(key, _)| key));
                self.changed.extend(self.hashes.drain().map(|(key, _)| key));
                Value::ok()
            }
            ["RPUSH", key, ref elements @ ..] => self.push(key, elements),
            ["LPOP", key] => self.pop(key).map_or(Value::Null, Value::bulk),
            ["BLPOP", ref keys @ .., _] => {
                let popped = keys
                    .iter()
                    .find_map(|&key| Some(Value::bulks(&[key, &self.pop(key)?])));
                popped.unwrap_or(Value::Null)
            }
            ["BLMOVE", from, to, "LEFT", "RIGHT", _] => {
                let moved = self
                    .pop(from)
                    .inspect(|element| _ = self.push(to, &[element]));
                moved.map_or(Value::Null, Value::bulk)
            }
            ["RENAME", from, to] if from == to && self.items.contains_key(from) => Value::ok(),
            ["RENAME", from, to] => match self.remove(from) {
                Some(item) => {
                    let reply = self.set(to, &item.value, item.deadline);
                    self.restore_tags(to, &self.tags_of(from));
                    reply
                }
                None => Value::error("ERR no such key"),
            },
            [name, ..] if name.starts_with("CACHE.") => self.apply_to_tags(words),
            [name, ..] if name.starts_with('H') => self.apply_to_hash(words, now),
            _ => panic!("the model does not know {words:?}"),
        }
    }
}

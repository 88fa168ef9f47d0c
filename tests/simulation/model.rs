//! What a server with one thread and plain maps would reply.

use std::collections::HashMap;

use crate::driver::{Exchange, TurnRecord};
use crate::support::Value;

#[derive(Clone, Default)]
struct Item {
    value: String,
    deadline: Option<u64>,
}

#[derive(Clone, Default)]
struct Database {
    items: HashMap<String, Item>,
    /// How many keys have expired. The server counts each of them until it gets round to it.
    expired: usize,
}

pub struct Model {
    databases: Vec<Database>,
    /// Each connection's database.
    selected: Vec<usize>,
    /// In milliseconds. It never goes back, whatever the clock does.
    now: u64,
}

impl Model {
    pub fn new(connections: usize) -> Self {
        Self {
            databases: vec![Database::default(); 16],
            selected: vec![0; connections],
            now: 0,
        }
    }

    /// Applies the next turn, and panics at a wrong reply.
    pub fn check(&mut self, turn: &TurnRecord) {
        self.now = self.now.max(turn.clock_micros.unwrap_or(0) / 1000);
        for database in &mut self.databases {
            database.expire(self.now);
        }
        for exchange in &turn.exchanges {
            let (expected, sequence) = (self.reply(exchange), turn.sequence);
            assert_eq!(exchange.reply, expected, "{sequence:?}: {exchange:?}");
        }
    }

    pub fn keys_without_deadline(&self) -> usize {
        let items = self.databases.iter().flat_map(|db| db.items.values());
        items.filter(|item| item.deadline.is_none()).count()
    }

    fn reply(&mut self, exchange: &Exchange) -> Value {
        let words: Vec<&str> = exchange.command.iter().map(String::as_str).collect();
        let selected = &mut self.selected[exchange.connection];
        let database = &mut self.databases[*selected];
        match words[..] {
            ["SELECT", index] => {
                *selected = index.parse().unwrap();
                Value::ok()
            }
            ["DBSIZE"] => database.size_nearest(&exchange.reply),
            _ => database.apply(&words, self.now),
        }
    }
}

fn count(number: impl TryInto<i64>) -> Value {
    Value::Int(number.try_into().ok().unwrap())
}

impl Database {
    fn expire(&mut self, now: u64) {
        let before = self.items.len();
        self.items
            .retain(|_, item| item.deadline.is_none_or(|end| end >= now));
        self.expired += before - self.items.len();
    }

    /// Of the sizes that the server may report, the nearest to `reply`.
    fn size_nearest(&mut self, reply: &Value) -> Value {
        let live = self.items.len();
        let reported = reply.as_int().unwrap_or(0) as usize;
        self.expired = self.expired.min(reported.saturating_sub(live));
        count(live + self.expired)
    }

    fn get(&self, key: &str) -> Value {
        self.items
            .get(key)
            .map_or(Value::NullBulk, |item| Value::bulk(&item.value))
    }

    fn set(&mut self, key: &str, value: &str, deadline: Option<u64>) -> Value {
        let value = value.to_owned();
        self.items.insert(key.to_owned(), Item { value, deadline });
        Value::ok()
    }

    fn increment(&mut self, key: &str) -> Value {
        let old = self.items.get(key).map_or("0", |item| &item.value);
        let Ok(old) = old.parse::<i64>() else {
            return Value::error("ERR value is not an integer or out of range");
        };
        self.items.entry(key.to_owned()).or_default().value = (old + 1).to_string();
        Value::Int(old + 1)
    }

    fn apply(&mut self, words: &[&str], now: u64) -> Value {
        let after = |life: &str| Some(now + life.parse::<u64>().unwrap());
        match *words {
            ["GET", key] => self.get(key),
            ["SET", key, value] => self.set(key, value, None),
            ["SET", key, value, "PX", life] => self.set(key, value, after(life)),
            ["INCR", key] => self.increment(key),
            ["APPEND", key, more] => {
                let item = self.items.entry(key.to_owned()).or_default();
                item.value.push_str(more);
                count(item.value.len())
            }
            ["PEXPIRE", key, life] => {
                let Some(item) = self.items.get_mut(key) else {
                    return Value::Int(0);
                };
                item.deadline = after(life);
                Value::Int(1)
            }
            ["PERSIST", key] => {
                let old = self
                    .items
                    .get_mut(key)
                    .and_then(|item| item.deadline.take());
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
            ["DEL", ref keys @ ..] => count(
                keys.iter()
                    .filter_map(|&key| self.items.remove(key))
                    .count(),
            ),
            ["EXISTS", ref keys @ ..] => {
                count(keys.iter().filter_map(|&key| self.items.get(key)).count())
            }
            ["RENAME", from, to] => match self.items.remove(from) {
                Some(item) => self.set(to, &item.value, item.deadline),
                None => Value::error("ERR no such key"),
            },
            _ => panic!("the model does not know {words:?}"),
        }
    }
}

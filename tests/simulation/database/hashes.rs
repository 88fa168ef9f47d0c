//! The model's hashes, whose fields may have deadlines.

use std::collections::BTreeMap;

use support::Value;

use super::{Database, Item, count};

pub type Hash = BTreeMap<String, Item>;

const NO_FIELD: Value = Value::Int(-2);
const NO_DEADLINE: Value = Value::Int(-1);

impl Database {
    /// Returns how many fields have expired.
    pub fn expire_fields(&mut self, now: u64) -> usize {
        let before = self.fields().count();
        for hash in self.hashes.values_mut() {
            hash.retain(|_, item| item.is_live_at(now));
        }
        self.expired += self.hashes.extract_if(|_, hash| hash.is_empty()).count();
        self.drop_unused_tags();
        before - self.fields().count()
    }

    pub fn has_fields_expired_at(&self, now: u64) -> bool {
        self.fields().any(|item| !item.is_live_at(now))
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Item> {
        self.hashes.values().flat_map(Hash::values)
    }

    pub(super) fn apply_to_hash(&mut self, words: &[&str], now: u64) -> Value {
        let key = words[1];
        let old = self.hashes.remove(key).unwrap_or_default();
        let mut hash = old.clone();
        let reply = apply(&mut hash, words, now);
        if hash != old {
            self.changed.push(key.to_owned());
        }
        if !hash.is_empty() {
            self.hashes.insert(key.to_owned(), hash);
        }
        reply
    }
}

fn apply(hash: &mut Hash, words: &[&str], now: u64) -> Value {
    let after = |life: &str| Some(now + life.parse::<u64>().unwrap());
    match *words {
        ["HSET", _, ref pairs @ ..] => count(set(hash, pairs, |_| None)),
        ["HSETEX", _, "PX", life, "FIELDS", _, ref pairs @ ..] => {
            set(hash, pairs, |_| after(life));
            Value::Int(1)
        }
        ["HSETEX", _, "KEEPTTL", "FIELDS", _, ref pairs @ ..] => {
            set(hash, pairs, |old| old);
            Value::Int(1)
        }
        ["HINCRBY", _, field, "1"] => {
            let old = hash.get(field).map_or("0", |item| &item.value);
            let Ok(old) = old.parse::<i64>() else {
                return Value::error("ERR hash value is not an integer");
            };
            set(hash, &[field, &(old + 1).to_string()], |old| old);
            Value::Int(old + 1)
        }
        ["HPEXPIRE", _, life, "FIELDS", _, ref fields @ ..] => {
            each(hash, fields, NO_FIELD, |item| {
                item.deadline = after(life);
                Value::Int(1)
            })
        }
        ["HGETEX", _, "PX", life, "FIELDS", _, ref fields @ ..] => {
            each(hash, fields, Value::Null, |item| {
                item.deadline = after(life);
                Value::bulk(&item.value)
            })
        }
        ["HPERSIST", _, "FIELDS", _, ref fields @ ..] => each(hash, fields, NO_FIELD, |item| {
            item.deadline.take().map_or(NO_DEADLINE, |_| Value::Int(1))
        }),
        ["HPTTL", _, "FIELDS", _, ref fields @ ..] => each(hash, fields, NO_FIELD, |item| {
            item.deadline.map_or(NO_DEADLINE, |end| count(end - now))
        }),
        ["HDEL", _, ref fields @ ..] => count(
            fields
                .iter()
                .filter_map(|&field| hash.remove(field))
                .count(),
        ),
        ["HGET", _, field] => hash
            .get(field)
            .map_or(Value::Null, |item| Value::bulk(&item.value)),
        ["HLEN", _] => count(hash.len()),
        ["HGETALL", _] => {
            let pairs = hash
                .iter()
                .map(|(field, item)| (Value::bulk(field), Value::bulk(&item.value)));
            Value::Map(pairs.collect())
        }
        _ => panic!("the model does not know {words:?}"),
    }
}

/// Returns how many fields are new. `deadline` gives a field's new deadline from its old one.
fn set(hash: &mut Hash, pairs: &[&str], deadline: impl Fn(Option<u64>) -> Option<u64>) -> usize {
    let before = hash.len();
    for pair in pairs.chunks(2) {
        let item = hash.entry(pair[0].to_owned()).or_default();
        item.value = pair[1].to_owned();
        item.deadline = deadline(item.deadline);
    }
    hash.len() - before
}

fn each(
    hash: &mut Hash,
    fields: &[&str],
    missing: Value,
    visit: impl Fn(&mut Item) -> Value,
) -> Value {
    let reply = |&field: &&str| hash.get_mut(field).map_or(missing.clone(), &visit);
    Value::Array(fields.iter().map(reply).collect())
}

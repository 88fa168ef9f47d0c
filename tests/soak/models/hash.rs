//! Hashes, with and without deadlines on their fields. A field must go at its exact millisecond.

use std::collections::BTreeMap;

use support::Value;

use super::{Draw, Kind, Model, all_members, array, bulk_or_null, int, parse};

pub const HASH: Kind = Kind::of::<Hash>("hash", plain, reads);
pub const TIMED_HASH: Kind = Kind {
    needs_clock: true,
    ..Kind::of::<Hash>("timed", timed, reads)
};

fn reads(size: usize) -> Vec<String> {
    let deadlines = format!("HPEXPIRETIME @ FIELDS {size} {}", all_members(size));
    vec!["HGETALL @".into(), deadlines]
}

fn plain(draw: &mut Draw) -> String {
    let pair = |draw: &mut Draw| format!("{} {}", draw.member(), draw.text(40));
    match draw.rng.usize(..8) {
        0..4 => format!("HSET @ {}", draw.several(pair)),
        4 => format!("HDEL @ {}", draw.several(Draw::member)),
        5 => "HLEN @".into(),
        _ => format!("HGET @ {}", draw.member()),
    }
}

fn timed(draw: &mut Draw) -> String {
    let deadline = draw.deadline;
    let names = draw.several(Draw::member);
    let fields = format!("FIELDS {} {names}", names.split(' ').count());
    match draw.rng.usize(..10) {
        0 | 1 => format!("HPEXPIREAT @ {deadline} {fields}"),
        2 => {
            let field = draw.member();
            let value = draw.text(40);
            format!("HSETEX @ PXAT {deadline} FIELDS 1 {field} {value}")
        }
        3 => format!("HPERSIST @ FIELDS 1 {}", draw.member()),
        4 => format!("HPEXPIRETIME @ {fields}"),
        _ => plain(draw),
    }
}

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;

#[derive(Default)]
struct Hash {
    fields: BTreeMap<String, Field>,
    now: u64,
}

struct Field {
    value: String,
    deadline: Option<u64>,
}

impl Hash {
    /// Says whether the field is new.
    fn set(&mut self, name: &str, value: &str) -> bool {
        let value = value.into();
        let deadline = None;
        let old = self.fields.insert(name.into(), Field { value, deadline });
        old.is_none()
    }

    fn expire_at(&mut self, name: &str, deadline: u64) -> Value {
        match self.fields.get_mut(name) {
            None => int(NO_FIELD),
            Some(field) if deadline > self.now => {
                field.deadline = Some(deadline);
                int(1)
            }
            Some(_) => {
                self.fields.remove(name);
                int(2)
            }
        }
    }
}

impl Model for Hash {
    fn apply(&mut self, words: &[&str], _: &Value) -> Value {
        match *words {
            ["HSET", ref pairs @ ..] => {
                let new = pairs.chunks(2).filter(|pair| self.set(pair[0], pair[1]));
                int(new.count())
            }
            ["HDEL", ref names @ ..] => {
                let removed = names.iter().filter_map(|&name| self.fields.remove(name));
                int(removed.count())
            }
            ["HLEN"] => int(self.fields.len()),
            ["HGET", name] => bulk_or_null(self.fields.get(name).map(|field| &field.value)),
            ["HGETALL"] => {
                let fields = self.fields.iter();
                array(fields.flat_map(|(name, field)| [name, &field.value].map(Value::bulk)))
            }
            ["HPEXPIREAT", deadline, "FIELDS", _, ref names @ ..] => {
                let deadline = parse(deadline);
                array(names.iter().map(|name| self.expire_at(name, deadline)))
            }
            ["HSETEX", "PXAT", deadline, "FIELDS", "1", name, value] => {
                self.set(name, value);
                self.expire_at(name, parse(deadline));
                int(1)
            }
            ["HPERSIST", "FIELDS", "1", name] => {
                let persist = |field: &mut Field| field.deadline.take().map_or(NO_DEADLINE, |_| 1);
                array([int(self.fields.get_mut(name).map_or(NO_FIELD, persist))])
            }
            ["HPEXPIRETIME", "FIELDS", _, ref names @ ..] => {
                let deadline = |field: &Field| field.deadline.map_or(int(NO_DEADLINE), int);
                let fields = names.iter().map(|&name| self.fields.get(name));
                array(fields.map(|field| field.map_or(int(NO_FIELD), deadline)))
            }
            _ => unreachable!("{words:?}"),
        }
    }

    fn exists(&self) -> bool {
        !self.fields.is_empty()
    }

    fn advance(&mut self, now: u64) {
        if std::mem::replace(&mut self.now, now) != now {
            let is_alive = |field: &Field| field.deadline.is_none_or(|end| end >= now);
            self.fields.retain(|_, field| is_alive(field));
        }
    }
}

//! Sets of names, and sets of integers.

use std::collections::BTreeSet;

use support::Value;

use super::{Draw, Kind, Model, array, bulk_or_null, int};

pub const SET: Kind = Kind::of::<Set>("set", |draw| command(draw, |draw| draw.member()), reads);
pub const INTEGERS: Kind = Kind::of::<Set>("integers", |draw| command(draw, integer), reads);

fn reads(_: usize) -> Vec<String> {
    vec!["SMEMBERS @".into()]
}

/// Of 16, 32 or 64 bits.
fn integer(draw: &mut Draw) -> String {
    (draw.index() as i64 - 3).pow(5).to_string()
}

fn command(draw: &mut Draw, member: fn(&mut Draw) -> String) -> String {
    match draw.rng.usize(..9) {
        0..4 => format!("SADD @ {}", draw.several(member)),
        4 => format!("SREM @ {}", draw.several(member)),
        5 => "SPOP @".into(),
        6 => "SCARD @".into(),
        _ => format!("SISMEMBER @ {}", member(draw)),
    }
}

#[derive(Default)]
struct Set(BTreeSet<String>);

impl Model for Set {
    fn apply(&mut self, words: &[&str], reply: &Value) -> Value {
        let set = &mut self.0;
        match *words {
            ["SADD", ref members @ ..] => {
                let added = members.iter().filter(|&&member| set.insert(member.into()));
                int(added.count())
            }
            ["SREM", ref members @ ..] => {
                int(members.iter().filter(|&&member| set.remove(member)).count())
            }
            ["SPOP"] => {
                let chosen = reply.as_str().and_then(|member| set.take(member));
                bulk_or_null(chosen.or_else(|| set.pop_first()))
            }
            ["SCARD"] => int(set.len()),
            ["SISMEMBER", member] => int(set.contains(member)),
            ["SMEMBERS"] => array(set.iter().map(Value::bulk)),
            _ => unreachable!("{words:?}"),
        }
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}

//! HyperLogLogs and Bloom filters. Their replies must be exact about what was added, and near about the rest.

use std::collections::HashSet;

use support::Value;

use super::{Draw, Kind, Model, all_members, array, int};

pub const HYPERLOGLOG: Kind =
    Kind::of::<HyperLogLog>("hll", hyperloglog, |_| vec!["PFCOUNT @".into()]);
pub const BLOOM: Kind = Kind::of::<Bloom>("bloom", bloom, |size| {
    let members = format!("BF.MEXISTS @ {}", all_members(size));
    vec!["BF.CARD @".into(), members]
});

fn hyperloglog(draw: &mut Draw) -> String {
    let item = |draw: &mut Draw| draw.rng.usize(..draw.size * 5).to_string();
    match draw.rng.usize(..4) {
        0 => "PFCOUNT @".into(),
        _ => format!("PFADD @ {}", draw.several(item)),
    }
}

fn bloom(draw: &mut Draw) -> String {
    match draw.rng.usize(..5) {
        0 => "BF.CARD @".into(),
        1 | 2 => format!("BF.MEXISTS @ {}", draw.several(Draw::member)),
        _ => format!("BF.MADD @ {}", draw.several(Draw::member)),
    }
}

/// How far a count of distinct items may be off: at least six standard deviations, for either type.
fn tolerance(count: usize) -> usize {
    count / 25 + 8
}

/// For a reply that may be 0 or 1.
fn is_one(reply: Option<&Value>) -> bool {
    reply == Some(&Value::Int(1))
}

#[derive(Default)]
struct HyperLogLog(HashSet<String>);

impl Model for HyperLogLog {
    fn apply(&mut self, words: &[&str], reply: &Value) -> Value {
        let before = self.0.len();
        match *words {
            ["PFADD", ref items @ ..] => {
                self.0.extend(items.iter().map(|&item| item.into()));
                int(before == 0 || (self.0.len() > before && is_one(Some(reply))))
            }
            ["PFCOUNT"] if before == 0 => int(0),
            ["PFCOUNT"] => {
                let estimate = reply.as_int().unwrap_or(0) as usize;
                let least = before.saturating_sub(tolerance(before)).max(1);
                int(estimate.clamp(least, before + tolerance(before)))
            }
            _ => unreachable!("{words:?}"),
        }
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}

#[derive(Default)]
struct Bloom {
    added: HashSet<String>,
    /// How many of them the filter took for old.
    mistaken: usize,
}

impl Bloom {
    fn add(&mut self, item: &str, reply: Option<&Value>) -> bool {
        if !self.added.insert(item.into()) {
            return false;
        }
        let is_mistaken = !is_one(reply) && self.mistaken < tolerance(self.added.len());
        self.mistaken += usize::from(is_mistaken);
        !is_mistaken
    }

    fn may_have(&self, item: &str, reply: Option<&Value>) -> bool {
        self.added.contains(item) || (self.exists() && is_one(reply))
    }
}

impl Model for Bloom {
    fn apply(&mut self, words: &[&str], reply: &Value) -> Value {
        let mut replies = reply.as_items().unwrap_or_default().iter();
        match *words {
            ["BF.MADD", ref items @ ..] => {
                array(items.iter().map(|item| int(self.add(item, replies.next()))))
            }
            ["BF.MEXISTS", ref items @ ..] => {
                let answers = items.iter().map(|item| self.may_have(item, replies.next()));
                array(answers.map(int))
            }
            ["BF.CARD"] => int(self.added.len() - self.mistaken),
            _ => unreachable!("{words:?}"),
        }
    }

    fn exists(&self) -> bool {
        !self.added.is_empty()
    }
}

//! A connection that works on keys of its own, and checks every reply.
//!
//! It has a fixed number of slots. Each holds a key for a while, and then one with a new name. The old
//! key is deleted, renamed, or left with a deadline for expiry or eviction to find.

use std::iter;

use fastrand::Rng;
use support::{Client, Value, Wrapping};

use crate::soak::mirror::{Mirror, Request, Step};
use crate::soak::models::{CACHE, Draw, KINDS, Kind};
use crate::soak::pair::Pair;
use crate::soak::run::Run;

const SLOTS: usize = 240;
const PIPELINES_PER_SECOND: u32 = 55;
const REQUESTS_PER_PIPELINE: usize = 12;

struct Slot {
    kind: &'static Kind,
    key: String,
    size: usize,
    /// Whether each visit leaves the key with a deadline.
    is_volatile: bool,
    commands: usize,
    visits_left: usize,
}

impl Slot {
    fn is_cache(&self) -> bool {
        self.kind.name == CACHE.name
    }
}

pub struct Owner<'a> {
    run: &'a Run,
    rng: Rng,
    slots: Vec<Slot>,
    /// Keys that the pipeline being drawn leaves to expiry and eviction.
    abandoned: Vec<String>,
}

/// What an owner has at the end of the run.
pub struct Estate {
    pub mirror: Mirror,
    pub keys_checked_on_replica: usize,
}

impl<'a> Owner<'a> {
    pub fn new(run: &'a Run, mut rng: Rng) -> Self {
        let kinds = KINDS.iter().chain([&CACHE]);
        let kinds = kinds.flat_map(|kind| iter::repeat_n(kind, kind.weight));
        let slots = kinds
            .cycle()
            .take(SLOTS)
            .map(|kind| new_slot(kind, &mut rng));
        Self {
            run,
            slots: slots.collect(),
            rng,
            abandoned: Vec::new(),
        }
    }

    pub fn work(mut self, pair: &Pair) -> Estate {
        let mut primary = pair.primary.client();
        let mut replica = pair.replica.client();
        let mut mirror = Mirror::default();
        let mut keys_checked_on_replica = 0;
        for _ in self.run.ticks(PIPELINES_PER_SECOND) {
            let requests = [(); REQUESTS_PER_PIPELINE].map(|()| self.request());
            mirror.check(&mut primary, &requests);

            // A full sync would hide what the replica had got wrong before it, so it is checked all along.
            let abandoned = std::mem::take(&mut self.abandoned);
            let mut left = mirror.split_off(&abandoned);
            if !abandoned.is_empty() && self.rng.usize(..8) == 0 && is_replicated(&mut primary) {
                left.check(&mut replica, &[Request::audit(&abandoned)]);
                keys_checked_on_replica += abandoned.len();
            }
            if self.rng.usize(..200) == 0 {
                primary = pair.primary.client();
            }
        }
        Estate {
            mirror,
            keys_checked_on_replica,
        }
    }

    fn request(&mut self) -> Request {
        let mut wrapping = match self.rng.usize(..8) {
            0 => Wrapping::Transaction,
            1 => Wrapping::Script,
            _ => Wrapping::Bare,
        };
        let visits = if wrapping == Wrapping::Bare { 1 } else { 3 };
        let mut steps = Vec::new();
        let mut needs_clock = false;
        for _ in 0..visits {
            let index = self.rng.usize(..SLOTS);
            needs_clock |= self.visit(index, &mut steps);
        }
        if needs_clock {
            steps.insert(0, Step::time());
            if wrapping == Wrapping::Bare {
                wrapping = Wrapping::Transaction;
            }
        }
        Request { wrapping, steps }
    }

    /// Adds some steps on a slot's key, and says whether they must run at one known instant.
    fn visit(&mut self, index: usize, steps: &mut Vec<Step>) -> bool {
        let slot = &mut self.slots[index];
        let rng = &mut self.rng;
        if slot.visits_left == 0 {
            self.retire(index, steps);
            return true;
        }
        slot.visits_left -= 1;
        let mut add = |template: &str| steps.push(Step::new(&slot.key, template));
        if slot.is_volatile {
            add("PEXPIRETIME @");
        }
        for _ in 0..rng.usize(1..=2) {
            slot.commands += 1;
            let deadline = if slot.is_cache() {
                self.run.any_deadline(rng)
            } else {
                self.run.near_deadline(rng)
            };
            add(&(slot.kind.draw)(&mut Draw {
                rng,
                size: slot.size,
                serial: slot.commands,
                deadline,
            }));
        }
        if slot.is_volatile {
            let condition = rng.choice(["", " NX"]).unwrap();
            let deadline = self.run.any_deadline(rng);
            add(&format!("PEXPIREAT @ {deadline}{condition}"));
        }
        slot.is_volatile || slot.kind.needs_clock
    }

    /// Reads all of a slot's key, and gives the slot a new name.
    fn retire(&mut self, index: usize, steps: &mut Vec<Step>) {
        let slot = &mut self.slots[index];
        let rng = &mut self.rng;
        let old = std::mem::replace(slot, new_slot(slot.kind, rng));
        steps.extend(Step::reading(&old.key));
        let last = match rng.usize(..8) {
            0 => "DEL @".to_owned(),
            1 => "UNLINK @".to_owned(),
            2 => {
                slot.key = new_key(old.kind, old.size, rng);
                slot.size = old.size;
                slot.is_volatile = old.is_volatile;
                slot.commands = old.commands;
                format!("RENAME @ {}", slot.key)
            }
            _ => {
                self.abandoned.push(old.key.clone());
                format!("PEXPIREAT @ {}", self.run.any_deadline(rng))
            }
        };
        steps.push(Step::new(&old.key, &last));
    }
}

fn new_slot(kind: &'static Kind, rng: &mut Rng) -> Slot {
    let size = rng.choice([8, 8, 8, 100, 100, 1000]).unwrap();
    let is_cache = kind.name == CACHE.name;
    let most_visits = match is_cache {
        true => 5,
        false => rng.choice([5, 5, 30, 30, 300]).unwrap(),
    };
    Slot {
        kind,
        key: new_key(kind, size, rng),
        size,
        is_volatile: !is_cache && rng.usize(..3) == 0,
        commands: 0,
        visits_left: rng.usize(1..=most_visits),
    }
}

/// A name that has not been used before.
pub fn new_key(kind: &Kind, size: usize, rng: &mut Rng) -> String {
    format!("{}:{size}:{:x}", kind.name, rng.u64(..))
}

/// Whether the replica has all writes so far. It has not while its link is down.
fn is_replicated(primary: &mut Client) -> bool {
    let count = primary.run("WAIT 1 100");
    assert!(matches!(count, Value::Int(0 | 1)), "WAIT gave {count:?}");
    count == Value::Int(1)
}

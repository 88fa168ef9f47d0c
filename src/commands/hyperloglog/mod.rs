//! Commands on HyperLogLogs. A dense one changes in place. A sparse one changes in a copy, since it
//! may turn out to be corrupt half way.

mod debug;

use super::{Command, Family};
use crate::catalog::{Args, Categories, KeySpec, KeyUse, Traits};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event, Key, Str};
use crate::store::types::hyperloglog::{self, Corrupt, EMPTY, RegisterUpdate, Registers, Sketch};

pub const FAMILY: Family = Family {
    group: "hyperloglog",
    category: Categories::HYPERLOGLOG,
    tables: &[COMMANDS, debug::COMMANDS],
};

const COMMANDS: &[Command] = &[
    Command::write("pfadd", -2, pfadd)
        .denyoom()
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_INSERT)])
        .doc(
            "key [element [element ...]]",
            "Adds elements to a HyperLogLog.",
        ),
    Command::read("pfcount", -2, pfcount)
        .keys(&[KeySpec::range(1, -1, 1, KeyUse::RW.union(KeyUse::ACCESS))])
        .traits(Traits::MAY_REPLICATE)
        .doc(
            "key [key ...]",
            "Estimates how many distinct elements the HyperLogLogs have seen.",
        ),
    Command::write("pfmerge", -2, pfmerge)
        .denyoom()
        .keys(&[
            KeySpec::at(1, KeyUse::RW_ACCESS_INSERT),
            KeySpec::range(2, -1, 1, KeyUse::RO_ACCESS),
        ])
        .doc(
            "destination [source [source ...]]",
            "Merges HyperLogLogs into the first.",
        ),
];

const PFADD: Event = Event::string("pfadd");

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Self {
        Self::new("INVALIDOBJ Corrupted HLL object detected")
    }
}

/// A missing key is an empty sketch.
#[inline]
fn sketch(string: Option<&[u8]>) -> Result<Sketch<'_>, Error> {
    string.map_or(Some(EMPTY), Sketch::new).ok_or(Error::new(
        "WRONGTYPE Key is not a valid HyperLogLog string value.",
    ))
}

fn store(value: &mut Edit<Str>, string: &[u8]) {
    value.set(string);
    // Marks it as edited, so that OBJECT ENCODING says `raw` however short it is.
    value.bytes_mut(0);
}

fn pfadd(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let limit = db.limits().hll_sparse_max_bytes;
    let mut value = db.edit::<Str>(args.key(1), PFADD)?;
    let old = sketch(value.get())?;
    let mut observations = args.from(2).map(RegisterUpdate::of);
    let first_new = observations.find(|&observation| !old.covers(observation));
    if first_new.is_none() && value.exists() {
        return reply.flag(false);
    }
    let observations = first_new.into_iter().chain(observations);
    if old.is_dense() {
        hyperloglog::observe_in_place(value.bytes_mut(0), observations);
    } else {
        let new = old.with(observations, limit)?;
        store(&mut value, &new);
    }
    reply.flag(true)
}

fn pfcount(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 2 {
        return reply.int(estimate_union(db, args)?);
    }
    let key = args.key(1);
    let sketch = sketch(db.get::<Str>(key)?)?;
    if let Some(estimate) = sketch.cached_estimate() {
        return reply.int(estimate);
    }
    let estimate = sketch.estimate()?;
    hyperloglog::cache_estimate(db.edit::<Str>(key, Event::NONE)?.bytes_mut(0), estimate);
    reply.int(estimate)
}

/// This is a separate function so that the registers take stack space only when they are needed.
#[inline(never)]
fn estimate_union(db: &mut Db, args: Args) -> Result<i64, Error> {
    let mut union = Registers::default();
    for key in args.keys(1..args.len()) {
        merge(db, key, &mut union)?;
    }
    Ok(union.estimate())
}

/// Merges a key's sketch into the union, and says whether it is dense.
fn merge(db: &mut Db, key: Key, union: &mut Registers) -> Result<bool, Error> {
    let sketch = sketch(db.get::<Str>(key)?)?;
    union.merge(sketch)?;
    Ok(sketch.is_dense())
}

fn pfmerge(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let limit = db.limits().hll_sparse_max_bytes;
    let mut union = Registers::default();
    let mut any_dense = false;
    for key in args.keys(1..args.len()) {
        any_dense |= merge(db, key, &mut union)?;
    }
    let mut value = db.edit::<Str>(args.key(1), PFADD)?;
    let old = sketch(value.get())?;
    if old.is_dense() {
        hyperloglog::overwrite_in_place(value.bytes_mut(0), &union);
        return reply.ok();
    }
    let mut new = if any_dense {
        old.dense_with(&union)
    } else {
        let mut own = Registers::default();
        own.merge(old)?;
        old.with(union.above(&own), limit)?
    };
    hyperloglog::mark_stale(&mut new);
    store(&mut value, &new);
    reply.ok()
}

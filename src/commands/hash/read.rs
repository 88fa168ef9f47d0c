//! Reading the fields of a hash.

use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::commands::sample::{Detail, Sample};
use crate::commands::scan_options::{ScanOptions, reply_with_page};
use crate::resp::{Encoder, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::hash::LiveFields;

pub(super) const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
const MEASURE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO)];

pub const COMMANDS: &[Command] = &[
    Command::read("hget", 3, hget)
        .fast()
        .keys(READ)
        .doc("key field", "Returns a field's value."),
    Command::read("hmget", -3, hmget).fast().keys(READ).doc(
        "key field [field ...]",
        "Returns several values, with a null for each missing field.",
    ),
    Command::read("hexists", 3, hexists)
        .fast()
        .keys(MEASURE)
        .doc("key field", "Says whether a hash has a field."),
    Command::read("hstrlen", 3, hstrlen)
        .fast()
        .keys(MEASURE)
        .doc("key field", "Returns the length of a field's value."),
    Command::read("hlen", 2, hlen)
        .fast()
        .keys(MEASURE)
        .doc("key", "Counts the fields of a hash."),
    Command::read("hgetall", 2, hgetall)
        .keys(READ)
        .tips(&[Tip::RandomOrder])
        .doc("key", "Returns every field with its value."),
    Command::read("hkeys", 2, hkeys)
        .keys(READ)
        .tips(&[Tip::RandomOrder])
        .doc("key", "Returns every field's name."),
    Command::read("hvals", 2, hvals)
        .keys(READ)
        .tips(&[Tip::RandomOrder])
        .doc("key", "Returns every field's value."),
    Command::read("hrandfield", -2, hrandfield)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key [count [WITHVALUES]]",
            "Picks fields at random; a negative count allows repeats.",
        ),
    Command::read("hscan", -3, hscan)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
            "Walks through a hash a few fields at a time.",
        ),
];

fn hget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let hash = db.get_fields(args.key(1))?;
    reply.bulk_or_null(value_of(hash, args.get(2)))
}

fn hmget(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let hash = db.get_fields(args.key(1))?;
    let mut values = reply.array(args.len() - 2);
    for field in args.from(2) {
        values.bulk_or_null(value_of(hash, field));
    }
    values.done()
}

fn hexists(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let hash = db.get_fields(args.key(1))?;
    reply.flag(value_of(hash, args.get(2)).is_some())
}

fn hstrlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let hash = db.get_fields(args.key(1))?;
    reply.count(value_of(hash, args.get(2)).map_or(0, <[u8]>::len))
}

fn hlen(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    reply.count(db.get_fields(args.key(1))?.map_or(0, LiveFields::count))
}

fn hgetall(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    list(db, args, reply, Encoder::map, |out, field, value| {
        out.bulk(field);
        out.bulk(value);
    })
}

fn hkeys(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    list(db, args, reply, Encoder::array, |out, field, _| {
        out.bulk(field)
    })
}

fn hvals(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    list(db, args, reply, Encoder::array, |out, _, value| {
        out.bulk(value)
    })
}

fn list<'a>(
    db: &mut Db,
    args: Args,
    reply: Reply<'a>,
    header: impl FnOnce(&mut Encoder<'a>, usize),
    write: impl Fn(&mut Encoder, &[u8], &[u8]) + Send + Sync + 'static,
) -> Outcome {
    let slicing = db.slicing();
    let now = db.expiry_clock();
    let hash = db.get_fields(args.key(1))?;
    let mut out = reply.encoder();
    let count = hash.map_or(0, LiveFields::count);
    header(&mut out, count);
    if let Some(hash) = hash.filter(|_| slicing.applies(count, 0)) {
        let hash = hash.whole().clone();
        return db.reply_in_slices(out, |out| async move {
            let fields = hash.live_at(now).expect("it has live fields").iter();
            out.write_all(fields, count, |out, (field, value)| {
                write(out, field, value)
            })
            .await;
        });
    }
    if let Some(hash) = hash {
        hash.iter()
            .for_each(|(field, value)| write(&mut out, field, value));
    }
    out.done()
}

fn hrandfield(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut rng = db.rng();
    if args.len() == 2 {
        let hash = db.get_fields(args.key(1))?;
        return reply.bulk_or_null(hash.and_then(|hash| Some(hash.random(&mut rng)?.0)));
    }
    let (sample, detail) = Sample::parse_with(&args, "WITHVALUES")?;
    let Some(hash) = db.get_fields(args.key(1))? else {
        return reply.array(0).done();
    };
    let mut out = detail.begin(reply, sample.size(hash.count()));
    let pick = |rng: &mut _| hash.random(rng);
    sample.draw(&mut rng, hash.count(), hash.iter(), pick, |field, value| {
        if detail == Detail::Members {
            out.bulk(field);
            return field.len();
        }
        out.pair();
        out.bulk(field);
        out.bulk(value);
        field.len() + value.len()
    })?;
    out.done()
}

fn hscan(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let cursor = ScanOptions::cursor(args.get(2))?;
    let Some(hash) = db.get_fields(args.key(1))? else {
        return reply_with_page(reply, |_| (0, 0));
    };
    let mut strings_per_field = 2;
    let options = ScanOptions::parse(&args, 3, |keyword, _| {
        let known = keyword == b"NOVALUES";
        if known {
            strings_per_field = 1;
        }
        Ok(known)
    })?;
    reply_with_page(reply, |out| {
        let mut written = 0;
        let next = hash.scan(cursor, options.count, |field, value| {
            if options.matches(field) {
                for string in &[field, value][..strings_per_field] {
                    out.bulk(string);
                }
                written += strings_per_field;
            }
        });
        (next, written)
    })
}

#[inline]
fn value_of<'a>(hash: Option<LiveFields<'a>>, field: &[u8]) -> Option<&'a [u8]> {
    hash?.get(field)
}

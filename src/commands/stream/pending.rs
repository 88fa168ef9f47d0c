//! Listing and acknowledging a group's pending entries.

use std::ops::RangeInclusive;

use super::group::no_key_or_group;
use super::{BOOKKEEPING, ids};
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::stream::{Delivery, Group, Stream, StreamId};

pub const COMMANDS: &[Command] = &[
    Command::write("xack", -4, xack)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
        .doc(
            "key group id [id ...]",
            "Marks a group's pending entries as processed.",
        ),
    Command::read("xpending", -3, xpending)
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .tips(&[Tip::RandomOutput])
        .doc(
            "key group [[IDLE min-idle-time] start end count [consumer]]",
            "Sums up or lists a group's pending entries.",
        ),
];

fn xack(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?.reading();
    if !key.exists() {
        return reply.count(0);
    }
    let acknowledged = key.attempt(|stream| {
        let outcome = stream.with_group(args.get(2), |group, _| {
            let ids = ids::all(args, 3..args.len())?;
            Ok::<_, Error>(ids.iter().filter(|&&id| group.acknowledge(id)).count())
        });
        outcome.unwrap_or(Ok(0))
    });
    reply.count(acknowledged?)
}

/// Which entries the long form of XPENDING lists.
struct Listing<'a> {
    min_idle: u64,
    ids: RangeInclusive<StreamId>,
    most: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        if !(6..=9).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        let (min_idle, at) = if args.is(3, "idle") {
            (args.int(4)?, 5)
        } else {
            (0, 3)
        };
        if args.len() < at + 3 {
            return Err(Error::SYNTAX);
        }
        Ok(Self {
            min_idle: min_idle.max(0).unsigned_abs(),
            most: args.int(at + 2)?.max(0) as usize,
            ids: ids::interval(args.get(at), args.get(at + 1))?,
            consumer: args.optional(at + 3),
        })
    }

    fn write(&self, out: &mut Encoder, group: &Group, now: u64) {
        let start = *self.ids.start();
        match self.consumer.map(|name| group.consumer_id(name)) {
            None => self.write_from(out, group, group.pending_from(start), now),
            Some(None) => out.array(0),
            Some(Some(id)) => {
                self.write_from(out, group, group.pending_of(group.consumer(id), start), now);
            }
        }
    }

    fn write_from(
        &self,
        out: &mut Encoder,
        group: &Group,
        pending: impl Iterator<Item = (StreamId, Delivery)>,
        now: u64,
    ) {
        let within = pending.take_while(|(id, _)| id <= self.ids.end());
        let idle = within.filter(|(_, delivery)| delivery.idle(now) >= self.min_idle);
        out.counted(Encoder::array, |out| {
            let mut count = 0;
            for (id, delivery) in idle.take(self.most) {
                out.array(4);
                out.bulk(&id.text());
                out.bulk(group.holder(delivery));
                out.int(delivery.idle(now).cast_signed());
                out.int(delivery.count.cast_signed());
                count += 1;
            }
            count
        });
    }
}

fn xpending(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let listing = (args.len() > 3).then(|| Listing::parse(args)).transpose()?;
    let now = db.now();
    let group = db
        .get::<Stream>(args.key(1))?
        .and_then(|stream| stream.group(args.get(2)));
    let group = group.ok_or_else(|| no_key_or_group(args.get(1), args.get(2), ""))?;
    let mut out = reply.encoder();
    match listing {
        Some(listing) => listing.write(&mut out, group, now),
        None => write_summary(&mut out, group),
    }
    out.done()
}

fn write_summary(out: &mut Encoder, group: &Group) {
    out.array(4);
    out.count(group.pending_len());
    let first = group.pending_from(StreamId::MIN).next().map(|(id, _)| id);
    for id in [first, group.last_pending_id()] {
        out.bulk_or_null(id.map(StreamId::text).as_deref());
    }
    if first.is_none() {
        return out.null_array();
    }
    let owners = group
        .consumers()
        .filter(|consumer| consumer.pending_len() > 0);
    out.array(owners.clone().count());
    for consumer in owners {
        out.array(2);
        out.bulk(consumer.name());
        out.bulk_int(consumer.pending_len());
    }
}

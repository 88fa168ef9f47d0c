//! Adding, removing, testing and listing the members of a set.

use smallvec::SmallVec;

use super::deadlines::log_deadline;
use super::{SADD, SREM, write_member};
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::commands::records::log_command;
use crate::commands::sample::Sample;
use crate::commands::scan_options::{ScanOptions, reply_with_page};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event};
use crate::store::types::Collection;
use crate::store::types::set::{Member, Set};

pub(super) const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
const MEASURE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO)];

pub const COMMANDS: &[Command] = &[
    Command::write("sadd", -3, sadd)
        .denyoom()
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_INSERT)])
        .doc(
            "key member [member ...]",
            "Adds members, and counts those that are new.",
        ),
    Command::write("srem", -3, srem)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_DELETE)])
        .doc(
            "key member [member ...]",
            "Removes members, and the key with the last of them.",
        ),
    Command::write("smove", 4, smove)
        .fast()
        .keys(&[
            KeySpec::at(1, KeyUse::RW_ACCESS_DELETE),
            KeySpec::at(2, KeyUse::RW_INSERT),
        ])
        .doc(
            "source destination member",
            "Takes a member out of one set and puts it in another.",
        ),
    Command::write("spop", -2, spop)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_DELETE)])
        .tips(&[Tip::RandomOutput])
        .doc(
            "key [count]",
            "Removes members at random, and returns them.",
        ),
    Command::read("scard", 2, scard)
        .fast()
        .keys(MEASURE)
        .doc("key", "Counts the members of a set."),
    Command::read("sismember", 3, sismember)
        .fast()
        .keys(MEASURE)
        .doc("key member", "Says whether a set has a member."),
    Command::read("smismember", -3, smismember)
        .fast()
        .keys(READ)
        .doc(
            "key member [member ...]",
            "Says of each member whether a set has it.",
        ),
    Command::read("smembers", 2, smembers)
        .keys(READ)
        .tips(&[Tip::RandomOrder])
        .doc("key", "Returns every member."),
    Command::read("srandmember", -2, srandmember)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key [count]",
            "Picks members at random; a negative count allows repeats.",
        ),
    Command::read("sscan", -3, sscan)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks through a set a few members at a time.",
        ),
];

fn sadd(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let limits = db.limits();
    let mut edit = db.edit::<Set>(args.key(1), SADD)?;
    reply.count(edit.attempt(|set| {
        set.prepare(args.get(2), args.len() - 2, limits);
        args.from(2)
            .filter(|&member| set.insert(member, limits))
            .count()
    }))
}

fn srem(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<Set>(args.key(1), SREM)?;
    if !edit.exists() {
        return reply.count(0);
    }
    reply.count(edit.attempt(|set| args.from(2).filter(|&member| set.remove(member)).count()))
}

fn smove(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let source = args.key(1);
    let destination = args.key(2);
    let member = args.get(3);
    let Some(set) = db.check::<Set>(source)? else {
        return reply.flag(false);
    };
    let (present, deadline) = (set.contains(member), set.deadline(member));
    db.check::<Set>(destination)?;
    if present && source.name != destination.name {
        let limits = db.limits();
        db.edit::<Set>(source, SREM)?.change().remove(member);
        if deadline.is_some() {
            log_command(db, args);
        }
        let mut edit = db.edit::<Set>(destination, SADD)?;
        if edit.attempt(|set| set.insert(member, limits))
            && let Some(deadline) = deadline
        {
            edit.change().set_deadline(member, deadline, limits);
            log_deadline(&mut edit, deadline, &[member]);
        }
    }
    reply.flag(present)
}

fn spop(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let count = match args.len() {
        2 => None,
        3 => Some(args.count(2, 0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::SYNTAX),
    };
    let mut rng = db.rng();
    let limits = db.limits();
    let reply = reply.unbounded();
    let mut edit = db.edit::<Set>(args.key(1), Event::set("spop"))?;
    let len = edit.get().map_or(0, Set::len);
    let (mut out, count) = match count {
        None if len == 0 => return reply.null(),
        None => (reply.encoder(), 1),
        Some(count) if count >= len => {
            let outcome = reply_with_all(reply, edit.get());
            edit.add_event(Event::DEL);
            edit.delete();
            return outcome;
        }
        // When nearly all members are popped, it is quicker to pick those that stay.
        Some(count)
            if (len - count) * 5 <= count && edit.get().and_then(Set::expiring).is_none() =>
        {
            let popped = edit.change().keep_random(len - count, &mut rng, limits);
            log_removal(&mut edit, popped.iter());
            return reply_with_all(reply, Some(&popped));
        }
        Some(count) => (reply.set(count), count),
    };
    let is_logging = edit.is_logging();
    let mut popped = SmallVec::<[SmallVec<[u8; 64]>; 4]>::new();
    for _ in 0..count {
        edit.change().pop_random(&mut rng, |member| {
            write_member(&mut out, member);
            if is_logging {
                popped.push(member.with_bytes(SmallVec::from_slice));
            }
        });
    }
    log_removal(&mut edit, popped.iter().map(|member| Member::Bytes(member)));
    out.done()
}

fn log_removal<'m>(edit: &mut Edit<Set>, members: impl Iterator<Item = Member<'m>>) {
    if let Some((_, mut log)) = edit.value_and_log() {
        log.batches("SREM", members, |record, member| {
            member.with_bytes(|bytes| _ = record.word(bytes));
        });
    }
}

fn scard(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    reply.count(db.get::<Set>(args.key(1))?.map_or(0, |set| set.len_at(now)))
}

fn sismember(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    let set = db.get::<Set>(args.key(1))?;
    reply.flag(set.is_some_and(|set| set.contains_at(args.get(2), now)))
}

fn smismember(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    let set = db.get::<Set>(args.key(1))?;
    let mut out = reply.array(args.len() - 2);
    for member in args.from(2) {
        out.count(set.is_some_and(|set| set.contains_at(member, now)).into());
    }
    out.done()
}

fn smembers(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    let slicing = db.slicing();
    let set = match db.get::<Set>(args.key(1))?.map(|set| set.shown_at(now)) {
        Some(set) if slicing.applies(set.len(), 0) => set.into_owned(),
        set => return reply_with_all(reply, set.as_deref()),
    };
    db.reply_in_slices(reply.set(set.len()), |out| async move {
        out.write_all(set.iter(), set.len(), |out, member| {
            _ = write_member(out, member)
        })
        .await;
    })
}

fn reply_with_all(reply: Reply, set: Option<&Set>) -> Outcome {
    let mut out = reply.set(set.map_or(0, Set::len));
    if let Some(set) = set {
        for member in set.iter() {
            write_member(&mut out, member);
        }
    }
    out.done()
}

fn srandmember(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    let mut rng = db.rng();
    if args.len() == 2 {
        let set = db.get::<Set>(args.key(1))?;
        return match set.and_then(|set| set.random_at(&mut rng, now)) {
            Some(member) => member.with_bytes(|bytes| reply.bulk(bytes)),
            None => reply.null(),
        };
    }
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let sample = Sample::parse(&args)?;
    let set = db.get::<Set>(args.key(1))?;
    let Some((set, len @ 1..)) = set.map(|set| (set, set.len_at(now))) else {
        return reply.array(0).done();
    };
    let mut out = reply.array(sample.size(len));
    let shown = set.iter().filter(|&member| !set.hides(member, now));
    let all = shown.map(|member| (member, ()));
    let pick = |rng: &mut _| Some((set.random_at(rng, now)?, ()));
    sample.draw(&mut rng, len, all, pick, |member, ()| {
        write_member(&mut out, member)
    })?;
    out.done()
}

fn sscan(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    let cursor = ScanOptions::cursor(args.get(2))?;
    let Some(set) = db.get::<Set>(args.key(1))? else {
        return reply_with_page(reply, |_| (0, 0));
    };
    let options = ScanOptions::parse(&args, 3, |_, _| Ok(false))?;
    reply_with_page(reply, |out| {
        let mut written = 0;
        let mut write_if_matching = |member: &[u8]| {
            if options.matches(member) && !set.hides(member, now) {
                out.bulk(member);
                written += 1;
            }
        };
        let next = set.scan(cursor, options.count, |member| {
            member.with_bytes(&mut write_if_matching)
        });
        (next, written)
    })
}

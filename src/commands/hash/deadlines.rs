//! Deadlines on the fields of a hash. A deadline in the past deletes its field instead.

use smallvec::SmallVec;

use super::HSET_EVENT;
use super::deadline_options::{
    Clock, Condition, DeadlineChange, HEXPIRE, HPERSIST, Presence, Scale, TimeOption,
};
use super::field_list::{FieldList, Grammar, trailing_fields};
use super::read::READ;
use super::records::{ChangedFields, log_deadlines, log_deletion};
use super::write::{READ_AND_UPDATE, UPDATE};
use crate::catalog::{Args, Tip};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::hash::Hash;

const JUST_FIELDS: &str = "key FIELDS numfields field [field ...]";

pub const COMMANDS: &[Command] = &[
    Command::write("hexpire", -6, |db, args, reply| {
        expire(db, args, reply, "hexpire", Scale::Seconds)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Makes fields expire after some seconds.",
    ),
    Command::write("hpexpire", -6, |db, args, reply| {
        expire(db, args, reply, "hpexpire", Scale::Millis)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Makes fields expire after some milliseconds.",
    ),
    Command::write("hexpireat", -6, |db, args, reply| {
        expire(db, args, reply, "hexpireat", Scale::UnixSeconds)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Makes fields expire at a Unix time in seconds.",
    ),
    Command::write("hpexpireat", -6, |db, args, reply| {
        expire(db, args, reply, "hpexpireat", Scale::UnixMillis)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Makes fields expire at a Unix time in milliseconds.",
    ),
    Command::read("httl", -5, |db, args, reply| {
        report(db, args, reply, Scale::Seconds)
    })
    .fast()
    .keys(READ)
    .tips(&[Tip::RandomOutput])
    .doc(JUST_FIELDS, "Returns the seconds that fields have left."),
    Command::read("hpttl", -5, |db, args, reply| {
        report(db, args, reply, Scale::Millis)
    })
    .fast()
    .keys(READ)
    .tips(&[Tip::RandomOutput])
    .doc(
        JUST_FIELDS,
        "Returns the milliseconds that fields have left.",
    ),
    Command::read("hexpiretime", -5, |db, args, reply| {
        report(db, args, reply, Scale::UnixSeconds)
    })
    .fast()
    .keys(READ)
    .doc(
        JUST_FIELDS,
        "Returns when fields expire, as Unix times in seconds.",
    ),
    Command::read("hpexpiretime", -5, |db, args, reply| {
        report(db, args, reply, Scale::UnixMillis)
    })
    .fast()
    .keys(READ)
    .doc(
        JUST_FIELDS,
        "Returns when fields expire, as Unix times in milliseconds.",
    ),
    Command::write("hpersist", -5, hpersist)
        .fast()
        .keys(UPDATE)
        .doc(JUST_FIELDS, "Stops fields from expiring."),
    Command::write("hgetex", -5, hgetex)
        .fast()
        .keys(READ_AND_UPDATE)
        .doc(
            "key [EX seconds | PX milliseconds | EXAT unix-time-seconds \
             | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]",
            "Returns values, and sets or clears their fields' deadlines.",
        ),
    Command::write("hsetex", -6, hsetex)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key [NX | XX] [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds \
             | PXAT unix-time-milliseconds | KEEPTTL] \
             FIELDS numfields field value [field value ...]",
            "Sets fields together with their deadline, all or none.",
        ),
];

// What a reply says of each field.
pub const NO_FIELD: i64 = -2;
pub const NO_DEADLINE: i64 = -1;
pub const CONDITION_UNMET: i64 = 0;
pub const CHANGED: i64 = 1;
pub const DELETED: i64 = 2;

fn expire(db: &mut Db, args: Args, reply: Reply, command: &str, scale: Scale) -> Outcome {
    let clock = Clock::of(db);
    let mut edit = db.edit::<Hash>(args.key(1), HEXPIRE)?;
    let deadline = scale.deadline(args.int(2)?, clock, command)?;
    let mut conditions = SmallVec::<[Condition; 4]>::new();
    let list = FieldList::parse(&args, Grammar::Expire, |keyword, _| {
        let Some(given) = Condition::of_option(keyword) else {
            return Ok(false);
        };
        if !conditions.contains(&given) {
            conditions.push(given);
        }
        Ok(true)
    })?;
    // Valkey lets XX go with GT or LT, and logs both.
    if conditions.len() > 1 && !clock.is_replaying {
        return Err(Error::new("ERR Multiple condition flags specified"));
    }

    let change = DeadlineChange::at(deadline, clock);
    edit.set_event(change.event());
    let mut out = reply.array(list.count);
    let mut touched = ChangedFields::new(&edit);
    edit.attempt(|hash| {
        hash.allow_deadlines();
        let mut changed = false;
        for field in list.fields(&args) {
            if conditions
                .iter()
                .any(|it| !it.allows(hash.deadline(field), deadline))
            {
                out.int(hash.get(field).map_or(NO_FIELD, |_| CONDITION_UNMET));
            } else if touched.note(field, change.apply(hash, field)) {
                changed = true;
                out.int(if change == DeadlineChange::Delete {
                    DELETED
                } else {
                    CHANGED
                });
            } else {
                out.int(NO_FIELD);
            }
        }
        changed
    });
    change.report(&mut edit, &touched);
    out.done()
}

fn report(db: &mut Db, args: Args, reply: Reply, scale: Scale) -> Outcome {
    let (origin, unit) = scale.origin_and_unit(db.now());
    let hash = db.get_fields(args.key(1))?;
    let fields = trailing_fields(&args)?;
    let mut out = reply.array(fields.len());
    for field in fields {
        out.int(match hash.and_then(|hash| hash.deadline(field)) {
            Some(deadline) => deadline.saturating_sub(origin).div_ceil(unit) as i64,
            None => why_no_deadline(hash.and_then(|hash| hash.get(field))),
        });
    }
    out.done()
}

fn hpersist(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<Hash>(args.key(1), HPERSIST)?;
    let fields = trailing_fields(&args)?;
    let mut out = reply.array(fields.len());
    let mut touched = ChangedFields::new(&edit);
    for field in fields {
        if edit.exists() && touched.note(field, edit.attempt(|hash| hash.persist(field))) {
            out.int(CHANGED);
        } else {
            out.int(why_no_deadline(edit.get().and_then(|hash| hash.get(field))));
        }
    }
    DeadlineChange::Persist.report(&mut edit, &touched);
    out.done()
}

fn why_no_deadline(value: Option<&[u8]>) -> i64 {
    match value {
        Some(_) => NO_DEADLINE,
        None => NO_FIELD,
    }
}

fn hgetex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut time = TimeOption {
        command: "hgetex",
        bare: ("PERSIST", DeadlineChange::Persist),
        clock: Clock::of(db),
        change: None,
    };
    let mut edit = db.edit::<Hash>(args.key(1), Event::NONE)?;
    let list = FieldList::parse(&args, Grammar::GetEx, |keyword, options| {
        time.read(keyword, options)
    })?;

    let change = time.change.unwrap_or(DeadlineChange::Keep);
    edit.set_event(change.event());
    let mut values = reply.array(list.count);
    let mut touched = ChangedFields::new(&edit);
    edit.attempt(|hash| {
        if change != DeadlineChange::Keep {
            hash.allow_deadlines();
        }
        let mut changed = false;
        for field in list.fields(&args) {
            let value = hash.get(field);
            values.bulk_or_null(value);
            changed |= value.is_some() && touched.note(field, change.apply(hash, field));
        }
        changed
    });
    change.report(&mut edit, &touched);
    values.done()
}

fn hsetex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut time = TimeOption {
        command: "hsetex",
        bare: ("KEEPTTL", DeadlineChange::Keep),
        clock: Clock::of(db),
        change: None,
    };
    let mut needs = Presence::default();
    let list = FieldList::parse(&args, Grammar::SetEx, |keyword, options| {
        Ok(needs.read(keyword, time.clock)? || time.read(keyword, options)?)
    })?;

    let limits = db.limits();
    let mut edit = db.edit::<Hash>(args.key(1), HSET_EVENT)?;
    if !needs.is_met(edit.get(), list.pairs(&args).map(|(field, _)| field)) {
        return reply.flag(false);
    }
    edit.add_event(time.change.map_or(Event::NONE, DeadlineChange::event));
    let change = time.change.unwrap_or(DeadlineChange::Persist);
    let mut touched = ChangedFields::new(&edit);
    let hash = edit.change();
    hash.prepare(list.count, limits);
    if time
        .change
        .is_some_and(|change| change != DeadlineChange::Keep)
    {
        hash.allow_deadlines();
    }
    for (field, value) in list.pairs(&args) {
        let is_new = hash.insert_keeping_deadline(field, value, limits);
        change.apply(hash, field);
        touched.note(field, !(is_new && change == DeadlineChange::Delete));
    }
    edit.name_fields(list.pairs(&args).map(|(field, _)| field));
    if change == DeadlineChange::Delete {
        edit.log_nothing();
        log_deletion(&mut edit, touched.fields());
    } else {
        edit.log_on_key("HSET", |record| {
            record.words(list.pairs(&args).flat_map(<[_; 2]>::from));
        });
        log_deadlines(&mut edit, touched.fields());
    }
    reply.flag(true)
}

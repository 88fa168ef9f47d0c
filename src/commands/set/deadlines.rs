//! Deadlines on the members of a set, which follow those on the fields of a hash.

use smallvec::SmallVec;

use super::members::READ;
use super::{SADD, SREM};
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::commands::hash::deadline_options::{
    Clock, Condition, DeadlineChange, Scale, TimeOption,
};
use crate::commands::hash::deadlines::{CHANGED, CONDITION_UNMET, DELETED, NO_DEADLINE, NO_FIELD};
use crate::commands::hash::field_list::{FieldList, Grammar, Noun};
use crate::primitives::time::Millis;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event, Record};
use crate::store::types::Limits;
use crate::store::types::set::Set;

const UPDATE: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_UPDATE)];
const JUST_MEMBERS: &str = "key MEMBERS nummembers member [member ...]";
const MEMBERS: Noun = Noun {
    keyword: "MEMBERS",
    singular: "member",
    capitalized: "Member",
};

pub const COMMANDS: &[Command] = &[
    Command::write("sexpire", -6, |db, args, reply| {
        expire(db, args, reply, "sexpire", Scale::Seconds)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key seconds [NX | XX | GT | LT] MEMBERS nummembers member [member ...]",
        "Makes members expire after some seconds.",
    ),
    Command::write("spexpire", -6, |db, args, reply| {
        expire(db, args, reply, "spexpire", Scale::Millis)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key milliseconds [NX | XX | GT | LT] MEMBERS nummembers member [member ...]",
        "Makes members expire after some milliseconds.",
    ),
    Command::write("sexpireat", -6, |db, args, reply| {
        expire(db, args, reply, "sexpireat", Scale::UnixSeconds)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key unix-time-seconds [NX | XX | GT | LT] MEMBERS nummembers member [member ...]",
        "Makes members expire at a Unix time in seconds.",
    ),
    Command::write("spexpireat", -6, |db, args, reply| {
        expire(db, args, reply, "spexpireat", Scale::UnixMillis)
    })
    .fast()
    .keys(UPDATE)
    .doc(
        "key unix-time-milliseconds [NX | XX | GT | LT] MEMBERS nummembers member [member ...]",
        "Makes members expire at a Unix time in milliseconds.",
    ),
    Command::read("sttl", -5, |db, args, reply| {
        report(db, args, reply, Scale::Seconds)
    })
    .fast()
    .keys(READ)
    .tips(&[Tip::RandomOutput])
    .doc(JUST_MEMBERS, "Returns the seconds that members have left."),
    Command::read("spttl", -5, |db, args, reply| {
        report(db, args, reply, Scale::Millis)
    })
    .fast()
    .keys(READ)
    .tips(&[Tip::RandomOutput])
    .doc(
        JUST_MEMBERS,
        "Returns the milliseconds that members have left.",
    ),
    Command::read("sexpiretime", -5, |db, args, reply| {
        report(db, args, reply, Scale::UnixSeconds)
    })
    .fast()
    .keys(READ)
    .doc(
        JUST_MEMBERS,
        "Returns when members expire, as Unix times in seconds.",
    ),
    Command::read("spexpiretime", -5, |db, args, reply| {
        report(db, args, reply, Scale::UnixMillis)
    })
    .fast()
    .keys(READ)
    .doc(
        JUST_MEMBERS,
        "Returns when members expire, as Unix times in milliseconds.",
    ),
    Command::write("spersist", -5, spersist)
        .fast()
        .keys(UPDATE)
        .doc(JUST_MEMBERS, "Stops members from expiring."),
    Command::write("saddex", -5, saddex)
        .denyoom()
        .fast()
        .keys(UPDATE)
        .doc(
            "key [MNX | MXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds \
             | PXAT unix-time-milliseconds | KEEPTTL] MEMBERS nummembers member [member ...]",
            "Adds members together with their deadline, all or none.",
        ),
];

/// A change to the deadlines of some members, which notes those that it has changed.
struct Changes<'a> {
    change: DeadlineChange,
    limits: &'a Limits,
    members: SmallVec<[&'a [u8]; 8]>,
}

impl<'a> Changes<'a> {
    fn new(change: DeadlineChange, limits: &'a Limits) -> Self {
        Self {
            change,
            limits,
            members: SmallVec::new(),
        }
    }

    fn event(&self) -> Event {
        match self.change {
            DeadlineChange::Keep => Event::NONE,
            DeadlineChange::Persist => Event::set("spersist"),
            DeadlineChange::ExpireAt(_) => Event::set("sexpire"),
            DeadlineChange::Delete => SREM,
        }
    }

    /// Says whether the member changed. A missing member never does.
    fn apply(&mut self, edit: &mut Edit<Set>, member: &'a [u8]) -> bool {
        let apply = |set: &mut Set| match self.change {
            DeadlineChange::Keep => false,
            DeadlineChange::Persist => set.persist(member),
            DeadlineChange::ExpireAt(deadline) => set.set_deadline(member, deadline, self.limits),
            DeadlineChange::Delete => set.remove(member),
        };
        let has_changed = edit.exists() && edit.attempt(apply);
        self.members.extend(has_changed.then_some(member));
        has_changed
    }

    fn log(&self, edit: &mut Edit<Set>) {
        let members = &self.members[..];
        match self.change {
            _ if members.is_empty() => {}
            DeadlineChange::Keep => {}
            DeadlineChange::Persist => {
                edit.log_on_key("SPERSIST", |record| write_clause(record, members))
            }
            DeadlineChange::ExpireAt(deadline) => log_deadline(edit, deadline, members),
            DeadlineChange::Delete => edit.log_on_key("SREM", |record| _ = record.words(members)),
        }
    }
}

pub(super) fn log_deadline(edit: &mut Edit<Set>, deadline: Millis, members: &[&[u8]]) {
    edit.log_on_key("SPEXPIREAT", |record| {
        write_clause(record.int(deadline), members)
    });
}

fn write_clause(record: &mut Record, members: &[&[u8]]) {
    record
        .word(MEMBERS.keyword)
        .int(members.len())
        .words(members);
}

fn has(edit: &Edit<Set>, member: &[u8]) -> bool {
    edit.get().is_some_and(|set| set.contains(member))
}

fn expire(db: &mut Db, args: Args, reply: Reply, command: &str, scale: Scale) -> Outcome {
    let (clock, limits) = (Clock::of(db), db.limits());
    let mut edit = db.edit::<Set>(args.key(1), Event::NONE)?;
    let deadline = scale.deadline(args.int(2)?, clock, command)?;
    let mut condition = None;
    let list = FieldList::parse_clause(&args, (MEMBERS, Grammar::Expire), |keyword, _| {
        match Condition::of_option(keyword) {
            Some(given) if *condition.get_or_insert(given) != given => {
                Err(Error::new("ERR Multiple condition flags specified"))
            }
            given => Ok(given.is_some()),
        }
    })?;

    let mut changes = Changes::new(DeadlineChange::at(deadline, clock), limits);
    edit.set_event(changes.event());
    let mut out = reply.array(list.count);
    for member in list.fields(&args) {
        let old = || edit.get().and_then(|set| set.deadline(member));
        let is_allowed = condition.is_none_or(|it| it.allows(old(), deadline));
        out.int(match is_allowed && changes.apply(&mut edit, member) {
            true if changes.change == DeadlineChange::Delete => DELETED,
            true => CHANGED,
            false if has(&edit, member) => CONDITION_UNMET,
            false => NO_FIELD,
        });
    }
    changes.log(&mut edit);
    out.done()
}

fn report(db: &mut Db, args: Args, reply: Reply, scale: Scale) -> Outcome {
    let ((origin, unit), now) = (scale.origin_and_unit(db.now()), db.expiry_clock());
    let set = db.get::<Set>(args.key(1))?;
    let members = MEMBERS.trailing(&args)?;
    let mut out = reply.array(members.len());
    for member in members {
        out.int(match set.and_then(|set| set.deadline(member)) {
            Some(end) if end >= now => end.saturating_sub(origin).div_ceil(unit) as i64,
            None if set.is_some_and(|set| set.contains(member)) => NO_DEADLINE,
            _ => NO_FIELD,
        });
    }
    out.done()
}

fn spersist(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut changes = Changes::new(DeadlineChange::Persist, db.limits());
    let mut edit = db.edit::<Set>(args.key(1), changes.event())?;
    let members = MEMBERS.trailing(&args)?;
    let mut out = reply.array(members.len());
    for member in members {
        out.int(match changes.apply(&mut edit, member) {
            true => CHANGED,
            false if has(&edit, member) => NO_DEADLINE,
            false => NO_FIELD,
        });
    }
    changes.log(&mut edit);
    out.done()
}

fn saddex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut time = TimeOption {
        command: "saddex",
        bare: ("KEEPTTL", DeadlineChange::Keep),
        clock: Clock::of(db),
        change: None,
    };
    let mut must_exist = None;
    let list =
        FieldList::parse_clause(
            &args,
            (MEMBERS, Grammar::AddEx),
            |keyword, options| match keyword {
                b"MXX" | b"MNX" => match must_exist.replace(keyword == b"MXX") {
                    Some(_) => Err(Error::new(
                        "ERR Only one of MXX or MNX arguments can be specified",
                    )),
                    None => Ok(true),
                },
                _ => time.read(keyword, options),
            },
        )?;

    let limits = db.limits();
    let mut edit = db.edit::<Set>(args.key(1), SADD)?;
    let members = || list.fields(&args);
    if must_exist.is_some_and(|wanted| members().any(|member| has(&edit, member) != wanted)) {
        return reply.flag(false);
    }
    let mut changes = Changes::new(time.change.unwrap_or(DeadlineChange::Persist), limits);
    let is_adding = changes.change != DeadlineChange::Delete;
    if is_adding {
        let set = edit.change();
        members().for_each(|member| _ = set.insert(member, limits));
        edit.log_on_key("SADD", |record| _ = record.words(members()));
    }
    match changes.change {
        DeadlineChange::ExpireAt(_) => edit.add_event(changes.event()),
        DeadlineChange::Delete => edit.set_event(changes.event()),
        DeadlineChange::Keep | DeadlineChange::Persist => {}
    }
    members().for_each(|member| _ = changes.apply(&mut edit, member));
    changes.log(&mut edit);
    reply.flag(is_adding || !changes.members.is_empty())
}

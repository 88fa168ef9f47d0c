//! Deadlines on the fields of a hash. A deadline in the past deletes its field instead.

use smallvec::SmallVec;

use super::field_list::{FieldList, Grammar, trailing_fields};
use super::read::READ;
use super::records::{Touched, log_deadlines, log_deletion, log_state};
use super::write::{READ_AND_UPDATE, UPDATE};
use super::{HDEL, HSET};
use crate::catalog::{Args, Options, Tip};
use crate::commands::Command;
use crate::primitives::time::Millis;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event};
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
            "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds \
             | PXAT unix-time-milliseconds | KEEPTTL] \
             FIELDS numfields field value [field value ...]",
            "Sets fields together with their deadline, all or none.",
        ),
];

const HEXPIRE: Event = Event::hash("hexpire");
const HPERSIST: Event = Event::hash("hpersist");

/// The latest deadline that Redis takes for a field.
const MAX_DEADLINE: Millis = (1 << 46) - 1;
/// The latest deadline that a hash can store.
const MAX_STORED_DEADLINE: Millis = (1 << 48) - 1;

// What a reply says of each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_UNMET: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// The current time, and whether a log is being replayed. Both affect how a deadline is read.
#[derive(Clone, Copy)]
struct Clock {
    now: Millis,
    is_replaying: bool,
}

impl Clock {
    fn of(db: &Db) -> Self {
        Self {
            now: db.now(),
            is_replaying: db.is_replaying(),
        }
    }
}

/// How a command counts time.
#[derive(Clone, Copy)]
enum Scale {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl Scale {
    fn of_option(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    fn origin_and_unit(self, now: Millis) -> (Millis, Millis) {
        match self {
            Self::Seconds => (now, 1000),
            Self::Millis => (now, 1),
            Self::UnixSeconds => (0, 1000),
            Self::UnixMillis => (0, 1),
        }
    }

    fn deadline(self, time: i64, clock: Clock, command: &str) -> Result<Millis, Error> {
        let negative = Error::new("ERR invalid expire time, must be >= 0");
        let time = Millis::try_from(time).or(Err(negative))?;
        let (origin, unit) = self.origin_and_unit(clock.now);
        match time.saturating_mul(unit).saturating_add(origin) {
            deadline @ ..=MAX_DEADLINE => Ok(deadline),
            // Valkey and RESTORE accept later deadlines, so a log may hold them.
            deadline if clock.is_replaying => Ok(deadline.min(MAX_STORED_DEADLINE)),
            _ => Err(Error::invalid_expire_time(command)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    HasNone,
    HasOne,
    Later,
    Earlier,
}

impl Condition {
    /// Whether the condition allows the change. A field with no deadline counts as expiring last.
    fn allows(self, old: Option<Millis>, new: Millis) -> bool {
        match self {
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Earlier => old.is_none_or(|old| new < old),
        }
    }
}

/// What a command does to the deadline of each field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DeadlineChange {
    Keep,
    Persist,
    ExpireAt(Millis),
    Delete,
}

impl DeadlineChange {
    fn at(deadline: Millis, clock: Clock) -> Self {
        // When replaying, the field is kept, since a later record may remove the deadline.
        if deadline <= clock.now && !clock.is_replaying {
            Self::Delete
        } else {
            Self::ExpireAt(deadline)
        }
    }

    fn event(self) -> Event {
        match self {
            Self::Keep => Event::NONE,
            Self::Persist => HPERSIST,
            Self::ExpireAt(_) => HEXPIRE,
            Self::Delete => HDEL,
        }
    }

    /// Applies this to a field, and says whether it changed. A missing field never does.
    fn apply(self, hash: &mut Hash, field: &[u8]) -> bool {
        match self {
            Self::Keep => false,
            Self::Persist => hash.persist(field),
            Self::ExpireAt(deadline) => hash.set_deadline(field, deadline),
            Self::Delete => hash.remove(field),
        }
    }

    /// Logs the change to the fields that it touched.
    fn log(self, edit: &mut Edit<Hash>, touched: &Touched) {
        match self {
            Self::Keep => {}
            Self::Persist => log_state(edit, touched.fields()),
            Self::ExpireAt(_) => log_deadlines(edit, touched.fields()),
            Self::Delete => log_deletion(edit, touched.fields()),
        }
    }
}

/// The one option of HGETEX or HSETEX that is about time.
struct TimeOption {
    command: &'static str,
    /// The keyword that takes no time, and what it means.
    bare: (&'static str, DeadlineChange),
    clock: Clock,
    change: Option<DeadlineChange>,
}

impl TimeOption {
    /// Reads the option, if that is what the keyword begins.
    fn read(&mut self, keyword: &[u8], options: &mut Options) -> Result<bool, Error> {
        let (bare, bare_fate) = self.bare;
        let scale = Scale::of_option(keyword);
        if scale.is_none() && keyword != bare.as_bytes() {
            return Ok(false);
        }
        if self.change.is_some() {
            let text =
                format!("ERR Only one of EX, PX, EXAT, PXAT or {bare} arguments can be specified");
            return Err(text.into());
        }
        self.change = Some(match scale {
            None => bare_fate,
            Some(_) if options.remaining() == 0 => {
                return Err(Error::new("ERR missing expire time"));
            }
            Some(scale) => DeadlineChange::at(
                scale.deadline(options.int()?, self.clock, self.command)?,
                self.clock,
            ),
        });
        Ok(true)
    }
}

fn expire(db: &mut Db, args: Args, reply: Reply, command: &str, scale: Scale) -> Outcome {
    let clock = Clock::of(db);
    let mut edit = db.edit::<Hash>(args.key(1), HEXPIRE)?;
    let deadline = scale.deadline(args.int(2)?, clock, command)?;
    let mut conditions = SmallVec::<[Condition; 4]>::new();
    let list = FieldList::parse(&args, Grammar::Expire, |keyword, _| {
        let given = match keyword {
            b"NX" => Condition::HasNone,
            b"XX" => Condition::HasOne,
            b"GT" => Condition::Later,
            b"LT" => Condition::Earlier,
            _ => return Ok(false),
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
    let mut touched = Touched::new(&edit);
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
    change.log(&mut edit, &touched);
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
    let mut touched = Touched::new(&edit);
    for field in fields {
        if edit.exists() && touched.note(field, edit.attempt(|hash| hash.persist(field))) {
            out.int(CHANGED);
        } else {
            out.int(why_no_deadline(edit.get().and_then(|hash| hash.get(field))));
        }
    }
    DeadlineChange::Persist.log(&mut edit, &touched);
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
    let mut touched = Touched::new(&edit);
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
    change.log(&mut edit, &touched);
    values.done()
}

fn hsetex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut time = TimeOption {
        command: "hsetex",
        bare: ("KEEPTTL", DeadlineChange::Keep),
        clock: Clock::of(db),
        change: None,
    };
    let mut must_exist = None;
    let list = FieldList::parse(&args, Grammar::SetEx, |keyword, options| {
        if !matches!(keyword, b"FXX" | b"FNX") {
            return time.read(keyword, options);
        }
        if must_exist.replace(keyword == b"FXX").is_some() {
            return Err(Error::new(
                "ERR Only one of FXX or FNX arguments can be specified",
            ));
        }
        Ok(true)
    })?;

    let limits = db.limits();
    let mut edit = db.edit::<Hash>(args.key(1), HSET)?;
    let exists = |field| edit.get().is_some_and(|hash| hash.get(field).is_some());
    if let Some(wanted) = must_exist
        && list.pairs(&args).any(|(field, _)| exists(field) != wanted)
    {
        return reply.flag(false);
    }
    edit.add_event(time.change.map_or(Event::NONE, DeadlineChange::event));
    let change = time.change.unwrap_or(DeadlineChange::Persist);
    let mut touched = Touched::new(&edit);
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

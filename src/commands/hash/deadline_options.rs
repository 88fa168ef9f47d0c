//! The times and conditions that commands give for hash fields, and the change that each asks for.

use super::HDEL_EVENT;
use super::records::{ChangedFields, log_deadlines, log_deletion, log_values_and_deadlines};
use crate::catalog::Options;
use crate::primitives::time::Millis;
use crate::resp::Error;
use crate::store::keyspace::{Db, Edit, Event};
use crate::store::types::hash::Hash;

pub(super) const HEXPIRE: Event = Event::hash("hexpire");
pub(super) const HPERSIST: Event = Event::hash("hpersist");

/// The latest deadline that Redis takes for a field.
const MAX_DEADLINE: Millis = (1 << 46) - 1;
/// The latest deadline that a hash can store.
const MAX_STORED_DEADLINE: Millis = (1 << 48) - 1;

/// The current time, and whether a log is being replayed. Both affect how a deadline is read.
#[derive(Clone, Copy)]
pub(in crate::commands) struct Clock {
    pub now: Millis,
    /// Deadlines up to this have passed. It is the turn's time, which may be earlier than `now`.
    pub expired_by: Millis,
    pub is_replaying: bool,
}

impl Clock {
    pub fn of(db: &Db) -> Self {
        Self {
            now: db.now(),
            expired_by: db.expiry_clock(),
            is_replaying: db.is_replaying(),
        }
    }
}

/// How a command counts time.
#[derive(Clone, Copy)]
pub(in crate::commands) enum Scale {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl Scale {
    pub fn of_option(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    pub fn origin_and_unit(self, now: Millis) -> (Millis, Millis) {
        match self {
            Self::Seconds => (now, 1000),
            Self::Millis => (now, 1),
            Self::UnixSeconds => (0, 1000),
            Self::UnixMillis => (0, 1),
        }
    }

    pub fn deadline(self, time: i64, clock: Clock, command: &str) -> Result<Millis, Error> {
        let negative = Error::new("ERR invalid expire time, must be >= 0");
        let time = Millis::try_from(time).or(Err(negative))?;
        let (origin, unit) = self.origin_and_unit(clock.now);
        match time.saturating_mul(unit).saturating_add(origin) {
            deadline if time == 0 && !clock.is_replaying => Ok(deadline.min(clock.expired_by)),
            deadline @ ..=MAX_DEADLINE => Ok(deadline),
            // Valkey and RESTORE accept later deadlines, so a log may hold them.
            deadline if clock.is_replaying => Ok(deadline.min(MAX_STORED_DEADLINE)),
            _ => Err(Error::invalid_expire_time(command)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::commands) enum Condition {
    HasNone,
    HasOne,
    Later,
    Earlier,
}

impl Condition {
    pub fn of_option(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"NX" => Some(Self::HasNone),
            b"XX" => Some(Self::HasOne),
            b"GT" => Some(Self::Later),
            b"LT" => Some(Self::Earlier),
            _ => None,
        }
    }

    /// Whether the condition allows the change. A field with no deadline counts as expiring last.
    pub fn allows(self, old: Option<Millis>, new: Millis) -> bool {
        match self {
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Earlier => old.is_none_or(|old| new < old),
        }
    }
}

/// Whether HSETEX needs the key, and each of the fields, to exist or to be missing.
#[derive(Default)]
pub(super) struct Presence {
    key: Option<bool>,
    fields: Option<bool>,
}

impl Presence {
    /// Takes the keyword, if it is such a condition. NX and XX are Valkey's, which lets any option be repeated.
    pub fn read(&mut self, keyword: &[u8], clock: Clock) -> Result<bool, Error> {
        let must_exist = keyword.ends_with(b"XX");
        match keyword {
            b"NX" | b"XX" if self.key == Some(!must_exist) => return Err(Error::SYNTAX),
            b"NX" | b"XX" => self.key = Some(must_exist),
            b"FNX" | b"FXX" if self.fields.is_some() && !clock.is_replaying => {
                return Err(Error::new(
                    "ERR Only one of FXX or FNX arguments can be specified",
                ));
            }
            b"FNX" | b"FXX" => self.fields = Some(must_exist),
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub fn is_met<'a>(
        &self,
        hash: Option<&Hash>,
        mut fields: impl Iterator<Item = &'a [u8]>,
    ) -> bool {
        let exists = |field| hash.is_some_and(|hash| hash.get(field).is_some());
        self.key != Some(hash.is_none())
            && (self.fields).is_none_or(|wanted| fields.all(|field| exists(field) == wanted))
    }
}

/// What a command does to the deadline of each field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::commands) enum DeadlineChange {
    Keep,
    Persist,
    ExpireAt(Millis),
    Delete,
}

impl DeadlineChange {
    pub fn at(deadline: Millis, clock: Clock) -> Self {
        // When replaying, the field is kept, since a later record may remove the deadline.
        if deadline <= clock.expired_by && !clock.is_replaying {
            Self::Delete
        } else {
            Self::ExpireAt(deadline)
        }
    }

    pub fn event(self) -> Event {
        match self {
            Self::Keep => Event::NONE,
            Self::Persist => HPERSIST,
            Self::ExpireAt(_) => HEXPIRE,
            Self::Delete => HDEL_EVENT,
        }
    }

    /// Applies this to a field, and says whether it changed. A missing field never does.
    pub fn apply(self, hash: &mut Hash, field: &[u8]) -> bool {
        match self {
            Self::Keep => false,
            Self::Persist => hash.persist(field),
            Self::ExpireAt(deadline) => hash.set_deadline(field, deadline),
            Self::Delete => hash.remove(field),
        }
    }

    /// Logs the change to the fields that it touched, and names them in its event.
    pub fn report(self, edit: &mut Edit<Hash>, touched: &ChangedFields) {
        touched.name_in_events(edit);
        match self {
            Self::Keep => {}
            Self::Persist => log_values_and_deadlines(edit, touched.fields()),
            Self::ExpireAt(_) => log_deadlines(edit, touched.fields()),
            Self::Delete => log_deletion(edit, touched.fields()),
        }
    }
}

/// The one option of HGETEX or HSETEX that is about time.
pub(in crate::commands) struct TimeOption {
    pub command: &'static str,
    /// The keyword that takes no time, and what it means.
    pub bare: (&'static str, DeadlineChange),
    pub clock: Clock,
    pub change: Option<DeadlineChange>,
}

impl TimeOption {
    /// Reads the option, if that is what the keyword begins.
    pub fn read(&mut self, keyword: &[u8], options: &mut Options) -> Result<bool, Error> {
        let (bare, bare_change) = self.bare;
        let scale = Scale::of_option(keyword);
        if scale.is_none() && keyword != bare.as_bytes() {
            return Ok(false);
        }
        // Valkey lets the option be repeated, and logs it so. The last one counts.
        if self.change.is_some() && !self.clock.is_replaying {
            let text =
                format!("ERR Only one of EX, PX, EXAT, PXAT or {bare} arguments can be specified");
            return Err(text.into());
        }
        self.change = Some(match scale {
            None => bare_change,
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

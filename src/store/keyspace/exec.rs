//! The context of a running step: its time, and the work that its changes leave for after each command.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cooling::Decompressed;
use super::curve::Sample;
use super::effects::{Cause, Effects, Record};
use super::event::{Event, EventClass, Subkeys};
use super::eviction::{Eviction, Meter};
use super::key::{Address, DbIndex, Key, OwnedKey};
use super::long_strings::LongStrings;
use super::settings::{Expiry, Settings};
use super::tracking::PendingInvalidations;
use crate::primitives::time::Millis;
use crate::stats::AccessClock;

/// A keyspace event that is to be published.
pub struct Notice {
    pub event: Event,
    pub db: DbIndex,
    pub key: OwnedKey,
    /// Set for an event on a hash, while a subkey channel is chosen.
    pub subkeys: Option<Arc<Subkeys>>,
}

/// Which keys the server may remove by itself. An expired key that may not be removed is hidden instead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExpiryMode {
    All,
    OnlyEviction,
    Nothing,
}

pub struct ExecContext {
    /// The date of the turn, which follows the order of turns.
    pub now: Millis,
    /// The date at which the step is running, which is later than the turn's if the step has waited.
    pub(super) run_time: Millis,
    /// How far the server's clock is ahead of these dates.
    pub setback: Millis,
    /// The time that deadlines are compared with: now, or 0 while expiry is suspended.
    pub(super) expiry_clock: Millis,
    pub(super) eviction: Eviction,
    /// The reading of the access clock.
    pub(super) clock: u32,
    /// Set when a command has taken far more memory than the poster estimated from its size.
    pub(super) has_overshot: bool,
    /// Where records go, while there is a log.
    pub effects: Option<Effects>,
    /// Whether the running command has changed anything, and whether it has logged records of its own.
    pub(super) has_changed: bool,
    pub(super) has_logged: bool,
    /// The classes of event that are published.
    pub(super) announced: EventClass,
    pub notices: Vec<Notice>,
    /// The fields that the latest edit of a hash has named for its events.
    pub(super) subkeys: Option<Arc<Subkeys>>,
    /// Keys that have waiters and have changed, in the order of the changes.
    pub ready: VecDeque<(DbIndex, OwnedKey)>,
    pub(super) expires_in_background: bool,
    /// Whether the running command has been waiting, and so has run before.
    pub is_serving_waiter: bool,
    pub tracking: PendingInvalidations,
    pub is_in_script: bool,
    pub expiry_mode: ExpiryMode,
    /// No other server will learn of what clients write, so none will expire it here.
    pub keeps_writes_local: bool,
    pub long_strings: LongStrings,
    pub(super) decompressed: Decompressed,
    /// The curve follows the keys whose hashes have their low 32 bits below this.
    pub(super) sample_bound: u64,
    /// What has happened to those keys since the curve was last told.
    pub(super) samples: SmallVec<[Sample; 16]>,
}

impl ExecContext {
    pub(super) fn new(now: Millis, settings: &Settings) -> Self {
        Self {
            now,
            run_time: now,
            setback: 0,
            expiry_clock: match settings.expiry {
                Expiry::On => now,
                Expiry::Suspended => 0,
            },
            effects: None,
            eviction: settings.eviction,
            clock: AccessClock::default().read(now),
            has_overshot: false,
            has_changed: false,
            has_logged: false,
            announced: settings.events.published(),
            expires_in_background: settings.expires_in_background,
            notices: Vec::new(),
            subkeys: None,
            ready: VecDeque::new(),
            is_serving_waiter: false,
            tracking: PendingInvalidations::default(),
            is_in_script: false,
            expiry_mode: ExpiryMode::All,
            keeps_writes_local: false,
            long_strings: LongStrings::default(),
            decompressed: Decompressed::default(),
            sample_bound: 0,
            samples: SmallVec::new(),
        }
    }

    #[inline]
    pub(super) fn is_replaying(&self) -> bool {
        self.expiry_clock != self.now
    }

    #[inline(always)]
    pub(super) fn is_sampled(&self, key: Address) -> bool {
        Sample::is_within(key.hash(), self.sample_bound)
    }

    /// The turn's time by the server's clock.
    #[inline]
    pub(super) fn steady_now(&self) -> Millis {
        self.now + self.setback
    }

    #[inline]
    pub(super) fn log(&mut self, db: DbIndex, cause: Cause, write: impl FnOnce(&mut Record)) {
        if let Some(effects) = &mut self.effects {
            effects.push(db, cause, write);
            self.has_logged |= cause == Cause::Command;
        }
    }

    #[inline]
    pub fn meter(&self) -> Meter {
        Meter {
            clock: self.clock,
            now: self.steady_now(),
            eviction: self.eviction,
        }
    }

    #[inline]
    pub fn has_consequences(&self) -> bool {
        (self.notices.len() | self.ready.len() | self.tracking.invalidations.len()) != 0
            || self.has_overshot
    }

    #[inline]
    pub(super) fn announce(&mut self, event: Event, db: DbIndex, key: Key) {
        if self.announced.intersects(event.class) {
            let subkeys = self.subkeys.as_ref();
            self.notices.push(Notice {
                event,
                db,
                key: key.into(),
                subkeys: subkeys.filter(|_| event.class == EventClass::HASH).cloned(),
            });
        }
    }
}

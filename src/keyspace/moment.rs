//! The time at which steps run, and what their changes leave to be done after each command.

use std::collections::VecDeque;

use super::event::{Event, EventClass};
use super::key::{DbIndex, Key, OwnedKey};
use super::time::Millis;

/// A keyspace event that is to be published.
pub struct Notice {
    pub event: Event,
    pub db: DbIndex,
    pub key: OwnedKey,
}

pub struct Moment {
    pub now: Millis,
    /// The classes of event that are published.
    pub(super) announced: EventClass,
    pub notices: Vec<Notice>,
    /// Keys that have waiters and have changed, in the order of the changes.
    pub ready: VecDeque<(DbIndex, OwnedKey)>,
}

impl Moment {
    pub(super) fn new(now: Millis, chosen: EventClass) -> Self {
        Self {
            now,
            announced: chosen.published(),
            notices: Vec::new(),
            ready: VecDeque::new(),
        }
    }

    #[inline]
    pub fn has_consequences(&self) -> bool {
        !self.notices.is_empty() || !self.ready.is_empty()
    }

    #[inline]
    pub(super) fn announce(&mut self, event: Event, db: DbIndex, key: Key) {
        if self.announced.intersects(event.class) {
            self.notices.push(Notice {
                event,
                db,
                key: key.into(),
            });
        }
    }
}

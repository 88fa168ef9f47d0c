//! Lengthens lifetimes at random, so that keys that are written together do not expire together.

use super::{Db, Key};
use crate::primitives::glob;
use crate::primitives::time::Deadline;

pub const MAX_JITTER_PERCENT: u8 = 100;

impl Db<'_> {
    /// Applies `expire-jitter` to a deadline that was given as a TTL.
    #[inline]
    pub fn jittered(&mut self, key: Key, deadline: Deadline) -> Deadline {
        if self.settings().jitter.is_empty() {
            return deadline;
        }
        self.jittered_by_rule(key.name, deadline)
    }

    #[inline(never)]
    fn jittered_by_rule(&mut self, name: &[u8], deadline: Deadline) -> Deadline {
        let mut rules = self.settings().jitter.iter();
        match rules.find(|rule| glob::matches(&rule.pattern, name)) {
            Some(rule) if !self.is_replaying() => self.lengthened(deadline, rule.percent),
            _ => deadline,
        }
    }

    /// Adds up to `percent` of the time that is left.
    pub fn lengthened(&mut self, deadline: Deadline, percent: u8) -> Deadline {
        let lifetime = deadline.0.saturating_sub(self.now());
        let most = lifetime.saturating_mul(percent.into()) / 100;
        let later = deadline.0 + self.rng().u64(..=most);
        Deadline(later.min(i64::MAX.cast_unsigned()))
    }
}

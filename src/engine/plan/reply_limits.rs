//! How large each connection's replies in a turn may be.
//!
//! A reply that is refused has lost what its command read, and a later command may delete that. So only a
//! command that was sent by itself gets an error in place of its reply. A pipeline or a transaction whose
//! replies are too large ends its connection.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Plan, ReplyHandling};

pub struct ReplyLimit {
    /// The place after the connection's last step.
    pub(in crate::engine) end: u32,
    /// The most output that the client may have before it is dropped.
    pub(in crate::engine) most_output: usize,
    /// The steps are one command, with nothing pipelined around it.
    pub(in crate::engine) is_lone: bool,
    is_exceeded: AtomicBool,
}

impl Clone for ReplyLimit {
    fn clone(&self) -> Self {
        let is_exceeded = self.is_exceeded.load(Relaxed).into();
        Self {
            is_exceeded,
            ..*self
        }
    }
}

impl ReplyLimit {
    #[inline]
    pub fn new(most_output: usize, is_lone: bool) -> Self {
        Self {
            end: 0,
            most_output,
            is_lone,
            is_exceeded: AtomicBool::new(false),
        }
    }

    /// The client is to be dropped.
    pub(in crate::engine) fn mark_exceeded(&self) {
        self.is_exceeded.store(true, Relaxed);
    }
}

impl Plan {
    /// Sets the limit of the steps that have been added since the last call, and returns its place.
    #[inline]
    pub fn limit_replies(&mut self, limit: ReplyLimit) -> usize {
        let end = self.len() as u32;
        self.reply_limits.push(ReplyLimit { end, ..limit });
        self.reply_limits.len() - 1
    }

    #[inline]
    pub fn has_exceeded(&self, limit: usize) -> bool {
        self.reply_limits[limit].is_exceeded.load(Relaxed)
    }

    /// Drops the replies before this step that have not been merged. An excerpt of the turn has, or will have, those.
    #[inline]
    pub fn skip_to(&mut self, step: usize) {
        if self.merged < step {
            self.discard(self.merged..step);
        }
    }

    /// Drops all the replies of these steps.
    pub fn discard(&mut self, steps: Range<usize>) {
        let replying = self.sources[steps]
            .iter_mut()
            .filter(|source| source.handling != ReplyHandling::Nothing);
        replying.for_each(|source| source.handling = ReplyHandling::Discard);
    }
}

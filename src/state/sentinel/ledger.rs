//! Tracks which changes are on disk, and holds back the replies that depend on unsaved ones. So a vote is
//! durable before anybody learns of it.

use super::context::SentinelContext;
use super::{SentinelOutput, Ticket, Value};
use crate::primitives::time::Millis;

const RETRY_PERIOD: Millis = 1000;

/// The number of changes so far.
pub type Version = u64;

#[derive(Default)]
pub struct Ledger {
    current: Version,
    saved: Version,
    writing: Option<Version>,
    /// Set while the last write has failed.
    retry_at: Option<Millis>,
    held: Vec<(Version, Ticket, Value)>,
}

impl Ledger {
    pub fn note_change(&mut self) -> Version {
        self.current += 1;
        self.current
    }

    pub fn has_saved(&self, version: Version) -> bool {
        self.saved >= version
    }

    pub fn is_failing(&self) -> bool {
        self.retry_at.is_some()
    }

    /// Returns whether the state should be written now.
    pub fn begin_write(&mut self, now: Millis) -> bool {
        let may_try = !self.held.is_empty() || self.retry_at.is_none_or(|at| now >= at);
        let begins = self.current > self.saved && self.writing.is_none() && may_try;
        if begins {
            self.writing = Some(self.current);
        }
        begins
    }
}

impl SentinelContext {
    pub fn answer_once_saved(&mut self, ticket: Ticket, answer: Value) {
        let ledger = &mut self.ledger;
        match ledger.has_saved(ledger.current) {
            true => self.outputs.push(SentinelOutput::Answer(ticket, answer)),
            false => ledger.held.push((ledger.current, ticket, answer)),
        }
    }

    pub fn note_persisted(&mut self, is_done: bool) {
        let ledger = &mut self.ledger;
        let Some(written) = ledger.writing.take() else {
            return;
        };
        if is_done {
            ledger.saved = written;
        }
        ledger.retry_at = (!is_done).then_some(self.now + RETRY_PERIOD);
        for (_, ticket, answer) in ledger.held.extract_if(.., |held| held.0 <= written) {
            let answer = match is_done {
                true => answer,
                false => Value::error("ERR Failed to save config file. Check server logs."),
            };
            self.outputs.push(SentinelOutput::Answer(ticket, answer));
        }
    }
}

//! The latest commands that took long, had a large request or had a large reply.

use std::collections::VecDeque;

use super::Call;
use crate::config::{LogLimits, MonitoringSettings};
use crate::primitives::time::Millis;

#[derive(Clone, Copy)]
pub enum LogKind {
    Slow,
    LargeRequest,
    LargeReply,
}

impl LogKind {
    pub(super) fn limits(self, settings: &MonitoringSettings) -> LogLimits {
        match self {
            Self::Slow => settings.slow_log,
            Self::LargeRequest => settings.large_requests,
            Self::LargeReply => settings.large_replies,
        }
    }
}

/// What a log keeps of a command, besides what it measures.
pub struct LoggedCall {
    /// Unix time.
    pub seconds: u64,
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: Vec<u8>,
}

impl LoggedCall {
    pub(super) fn new(call: &Call, now: Millis, settings: &MonitoringSettings) -> Self {
        let most_words = settings.slowlog_entry_max_argc;
        let most_bytes = settings.slowlog_entry_max_string_len;
        let clip = |word: &[u8]| match word.split_at_checked(most_bytes) {
            Some((kept, rest @ [_, ..])) => {
                [kept, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => word.to_vec(),
        };
        let mut words: Vec<_> = call.shown_words().take(most_words).map(clip).collect();
        if call.args.len() > most_words {
            words[most_words - 1] =
                format!("... ({} more arguments)", call.args.len() - most_words + 1).into();
        }
        Self {
            seconds: now / 1000,
            words,
            address: call.client.endpoints.remote.to_string(),
            client_name: call.client.names().name.clone(),
        }
    }
}

pub struct LogEntry {
    pub id: u64,
    /// Microseconds in the slow log, and bytes in the others.
    pub amount: u64,
    pub call: LoggedCall,
}

#[derive(Default)]
pub struct CommandLog {
    /// The newest comes first.
    pub entries: VecDeque<LogEntry>,
    next_id: u64,
    pub totals: LogTotals,
}

/// Of all the commands that have been added since CONFIG RESETSTAT.
#[derive(Clone, Copy, Default)]
pub struct LogTotals {
    pub commands: u64,
    pub amount: u64,
    pub largest_amount: u64,
}

impl CommandLog {
    /// The number of entries that have ever been added.
    pub fn added(&self) -> u64 {
        self.next_id
    }

    pub(super) fn add(&mut self, call: LoggedCall, amount: u64, limits: LogLimits) {
        let id = self.next_id;
        self.entries.push_front(LogEntry { id, amount, call });
        self.next_id += 1;
        self.totals.commands += 1;
        self.totals.amount += amount;
        self.totals.largest_amount = self.totals.largest_amount.max(amount);
        self.entries.truncate(limits.max_len);
    }
}

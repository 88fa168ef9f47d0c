//! The latest commands that took long.

use std::collections::VecDeque;

use super::Call;
use crate::config::MonitoringSettings;
use crate::primitives::time::Millis;

pub struct SlowEntry {
    pub id: u64,
    /// Unix time.
    pub seconds: u64,
    pub micros: u64,
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: Vec<u8>,
}

#[derive(Default)]
pub struct SlowLog {
    /// The newest comes first.
    pub entries: VecDeque<SlowEntry>,
    next_id: u64,
    pub totals: SlowTotals,
}

/// Of all the commands that have been added since CONFIG RESETSTAT.
#[derive(Clone, Copy, Default)]
pub struct SlowTotals {
    pub commands: u64,
    pub micros: u64,
    pub longest_micros: u64,
}

impl SlowLog {
    /// The number of entries that have ever been added.
    pub fn added(&self) -> u64 {
        self.next_id
    }

    pub(super) fn add(&mut self, call: &Call, now: Millis, settings: &MonitoringSettings) {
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
        self.entries.push_front(SlowEntry {
            id: self.next_id,
            seconds: now / 1000,
            micros: call.nanos / 1000,
            words,
            address: call.client.endpoints.remote.to_string(),
            client_name: call.client.names().name.clone(),
        });
        self.next_id += 1;
        self.totals.commands += 1;
        self.totals.micros += call.nanos / 1000;
        self.totals.longest_micros = self.totals.longest_micros.max(call.nanos / 1000);
        self.entries.truncate(settings.slowlog_max_len);
    }
}

//! How changes to a stream are logged: in the commands that Valkey has too, with nothing left to
//! the clock or to where a server's nodes happen to end.

use smallvec::SmallVec;

use super::ids::Ids;
use crate::store::keyspace::{Edit, KeyLog, Record};
use crate::store::types::stream::{Cursor, Delivery, History, Stream, StreamId, settable};

/// What a consumer's command has done to its group.
#[derive(Default)]
pub struct Journal {
    pub is_new_consumer: bool,
    pub delivered: SmallVec<[(StreamId, Delivery); 4]>,
    /// Entries that were found to be gone, and so stopped being pending.
    pub dropped: Vec<StreamId>,
    pub moved_to: Option<Cursor>,
}

impl Journal {
    pub fn log(&self, key: &mut Edit<Stream>, (group, consumer): (&[u8], &[u8])) {
        let Some((stream, mut log)) = key.value_and_log() else {
            return;
        };
        if self.is_new_consumer && self.delivered.is_empty() {
            log.record("XGROUP CREATECONSUMER", |record| {
                record.words([group, consumer]);
            });
        }
        for run in self.delivered.chunk_by(|a, b| a.1 == b.1) {
            let Delivery { time, count, .. } = run[0].1;
            log.record("XCLAIM", |record| {
                record.words([group, consumer, b"0"]);
                record.words(run.iter().map(|(id, _)| id.text()));
                record.word("TIME").int(time).word("RETRYCOUNT").int(count);
                record.words(["FORCE", "JUSTID"]);
            });
        }
        log_acknowledgement(&mut log, group, &self.dropped);
        if let Some(cursor) = self.moved_to {
            log_cursor(&mut log, group, cursor, stream.log().history());
        }
    }
}

fn log_acknowledgement(log: &mut KeyLog, group: &[u8], ids: &[StreamId]) {
    if !ids.is_empty() {
        log.record("XACK", |record| {
            record.word(group).words(ids.iter().map(|id| id.text()));
        });
    }
}

pub fn log_cursor(log: &mut KeyLog, group: &[u8], cursor: Cursor, history: &History) {
    let set_added = |log: &mut KeyLog, added: u64| {
        log.record("XSETID", |record| {
            record.word(history.last_id.text());
            record.word("ENTRIESADDED").int(settable(added));
        });
    };
    // XSETID can leave a group with more read than was ever added, which SETID would cut down.
    let excess = cursor
        .entries_read
        .filter(|&read| read > history.entries_added);
    if let Some(read) = excess {
        set_added(log, read);
    }
    log.record("XGROUP SETID", |record| write_cursor(record, group, cursor));
    if excess.is_some() {
        set_added(log, history.entries_added);
    }
}

/// The arguments that XGROUP's CREATE and SETID share.
pub fn write_cursor(record: &mut Record, group: &[u8], cursor: Cursor) {
    record.word(group).word(cursor.last_id.text());
    if let Some(read) = cursor.entries_read {
        record.word("ENTRIESREAD").int(settable(read));
    }
}

/// Logs a trim from the front, as the length that it left.
pub fn log_length(key: &mut Edit<Stream>) {
    if let Some((stream, mut log)) = key.value_and_log() {
        log.record("XTRIM", |record| {
            _ = record.word("MAXLEN").int(stream.log().len())
        });
    }
}

/// Logs a deletion that has a policy on references as plain commands, since Valkey lacks such policies.
pub struct Removal {
    /// How many entries each group had pending before.
    pending: SmallVec<[usize; 8]>,
    /// The entries that may have stopped being pending in some group.
    released: Ids,
    deleted: Ids,
}

impl Removal {
    /// Gives nothing if there is no log.
    pub fn begin(key: &Edit<Stream>) -> Option<Self> {
        let groups = key.get().filter(|_| key.is_logging())?.groups();
        Some(Self {
            pending: groups.map(|(_, group)| group.pending_len()).collect(),
            released: Ids::new(),
            deleted: Ids::new(),
        })
    }

    /// Notes an entry that the policy was applied to, and whether XDEL must follow.
    pub fn note(&mut self, id: StreamId, is_deleted: bool) {
        self.released.push(id);
        self.deleted.extend(is_deleted.then_some(id));
    }

    /// Logs a trim that took the noted entries.
    pub fn log_trim(mut self, key: &mut Edit<Stream>) {
        let Some((stream, mut log)) = key.value_and_log() else {
            return;
        };
        let len = stream.log().len();
        let first = stream.log().first_id();
        self.deleted.extend(
            self.released
                .iter()
                .copied()
                .filter(|&id| len > 0 && id > first),
        );
        // Only ACKED skips entries. Unlike XDEL it leaves no trace in the stream's history, so it is logged for
        // Redis. Valkey refuses that record, and gets the same entries from the records after it.
        if !self.deleted.is_empty() {
            log.record("XTRIM", |record| {
                _ = record.word("MAXLEN").int(len).word("ACKED")
            });
        }
        self.log(key);
        log_length(key);
    }

    pub fn log(&self, key: &mut Edit<Stream>) {
        let Some((stream, mut log)) = key.value_and_log() else {
            return;
        };
        for ((name, group), &before) in stream.groups().zip(&self.pending) {
            if group.pending_len() < before {
                log_acknowledgement(&mut log, name, &self.released);
            }
        }
        log.batches("XDEL", &self.deleted, |record, id| {
            _ = record.word(id.text())
        });
    }
}

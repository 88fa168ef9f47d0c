//! The queue from the shards to the thread that writes a snapshot, and the limits on its size.

use std::sync::Arc;

use bytes::Bytes;
use crossbeam_channel::Sender;

use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Deadline;
use crate::state::{ServerStatus, StatusFlags};
use crate::store::keyspace::{
    DbIndex, Entry, FrozenString, Object, Recorder, RecorderState, SnapshotRecorder, Usage,
};
use crate::store::rdb::{MetadataFields, Needs, Writer};

pub const PIECE_BYTES: usize = 128 * 1024;
/// A piece is sent when less than this is left, so that the next entry seldom makes it grow.
const SPARE_BYTES: usize = 32 * 1024;
/// With this many pieces waiting, the shards stop walking.
const WAITING_PIECES: usize = 16;
/// Writers wait when twice `WAITING_PIECES` are queued, or 1/32 of the data's size if that is more.
const BUFFERED_SHARE: usize = 32;

pub enum Piece {
    /// Encoded entries, their number, and the RDB features that the shard's entries need so far. The bytes
    /// begin by selecting a database.
    Encoded(Vec<u8>, u64, Needs),
    Large {
        db: DbIndex,
        key: Vec<u8>,
        value: LargeValue,
        deadline: Option<Deadline>,
        usage: Usage,
    },
    /// A shard has finished.
    End,
}

/// A value that shares its memory with the keyspace, rather than being copied.
pub enum LargeValue {
    Object(Object),
    String(Arc<FrozenString>),
}

/// Counts the old parts of a frozen string as waiting pieces, until the string has been written.
struct SavedParts {
    feed: Arc<Feed>,
    pieces: usize,
}

impl SavedParts {
    fn set_bytes(&mut self, bytes: usize) {
        let pieces = bytes / PIECE_BYTES;
        let change = if pieces > self.pieces { 1 } else { -1 };
        (0..pieces.abs_diff(self.pieces)).for_each(|_| self.feed.count(change));
        self.pieces = pieces;
    }
}

impl Drop for SavedParts {
    fn drop(&mut self) {
        self.set_bytes(0);
    }
}

pub struct Feed {
    /// How many pieces are waiting, or `None` once the snapshot is over.
    waiting: Mutex<Option<usize>>,
    most_waiting: usize,
    status: ServerStatus,
}

impl Feed {
    pub(super) fn new(status: ServerStatus, data_bytes: usize) -> Self {
        Self {
            most_waiting: (data_bytes / BUFFERED_SHARE / PIECE_BYTES).max(2 * WAITING_PIECES),
            waiting: Mutex::new(Some(0)),
            status,
        }
    }

    /// Cancels the snapshot, if it has not ended.
    pub fn close(&self) {
        if lock(&self.waiting).take().is_some() {
            self.status.set(StatusFlags::CONGESTED, false);
        }
    }

    pub(super) fn state(&self) -> RecorderState {
        match *lock(&self.waiting) {
            Some(..WAITING_PIECES) => RecorderState::Ready,
            Some(_) => RecorderState::Full,
            None => RecorderState::Abandoned,
        }
    }

    /// Whether the queue is growing because writers keep adding the old values of keys.
    pub(super) fn is_behind(&self) -> bool {
        *lock(&self.waiting) > Some(WAITING_PIECES + WAITING_PIECES / 2)
    }

    pub(super) fn count(&self, change: isize) {
        if let Some(waiting) = &mut *lock(&self.waiting) {
            let before = std::mem::replace(waiting, waiting.saturating_add_signed(change));

            if before.max(*waiting) == self.most_waiting {
                self.status.set(StatusFlags::CONGESTED, change > 0);
            }
        }
    }
}

/// Encodes one shard's entries.
pub struct ShardRecorder {
    feed: Arc<Feed>,
    pieces: Sender<Piece>,
    writer: Writer,
    piece: Vec<u8>,
    /// The metadata of keys that have been recorded since the database was selected. It is written after them.
    metadata: MetadataFields,
    keys: u64,
    selected: Option<DbIndex>,
}

impl ShardRecorder {
    pub fn new(feed: Arc<Feed>, pieces: Sender<Piece>, writer: Writer) -> Self {
        Self {
            feed,
            pieces,
            writer,
            piece: Vec::new(),
            metadata: MetadataFields::default(),
            keys: 0,
            selected: None,
        }
    }

    fn send(&self, piece: Piece) {
        self.feed.count(1);
        // If the writing thread has gone, `appetite` reports that.
        _ = self.pieces.send(piece);
    }

    fn send_large(&mut self, db: DbIndex, entry: Entry, usage: Usage, value: LargeValue) {
        self.send(Piece::Large {
            db,
            key: entry.key().to_vec(),
            value,
            deadline: entry.deadline(),
            usage,
        });
        if entry.has_metadata() {
            self.select(db);
            self.finish_entry(entry);
        }
    }

    #[inline]
    fn select(&mut self, db: DbIndex) {
        if self.selected.replace(db) != Some(db) {
            if self.piece.is_empty() {
                self.piece.reserve(PIECE_BYTES);
            }
            self.write_metadata();
            self.writer.select(&mut self.piece, db);
        }
    }

    #[inline]
    fn finish_entry(&mut self, entry: Entry) {
        if entry.has_metadata() {
            self.metadata.push(entry.key(), &entry.metadata());
        }
        if self.piece.len() + self.metadata.bytes() + SPARE_BYTES > PIECE_BYTES {
            self.send_encoded();
        }
    }

    fn write_metadata(&mut self) {
        self.metadata.flush(&mut self.writer, &mut self.piece);
    }

    fn send_encoded(&mut self) {
        self.write_metadata();
        let piece = std::mem::take(&mut self.piece);
        let keys = std::mem::take(&mut self.keys);
        self.send(Piece::Encoded(piece, keys, self.writer.needs()));
        self.selected = None;
    }
}

impl SnapshotRecorder for ShardRecorder {
    fn record_frozen(
        &mut self,
        db: DbIndex,
        entry: Entry,
        usage: Usage,
        string: Bytes,
    ) -> Arc<FrozenString> {
        let feed = Arc::clone(&self.feed);
        let pieces = 0;
        let mut saved = SavedParts { feed, pieces };
        let note_saved = Box::new(move |bytes| saved.set_bytes(bytes));
        let frozen = Arc::new(FrozenString::new(string, note_saved));
        self.send_large(db, entry, usage, LargeValue::String(Arc::clone(&frozen)));
        frozen
    }
}

impl Recorder for ShardRecorder {
    fn record(&mut self, db: DbIndex, entry: Entry, usage: Usage) {
        self.select(db);
        let deadline = entry.deadline();
        let (writer, piece) = (&mut self.writer, &mut self.piece);
        entry.with_value(|value| writer.entry(piece, entry.key(), value, deadline, usage));
        self.keys += 1;
        self.finish_entry(entry);
    }

    fn reads_values(&self) -> bool {
        true
    }

    fn record_large(&mut self, db: DbIndex, entry: Entry, usage: Usage, value: Object) {
        self.send_large(db, entry, usage, LargeValue::Object(value));
    }

    fn as_snapshot(&mut self) -> Option<&mut dyn SnapshotRecorder> {
        Some(self)
    }

    fn state(&self) -> RecorderState {
        self.feed.state()
    }

    fn finish(mut self: Box<Self>) {
        self.send_encoded();
        self.send(Piece::End);
    }
}

//! Turns one shard's keys into the commands of a slot snapshot: SET for a plain string, and otherwise RESTORE.

use std::sync::Weak;

use crossbeam_channel::Sender;

use crate::primitives::time::Deadline;
use crate::resp::{Encoder, Protocol};
use crate::store::keyspace::{
    DbIndex, Entry, Metadata, Object, Recorder, RecorderState, Usage, Value,
};
use crate::store::rdb::{DumpPayload, Writer};

pub const PIECE_BYTES: usize = 128 * 1024;
/// With this many pieces waiting, the shards stop walking.
pub const WAITING_PIECES: usize = 32;

pub enum Piece {
    /// Commands, and the number of their keys.
    Commands(Vec<u8>, u64),
    /// A value that shares its memory with the keyspace, and has yet to be encoded.
    Large(Box<LargeKey>),
    /// A shard has finished.
    End,
}

pub struct LargeKey {
    name: Vec<u8>,
    value: Object,
    deadline: Option<Deadline>,
    metadata: Metadata,
}

impl LargeKey {
    pub fn encode(&self, writer: &mut Writer) -> Vec<u8> {
        let mut out = Vec::new();
        let key = (&self.name[..], self.deadline, &self.metadata);
        write_key(&mut out, writer, key, self.value.view());
        out
    }
}

pub struct CommandRecorder {
    pieces: Sender<Piece>,
    /// The snapshot is given up once this is gone.
    interest: Weak<()>,
    writer: Writer,
    piece: Vec<u8>,
    keys: u64,
}

impl CommandRecorder {
    pub fn new(pieces: Sender<Piece>, interest: Weak<()>, writer: Writer) -> Self {
        Self {
            pieces,
            interest,
            writer,
            piece: Vec::new(),
            keys: 0,
        }
    }

    fn send_commands(&mut self) {
        let (piece, keys) = (
            std::mem::take(&mut self.piece),
            std::mem::take(&mut self.keys),
        );
        // If the receiver has gone, `state` reports that.
        _ = self.pieces.send(Piece::Commands(piece, keys));
    }
}

impl Recorder for CommandRecorder {
    fn record(&mut self, _: DbIndex, entry: Entry, _: Usage) {
        if self.piece.is_empty() {
            self.piece.reserve(PIECE_BYTES + PIECE_BYTES / 8);
        }
        let metadata = entry.has_metadata().then(|| entry.metadata());
        let key = (entry.key(), entry.deadline(), &metadata.unwrap_or_default());
        entry.with_value(|value| write_key(&mut self.piece, &mut self.writer, key, value));
        self.keys += 1;
        if self.piece.len() >= PIECE_BYTES {
            self.send_commands();
        }
    }

    fn reads_values(&self) -> bool {
        true
    }

    fn record_large(&mut self, _: DbIndex, entry: Entry, _: Usage, value: Object) {
        _ = self.pieces.send(Piece::Large(Box::new(LargeKey {
            name: entry.key().to_vec(),
            value,
            deadline: entry.deadline(),
            metadata: entry.metadata(),
        })));
    }

    fn state(&self) -> RecorderState {
        match self.pieces.len() {
            _ if self.interest.strong_count() == 0 => RecorderState::Abandoned,
            ..WAITING_PIECES => RecorderState::Ready,
            _ => RecorderState::Full,
        }
    }

    fn finish(mut self: Box<Self>) {
        self.send_commands();
        _ = self.pieces.send(Piece::End);
    }
}

#[inline]
fn write_key(
    out: &mut Vec<u8>,
    writer: &mut Writer,
    (name, deadline, metadata): (&[u8], Option<Deadline>, &Metadata),
    value: Value,
) {
    let mut command = Encoder::new(out, Protocol::Resp2);
    match value {
        Value::String(string) if metadata.is_empty() => {
            command.array(if deadline.is_some() { 5 } else { 3 });
            command.bulk(b"SET");
            command.bulk(name);
            command.bulk(string);
            if let Some(deadline) = deadline {
                command.bulk(b"PXAT");
                command.bulk_int(deadline.0.max(1));
            }
        }
        _ => {
            command.array(5);
            command.bulk(b"RESTORE");
            command.bulk(name);
            command.bulk_int(deadline.map_or(0, |deadline| deadline.0.max(1)));
            command.bulk(&DumpPayload::write_with(writer, value, metadata));
            command.bulk(b"ABSTTL");
        }
    }
}

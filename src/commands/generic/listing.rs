//! KEYS. In a large database the shards walk their keys in the background, and the reply waits for them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::catalog::{Args, Categories, Flags, Tip};
use crate::commands::{Command, Handler};
use crate::primitives::glob;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply, SliceWriter};
use crate::store::keyspace::{Database, Db, Entry};

pub const COMMANDS: &[Command] = &[Command::new("keys", 2, Handler::Keyspace(keys))
    .flags(Flags::READONLY)
    .categories(Categories::DANGEROUS)
    .tips(&[Tip::RandomOrder, Tip::ToAllShards])
    .doc("pattern", "Lists every key that matches a pattern.")];

fn keys(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let pattern = args.get(1);
    let now = db.exec().now;
    let unserved = db.unserved().clone();
    let is_listed = move |entry: &Entry, pattern: &[u8]| {
        !entry.has_expired(now)
            && (pattern == b"*" || glob::matches(pattern, entry.key()))
            && !unserved.has_key(entry.key())
    };
    let mut out = reply.encoder();
    let (protocol, room) = (out.protocol(), out.room());
    let shared_pattern = Arc::<[u8]>::from(pattern);
    let total = Arc::new(AtomicUsize::new(0));
    let is_found = is_listed.clone();
    let visit = move |found: &mut FoundKeys, _, entry: Entry| {
        if !found.is_too_large && is_found(&entry, &shared_pattern) {
            found.add(entry.key(), protocol, &total, room);
        }
    };
    if let Some(walk) = db.begin_walk(Some(db.index()), visit) {
        return db.reply_in_slices(out, |out| async move {
            let found = walk.results(&out).await;
            FoundKeys::write_all(found, out).await;
        });
    }
    out.counted(Encoder::array, |items| {
        let entries = db.parts(db.index()).flat_map(Database::iter);
        entries
            .filter(|entry| is_listed(entry, pattern))
            .map(|entry| items.bulk(entry.key()))
            .count()
    });
    out.done()
}

/// The keys that one shard's walk has found, already encoded.
#[derive(Default)]
struct FoundKeys {
    count: usize,
    pieces: Vec<Vec<u8>>,
    is_too_large: bool,
}

impl FoundKeys {
    const PIECE_BYTES: usize = 64 * 1024;

    /// `total` counts the full pieces of all shards, which may come to `room` bytes.
    fn add(&mut self, key: &[u8], protocol: Protocol, total: &AtomicUsize, room: usize) {
        let last = self.pieces.last().map(Vec::len);
        if last.is_none_or(|bytes| bytes >= Self::PIECE_BYTES) {
            self.is_too_large = total.fetch_add(last.unwrap_or(0), Relaxed) > room;
            self.pieces.push(Vec::with_capacity(
                last.map_or(0, |_| Self::PIECE_BYTES + 256),
            ));
        }
        let piece = self.pieces.last_mut().expect("one was just added");
        Encoder::new(piece, protocol).bulk(key);
        self.count += 1;
    }

    async fn write_all(all: Vec<Self>, mut out: SliceWriter) {
        if all.iter().any(|found| found.is_too_large) {
            out.encoder().error(&Error::REPLY_TOO_LARGE);
            return out.finish();
        }
        out.encoder()
            .array(all.iter().map(|found| found.count).sum());
        let mut pieces: Vec<_> = all.into_iter().flat_map(|found| found.pieces).collect();
        let last = pieces.pop().unwrap_or_default();
        let mut left: usize = pieces.iter().map(Vec::len).sum();
        for piece in pieces {
            left -= piece.len();
            out.expect(left);
            out.write_encoded(piece.into()).await;
        }
        out.finish_with(last.into()).await;
    }
}

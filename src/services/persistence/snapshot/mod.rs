//! A snapshot: the state of all shards at one point in the order of turns, called its cut, written as one RDB.

mod feed;
mod survey;
mod transfer;

use std::sync::Arc;

use crossbeam_channel::Receiver;

pub use self::feed::Feed;
use self::feed::{LargeValue, PIECE_BYTES, Piece, ShardRecorder};
pub use self::survey::Survey;
pub use self::transfer::Transfer;
use crate::commands::REDIS_VERSION;
use crate::commands::extensions::search::{Definitions, INDEXES_FIELD};
use crate::config::KeyDelay;
use crate::primitives::threads;
use crate::state::StepContext;
use crate::state::persistence::SaveStatus;
use crate::state::persistence::files::{Error, Target};
use crate::state::replication::{INVALIDATED_FIELD, Mark};
use crate::store::keyspace::{Database, Db, Keyspace, RecorderState};
use crate::store::rdb::{Checksum, Needs, Output, Version, Writer};

/// Writing back as it goes keeps the last sync short, and the page cache from filling.
const WRITE_BACK_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Rdb,
    AofBase,
    /// An RDB in Valkey 9's own version.
    Valkey,
    /// For a tool that wants only the function libraries, or only the stream that follows.
    NoKeys {
        has_functions: bool,
    },
}

/// Dropping a snapshot cancels it.
pub struct Snapshot {
    pub feed: Arc<Feed>,
    /// The shards' count of changes at the cut.
    pub changes: u64,
    pub keys: u64,
    pieces: Receiver<Piece>,
    unfinished_shards: usize,
    /// What comes between the header and the entries.
    preamble: Vec<u8>,
    /// The databases' sizes. They are kept apart because they must come last in the preamble.
    sizes: Vec<u8>,
    writer: Writer,
    has_checksum: bool,
    purpose: Purpose,
    /// The RDB features that the entries so far need.
    needs: Needs,
    /// The RDB features that the receiving replicas can load. The snapshot is cancelled before an entry that
    /// needs more.
    allowed_needs: Option<Needs>,
    delay: KeyDelay,
}

impl Snapshot {
    /// Begins a snapshot of the current data. `db` holds all shards.
    pub fn cut(context: &StepContext, db: &mut Db, purpose: Purpose) -> Self {
        if let Purpose::NoKeys { .. } = purpose {
            return Self::of(context, &mut [], purpose);
        }
        let mut snapshot = Self::of(context, db.shards(), purpose);
        if let Some(definitions) = Definitions::of(db) {
            let field = definitions.to_field();
            (snapshot.writer).aux(&mut snapshot.preamble, INDEXES_FIELD, &field);
        }
        for index in db.filled() {
            let keys = db.parts(index).map(Database::keys).sum::<usize>() as u64;
            let expiring = db.parts(index).map(Database::expiring_keys).sum::<usize>() as u64;
            snapshot.keys += keys;
            snapshot.writer.select(&mut snapshot.sizes, index);
            snapshot.writer.sizes(&mut snapshot.sizes, keys, expiring);
        }
        snapshot
    }

    /// A snapshot of no keys, which may run beside another.
    pub fn empty(context: &StepContext) -> Self {
        let mut snapshot = Self::of(context, &mut [], Purpose::Rdb);
        snapshot.feed = Arc::new(Feed::new(Default::default(), 0));
        snapshot
    }

    fn of(context: &StepContext, shards: &mut [Box<Keyspace>], purpose: Purpose) -> Self {
        let server = context.server;
        let settings = &context.config.persistence;
        let feed = Arc::new(Feed::new(
            server.status.clone(),
            server.stats.used_memory() as usize,
        ));
        let (sender, pieces) = crossbeam_channel::unbounded();
        let new_writer = || {
            Writer::new(settings.rdbcompression)
                .under(&context.config.data.limits)
                .for_valkey(purpose == Purpose::Valkey)
        };
        for shard in shards.iter_mut() {
            let recorder = ShardRecorder::new(Arc::clone(&feed), sender.clone(), new_writer());
            shard.begin_capture(Box::new(recorder));
        }
        let mut writer = new_writer();
        let mut preamble = Vec::new();
        for (name, value) in [
            ("redis-ver", REDIS_VERSION.to_owned()),
            ("shardine-ver", env!("CARGO_PKG_VERSION").to_owned()),
            ("redis-bits", usize::BITS.to_string()),
            ("ctime", (context.date_micros() / 1_000_000).to_string()),
            ("used-mem", server.stats.used_memory().to_string()),
            (
                "aof-base",
                u8::from(purpose == Purpose::AofBase).to_string(),
            ),
        ] {
            writer.aux(&mut preamble, name, value.as_bytes());
        }
        if server.replication.has_invalidated() {
            writer.aux(&mut preamble, INVALIDATED_FIELD, b"1");
        }
        if !matches!(
            purpose,
            Purpose::NoKeys {
                has_functions: false
            }
        ) {
            for code in server.scripting.programs().libraries.sources() {
                writer.function(&mut preamble, code);
            }
        }
        Self {
            feed,
            changes: server.stats.changes(),
            keys: 0,
            pieces,
            unfinished_shards: shards.len(),
            preamble,
            sizes: Vec::new(),
            writer,
            has_checksum: settings.rdbchecksum,
            purpose,
            needs: Needs::NOTHING,
            allowed_needs: None,
            delay: settings.save_delay,
        }
    }

    /// Records the snapshot's replication ID and offset in the file.
    pub fn note_mark(&mut self, Mark { id, offset, db }: Mark) {
        for (name, value) in [
            ("repl-stream-db", db.index().to_string()),
            ("repl-id", id.to_string()),
            ("repl-offset", offset.to_string()),
        ] {
            self.writer.aux(&mut self.preamble, name, value.as_bytes());
        }
    }

    /// Writes and syncs the whole file, and returns its length.
    pub fn write(mut self, target: &Target, saves: &SaveStatus) -> Result<u64, Error> {
        let mut written_back = 0;
        let len = self.write_with(target, saves, |len| {
            if len >= written_back + WRITE_BACK_BYTES {
                written_back = len;
                target.write_back();
            }
        })?;
        target.sync().map(|()| len)
    }

    /// `grown` is called with the file's length after each write.
    fn write_with(
        &mut self,
        target: &Target,
        saves: &SaveStatus,
        mut grown: impl FnMut(u64),
    ) -> Result<u64, Error> {
        let mut len = Version::HEADER_LEN as u64;
        let checksum = self.encode(saves, &mut |bytes| {
            target.write(len, bytes)?;
            len += bytes.len() as u64;
            grown(len);
            Ok(())
        })?;
        let version = self.version();
        target.write(len, &self.trailer(&checksum, version))?;
        target.write(0, &version.header())?;
        Ok(len + size_of::<u64>() as u64)
    }

    fn version(&self) -> Version {
        match self.purpose {
            Purpose::Valkey => Version::VALKEY,
            _ => self.allowed_needs.unwrap_or(self.needs).version,
        }
    }

    fn trailer(&self, checksum: &Checksum, version: Version) -> [u8; 8] {
        let checksum = self.has_checksum.then(|| checksum.with_header(version));
        checksum.unwrap_or(0).to_le_bytes()
    }

    /// Passes `sink` everything between the header and the checksum, and returns the checksum of those bytes.
    fn encode(&mut self, saves: &SaveStatus, sink: Sink) -> Result<Checksum, Error> {
        self.preamble.append(&mut self.sizes);
        let mut out = Stream {
            sink,
            feed: &self.feed,
            buffer: std::mem::take(&mut self.preamble),
            checksum: Checksum::new(),
            outcome: Ok(()),
        };
        let mut note = |needs| {
            self.needs = self.needs.and(needs);
            let is_allowed = self
                .allowed_needs
                .is_none_or(|allowed_needs| allowed_needs.covers(needs));
            is_allowed.then_some(()).ok_or(Error::Cancelled)
        };
        let count_keys = |keys| {
            let before = saves.lock().snapshot_keys_written;
            let show = |done| saves.lock().snapshot_keys_written = before + done;
            let is_finished = self.delay.wait(keys, |done| {
                show(done);
                (self.feed.state() != RecorderState::Abandoned).then_some(self.delay)
            });
            show(keys);
            is_finished.then_some(()).ok_or(Error::Cancelled)
        };
        while self.unfinished_shards > 0 && out.outcome.is_ok() {
            match threads::receive(&self.pieces).ok_or(Error::Cancelled)? {
                Piece::Encoded(bytes, keys, needs) => {
                    note(needs)?;
                    out.flush();
                    count_keys(keys)?;
                    out.write(&bytes);
                }
                Piece::Large {
                    db,
                    key,
                    value,
                    deadline,
                    usage,
                } => {
                    let writer = &mut self.writer;
                    writer.select(&mut out.buffer, db);
                    match value {
                        LargeValue::Object(value) => {
                            note(writer.needs_of(value.view()))?;
                            writer.entry(&mut out, &key, value.view(), deadline, usage);
                        }
                        LargeValue::String(string) => {
                            writer.frozen_entry(&mut out, &key, &string, deadline, usage)
                        }
                    }
                    out.spill();
                    count_keys(1)?;
                }
                Piece::End => self.unfinished_shards -= 1,
            }
            self.feed.count(-1);
        }
        self.writer.end(&mut out.buffer);
        out.flush();
        out.outcome?;
        Ok(out.checksum)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.feed.close();
    }
}

type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

/// The snapshot's output after its header. After a failure, further bytes are discarded.
struct Stream<'a, 's> {
    sink: Sink<'s>,
    feed: &'a Feed,
    buffer: Vec<u8>,
    checksum: Checksum,
    outcome: Result<(), Error>,
}

impl Stream<'_, '_> {
    fn write(&mut self, bytes: &[u8]) {
        if bytes.is_empty() || self.outcome.is_err() {
            return;
        }
        self.outcome = match self.feed.state() {
            RecorderState::Abandoned => Err(Error::Cancelled),
            _ => (self.sink)(bytes),
        };
        self.checksum.update(bytes);
        // A worker may be waiting for this core.
        if !self.feed.is_behind() {
            std::thread::yield_now();
        }
    }

    fn flush(&mut self) {
        let buffer = std::mem::take(&mut self.buffer);
        self.write(&buffer);
        self.buffer = buffer;
        self.buffer.clear();
    }
}

impl Output for Stream<'_, '_> {
    #[inline]
    fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    #[inline]
    fn spill(&mut self) {
        if self.buffer.len() >= PIECE_BYTES / 2 {
            self.flush();
        }
    }
}

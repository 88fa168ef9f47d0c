//! Loading. The data is built in separate shards, which replace the server's in one step once all of it has
//! been read.

mod download;
mod entries;
mod replay;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;

pub use self::download::{Copying, Download};
use self::entries::{Destination, FileOrigin, load_entries};
pub use self::replay::Replayer;
use super::aof::{Extent, Scanner};
use crate::config::{Config, KeyDelay};
use crate::engine::{Engine, JobPoster, Lanes, Poster};
use crate::lua::{Clash, Libraries, Loading};
use crate::primitives::time::Millis;
use crate::state::clients::Endpoints;
use crate::state::persistence::files::{Error, SourceFile, attempt};
use crate::state::persistence::seal;
use crate::state::replication::Mark;
use crate::state::{Identity, ServerState, ServiceThread};
use crate::stats::ShardStats;
use crate::store::keyspace::{DbIndex, EventClass, Keyspace, Router, ShardId};
use crate::store::rdb::{Block, Blocks, Record, quoted};

/// Gets the offset that loading has reached, and returns whether to go on.
pub type Progress<'a> = &'a mut dyn FnMut(u64) -> bool;

/// Whether a file of the AOF begins with an RDB, rather than with commands.
pub fn begins_with_rdb(reader: &mut impl BufRead, path: &Path) -> Result<bool, Error> {
    let start = attempt("read", path, reader.fill_buf())?;
    Ok(start.starts_with(b"REDIS") || start.starts_with(b"VALKEY"))
}

fn key_delay(live: &Engine) -> KeyDelay {
    live.server.config.current().persistence.load_delay
}

/// The memory that the loaded data should fit in.
fn memory_limit(live: &Engine) -> u64 {
    let eviction = live.server.config.current().data.eviction;
    eviction.headroom(&live.server.stats).limit
}

/// Waits as `key-load-delay` says, which may change meanwhile. Returns false if `go_on` did.
fn delay(live: &Engine, keys: u64, mut go_on: impl FnMut(u64) -> bool) -> bool {
    key_delay(live).wait(keys, |done| go_on(done).then(|| key_delay(live)))
}

pub struct Loader {
    /// The server's configuration, without the limits that could refuse a command that once succeeded.
    config: Config,
    router: Router,
    clock: fn() -> u64,
    /// The running server, whose statistics convert `clock` to the date.
    live: Arc<Engine>,
    #[allow(clippy::vec_box, reason = "shards are boxed wherever they are held")]
    shards: Vec<Box<Keyspace>>,
    stats: Vec<Arc<ShardStats>>,
    libraries: Libraries,
    expired_keys: u64,
    origin: FileOrigin,
}

impl Loader {
    pub fn new(engine: &Arc<Engine>, clock: fn() -> u64) -> Self {
        let mut config = engine.server.config.current().for_replay();
        config.persistence.save.clear();
        config.replication = Default::default();
        config.data.eviction.maxmemory = 0;
        config.data.events = EventClass::empty();

        let router = engine.router.clone();
        // The loaded values must not be compressed with pieces of the data that they replace.
        let dictionaries = &engine.server.dictionaries;
        dictionaries.forget(|_| true);
        let stats: Vec<Arc<ShardStats>> = (0..config.shards).map(|_| Arc::default()).collect();
        let shard = |(id, stats)| {
            let shard = Keyspace::new(ShardId(id), router.clone(), Arc::clone(stats));
            Box::new(shard.sharing(dictionaries))
        };
        Self {
            shards: (0..).zip(&stats).map(shard).collect(),
            stats,
            config,
            router,
            clock,
            live: Arc::clone(engine),
            libraries: Libraries::default(),
            expired_keys: 0,
            origin: FileOrigin::default(),
        }
    }

    /// Expired keys are skipped, unless the RDB has a replication ID. Then replicas may need to be sent their
    /// deletion.
    pub fn load_rdb(&mut self, source: SourceFile, progress: Progress) -> Result<(), Error> {
        let now = self.live.server.stats.date_of((self.clock)() / 1000);
        self.load_entries(source.reader, &source.path, now, progress)
            .map(drop)
    }

    /// Loads a primary's snapshot. No key expires, because only the primary decides that.
    pub fn load_synced(
        &mut self,
        reader: impl Read,
        name: &Path,
        progress: Progress,
    ) -> Result<(), Error> {
        self.load_entries(reader, name, 0, progress).map(drop)
    }

    /// The replication ID and offset of the RDB, if it records them.
    pub fn mark(&self) -> Option<Mark> {
        let (id, offset) = self.origin.id.zip(self.origin.offset)?;
        Some(Mark {
            id,
            offset,
            db: self.origin.db,
        })
    }

    pub fn stream_db(&self) -> DbIndex {
        self.origin.db
    }

    pub fn keys(&self) -> u64 {
        let parts = self.shards.iter().flat_map(|shard| shard.filled());
        parts.map(|(_, part)| part.len() as u64).sum()
    }

    /// Loads one file of an AOF. No key expires, because a later command may remove its TTL. The caller must look
    /// at the extent, since the commands are loaded only as far as they can be parsed.
    pub fn load_aof(&mut self, source: SourceFile, progress: Progress) -> Result<Extent, Error> {
        let path = &source.path;
        let mut reader = BufReader::new(source.reader);
        if !begins_with_rdb(&mut reader, path)? {
            return self.replay(reader, path, 0, progress);
        }
        let blocks = self.load_entries(reader, path, 0, progress)?;
        // The RDB's replication offset does not cover the commands that follow it.
        self.origin = FileOrigin::default();
        let offset = blocks.offset();
        self.replay(blocks.into_rest(), path, offset, progress)
    }

    /// Swaps the loaded data with the server's. Returns the numbers of keys that were loaded and that had
    /// expired.
    pub fn install(&mut self, job_poster: &mut JobPoster) -> (u64, u64) {
        let keys = self.keys();
        self.exchange(job_poster);
        (keys, self.expired_keys)
    }

    fn exchange(&mut self, job_poster: &mut JobPoster) {
        let mut shards = std::mem::take(&mut self.shards);
        let mut libraries = std::mem::take(&mut self.libraries);
        (self.shards, self.libraries) = job_poster.run_job(|context, db| {
            db.exchange(&mut shards);
            (context.server.scripting).change_libraries(|own| std::mem::swap(own, &mut libraries));
            (shards, libraries)
        });
    }

    fn load_entries<R: Read>(
        &mut self,
        reader: R,
        path: &Path,
        expired_before: Millis,
        progress: Progress,
    ) -> Result<Blocks<R>, Error> {
        let in_file = |error| Error::in_rdb(path, error);
        let mut blocks = Blocks::new(reader).map_err(in_file)?;
        let destination = Destination {
            shards: &mut self.shards,
            router: &self.router,
            settings: &self.config.data,
            now: self.live.server.stats.date_of((self.clock)() / 1000),
            expired_before,
            memory_limit: memory_limit(&self.live),
            all_stats: &self.stats,
        };
        let threads = self.config.machine.cores;
        let live = &self.live;
        let mut is_stopped = false;
        let go_on = |block: &Block| {
            let mut keys = 0;
            if key_delay(live).is_set() {
                _ = block.for_each(|_, record| {
                    keys += u64::from(matches!(record, Record::Entry(_)));
                    Ok(())
                });
            }
            let len = block.bytes.len() as u64;
            is_stopped = !progress(block.offset)
                || !delay(live, keys, |done| {
                    progress(block.offset + len * done / keys)
                });
            !is_stopped
        };
        let loaded = load_entries(&mut blocks, destination, threads, go_on).map_err(in_file)?;
        if is_stopped {
            return Err(Error::Cancelled);
        }
        self.expired_keys += loaded.expired_keys;
        self.origin = loaded.origin;
        if self.origin.has_invalidated {
            self.live.server.replication.note_invalidation();
        }
        let loading = Loading {
            clash: Clash::Replace,
            memory_limit: self.config.scripting.memory_limit,
            command: None,
            is_restore: true,
        };
        if let Err(error) = self.libraries.load(&loaded.libraries, loading) {
            let cause = format!(
                "a function library does not load: {}",
                error.text().escape_ascii()
            );
            return Err(Error::damaged(path, blocks.offset(), cause));
        }
        self.check_databases(path, blocks.offset())?;
        progress(blocks.offset())
            .then_some(blocks)
            .ok_or(Error::Cancelled)
    }

    fn replay(
        &mut self,
        reader: impl Read,
        path: &Path,
        mut offset: u64,
        progress: Progress,
    ) -> Result<Extent, Error> {
        let mut config = self.config.clone();
        let mut reader = BufReader::new(reader);
        // If this read fails, the scanner tries it again and reports the error.
        config.data.replays_own_aof = reader.fill_buf().is_ok_and(seal::begins_file);
        let router = self.router.clone();
        let mut server = ServerState::new(config, Identity::default(), vec![Waker::noop().clone()]);
        server.dictionaries = Arc::clone(&self.live.server.dictionaries);
        let limit = memory_limit(&self.live);
        let engine = Arc::new(Engine::new(server, router));
        let mut job_poster =
            JobPoster::new(Arc::clone(&engine), ServiceThread::Control, self.clock);
        let client = engine
            .server
            .clients
            .admit(Endpoints::none(), usize::MAX, 0);
        let client = client.expect("there is no limit on clients");
        let mut replayer = Replayer::new(Poster::new(engine, 0), self.clock);
        self.exchange(&mut job_poster);
        let mut scanner = Scanner::new(reader, path, offset);
        let mut has_failed_command = false;
        let outcome = scanner.run(|batch| {
            if !delay(&self.live, batch.commands.len() as u64, |_| {
                progress(offset)
            }) {
                return Err(Error::Cancelled);
            }
            offset += batch.input.len() as u64;
            let outcome = replayer.run(&client, batch, Lanes::Joined);
            has_failed_command = outcome.is_err();
            outcome.map_err(|(offset, cause)| Error::damaged(path, offset, cause))?;
            job_poster.run_job(move |context, db| {
                db.shards()
                    .iter_mut()
                    .for_each(|shard| shard.finish_lazy_free());
                db.compress_loaded(limit, &context.server.stats.shards);
            });
            progress(offset).then_some(()).ok_or(Error::Cancelled)
        });
        let mut extent = scanner.extent();
        match outcome {
            Err(damage @ Error::Damaged { .. }) if !has_failed_command => {
                extent.damage = Some(damage)
            }
            outcome => outcome?,
        }
        self.exchange(&mut job_poster);
        self.check_databases(path, offset)?;
        Ok(extent)
    }

    /// Refuses keys in a database beyond `databases`, which no client could reach.
    fn check_databases(&self, path: &Path, offset: u64) -> Result<(), Error> {
        let data = &self.config.data;
        let (count, limit) = match data.is_clustered {
            true => (1, "a cluster node has only one".into()),
            false => (data.databases, format!("databases is {}", data.databases)),
        };
        let parts = self.shards.iter().flat_map(|shard| shard.filled());
        let beyond = parts.filter(|(db, _)| db.index() >= count);
        let Some((db, part)) = beyond.min_by_key(|&(db, _)| db) else {
            return Ok(());
        };
        let index = db.index();
        let key = part.iter().next().map(|entry| quoted(entry.key()));
        let key = key.unwrap_or_default();
        let cause = format!("it has keys in database {index}, but {limit}; one is {key}");
        Err(Error::damaged(path, offset, cause))
    }
}

//! One life of a server: the real workers, engine and control thread, on a disk that is slow and may fail.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use shardine::config::{Config, Setting};
use shardine::engine::Engine;
use shardine::services::control::ControlThread;
use shardine::services::trainer;
use support::{Value, encode_command, new_engine_with};

use super::coverage::Event;
use super::crew::Crew;
use super::fibers::{self, Machine, below, clock, one_in, pick, tick, wait_until};
use super::network::{End, Switchboard};
use super::platform::WakeFlag;
use super::record::Transcript;
use crate::faults::disk::{Crash, Image, MemoryDisk, Operation};

/// Every server has this name. Their ports tell them apart.
pub const HOST: &str = "host";
const RDB: &str = "/data/dump.rdb";
const RDB_DRAFT: &str = "/data/temp-dump.rdb";

pub fn configure(engine: &Engine, directives: &[(&str, &str)]) {
    let mut config = Config::clone(&engine.server.config.current());
    config.dir = "/data".into();
    // Which commands are slow depends on the real clock.
    config.monitoring.slow_log.threshold = -1;
    // A turn that is shown to the logs charges a new waiter with its time, which the recorder takes for its being served.
    config.monitoring.large_replies.threshold = -1;
    config.scripting.busy_reply_threshold = 0;
    for (name, value) in directives {
        Setting::find(name.as_bytes())
            .unwrap()
            .set(&mut config, value.as_bytes())
            .unwrap();
    }
    engine.server.reconfigure(config);
}

/// An RDB that was finished, and the ticks between which it was written.
#[derive(Debug, PartialEq)]
pub struct Saved {
    pub image: Image,
    pub from: u64,
    pub to: u64,
}

#[derive(Default)]
pub struct DiskNotes {
    pub fails_one_in: Option<u32>,
    pub has_failed: bool,
    pub saved: Vec<Saved>,
    drafted_at: u64,
}

impl DiskNotes {
    fn operate(&mut self, disk: &MemoryDisk, operation: Operation) -> io::Result<()> {
        let draft = Path::new(RDB_DRAFT);
        if operation == Operation::Create(draft) {
            self.drafted_at = tick();
        } else if operation == Operation::Rename(draft) {
            let bytes = disk.left_by(Crash::Kill, |_| 0).remove(draft).unwrap();
            self.saved.push(Saved {
                image: [(RDB.into(), bytes)].into(),
                from: self.drafted_at,
                to: tick(),
            });
        }
        let fails = self.fails_one_in.is_some_and(one_in);
        self.has_failed |= fails;
        if fails {
            Err(io::Error::other("an injected fault"))
        } else {
            Ok(())
        }
    }
}

/// What a server keeps from one life to the next.
#[derive(Clone)]
pub struct Site {
    pub port: u16,
    pub primary: Option<u16>,
    /// `appendfsync`, if it has an AOF.
    pub fsync: Option<&'static str>,
    /// `maxmemory-policy`, if it has a `maxmemory`.
    pub policy: Option<&'static str>,
    pub is_clustered: bool,
    pub machine: Rc<Machine>,
    pub network: Arc<Switchboard>,
}

pub struct Node {
    pub site: Site,
    pub crew: Rc<Crew>,
    pub disk: MemoryDisk,
    notes: Arc<Mutex<DiskNotes>>,
    /// `used_memory` before it loaded anything.
    pub empty_bytes: u64,
    pub started_at: u64,
    /// SHUTDOWN has been sent.
    pub may_stop: Cell<bool>,
    /// SHUTDOWN has been carried out.
    pub has_stopped: Rc<Cell<bool>>,
}

impl Node {
    /// Returns once it has loaded the files. Its shape and tuning are drawn anew.
    pub fn start(site: Site, image: &Image) -> Self {
        let shards = pick([1, 2, 2, 3, 3, 5, 64]);
        let wake_flags: Vec<Arc<WakeFlag>> =
            (0..=below(shards.min(4))).map(|_| Arc::default()).collect();
        let engine = new_engine_with(
            shards,
            wake_flags.iter().cloned().map(Into::into).collect(),
            fibers::rng().u64(..),
            |config| {
                config.cluster.is_enabled = site.is_clustered;
                config.data.is_clustered = site.is_clustered;
            },
        );
        configure(
            &engine,
            &[
                (
                    "replicaof",
                    &site
                        .primary
                        .map_or("no one".into(), |port| format!("{HOST} {port}")),
                ),
                (
                    "appendonly",
                    if site.fsync.is_some() { "yes" } else { "no" },
                ),
                ("appendfsync", site.fsync.unwrap_or("no")),
                ("auto-aof-rewrite-min-size", pick(["4kb", "64mb"])),
                ("save", pick(["1 1", "3600 1"])),
                ("stop-writes-on-bgsave-error", pick(["yes", "no"])),
                ("repl-diskless-sync", pick(["yes", "no"])),
                ("repl-diskless-sync-delay", "0"),
                (
                    "repl-diskless-load",
                    pick(["disabled", "swapdb", "flushdb"]),
                ),
                ("repl-ping-replica-period", "1"),
                ("repl-timeout", "2"),
                ("repl-backlog-size", pick(["16kb", "1mb"])),
                ("shutdown-timeout", pick(["0", "1"])),
                ("replica-announce-ip", HOST),
                ("replica-announce-port", &site.port.to_string()),
            ],
        );
        engine.server.edit_config(|config| {
            config.data.least_sliced = pick([1, 1000]);
            config.data.invalidation_slice = pick([1, 1, 20, 8192]);
        });
        if pick([false, true]) {
            let lifetime = pick(["1", "10", "86400"]);
            let settings = [
                ("compression", "always"),
                ("compression-dictionary-lifetime", lifetime),
            ];
            configure(&engine, &settings);
            (engine.server).edit_config(|config| config.data.compression.shortest_value = 1);
        }
        let empty_bytes = engine.server.stats.used_memory();
        if let Some(policy) = site.policy {
            let limit = (empty_bytes + pick([20_000, 300_000])).to_string();
            configure(
                &engine,
                &[("maxmemory-policy", policy), ("maxmemory", &limit)],
            );
        }
        let crew = Crew::start(Arc::clone(&engine), wake_flags, &site.machine);

        let shared = Arc::clone(&engine);
        fibers::spawn_on(&site.machine, || trainer::run(shared, clock));
        let shared = Arc::clone(&engine);
        fibers::spawn_on(&site.machine, move || watch_dictionaries(&shared));

        let notes = Arc::<Mutex<DiskNotes>>::default();
        let slowest = pick([1, 200, 5000]);
        let shared = Arc::clone(&notes);
        let watched = Arc::clone(&engine);
        let disk = MemoryDisk::new(image, move |disk, operation| {
            let is_snapshot = operation == Operation::Create(Path::new(RDB_DRAFT));
            Event::SnapshotInMidWalk.add(is_snapshot && is_in_mid_walk(&watched));
            fibers::sleep(below(slowest));
            shared.lock().unwrap().operate(disk, operation)
        });
        let mut control = ControlThread::new(engine, Arc::new(disk.clone()), clock);
        control.connect_over(site.network.clone());
        let [is_loaded, has_stopped] = [(); 2].map(|()| Rc::new(Cell::new(false)));
        let flags = (Rc::clone(&is_loaded), Rc::clone(&has_stopped));
        fibers::spawn_on(&site.machine, move || {
            control.load().expect("what a crash leaves should load");
            flags.0.set(true);
            control.run();
            flags.1.set(true);
        });
        wait_until("it has loaded", || is_loaded.get());
        site.network.listen(site.port, Arc::clone(&crew.port));
        Self {
            site,
            crew,
            disk,
            notes,
            empty_bytes,
            started_at: tick(),
            may_stop: Cell::new(false),
            has_stopped,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.crew.engine
    }

    pub fn has_whole_aof(&self) -> bool {
        self.engine().server.aof.is_synced_up_to(0)
    }

    pub fn disk_notes(&self) -> MutexGuard<'_, DiskNotes> {
        self.notes.lock().unwrap()
    }

    /// A connection that the model follows, and the number of its transcript.
    pub fn connect(&self) -> (End, usize) {
        let (own, theirs) = End::pair(usize::MAX);
        let index = self.crew.record.borrow().transcripts.len();
        self.crew
            .record
            .borrow_mut()
            .transcripts
            .push(Transcript::default());
        self.crew.unfinished.update(|count| count + 1);
        self.crew.port.connect(theirs, Some(index));
        (own, index)
    }

    /// Sends a command that the model need not know of, on a connection of its own.
    pub fn tell(&self, command: &[impl AsRef<[u8]>]) -> End {
        let (own, theirs) = End::pair(usize::MAX);
        let mut bytes = Vec::new();
        encode_command(&mut bytes, command);
        own.put(&bytes);
        self.crew.port.connect(theirs, None);
        own
    }

    /// Also waits a while for the reply, which a server that is stopping withholds.
    pub fn ask(&self, command: &[impl AsRef<[u8]>]) -> Option<Value> {
        self.ask_within(Duration::from_secs(5), command)
    }

    /// For a server that is not stopping, and so must reply.
    pub fn demand(&self, command: &[impl AsRef<[u8]>]) -> Value {
        let reply = self.ask_within(Duration::from_secs(60), command);
        let name = command[0].as_ref().escape_ascii();
        reply.unwrap_or_else(|| panic!("server {} never replied to {name}", self.site.port))
    }

    /// Sets `maxmemory` this far above what it uses now, or with none lifts the limit.
    pub fn limit_memory(&self, headroom: Option<i64>) {
        if self.site.policy.is_some() {
            let used = self.engine().server.stats.live_memory();
            let limit = headroom.map_or(0, |headroom| used.saturating_add_signed(headroom).max(1));
            let reply = self.demand(&["CONFIG", "SET", "maxmemory", &limit.to_string()]);
            assert_eq!(reply, Value::ok());
        }
    }

    fn ask_within(&self, timeout: Duration, command: &[impl AsRef<[u8]>]) -> Option<Value> {
        let end = self.tell(command);
        let mut bytes = Vec::new();
        loop {
            fibers::wait(timeout, || end.is_readable() || self.has_stopped.get());
            let piece = end.is_readable().then(|| end.take(usize::MAX));
            bytes.extend(piece.filter(|it| !it.is_empty())?);
            if let Ok(reply) = Value::read_from(&mut &bytes[..]) {
                return Some(reply);
            }
        }
    }

    /// Returns what is left on the disk.
    pub fn crash(&self, crash: Crash) -> Image {
        tracing::debug!("{crash:?} of machine {}", self.site.port);
        let image = self.disk.left_by(crash, |unsynced| below(unsynced + 1));
        self.site.network.stop_listening(self.site.port);
        self.crew.port.crash();
        wait_until("its turns have ended", || self.crew.unfinished.get() == 0);
        fibers::kill(&self.site.machine);
        let stats = &self.engine().server.stats;
        Event::Stall.add(stats.process.stalls.get() as usize);
        Event::ParallelScript
            .add(stats.of_workers(|worker| worker.parallel_scripts.get()) as usize);
        image
    }
}

/// Counts the times that the dictionaries change while a snapshot of compressed values is being written.
fn watch_dictionaries(engine: &Engine) {
    let server = &engine.server;
    loop {
        let version = server.dictionaries.version();
        fibers::wait(Duration::MAX, || server.dictionaries.version() != version);
        let is_trained = server.stats.dictionaries.count.get() > 0;
        let has_values = server.stats.compression_summary().compressed_values > 0;
        Event::DictionaryTrained.add(is_trained);
        Event::DictionaryChangedUnderSnapshot.add(has_values && server.saves.lock().is_saving());
    }
}

pub fn is_in_mid_walk(engine: &Engine) -> bool {
    (engine.server.stats).of_shards(|shard| shard.pending_invalidations.get()) > 0
}

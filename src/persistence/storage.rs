//! What commands and workers have of persistence: they ask the keeper for things, append to the
//! AOF, and learn what the disk keeps them from.

use std::path::PathBuf;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::aof::{Appender, LogNames, without_messages};
use super::files::Draft;
use super::load::Loader;
use super::status::Status;
use crate::clients::Promise;
use crate::config::Config;
use crate::keyspace::Sequence;
use crate::obstacles::{Obstacles, Signals};
use crate::replication::link::Tenure;
use crate::replication::{Awaited, Mark, ReplId};
use crate::resp::Error;
use crate::stats::Stats;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::threads;

const SAVE_FAILED: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. \
     Commands that may modify the data set are disabled, because this instance is configured to report \
     errors during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). \
     Please check the Redis logs for details about the RDB error.",
);

/// How to stop.
#[derive(Default)]
pub struct Stop {
    /// For the log.
    pub reason: &'static str,
    /// Unless this says otherwise, data is saved if there are `save` rules.
    pub saves: Option<bool>,
    /// Whether to stop even if that fails.
    pub is_forced: bool,
    /// It does not wait for replicas.
    pub is_now: bool,
    pub promise: Option<Promise>,
}

/// A new configuration, which needs ports opened or certificates read before it can take effect.
pub struct NetworkChange {
    pub before: Arc<Config>,
    pub after: Config,
    /// A directive of TLS that was set, if any was.
    pub reloader: Option<&'static str>,
}

/// A promise is missing where the command has been answered already, as in a transaction.
pub enum Request {
    /// Answered once the file is in place.
    Save(Promise),
    /// These two are answered once the cut is taken.
    BackgroundSave {
        may_wait: bool,
        promise: Option<Promise>,
    },
    Rewrite(Option<Promise>),
    /// Every key has gone, after this many changes, and the RDB is to say so.
    Flushed {
        changes: u64,
        promise: Option<Promise>,
    },
    /// The directives of persistence have changed from these.
    Reconfigure(Arc<Config>, Promise),
    ChangeNetwork(Box<NetworkChange>, Promise),
    /// CONFIG REWRITE.
    RewriteConfig(Option<Promise>),
    /// ACL SAVE and ACL LOAD, with the file.
    SaveUsers(PathBuf, Promise),
    LoadUsers(PathBuf, Promise),
    /// WAITAOF.
    AwaitSync {
        needs_local: bool,
        replicas: usize,
        awaited: Awaited,
    },
    Stop(Stop),
    /// SHUTDOWN ABORT.
    AbortStop(Promise),
    /// SYNC or PSYNC.
    Resync(Resync),
    /// The primary that the configuration names has changed.
    ChangeRole(Option<Promise>),
    /// From a replica's link.
    Install(Box<Install>),
    /// This is to be dropped where no client waits for that.
    Free(Box<dyn Send>),
    /// Only has the keeper look at the clock and the configuration.
    Attend,
    /// From the thread that wrote the snapshot with this number.
    Written(u64),
}

impl Request {
    /// A bit for each kind that no client waits for. One of a kind does the work of all that are waiting.
    fn unawaited_kind(&self) -> u8 {
        match self {
            Self::BackgroundSave { promise: None, .. } => 1,
            Self::Rewrite(None) => 1 << 1,
            Self::Flushed { promise: None, .. } => 1 << 2,
            Self::RewriteConfig(None) => 1 << 3,
            Self::ChangeRole(None) => 1 << 4,
            Self::Attend => 1 << 5,
            _ => 0,
        }
    }
}

pub struct Resync {
    pub promise: Promise,
    /// How much of which stream the replica has.
    pub from: Option<(ReplId, u64)>,
    /// Its old primary is asking this replica to take over.
    pub is_handover: bool,
}

/// Data that is to take the place of a replica's.
pub struct Install {
    pub loader: Loader,
    /// The primary's stream, and its number of keys if that is known.
    pub from: ReplId,
    pub keys: Option<u64>,
    /// With none, the loader is empty, and only makes room for the data that is to follow.
    pub mark: Option<Mark>,
    /// The same data in a synced file, with its length, if the replica keeps its data on disk.
    pub file: Option<(Draft, u64)>,
    pub tenure: Tenure,
    /// It gets the loader back, with the old data.
    pub reply: Sender<Loader>,
}

pub struct Storage {
    pub signals: Signals,
    pub(crate) appender: Appender,
    /// Set before anything is logged, and only if some command is logged under a new name.
    names: OnceLock<LogNames>,
    requests: Receiver<Request>,
    /// The kinds among them that no client waits for.
    unawaited: AtomicU8,
    sender: Sender<Request>,
    status: Mutex<Status>,
    /// `u64::MAX` unless the server is stopping.
    last_answered: AtomicU64,
}

impl Default for Storage {
    fn default() -> Self {
        // A client waits for each request that it makes outside a transaction.
        let (sender, requests) = crossbeam_channel::unbounded();
        let signals = Signals::default();
        Self {
            appender: Appender::new(signals.clone()),
            signals,
            names: OnceLock::new(),
            requests,
            unawaited: AtomicU8::new(0),
            sender,
            status: Mutex::default(),
            last_answered: u64::MAX.into(),
        }
    }
}

impl Storage {
    pub fn ask(&self, request: Request) {
        let kind = request.unawaited_kind();
        if self.unawaited.fetch_or(kind, AcqRel) & kind == 0 {
            self.sender
                .send(request)
                .expect("the receiver lives as long");
        }
    }

    /// For the keeper.
    pub(crate) fn next_request(&self, patience: Duration) -> Option<Request> {
        let request = threads::receive_within(&self.requests, patience).ok()?;
        self.unawaited.fetch_and(!request.unawaited_kind(), AcqRel);
        Some(request)
    }

    #[inline]
    pub fn obstacles(&self) -> Obstacles {
        self.signals.get()
    }

    /// Refuses if the disk has failed, and that is to stop writes.
    #[inline]
    pub fn check_sound(&self) -> Result<(), Error> {
        match self.obstacles() {
            obstacles if obstacles.contains(Obstacles::SAVE_FAILED) => Err(SAVE_FAILED),
            obstacles if obstacles.contains(Obstacles::LOG_FAILED) => {
                self.log_failure().map_or(Ok(()), |cause| {
                    Err(format!("MISCONF Errors writing to the AOF file: {cause}").into())
                })
            }
            _ => Ok(()),
        }
    }

    /// Likewise, for whatever stops writes.
    #[inline]
    pub fn check_writable(&self) -> Result<(), Error> {
        self.check_sound()?;
        match self.obstacles() {
            obstacles if obstacles.contains(Obstacles::FEW_REPLICAS) => {
                Err(Error::new("NOREPLICAS Not enough good replicas to write."))
            }
            obstacles if obstacles.contains(Obstacles::READ_ONLY) => Err(Error::new(
                "READONLY You can't write against a read only replica.",
            )),
            _ => Ok(()),
        }
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub fn unsaved_changes(&self, stats: &Stats) -> u64 {
        let saved = self.status().saved_changes;
        stats.changes().saturating_sub(saved)
    }

    /// Writes the log's next records, and syncs them if the policy is `always`. A failure raises
    /// [`Obstacles::LOG_FAILED`].
    pub fn append(&self, records: &[u8], has_messages: bool) {
        let Some(names) = self.names.get() else {
            return self.appender.append(records, has_messages);
        };
        // Messages are known by their real names, so they are taken out first.
        let kept = has_messages.then(|| without_messages(records));
        let records = names.apply(kept.as_deref().unwrap_or(records));
        self.appender.append(&records, false);
    }

    pub(crate) fn use_names(&self, names: LogNames) {
        if !names.is_empty() {
            self.names.get_or_init(|| names);
        }
    }

    /// How many bytes have been, since the start.
    pub fn appended(&self) -> u64 {
        self.appender.appended()
    }

    pub fn is_synced_up_to(&self, appended: u64) -> bool {
        self.appender.is_synced_up_to(appended)
    }

    /// For a server that is stopping without the keeper.
    pub fn sync_log(&self) {
        if let Err(error) = self.appender.sync() {
            tracing::warn!("Stopping although data may be lost: {error}");
        }
    }

    #[inline]
    pub fn syncs_always(&self) -> bool {
        self.appender.syncs_always()
    }

    pub fn log_failure(&self) -> Option<String> {
        self.appender.failure()
    }

    pub fn aof_bytes(&self) -> u64 {
        self.appender.size.get()
    }

    /// While the server is stopping, the last turn whose replies may be sent.
    #[inline]
    pub fn last_answered(&self) -> Option<Sequence> {
        Some(Sequence(self.last_answered.load(Acquire))).filter(|last| last.0 != u64::MAX)
    }

    pub(crate) fn answer_up_to(&self, last: Option<Sequence>) {
        self.last_answered
            .store(last.map_or(u64::MAX, |last| last.0), Release);
    }
}

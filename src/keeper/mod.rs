//! The thread that does what no shard may wait for. It loads the files, takes every snapshot's cut, syncs
//! the AOF, changes the role in replication, and decides when the server may stop. One snapshot runs at
//! a time, written by a thread of its own.

mod config_file;
mod feeding;
mod installing;
mod logging;
mod reconfiguring;
mod rewriting;
mod role;
mod saving;
mod start;
mod stop;

use std::sync::Arc;

use std::time::Duration;

use self::logging::SyncWaiter;
use self::reconfiguring::Binder;
use self::rewriting::Rewrite;
use self::saving::Save;
use self::stop::Stopping;
use crate::clients::Promise;
use crate::config::Config;
use crate::dial::{Network, SystemNetwork};
use crate::engine::{Engine, Guest, Poster, Visitor};
use crate::keyspace::Millis;
use crate::obstacles::Obstacles;
use crate::persistence::aof::{Folder, LogNames, Tombstone};
use crate::persistence::files::{Draft, Error, Files, Lock};
use crate::persistence::snapshot::{Feed, Snapshot, Survey};
use crate::persistence::{Disk, Replayer, Request, Storage};
use crate::replication::Replication;
use crate::replication::link::{Gate, Tenure};
use crate::resp::{Outcome, Reply};
use crate::threads::{self, Pending};

/// How often it looks for work that nobody has asked for.
const PERIOD: Millis = 100;

/// A snapshot's synced file, and its length.
type Written = Result<(Draft, u64), Error>;

enum Task {
    Save(Save),
    Rewrite(Rewrite),
    /// To replicas.
    Transfer,
}

/// A snapshot that is being written.
struct Job {
    task: Task,
    feed: Arc<Feed>,

    /// A transfer leaves no file.
    writer: Pending<Option<Written>>,
}

pub struct Keeper {
    engine: Arc<Engine>,
    visitor: Visitor,
    binder: Binder,
    files: Files,
    network: Arc<dyn Network>,
    clock: fn() -> u64,
    config: Arc<Config>,
    job: Option<Job>,
    jobs_begun: u64,
    /// Held while there are `save` rules, and during a save.
    rdb_lock: Option<Lock>,
    /// Clients whose SAVE waits for another snapshot to end.
    savers: Vec<Promise>,
    /// Held while the AOF is on, and during a rewrite.
    folder: Option<Folder>,
    is_logging: bool,
    /// For an AOF that has been turned off. The next save sets it.
    tombstone: Option<Tombstone>,
    /// BGREWRITEAOF waits for another snapshot to end.
    is_rewrite_asked: bool,
    synced_at: Millis,
    sync_waiters: Vec<SyncWaiter>,

    gate: Gate,
    /// That of the last link to a primary.
    tenure: Tenure,
    has_link_thread: bool,
    /// Of the data, for the replicas that wait for a snapshot.
    survey: Option<Survey>,
    next_survey_at: Millis,
    /// A stop that waits for replicas to catch up.
    stopping: Option<Stopping>,
    /// When there last was a replica.
    accompanied_at: Millis,
}

impl Keeper {
    /// Clients get `-LOADING` from here until [`Self::load`] has succeeded. `clock` gives
    /// microseconds since the Unix epoch.
    pub fn new(engine: Arc<Engine>, disk: Arc<dyn Disk>, clock: fn() -> u64) -> Self {
        let (storage, config) = (&engine.admin.storage, engine.admin.config.current());
        storage.signals.set(Obstacles::LOADING, true);
        storage.use_names(LogNames::new(&config.renames));
        Self {
            visitor: Visitor::new(Arc::clone(&engine), Guest::Keeper, clock),
            gate: Arc::new(
                Replayer::new(Poster::for_guest(Arc::clone(&engine), Guest::Link), clock).into(),
            ),

            tenure: Tenure::default(),
            has_link_thread: false,
            survey: None,
            next_survey_at: 0,
            stopping: None,
            accompanied_at: 0,
            binder: Box::new(|_, _| None),
            files: Files(disk),
            network: Arc::new(SystemNetwork),
            clock,
            config,
            engine,
            job: None,
            jobs_begun: 0,
            rdb_lock: None,
            savers: Vec::new(),
            folder: None,
            is_logging: false,
            tombstone: None,
            is_rewrite_asked: false,
            synced_at: 0,
            sync_waiters: Vec::new(),
        }
    }

    /// A replica then reaches its primary over this, and not over the machine's sockets.
    pub fn connect_over(&mut self, network: Arc<dyn Network>) {
        self.network = network;
    }

    /// Returns once the server may stop. No more replies are sent then.
    pub fn run(mut self) {
        self.attend_to_role();
        loop {
            // A stop goes ahead as soon as the replicas have caught up.
            let period = if self.stopping.is_some() { 1 } else { PERIOD };
            let pause = self.next_timeout().saturating_sub(self.now()).min(period);
            let request = self.storage().next_request(Duration::from_millis(pause));
            self.config = self.engine.admin.config.current();
            match request {
                Some(Request::Save(promise)) => self.save(promise),
                Some(Request::BackgroundSave { may_wait, promise }) => {
                    self.background_save(may_wait, promise)
                }
                Some(Request::Rewrite(promise)) => self.background_rewrite(promise),
                Some(Request::Flushed { changes, promise }) => self.save_nothing(changes, promise),
                Some(Request::Reconfigure(before, promise)) => self.reconfigure(before, promise),
                Some(Request::ChangeNetwork(change, promise)) => {
                    self.change_network(*change, promise)
                }
                Some(Request::RewriteConfig(promise)) => {
                    config_file::rewrite(&self.engine.admin, promise)
                }
                Some(Request::SaveUsers(path, promise)) => {
                    config_file::save_users(&self.engine.admin, &path, promise)
                }
                Some(Request::LoadUsers(path, promise)) => self.load_users(&path, promise),
                Some(Request::AwaitSync {
                    needs_local,
                    replicas,
                    awaited,
                }) => self.await_sync(needs_local, replicas, awaited),
                Some(Request::Stop(stop)) => self.begin_stop(stop),
                Some(Request::AbortStop(promise)) => self.abort_stop(promise),
                Some(Request::Written(number)) if number == self.jobs_begun => {
                    _ = self.finish_job()
                }
                Some(Request::Resync(resync)) => self.resync(resync),
                Some(Request::ChangeRole(promise)) => {
                    self.attend_to_role();
                    self.answer(promise, |reply| reply.ok());
                }
                Some(Request::Install(install)) => self.install(*install),
                Some(Request::Free(garbage)) => drop(garbage),
                Some(Request::Written(_) | Request::Attend) | None => {}
            }
            if self.attend_to_stop() {
                return;
            }
            self.attend();
        }
    }

    /// Does whatever the configuration and the time call for.
    fn attend(&mut self) {
        self.attend_to_role();
        self.attend_to_replicas();
        self.attend_to_log();
        // A replica that has made room for a full sync has nothing to write.
        let has_data = !self.storage().obstacles().contains(Obstacles::LOADING);
        if has_data && self.job.is_none() && self.is_save_due() {
            _ = self.begin_save();
        }
        if has_data && self.job.is_none() && self.is_rewrite_due() {
            _ = self.begin_rewrite();
        }
        self.show_schedule();
        self.attend_to_rdb();
        self.choose_sync_policy();
    }

    /// If no thread can be started, the keeper writes the file itself, so that data can always be saved.
    fn begin_job(&mut self, task: Task, snapshot: Snapshot, draft: Draft) {
        let feed = Arc::clone(&snapshot.feed);
        let write = self.number_job(snapshot, |snapshot, storage| {
            let written = snapshot.write(&draft.target, storage);
            Some(written.map(|len| (draft, len)))
        });
        let writer = threads::spawn_or_run("snapshot", write);
        self.job = Some(Job { task, feed, writer });
    }

    /// Gives the work of a job's thread: it runs `write`, and then tells the keeper that it has ended.
    fn number_job<W>(
        &mut self,
        snapshot: Snapshot,
        write: W,
    ) -> impl FnOnce() -> Option<Written> + Send + use<W>
    where
        W: FnOnce(Snapshot, &Storage) -> Option<Written> + Send + 'static,
    {
        self.jobs_begun += 1;
        self.storage().status().snapshot_keys = snapshot.keys;
        let (engine, number) = (Arc::clone(&self.engine), self.jobs_begun);
        move || {
            let storage = &engine.admin.storage;
            let written = write(snapshot, storage);
            storage.ask(Request::Written(number));
            written
        }
    }

    /// Waits for the running snapshot, if there is one, and puts its file in place.
    fn finish_job(&mut self) -> Result<(), Error> {
        match self.join_job() {
            Some((Task::Save(save), written)) => self.finish_save(save, written),
            Some((Task::Rewrite(rewrite), written)) => self.finish_rewrite(rewrite, written),
            Some((Task::Transfer, _)) | None => Ok(()),
        }
    }

    /// Clients that wait for a cancelled save wait for the next.
    fn cancel_job(&mut self) {
        self.job.iter().for_each(|job| job.feed.close());
        match self.join_job() {
            Some((Task::Save(save), _)) => {
                self.savers.extend(save.savers);
                self.storage().status().saves.end(self.now());
            }
            Some((Task::Rewrite(rewrite), _)) => {
                _ = self.finish_rewrite(rewrite, Err(Error::Cancelled))
            }
            Some((Task::Transfer, _)) | None => {}
        }
    }

    fn join_job(&mut self) -> Option<(Task, Written)> {
        let job = self.job.take()?;
        let written = job.writer.wait();
        let mut status = self.storage().status();
        (status.snapshot_keys, status.snapshot_keys_written) = (0, 0);
        Some((job.task, written?))
    }

    fn task(&self) -> Option<&Task> {
        self.job.as_ref().map(|job| &job.task)
    }

    fn answer(&self, promise: Option<Promise>, handler: impl FnOnce(Reply) -> Outcome) {
        if let Some(promise) = promise {
            promise.keep(&self.engine.admin.clients, handler);
        }
    }

    fn replication(&self) -> &Replication {
        &self.engine.admin.replication
    }

    fn storage(&self) -> &Storage {
        &self.engine.admin.storage
    }

    fn now(&self) -> Millis {
        (self.clock)() / 1000
    }
}

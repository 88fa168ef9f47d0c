//! The control thread, which does the work that no shard may wait for. It loads the files, starts every
//! snapshot, syncs the AOF, changes the replication role, and decides when the server may stop. One snapshot
//! runs at a time, and a separate thread writes it.

mod config_file;
mod feeding;
mod installing;
mod logging;
mod reconfiguring;
mod reloading;
mod resync;
mod rewriting;
mod role;
mod saving;
mod start;
mod stop;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use self::logging::SyncWaiter;
use self::reconfiguring::Binder;
use self::rewriting::Rewrite;
use self::saving::Save;
use self::stop::Stopping;
use super::dial::{Network, SystemNetwork};
use super::link::{ApplyLock, Install, LinkLifetime};
use super::persistence::Replayer;
use super::persistence::aof::{Folder, Tombstone};
use super::persistence::snapshot::{Feed, Snapshot, Survey};
use crate::config::Config;
use crate::engine::{Engine, JobPoster, Poster};
use crate::primitives::threads::{self, PendingResult};
use crate::primitives::time::Millis;
use crate::resp::{Outcome, Reply};
use crate::state::clients::DeferredReply;
use crate::state::control::ControlRequest;
use crate::state::persistence::files::{Draft, Error, Files, Lock};
use crate::state::persistence::{Disk, SaveStatus};
use crate::state::replication::Replication;
use crate::state::{ServerState, ServiceThread, StatusFlags};

/// How often the control thread checks for periodic work, such as a due save.
const PERIOD: Millis = 100;

/// A snapshot's synced file, and its length.
type Written = Result<(Draft, u64), Error>;

enum Task {
    Save(Save),
    Rewrite(Rewrite),
    /// A snapshot that is sent to replicas.
    Transfer,
}

/// A snapshot that is being written.
struct Job {
    task: Task,
    feed: Arc<Feed>,

    /// The result is `None` for a transfer, which leaves no file.
    writer: PendingResult<Option<Written>>,
}

pub struct ControlThread {
    engine: Arc<Engine>,
    job_poster: JobPoster,
    binder: Binder,
    files: Files,
    network: Arc<dyn Network>,
    clock: fn() -> u64,
    config: Arc<Config>,
    job: Option<Job>,
    jobs_begun: u64,
    /// The RDB's path and its lock, which is held while there are `save` rules, and during a save.
    rdb_lock: Option<(PathBuf, Lock)>,
    /// Clients whose SAVE waits for another snapshot to end.
    savers: Vec<DeferredReply>,
    /// The AOF's folder. It is open and locked while the AOF is on, and during a rewrite.
    folder: Option<Folder>,
    is_aof_on: bool,
    /// Present after the AOF has been turned off. The next save writes it, to mark the AOF as older than the
    /// RDB.
    tombstone: Option<Tombstone>,
    /// Whether a BGREWRITEAOF is waiting for another snapshot to end.
    is_rewrite_asked: bool,
    synced_at: Millis,
    sync_waiters: Vec<SyncWaiter>,

    apply_lock: ApplyLock,
    installs: (Sender<Install>, Receiver<Install>),
    /// Ends the most recent link to a primary.
    lifetime: LinkLifetime,
    has_link_thread: bool,
    /// The unfinished survey of the data, while replicas wait for a snapshot.
    survey: Option<Survey>,
    next_survey_at: Millis,
    /// A stop that waits for replicas to catch up.
    stopping: Option<Stopping>,
    /// When the server last had a replica.
    had_replica_at: Millis,
    certificates_checked_at: Millis,
}

impl ControlThread {
    /// Clients get `-LOADING` from here until [`Self::load`] has succeeded. `clock` gives
    /// microseconds since the Unix epoch.
    pub fn new(engine: Arc<Engine>, disk: Arc<dyn Disk>, clock: fn() -> u64) -> Self {
        let config = engine.server.config.current();
        engine.server.status.set(StatusFlags::LOADING, true);
        Self {
            job_poster: JobPoster::new(Arc::clone(&engine), ServiceThread::Control, clock),
            apply_lock: Arc::new(
                Replayer::new(
                    Poster::for_service(Arc::clone(&engine), ServiceThread::Link),
                    clock,
                )
                .into(),
            ),

            installs: crossbeam_channel::unbounded(),
            lifetime: LinkLifetime::default(),
            has_link_thread: false,
            survey: None,
            next_survey_at: 0,
            stopping: None,
            had_replica_at: 0,
            certificates_checked_at: 0,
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
            is_aof_on: false,
            tombstone: None,
            is_rewrite_asked: false,
            synced_at: 0,
            sync_waiters: Vec::new(),
        }
    }

    /// Makes a replica reach its primary over `network` instead of real sockets. The simulator uses this.
    pub fn connect_over(&mut self, network: Arc<dyn Network>) {
        self.network = network;
    }

    /// Returns once the server may stop. No replies are sent after that.
    pub fn run(mut self) {
        self.follow_role();
        loop {
            // During a stop, poll often, so that it goes ahead as soon as the replicas catch up.
            let period = if self.stopping.is_some() { 1 } else { PERIOD };
            let pause = self.next_timeout().saturating_sub(self.now()).min(period);
            let request = self
                .server()
                .control
                .next_request(Duration::from_millis(pause));
            self.config = self.engine.server.config.current();
            match request {
                Some(ControlRequest::Save(deferred)) => self.save(deferred),
                Some(ControlRequest::BackgroundSave { may_wait, deferred }) => {
                    self.background_save(may_wait, deferred)
                }
                Some(ControlRequest::CancelSave(deferred)) => self.cancel_save(deferred),
                Some(ControlRequest::Rewrite(deferred)) => self.background_rewrite(deferred),
                Some(ControlRequest::Flushed { changes, deferred }) => {
                    self.save_empty_rdb(changes, deferred)
                }
                Some(ControlRequest::Reconfigure(change, deferred)) => {
                    self.reconfigure(*change, deferred)
                }
                Some(ControlRequest::RewriteConfig(deferred)) => {
                    config_file::rewrite(&self.engine.server, deferred)
                }
                Some(ControlRequest::SaveUsers(path, deferred)) => {
                    config_file::save_users(&self.engine.server, &path, deferred)
                }
                Some(ControlRequest::LoadUsers(path, deferred)) => self.load_users(&path, deferred),
                Some(ControlRequest::AwaitSync {
                    needs_local,
                    replicas,
                    awaited,
                }) => self.await_sync(needs_local, replicas, awaited),
                Some(ControlRequest::Reload(source, deferred)) => self.reload(source, deferred),
                Some(ControlRequest::Stop(stop)) => self.begin_stop(stop),
                Some(ControlRequest::AbortStop(deferred)) => self.abort_stop(deferred),
                Some(ControlRequest::Written(number)) if number == self.jobs_begun => {
                    _ = self.finish_job()
                }
                Some(ControlRequest::Resync(resync)) => self.resync(resync),
                Some(ControlRequest::ChangeRole(deferred)) => {
                    self.follow_role();
                    self.answer(deferred, |reply| reply.ok());
                }
                Some(ControlRequest::Install) => {
                    let install = self.installs.1.try_recv();
                    self.install(install.expect("it is sent before the request"))
                }
                Some(ControlRequest::Free(garbage)) => drop(garbage),
                Some(ControlRequest::Written(_) | ControlRequest::Wake) | None => {}
            }
            if self.advance_stop() {
                return;
            }
            self.do_periodic_work();
        }
    }

    /// Does the periodic work that is due, and follows any change of the configuration.
    fn do_periodic_work(&mut self) {
        self.follow_role();
        self.serve_replicas();
        self.maintain_aof();
        self.renew_certificates();
        // A replica that has dropped its data for a full sync must not save that empty state.
        let has_data = !self.server().status.get().contains(StatusFlags::LOADING);
        if has_data && self.job.is_none() && self.is_save_due() {
            _ = self.begin_save();
        }
        if has_data && self.job.is_none() && self.is_rewrite_due() {
            _ = self.begin_rewrite();
        }
        self.show_schedule();
        self.review_rdb_state();
        self.choose_sync_policy();
    }

    /// If no thread can be started, the control thread writes the file itself, so that data can always be saved.
    fn begin_job(&mut self, task: Task, snapshot: Snapshot, draft: Draft) {
        let feed = Arc::clone(&snapshot.feed);
        let write = self.number_job(snapshot, |snapshot, saves| {
            let written = snapshot.write(&draft.target, saves);
            Some(written.map(|len| (draft, len)))
        });
        let writer = threads::spawn_or_run("snapshot", write);
        self.job = Some(Job { task, feed, writer });
    }

    /// Numbers a snapshot job, and returns the closure for its thread. The closure runs `write`, and then tells
    /// the control thread that the job has ended.
    fn number_job<W>(
        &mut self,
        snapshot: Snapshot,
        write: W,
    ) -> impl FnOnce() -> Option<Written> + Send + use<W>
    where
        W: FnOnce(Snapshot, &SaveStatus) -> Option<Written> + Send + 'static,
    {
        self.jobs_begun += 1;
        self.server().saves.lock().snapshot_keys = snapshot.keys;
        let engine = Arc::clone(&self.engine);
        let number = self.jobs_begun;
        move || {
            let written = write(snapshot, &engine.server.saves);
            engine.server.control.ask(ControlRequest::Written(number));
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

    /// Cancels the running snapshot. Clients whose SAVE is cancelled wait for the next save.
    fn cancel_job(&mut self) {
        self.job.iter().for_each(|job| job.feed.close());
        match self.join_job() {
            Some((Task::Save(save), _)) => {
                self.savers.extend(save.savers);
                self.server().saves.lock().saves.end(self.now());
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
        let mut status = self.server().saves.lock();
        status.is_transferring = false;
        status.snapshot_keys = 0;
        status.snapshot_keys_written = 0;
        Some((job.task, written?))
    }

    fn task(&self) -> Option<&Task> {
        self.job.as_ref().map(|job| &job.task)
    }

    fn answer(&self, deferred: Option<DeferredReply>, handler: impl FnOnce(Reply) -> Outcome) {
        if let Some(deferred) = deferred {
            deferred.reply(&self.engine.server.clients, handler);
        }
    }

    fn replication(&self) -> &Replication {
        &self.engine.server.replication
    }

    fn server(&self) -> &ServerState {
        &self.engine.server
    }

    fn now(&self) -> Millis {
        (self.clock)() / 1000
    }
}

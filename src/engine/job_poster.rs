//! Lets a service thread run a job on all shards. The thread posts a turn of its own, and sleeps until that
//! ends.

use std::sync::Arc;
use std::task::Wake;

use crossbeam_channel::Sender;

use super::{Engine, Lanes, Poster};
use crate::state::replication::Replication;
use crate::state::{ServiceThread, StepContext};
use crate::stats::WorkerStats;
use crate::store::keyspace::Db;

/// Wakes a service thread.
pub(super) struct ChannelWaker(pub Sender<()>);

impl Wake for ChannelWaker {
    fn wake(self: Arc<Self>) {
        // If the channel is full, the thread will wake anyway.
        _ = self.0.try_send(());
    }
}

/// Whether a job turns the log on or off, from the next turn on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logging {
    Unchanged,
    On,
    Off,
    /// Whether a slot migration reads the log, which keeps it on even without an AOF or replicas.
    Tapped(bool),
}

impl Logging {
    pub(super) fn turns_on(self) -> bool {
        matches!(self, Self::On | Self::Tapped(true))
    }
}

/// Each [`ServiceThread`] may have one of these for an engine.
pub struct JobPoster {
    poster: Poster,
    clock: fn() -> u64,
}

impl JobPoster {
    /// `clock` gives microseconds since the Unix epoch.
    pub fn new(engine: Arc<Engine>, service: ServiceThread, clock: fn() -> u64) -> Self {
        Self {
            poster: Poster::for_service(engine, service),
            clock,
        }
    }

    pub fn stats(&self) -> &WorkerStats {
        self.poster.stats()
    }

    /// Returns once the records of every turn so far have been written. It holds no shard.
    pub fn wait_for_log(&mut self) {
        self.poster.turn().0.plan.follow_log();
        self.poster
            .run_turn(Lanes::Joined, self.clock, Poster::sleep);
        self.poster.clear();
    }

    /// Logs the DELs of all invalidated keys if Redis or Valkey is among the replicas. Call this once writes have
    /// stopped for a handover, since such a replica would otherwise take over with those keys.
    pub fn send_invalidated_keys(&mut self, replication: &Replication) {
        let is_needed = replication.is_feeding()
            && replication.has_invalidated()
            && (replication.state().followers.iter()).any(|it| it.greeting.is_other_server());
        while is_needed && self.run_job(|_, db| db.remove_invalidated()) {}
    }

    /// Runs `job` on all shards, at one place in the order.
    pub fn run_job<R: Send + 'static>(
        &mut self,
        job: impl FnOnce(&StepContext, &mut Db) -> R + Send + 'static,
    ) -> R {
        self.run_job_with_log(Logging::Unchanged, job, |result| result)
    }

    /// Runs `job` on all shards, and then runs `then` while the log is written exactly up to the job's place.
    pub fn run_job_with_log<R: Send + 'static, T>(
        &mut self,
        logging: Logging,
        job: impl FnOnce(&StepContext, &mut Db) -> R + Send + 'static,
        then: impl FnOnce(R) -> T,
    ) -> T {
        let (sender, result) = crossbeam_channel::bounded(1);
        let turn = self.poster.turn().0;
        turn.logging = logging;
        turn.plan.add_job(Box::new(move |context, db| {
            _ = sender.send(job(context, db))
        }));
        self.poster.post(Lanes::Joined, self.clock);
        self.poster.wait_until(Poster::help);
        self.poster.wait_until(Poster::reach_log);
        let outcome = then(result.recv().expect("the job has run"));
        self.poster.wait_until(Poster::commit);
        self.poster.clear();
        outcome
    }
}

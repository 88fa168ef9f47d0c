//! The way in for a thread that is not a worker: it posts turns of its own, and sleeps until they end.

use std::sync::Arc;
use std::task::Wake;

use crossbeam_channel::Sender;

use super::{Engine, Lanes, Poster};
use crate::admin::Scene;
use crate::keyspace::Db;
use crate::stats::WorkerStats;

/// The threads that post turns and are not workers.
#[derive(Clone, Copy)]
pub enum Guest {
    Keeper,
    /// A replica's, to its primary.
    Link,
    /// It carries out MIGRATE.
    Courier,
    Cluster,
    Sentinel,
    /// It answers clients while a script runs long.
    StandIn,
}

impl Guest {
    pub const COUNT: usize = Self::StandIn as usize + 1;
}

/// Wakes a guest.
pub(super) struct Knocker(pub Sender<()>);

impl Wake for Knocker {
    fn wake(self: Arc<Self>) {
        // A knock that is waiting already is enough.
        _ = self.0.try_send(());
    }
}

/// What a visit does to the log, from the next turn on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logging {
    Unchanged,
    On,
    Off,
}

/// An engine has room for one of each [`Guest`].
pub struct Visitor {
    poster: Poster,
    clock: fn() -> u64,
}

impl Visitor {
    /// `clock` gives microseconds since the Unix epoch.
    pub fn new(engine: Arc<Engine>, guest: Guest, clock: fn() -> u64) -> Self {
        Self {
            poster: Poster::for_guest(engine, guest),
            clock,
        }
    }

    pub fn stats(&self) -> &WorkerStats {
        self.poster.stats()
    }

    /// Runs `job` on all shards, at one place in the order.
    pub fn visit<R: Send + 'static>(
        &mut self,
        job: impl FnOnce(&Scene, &mut Db) -> R + Send + 'static,
    ) -> R {
        self.visit_with_log(Logging::Unchanged, job, |result| result)
    }

    /// Likewise, and then runs `then` while the log is written exactly up to that place.
    pub fn visit_with_log<R: Send + 'static, T>(
        &mut self,
        logging: Logging,
        job: impl FnOnce(&Scene, &mut Db) -> R + Send + 'static,
        then: impl FnOnce(R) -> T,
    ) -> T {
        let (sender, result) = crossbeam_channel::bounded(1);
        let turn = self.poster.turn().0;
        turn.logging = logging;
        turn.plan
            .add_visit(Box::new(move |scene, db| _ = sender.send(job(scene, db))));
        self.poster.post(Lanes::Joined, self.clock);
        self.poster.wait_until(Poster::help);
        self.poster.wait_until(Poster::reach_log);
        let outcome = then(result.recv().expect("the job has run"));
        self.poster.wait_until(Poster::commit);
        self.poster.clear();
        outcome
    }
}

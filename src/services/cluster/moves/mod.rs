//! The thread that carries out atomic slot migrations, one at a time, as their source or their destination.
//!
//! The destination opens two connections to the source. One brings a snapshot of the slots, as commands, and the other
//! the writes since then. Once the destination has nearly caught up, the source holds writes and sends the last of them.
//! The destination then claims the slots on the bus.

mod export;
mod handoff;
mod import;
mod recorder;
mod source;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::export::Export;
use self::import::Import;
use super::trimming::{filled, schedule};
use crate::engine::{Engine, JobPoster, Poster};
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::resp::encode_request;
use crate::services::dial::Network;
use crate::services::persistence::Replayer;
use crate::state::cluster::{Membership, Operation, Phase, SlotMove, SlotSet};
use crate::state::{ServerState, ServiceThread, StatusFlags};

const RETRY_PAUSE: Millis = 1000;
/// How often an import that cannot start yet looks again.
const START_POLL: Duration = Duration::from_millis(2);

/// Why an attempt ends early.
enum Setback {
    /// An import is tried again.
    Failed(String),
    Canceled(String),
    /// A command has ended the task already.
    Superseded,
}

impl Setback {
    fn failed(cause: impl Into<String>) -> Self {
        Self::Failed(cause.into())
    }
}

type Step<T = ()> = Result<T, Setback>;

/// One attempt at a task, with what both sides need of the server.
struct Attempt<'a> {
    engine: &'a Engine,
    server: &'a ServerState,
    membership: &'a Membership,
    job_poster: &'a mut JobPoster,
    clock: fn() -> u64,
    /// A copy, of which only the phase is kept up to date.
    task: SlotMove,
}

pub struct SlotMover {
    engine: Arc<Engine>,
    network: Arc<dyn Network>,
    clock: fn() -> u64,
    job_poster: JobPoster,
    replayer: Replayer,
    retry_at: Millis,
}

impl SlotMover {
    pub fn new(engine: Arc<Engine>, network: Arc<dyn Network>, clock: fn() -> u64) -> Self {
        let poster = Poster::for_service(Arc::clone(&engine), ServiceThread::SlotMover);
        Self {
            job_poster: JobPoster::new(Arc::clone(&engine), ServiceThread::SlotMover, clock),
            replayer: Replayer::new(poster, clock),
            engine,
            network,
            clock,
            retry_at: 0,
        }
    }

    pub fn run(mut self) {
        loop {
            let timeout = self.advance();
            _ = threads::receive_within(&self.engine.server.slot_moves.wakeups, timeout);
        }
    }

    /// Makes an attempt at the current task, if one is due. Returns how long to wait before looking again.
    fn advance(&mut self) -> Duration {
        let server = &self.engine.server;
        let mut moves = server.slot_moves.state();
        let is_due = |task: &SlotMove| task.operation == Operation::Import || task.is_running();
        let Some(task) = moves.current.clone().filter(is_due) else {
            (moves.destination.take().into_iter()).for_each(|it| it.close(&server.clients));
            return Duration::MAX;
        };
        drop(moves);
        let mut attempt = Attempt {
            engine: &self.engine,
            server,
            membership: server.membership.get().expect("this is a node"),
            job_poster: &mut self.job_poster,
            clock: self.clock,
            task,
        };
        let outcome = match attempt.task.operation {
            Operation::Migrate => Export::run(&mut attempt),
            Operation::Import => match attempt.start_import(self.retry_at) {
                Ok(true) => Import::run(&mut attempt, &mut self.replayer, &*self.network),
                Ok(false) => return START_POLL,
                Err(setback) => Err(setback),
            },
        };
        attempt.finish(outcome);
        self.retry_at = attempt.now() + RETRY_PAUSE;
        Duration::ZERO
    }
}

impl Attempt<'_> {
    fn now(&self) -> Millis {
        (self.clock)() / 1000
    }

    /// Waits this long, or until something that concerns the task happens.
    fn rest(&self, time: Duration) {
        _ = threads::receive_within(&self.server.slot_moves.wakeups, time);
    }

    fn enter(&mut self, phase: Phase) -> Step {
        let mut moves = self.server.slot_moves.state();
        let task = moves.attempt(self.task.attempt);
        task.ok_or(Setback::Superseded)?.phase = phase;
        self.task.phase = phase;
        Ok(())
    }

    /// Fails if something has happened that the attempt cannot outlast.
    fn check(&self) -> Step {
        let (server, task) = (self.server, &self.task);
        (server.slot_moves.state().attempt(task.attempt)).ok_or(Setback::Superseded)?;
        let status = server.status.get();
        let view = self.membership.view();
        let is_owned_by_source = (view.node(task.source))
            .is_some_and(|source| task.slots.without(&source.slots).is_empty());
        let cause = if status.intersects(StatusFlags::REPLICA | StatusFlags::HANDING_OVER)
            || !view.myself().is_primary()
        {
            "failover"
        } else if status.contains(StatusFlags::STOPPING) {
            "server shutdown"
        } else if view
            .node(task.source)
            .and(view.node(task.destination))
            .is_none()
        {
            "node deleted"
        } else if server.flushes() != task.flushes {
            "flush"
        } else if task.phase != Phase::NotStarted && self.is_paused() {
            "client pause"
        } else if is_owned_by_source || !task.is_running() {
            return Ok(());
        } else if task.operation == Operation::Import {
            return Err(Setback::failed("The slots have changed their owner"));
        } else {
            "slots configuration updated"
        };
        Err(Setback::Canceled(cause.into()))
    }

    fn is_paused(&self) -> bool {
        self.server.clients.pause.at(self.now()).is_some()
    }

    /// Begins an attempt at an import, unless it must wait. Its slots are empty and hidden from then on.
    fn start_import(&mut self, retry_at: Millis) -> Step<bool> {
        self.check()?;
        let (server, membership) = (self.server, self.membership);
        let is_retry = self.task.phase == Phase::Failed;
        // The record that the slots are moving is saved before IMPORT is answered.
        let is_view_in_force =
            membership.under_way.load(Relaxed) == 0 && !membership.is_ahead.load(Relaxed);
        if (is_retry && self.now() < retry_at)
            || !is_view_in_force
            || self.is_paused()
            || (server.slot_moves.state().trims.slots()).overlaps(&self.task.slots)
        {
            return Ok(false);
        }
        let source = (membership.view().source_of(&self.task.slots)).map(|node| node.id);
        let mut task = SlotMove {
            source: source.map_err(Setback::Canceled)?,
            phase: Phase::Connecting,
            retries: self.task.retries + u64::from(is_retry),
            started_at: Some(self.now()),
            ..self.task.clone()
        };
        if task.source == task.destination {
            return Err(Setback::Canceled("slots owned by myself now".into()));
        }
        let begun = self.job_poster.run_job(move |context, db| {
            let is_empty = filled(db, &task.slots).is_empty();
            let mut moves = context.server.slot_moves.state();
            let stored = moves.attempt(task.attempt).filter(|_| is_empty)?;
            std::mem::swap(stored, &mut task);
            let begun = stored.clone();
            drop(moves);
            context.server.hide_unserved_slots(db);
            Some(begun)
        });
        let Some(begun) = begun else {
            self.drop_keys();
            return Ok(false);
        };
        self.task = begun;
        tracing::info!("The {} has begun", self.task);
        self.tell_replicas();
        Ok(true)
    }

    /// Has the applier delete the keys of the task's slots.
    fn drop_keys(&mut self) {
        let slots = self.task.slots.clone();
        (self.job_poster).run_job(move |context, db| schedule(context, db, &slots));
        self.membership.view().drop_keys(&SlotSet::default());
        self.membership.wake();
    }

    fn tell_replicas(&self) {
        let command = encode_request(self.task.notice().iter().map(String::as_bytes));
        (self.server.replication).tell_replicas(&command, &self.server.clients);
    }

    /// Records the outcome, and cleans up after the attempt.
    fn finish(&mut self, outcome: Step) {
        let server = self.server;
        let (now, was_running) = (self.now(), self.task.is_running());
        let kept = server.config.current().slots.kept_tasks;
        let is_import = self.task.operation == Operation::Import;
        let mut moves = server.slot_moves.state();
        match (&outcome, moves.attempt(self.task.attempt)) {
            (_, None) | (Err(Setback::Superseded), _) => {}
            (Err(Setback::Failed(cause)), _) => moves.fail(cause),
            (Err(Setback::Canceled(cause)), _) => moves.cancel(cause, now, kept),
            (Ok(()), Some(task)) => {
                tracing::info!("The {task} is complete");
                task.error.clear();
                task.pause = self.task.pause;
                moves.end(Phase::Completed, now, kept);
                if !is_import {
                    moves.trims.add(&self.task.slots);
                }
            }
        }
        if !moves.current.as_ref().is_some_and(SlotMove::is_running) {
            (moves.destination.take().into_iter()).for_each(|it| it.close(&server.clients));
        }
        drop(moves);
        if !was_running {
            return;
        }
        self.task.phase = match outcome {
            Ok(()) => Phase::Completed,
            Err(_) => Phase::Failed,
        };
        self.tell_replicas();
        // These are the cases in which the keys here are a copy that nobody needs.
        if is_import == outcome.is_err() {
            self.drop_keys();
        }
    }
}

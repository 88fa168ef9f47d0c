//! Applies the cluster view's decisions to the server: its routes, its replication role, and which keys it
//! keeps. That means waiting for shards, so it has its own thread, and a slow command cannot silence the bus.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::RoutePublisher;
use super::trimming::{Trimming, schedule, trim_slice};
use crate::commands::blocking::dismiss_all;
use crate::commands::deliver;
use crate::config::Primary;
use crate::engine::Engine;
use crate::primitives::threads;
use crate::state::ServerState;
use crate::state::cluster::Answer;
use crate::state::cluster::wire::Publication;
use crate::state::cluster::{
    Membership, NodeAddress, Owner, ReplicaProgress, Routes, SlotSet, View, WhileDown,
};
use crate::state::control::ControlRequest;
use crate::state::replication::{LinkStage, Upstream};
use crate::store::keyspace::{Flush, Slot};

/// How often to look again while keys may not be deleted.
const HELD_PAUSE: Duration = Duration::from_millis(10);

/// Work that the bus hands to the applier. Tasks run in the order in which they were sent.
pub enum ApplierTask {
    Reroute,
    Deliver(Vec<Publication>),
    DropKeys(SlotSet),
    DropAllKeys,
    Answer(Answer),
}

pub struct ClusterApplier {
    engine: Arc<Engine>,
    router: RoutePublisher,
    clock: fn() -> u64,
    was_primary: bool,
    trimming: Trimming,
}

impl ClusterApplier {
    /// Call this after the data is loaded. Returns once the first routes are in force.
    pub fn new(engine: Arc<Engine>, clock: fn() -> u64) -> Self {
        let mut router = RoutePublisher::new(Arc::clone(&engine), clock);
        let filled: SlotSet = router.job_poster.run_job(|_, db| {
            let filled = Slot::all().filter(|&slot| db.count_in_slot(slot) > 0);
            filled.map(Slot::number).collect()
        });
        let mut applier = Self {
            engine,
            router,
            clock,
            was_primary: false,
            trimming: Trimming::Done,
        };
        let mut view = applier.membership().view();
        applier.engine.server.advance_view(&mut view, clock());
        view.stay_quiet_after_start();
        view.account_for_keys(&filled);
        drop(view);
        applier.apply_view();
        applier
    }

    /// Carries out tasks, and deletes the keys of lost slots between them.
    pub fn run(mut self, tasks: &Receiver<ApplierTask>) {
        loop {
            let timeout = match self.trimming {
                Trimming::Done => Duration::MAX,
                Trimming::Unfinished => Duration::ZERO,
                Trimming::Held => HELD_PAUSE,
            };
            match threads::receive_within(tasks, timeout) {
                Ok(task) => self.carry_out(task),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.trimming != Trimming::Done {
                self.trimming = self.router.job_poster.run_job(trim_slice);
            }
        }
    }

    fn carry_out(&mut self, task: ApplierTask) {
        self.catch_up();
        match task {
            ApplierTask::Reroute => {}
            ApplierTask::Deliver(publications) => {
                self.membership().release(&publications);
                self.router.job_poster.run_job(move |context, _| {
                    publications.iter().for_each(|it| deliver(context, it));
                });
            }
            ApplierTask::DropKeys(slots) => self.drop_keys(slots),
            ApplierTask::DropAllKeys => self.router.job_poster.run_job(|context, db| {
                db.flush_all(Flush::Background);
                db.invalidate_everything();
                db.log(|record| _ = record.word("FLUSHALL"));
                context.server.hide_unserved_slots(db);
            }),
            ApplierTask::Answer(Answer {
                deferred, reply, ..
            }) => {
                self.membership().under_way.fetch_sub(1, Relaxed);
                deferred.reply(&self.engine.server.clients, reply);
            }
        }
    }

    fn membership(&self) -> &Membership {
        self.engine.server.membership.get().expect("this is a node")
    }

    fn catch_up(&mut self) {
        if self.membership().is_ahead.swap(false, AcqRel) {
            self.membership().under_way.fetch_add(1, Relaxed);
            self.apply_view();
            self.membership().under_way.fetch_sub(1, Relaxed);
        }
    }

    /// Makes the routes and the replication role match the view. The routes change after a promotion and before
    /// a demotion, so that they never send a client to a node that would refuse its writes.
    fn apply_view(&mut self) {
        let engine = Arc::clone(&self.engine);
        let server = &engine.server;
        let view = self.membership().view();
        let source = view.source(server.config.current().tls.for_replication);
        let routes = routes_of(&view);
        let is_primary = view.myself().is_primary();
        let holds_writes = view.holds_writes();
        let awaits_last_write = view.awaits_last_write();
        let has_moved_slots = !view.moved().is_empty();
        let is_promoted = is_primary && !self.was_primary;
        let leftovers = (has_moved_slots && is_promoted).then(|| view.leftover_slots());
        drop(view);
        self.was_primary = is_primary;
        if is_primary {
            self.set_primary(None);
            while server.replication.state().upstream.is_some() {
                threads::sleep(Duration::from_millis(1));
            }
        }
        if source.is_some() && source != server.config.current().replication.primary {
            // As in Redis, these clients are closed. The new routes would only redirect them.
            self.router.job_poster.run_job(dismiss_all);
        }
        if let Some(leftovers) = leftovers {
            self.drop_keys(leftovers);
        }
        self.router.publish(routes);
        if has_moved_slots {
            (self.router.job_poster).run_job(|context, db| context.server.hide_unserved_slots(db));
        }
        if source.is_some() {
            self.set_primary(source);
        }
        server
            .replication
            .change(|state| state.is_held = holds_writes);
        if awaits_last_write {
            engine.wait_for_turns();
            (self.router.job_poster).send_invalidated_keys(&server.replication);
            self.router.job_poster.wait_for_log();
            let mut view = self.membership().view();
            server.advance_view(&mut view, (self.clock)());
            view.note_writes_stopped();
            self.membership().wake();
        }
    }

    fn set_primary(&mut self, primary: Option<Primary>) {
        if self.engine.server.config.current().replication.primary != primary {
            self.router.job_poster.run_job(|context, _| {
                context
                    .server
                    .edit_config(|config| config.replication.primary = primary);
            });
            self.engine
                .server
                .control
                .ask(ControlRequest::ChangeRole(None));
        }
    }

    fn drop_keys(&mut self, slots: SlotSet) {
        (self.router.job_poster).run_job(move |context, db| schedule(context, db, &slots));
        self.trimming = Trimming::Unfinished;
    }
}

impl ServerState {
    /// Tells the view the current time and replication progress.
    pub fn advance_view(&self, view: &mut View, now_micros: u64) {
        let source = view.source(self.config.current().tls.for_replication);
        let state = self.replication.state();
        let upstream = state.upstream.as_ref();
        // `source` is `None` if an unknown node has answered at the primary's address.
        let upstream =
            upstream.filter(|it| source.as_ref().is_none_or(|source| it.primary == *source));
        let progress = ReplicaProgress {
            offset: state.history.offset(),
            is_linked: upstream.is_some_and(|it| it.stage == LinkStage::Connected),
            in_touch_at: upstream.and_then(Upstream::in_touch_at),
        };
        view.advance(now_micros / 1000, progress);
    }
}

fn slot(number: u16) -> Slot {
    Slot::new(number.into()).expect("a view holds only valid slots")
}

fn routes_of(view: &View) -> Routes {
    let me = view.myself();
    let settings = &view.settings().cluster;
    let mut routes = Routes {
        importing: view.importing().keys().copied().map(slot).collect(),
        down: (!view.is_up()).then_some(WhileDown {
            reads: settings.reads_when_down,
            shard_channels: settings.shard_channels_when_down,
        }),
        ..Routes::default()
    };
    for node in view.nodes() {
        let place = routes.nodes.len() as u16;
        let leaving = view.migrating().iter().filter(|(_, id)| **id == node.id);
        let leaving: Vec<_> = leaving.map(|(&number, _)| (slot(number), place)).collect();
        if node.slots.is_empty() && leaving.is_empty() {
            continue;
        }
        routes.migrating.extend(leaving);
        routes.nodes.push(NodeAddress {
            endpoint: view.endpoint_of(node).unwrap_or_default().into(),
            port: view.port_for(node, false),
            tls_port: view.port_for(node, true),
        });
        let owner = match node.id {
            id if id == me.id => Owner::Myself,
            id if Some(id) == me.primary => Owner::MyPrimary(place),
            _ => Owner::Other(place),
        };
        routes
            .owners
            .extend(node.slots.ranges().map(|run| (run, owner)));
    }
    routes.owners.sort_unstable_by_key(|(run, _)| *run.start());
    let primary = view.nodes().find(|node| Some(node.id) == me.primary);
    routes.find_plain(
        &me.slots,
        primary.map_or(&SlotSet::default(), |node| &node.slots),
    );
    routes
}

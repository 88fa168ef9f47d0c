//! The cluster bus's thread. In each step it gives the view the new messages and the time, saves the view if
//! that has changed, and then carries out the view's actions.

mod link;
mod resolver;
mod sockets;
mod store;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};

use bytes::Bytes;
use crossbeam_channel::Sender;

use self::sockets::{LinkEvent, Sockets};
use self::store::Store;
use super::{StartError, clock, listener, system};
use crate::config::{ClusterSettings, Config};
use crate::engine::Engine;
use crate::resp::Error;
use crate::services::cluster::{ApplierTask, ClusterApplier, SlotMover};
use crate::services::dial::SystemNetwork;
use crate::state::ServerState;
use crate::state::cluster::wire::Body;
use crate::state::cluster::{Action, Durability, Membership, TICK, View, ViewSettings};

const PUBLICATIONS_PER_STEP: usize = 256;

pub struct Bus {
    sockets: Sockets,
    store: Store,
    port: u16,
    config_version: u64,
    next_tick: Instant,
    /// The epochs in the last synced `nodes.conf`.
    synced_epochs: [u64; 3],
    /// Why the last save of `nodes.conf` failed, if it did.
    save_failure: Option<String>,
}

impl Bus {
    /// Reads the node's file, and puts the primary that it names in the configuration.
    pub fn open(config: &mut Config) -> Result<(Self, Membership), StartError> {
        let port = check(config).map_err(|cause| StartError::Cluster(cause.into()))?;
        let (mut store, saved) = Store::open(config)?;
        let sockets = Sockets::new(listener::bind_all(&config.bind, port, &config.network)?)?;
        let now = clock::now_micros() / 1000;
        let seed = system::secret_seed()[0];
        let view = View::new(saved, ViewSettings::of(config, port), now, seed);
        store.save(&view.to_file())?;
        tracing::info!(
            "This is node {}, with its bus on port {port}",
            view.myself().id
        );
        config.replication.primary = view.source(config.tls.for_replication);
        let waker = Arc::clone(&sockets.waker);
        let wake = Box::new(move || waker.wake().expect("an eventfd can be written"));
        let bus = Self {
            sockets,
            store,
            port,
            config_version: 0,
            next_tick: Instant::now(),
            synced_epochs: epochs_of(&view),
            save_failure: None,
        };
        Ok((bus, Membership::new(view, wake)))
    }

    /// Call this after the data is loaded, because other nodes' messages may affect the data.
    pub fn start(mut self, engine: &Arc<Engine>) -> io::Result<()> {
        // The queue is bounded in effect: each client waits for its reply, and published messages count against
        // a limit.
        let (tasks, for_applier) = crossbeam_channel::unbounded();
        let applier = ClusterApplier::new(Arc::clone(engine), clock::now_micros);
        let mover = SlotMover::new(
            Arc::clone(engine),
            Arc::new(SystemNetwork),
            clock::now_micros,
        );
        let engine = Arc::clone(engine);
        let named = |name: &str| thread::Builder::new().name(name.into());
        named("cluster-applier").spawn(move || applier.run(&for_applier))?;
        named("slot-mover").spawn(move || mover.run())?;
        named("bus").spawn(move || {
            let membership = engine.server.membership.get().expect("this is a node");
            loop {
                self.step(&engine.server, membership, &tasks);
            }
        })?;
        Ok(())
    }

    fn step(&mut self, server: &ServerState, membership: &Membership, tasks: &Sender<ApplierTask>) {
        let timeout = self.next_tick.saturating_duration_since(Instant::now());
        self.sockets
            .gather(timeout, membership, &server.config.current(), &server.acl);
        let (answers, publications) = membership.collect(PUBLICATIONS_PER_STEP);
        let version = server.config.version();
        let config = server.config.current();
        let mut view = membership.view();
        server.advance_view(&mut view, clock::now_micros());
        if std::mem::replace(&mut self.config_version, version) != version {
            view.configure(ViewSettings::of(&config, self.port));
        }
        for event in self.sockets.link_events.drain(..) {
            match event {
                LinkEvent::Connected(link) => view.connected(link),
                LinkEvent::Received(link, all) => all.iter().for_each(|it| view.receive(link, it)),
                LinkEvent::Closed(link) => view.closed(link),
            }
        }
        publications.into_iter().for_each(|it| view.publish(it));
        let is_tick = Instant::now() >= self.next_tick;
        if is_tick {
            self.next_tick = Instant::now() + Duration::from_millis(TICK);
            view.tick();
            *membership.unsent() = self.sockets.unsent();
        }
        let output = view.take_output();
        let epochs = epochs_of(&view);
        let is_behind = self.store.has_unsynced() || self.save_failure.is_some();
        let must_sync = is_tick
            || self.save_failure.is_some()
            || epochs != self.synced_epochs
            || answers
                .iter()
                .any(|answer| answer.durability == Durability::Synced);
        let must_save =
            output.must_save || (is_behind && (is_tick || (must_sync && !answers.is_empty())));
        let file = must_save.then(|| view.to_file());
        drop(view);

        let order = |task| tasks.send(task).expect("the applier never ends");
        if output.must_reroute && membership.note_rerouting() {
            order(ApplierTask::Reroute);
        }
        if let Some(file) = file {
            self.save(&file, must_sync.then_some(epochs));
            let [.., own_epoch] = self.synced_epochs;
            membership.synced_epoch.store(own_epoch, Relaxed);
            server.slot_moves.wake();
        }
        self.act(output.actions, membership, &config, order);
        for mut answer in answers {
            if let Some(cause) = &self.save_failure {
                let error =
                    Error::from(format!("ERR error saving the cluster node config: {cause}"));
                answer.reply = Box::new(|_| Err(error));
            }
            order(ApplierTask::Answer(answer));
        }
    }

    /// With `epochs`, which are those in the file, it is synced.
    fn save(&mut self, file: &str, epochs: Option<[u64; 3]>) {
        let outcome = match epochs {
            Some(epochs) => self.store.save(file).map(|()| self.synced_epochs = epochs),
            None => self.store.save_unsynced(file),
        };
        let failure = outcome.err().map(|error| error.to_string());
        if let Some(cause) = failure.as_ref().filter(|_| self.save_failure.is_none()) {
            tracing::error!(
                "This node casts and asks for no vote until it can save its view: {cause}"
            );
        }
        self.save_failure = failure;
    }

    fn act(
        &mut self,
        actions: Vec<Action>,
        membership: &Membership,
        config: &Config,
        order: impl Fn(ApplierTask),
    ) {
        let mut arrived = Vec::new();
        for action in actions {
            match action {
                Action::Dial(link, address) => self.sockets.dial(link, address, config),
                // A vote must be saved first. Otherwise, after a crash, the node could vote again in the same
                // epoch, or forget that it has won.
                Action::Send(_, message)
                    if matches!(message.body, Body::Vote | Body::VoteRequest)
                        && self.save_failure.is_some() => {}
                Action::Send(links, message) => {
                    let frame = Bytes::from(message.encode());
                    links
                        .into_iter()
                        .for_each(|link| self.sockets.send(link, frame.clone()));
                }
                Action::Close(link) => self.sockets.close(link),
                Action::Deliver(it) => arrived.extend(membership.admit(&it).then_some(it)),
                Action::DropKeys(slots) => order(ApplierTask::DropKeys(slots)),
                Action::DropAllKeys => order(ApplierTask::DropAllKeys),
            }
        }
        self.sockets.flush(membership, config);
        if !arrived.is_empty() {
            order(ApplierTask::Deliver(arrived));
        }
    }
}

/// What a node must not forget even if the power fails, or else two nodes could win one election.
fn epochs_of(view: &View) -> [u64; 3] {
    [
        view.current_epoch(),
        view.last_vote_epoch(),
        view.myself().config_epoch,
    ]
}

/// Checks that the configuration suits a cluster node, and returns the bus's port.
fn check(config: &Config) -> Result<u16, &'static str> {
    let client_port = if config.tls.for_cluster {
        config.tls.port
    } else {
        config.port
    };
    match config.cluster.port {
        _ if config.replication.primary.is_some() => {
            Err("replicaof is not allowed: use CLUSTER REPLICATE")
        }
        _ if config.bind.is_empty() => Err("it needs an address to listen on"),
        _ if client_port == 0 => Err("it needs a port, or with tls-cluster a tls-port"),
        0 => client_port.checked_add(ClusterSettings::PORT_OFFSET).ok_or(
            "the bus would be on the port plus 10,000, which is too high: give a cluster-port",
        ),
        port => Ok(port),
    }
}

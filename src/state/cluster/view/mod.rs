//! One node's view of the cluster, as a state machine with no I/O. The time, messages and operators' commands
//! go in, and [`View::take_output`] returns what must be done. If the output asks for a save, the caller must
//! save the file before it acts on the rest.

mod claims;
mod election;
mod failure;
mod gossip;
mod handoff;
mod health;
mod heartbeat;
mod links;
mod manual_failover;
mod members;
mod operator;
mod orphans;

use std::collections::BTreeMap;

use ahash::RandomState;
use indexmap::IndexMap;

use self::election::Election;
pub use self::health::SlotCensus;
pub use self::links::{BusLink, Direction};
pub use self::manual_failover::Manner;
use self::manual_failover::ManualFailover;
pub use self::operator::{Reset, SlotChange};
use super::nodes_file::Saved;
use super::wire::{Body, KIND_NAMES, Message, Publication};
use super::{BusAddress, LinkId, Node, NodeFlags, NodeId, Secret, SlotSet};
use crate::config::{ClusterSettings, Config};
use crate::primitives::time::Millis;

/// How often [`View::tick`] is to be called.
pub const TICK: Millis = 100;

/// What the view needs of the configuration.
#[derive(Clone, Debug)]
pub struct ViewSettings {
    pub cluster: ClusterSettings,
    /// The address that this node announces.
    pub address: BusAddress,
    pub is_encrypted: bool,
    pub replication_ping_period: Millis,
}

impl ViewSettings {
    pub fn of(config: &Config, bus_port: u16) -> Self {
        let cluster = &config.cluster;
        let is_encrypted = config.tls.for_cluster;
        let or = |announced, own| if announced == 0 { own } else { announced };
        let plain = or(cluster.announced_port, config.port);
        let secure = or(cluster.announced_tls_port, config.tls.port);
        let address = BusAddress {
            ip: cluster.announced_ip.as_str().into(),
            port: if is_encrypted { secure } else { plain },
            other_port: if is_encrypted { plain } else { secure },
            bus_port: or(cluster.announced_bus_port, bus_port),
        };
        Self {
            cluster: cluster.clone(),
            address,
            is_encrypted,
            replication_ping_period: config.replication.ping_period * 1000,
        }
    }
}

/// How far this node's replication has come.
#[derive(Clone, Copy, Default)]
pub struct ReplicaProgress {
    pub offset: u64,
    /// When this replica was last in touch with its primary. `None` if it has never had that primary's data.
    pub in_touch_at: Option<Millis>,
    /// Whether the link to the primary is up, so that `offset` refers to that primary's stream.
    pub is_linked: bool,
}

#[derive(Debug)]
pub enum Action {
    /// To be answered with [`View::connected`] or [`View::closed`].
    Dial(LinkId, BusAddress),
    Send(Vec<LinkId>, Box<Message>),
    Close(LinkId),
    /// Deliver a message to this node's subscribers.
    Deliver(Publication),
    /// Delete the keys of slots that are no longer served here.
    DropKeys(SlotSet),
    /// Delete all keys, before the command that has asked for it is answered.
    DropAllKeys,
}

#[derive(Default)]
pub struct ViewOutput {
    pub must_save: bool,
    /// Set if the routes, this node's primary, or the pausing of writes has changed.
    pub must_reroute: bool,
    pub actions: Vec<Action>,
}

/// Counts of messages, by kind.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub sent: [u64; KIND_NAMES.len()],
    pub received: [u64; KIND_NAMES.len()],
}

pub struct View {
    me: NodeId,
    nodes: IndexMap<NodeId, Node, RandomState>,
    links: IndexMap<LinkId, BusLink, RandomState>,
    next_link: usize,
    current_epoch: u64,
    last_vote_epoch: u64,
    migrating: BTreeMap<u16, NodeId>,
    importing: BTreeMap<u16, NodeId>,
    /// Slots whose owners have stopped claiming them, so that any claim wins.
    disowned: SlotSet,
    /// The slots that have ever been in an atomic migration to or from this node or its primary. Any keys that it
    /// has in those of them that it does not serve are a leftover copy.
    moved: SlotSet,
    secret: Secret,
    /// Nodes that gossip may not bring back, and until when.
    forgotten: BTreeMap<NodeId, Millis>,
    election: Option<Election>,
    manual_failover: Option<ManualFailover>,
    is_up: bool,
    /// A primary that may have been replaced serves nothing until this time, so that other nodes can tell it
    /// first.
    quiet_until: Millis,
    settings: ViewSettings,
    progress: ReplicaProgress,
    now: Millis,
    ticks: u64,
    rng: fastrand::Rng,
    output: ViewOutput,
    pub traffic: Traffic,
}

impl View {
    /// With no saved state, this is a new node that knows no other.
    pub fn new(saved: Option<Saved>, settings: ViewSettings, now: Millis, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut saved = saved.unwrap_or_default();
        if saved.nodes.is_empty() {
            let flags = NodeFlags::MYSELF | NodeFlags::PRIMARY;
            let mut me = Node::new(NodeId::random(&mut rng), flags, BusAddress::default(), now);
            me.shard = NodeId::random(&mut rng);
            saved.nodes.push(me);
        }
        let me = saved.nodes.iter().find(|node| node.is(NodeFlags::MYSELF));
        let mut view = Self {
            me: me.expect("a file names its own node").id,
            nodes: saved
                .nodes
                .into_iter()
                .map(|node| (node.id, node))
                .collect(),
            links: IndexMap::default(),
            next_link: 0,
            current_epoch: saved.current_epoch,
            last_vote_epoch: saved.last_vote_epoch,
            migrating: saved.migrating,
            importing: saved.importing,
            disowned: SlotSet::default(),
            moved: saved.moved,
            secret: Secret::random(),
            forgotten: BTreeMap::new(),
            election: None,
            manual_failover: None,
            is_up: false,
            quiet_until: 0,
            settings: settings.clone(),
            progress: ReplicaProgress::default(),
            now,
            ticks: 0,
            rng,
            output: ViewOutput::default(),
            traffic: Traffic::default(),
        };
        view.repair_saved_nodes();
        view.configure(settings);
        view.note_change();
        view
    }

    pub fn configure(&mut self, settings: ViewSettings) {
        let before = self.myself().clone();
        let cluster = &settings.cluster;
        let was_announced = !self.settings.address.ip.is_empty();
        let me = self.myself_mut();
        let learnt_ip = std::mem::replace(&mut me.address, settings.address.clone()).ip;
        if me.address.ip.is_empty() && !was_announced {
            me.address.ip = learnt_ip;
        }
        me.hostname = cluster.hostname.as_str().into();
        me.human_name = cluster.human_name.as_str().into();
        me.flags
            .set(NodeFlags::NO_FAILOVER, cluster.never_fails_over);
        self.settings = settings;
        self.output.must_reroute = true;
        if *self.myself() != before {
            self.note_change();
            self.announce(|_| true);
        }
    }

    /// Sets the time and the replication progress. Call this before any other input.
    pub fn advance(&mut self, now: Millis, progress: ReplicaProgress) {
        self.now = now;
        self.progress = progress;
        let before = std::mem::replace(&mut self.myself_mut().offset, progress.offset);
        // Other nodes show a replica to their clients only once they know that it has data.
        if before == 0 && progress.offset > 0 && !self.myself().is_primary() {
            self.announce(|_| true);
        }
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
        self.expire_members();
        self.maintain_links();
        self.send_pings();
        self.suspect_the_silent();
        self.advance_manual_failover();
        self.leave_demoted_primary();
        self.run_election();
        if self.ticks.is_multiple_of(1000 / TICK) {
            self.adopt_orphan();
        }
        self.review_health();
    }

    pub fn receive(&mut self, link: LinkId, message: &Message) {
        let Message { header, body } = message;
        if !self.links.contains_key(&link) {
            return;
        }
        if let Some(count) = self.traffic.received.get_mut(usize::from(body.kind())) {
            *count += 1;
        }
        let is_known = self.hear_from(link, header);
        match body {
            Body::Heartbeat(beat, gossip) => self.on_heartbeat(link, header, *beat, gossip),
            _ if !is_known => {}
            Body::Fail(id) => self.on_fail(*id),
            Body::Publish(publication) => self.act(Action::Deliver(publication.clone())),
            Body::VoteRequest => self.on_vote_request(header),
            Body::Vote => self.on_vote(header),
            Body::Update {
                owner,
                config_epoch,
                slots,
            } => self.on_update(*owner, *config_epoch, slots),
            Body::StartManualFailover => self.on_manual_failover_request(header.sender),
            Body::Other(_) => {}
        }
    }

    /// Passes on what a client has published here.
    pub fn publish(&mut self, publication: Publication) {
        let is_for_all = !publication.is_for_shard;
        let shard = self.myself().shard;
        self.broadcast(Body::Publish(publication), |node| {
            is_for_all || node.shard == shard
        });
    }

    pub fn take_output(&mut self) -> ViewOutput {
        if self.output.must_reroute {
            self.review_health();
        }
        std::mem::take(&mut self.output)
    }

    pub fn settings(&self) -> &ViewSettings {
        &self.settings
    }

    pub fn current_epoch(&self) -> u64 {
        self.current_epoch
    }

    pub fn last_vote_epoch(&self) -> u64 {
        self.last_vote_epoch
    }

    pub fn migrating(&self) -> &BTreeMap<u16, NodeId> {
        &self.migrating
    }

    pub fn importing(&self) -> &BTreeMap<u16, NodeId> {
        &self.importing
    }

    fn timeout(&self) -> Millis {
        self.settings.cluster.node_timeout
    }

    fn since(&self, time: Millis) -> Millis {
        self.now.saturating_sub(time)
    }

    fn act(&mut self, action: Action) {
        self.output.actions.push(action);
    }

    fn note_change(&mut self) {
        self.output.must_save = true;
        self.output.must_reroute = true;
    }
}

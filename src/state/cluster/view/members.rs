//! The table of nodes: looking them up, their roles and shards, and how they come and go.

use super::View;
use crate::config::{EndpointKind, Primary};
use crate::primitives::time::Millis;
use crate::state::cluster::{BusAddress, Node, NodeFlags, NodeId};

const MAX_NODES: usize = 16_384;
const MAX_HANDSHAKES: usize = 1024;
pub const FORGET_PERIOD: Millis = 60_000;

impl View {
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn myself(&self) -> &Node {
        &self.nodes[&self.me]
    }

    pub(super) fn myself_mut(&mut self) -> &mut Node {
        &mut self.nodes[&self.me]
    }

    pub fn primary_of(&self, node: &Node) -> Option<&Node> {
        self.node(node.primary?)
    }

    /// The node's primary, or the node itself if it has none.
    pub fn primary_or_self<'a>(&'a self, node: &'a Node) -> &'a Node {
        self.primary_of(node).unwrap_or(node)
    }

    pub fn replicas_of(&self, id: NodeId) -> impl Iterator<Item = &Node> {
        self.nodes().filter(move |node| node.primary == Some(id))
    }

    pub fn owner_of(&self, slot: u16) -> Option<&Node> {
        self.nodes().find(|node| node.slots.contains(slot))
    }

    /// The port for a client that does, or does not, speak TLS.
    pub fn port_for(&self, node: &Node, is_encrypted: bool) -> u16 {
        match is_encrypted == self.settings.is_encrypted {
            true => node.address.port,
            false => node.address.other_port,
        }
    }

    /// How redirections name the node. `None` means the host that the client is connected to.
    pub fn endpoint_of<'a>(&self, node: &'a Node) -> Option<&'a str> {
        match self.settings.cluster.endpoint {
            EndpointKind::Ip => Some(&node.address.ip),
            EndpointKind::Hostname if node.hostname.is_empty() => Some("?"),
            EndpointKind::Hostname => Some(&node.hostname),
            EndpointKind::Unknown => None,
        }
    }

    /// The address of this node's primary, if it is a replica and knows the address.
    pub fn source(&self, is_encrypted: bool) -> Option<Primary> {
        let primary = self.primary_of(self.myself())?;
        Primary::new(
            primary.address.ip.as_bytes(),
            self.port_for(primary, is_encrypted),
        )
    }

    /// Another node that has completed its handshake.
    pub(super) fn peer(&mut self, id: NodeId) -> Option<&mut Node> {
        let node = self.nodes.get_mut(&id);
        node.filter(|node| !node.is(NodeFlags::MYSELF | NodeFlags::HANDSHAKE))
    }

    /// After loading `nodes.conf`, drops references to nodes that it does not list, and fills in what it does
    /// not record.
    pub(super) fn repair_saved_nodes(&mut self) {
        let nodes = &self.nodes;
        self.migrating.retain(|_, id| nodes.contains_key(id));
        self.importing.retain(|_, id| nodes.contains_key(id));
        for at in 0..self.nodes.len() {
            let node = &mut self.nodes[at];
            self.current_epoch = self.current_epoch.max(node.config_epoch);
            node.created_at = self.now;
            node.failed_at = self.now;
            let primary = node.primary.take();
            if let Some(primary) = primary.filter(|id| self.nodes.contains_key(id)) {
                self.make_replica(self.nodes[at].id, primary);
            }
        }
        self.stay_quiet_after_start();
    }

    /// Returns false if there are too many nodes or handshakes.
    pub(super) fn begin_handshake(&mut self, address: BusAddress, flags: NodeFlags) -> bool {
        let pending = || self.nodes().filter(|node| node.is(NodeFlags::HANDSHAKE));
        let is_at =
            |known: &BusAddress| known.ip == address.ip && known.bus_port == address.bus_port;
        if pending().any(|node| is_at(&node.address)) {
            return true;
        } else if pending().count() >= MAX_HANDSHAKES {
            return false;
        }
        let id = NodeId::random(&mut self.rng);
        self.add(id, flags | NodeFlags::HANDSHAKE, address)
    }

    pub(super) fn add(&mut self, id: NodeId, flags: NodeFlags, address: BusAddress) -> bool {
        let is_within_limit = self.nodes.len() < MAX_NODES;
        if is_within_limit {
            self.nodes
                .insert(id, Node::new(id, flags, address, self.now));
            self.output.must_save |= !flags.contains(NodeFlags::HANDSHAKE);
        }
        is_within_limit
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        let Some(gone) = self.nodes.swap_remove(&id) else {
            return;
        };
        for link in [gone.outbound, gone.inbound].into_iter().flatten() {
            self.close(link);
        }
        if gone.is(NodeFlags::HANDSHAKE) {
            return;
        }
        self.migrating.retain(|_, peer| *peer != id);
        self.importing.retain(|_, peer| *peer != id);
        self.disowned = self.disowned.without(&gone.slots);
        for node in self.nodes.values_mut() {
            node.reports.retain(|(reporter, _)| *reporter != id);
            node.primary.take_if(|primary| *primary == id);
        }
        self.note_replica_left(gone.primary);
        self.note_change();
    }

    pub(super) fn remove_and_block(&mut self, id: NodeId, duration: Millis) {
        self.forgotten.insert(id, self.now + duration);
        self.remove(id);
    }

    pub(super) fn expire_members(&mut self) {
        let timeout = self.timeout().max(1000);
        let is_late =
            |node: &&Node| node.is(NodeFlags::HANDSHAKE) && self.since(node.created_at) > timeout;
        let late: Vec<_> = self.nodes().filter(is_late).map(|node| node.id).collect();
        late.into_iter().for_each(|id| self.remove(id));
        self.forgotten.retain(|_, until| *until > self.now);
    }

    pub(super) fn make_primary(&mut self, id: NodeId) {
        let node = &mut self.nodes[&id];
        if node.is_primary() {
            return;
        }
        let former = node.primary.take();
        node.flags.remove(NodeFlags::REPLICA);
        node.flags.insert(NodeFlags::PRIMARY);
        node.flags.set(NodeFlags::WANTS_REPLICAS, former.is_some());
        self.note_replica_left(former);
        self.note_change();
    }

    /// The node's slots lose their owner. `primary` need not be a known node yet.
    pub(super) fn make_replica(&mut self, id: NodeId, primary: NodeId) {
        let shard = self.nodes.get_mut(&primary).map(|primary| {
            primary.flags.insert(NodeFlags::WANTS_REPLICAS);
            primary.shard
        });
        let node = &mut self.nodes[&id];
        let primary = shard.map(|_| primary);
        if node.is(NodeFlags::REPLICA) && node.primary == primary {
            return;
        }
        node.flags
            .remove(NodeFlags::PRIMARY | NodeFlags::WANTS_REPLICAS);
        node.flags.insert(NodeFlags::REPLICA);
        node.shard = shard.unwrap_or(node.shard);
        let former = std::mem::replace(&mut node.primary, primary);
        self.disowned = self.disowned.without(&std::mem::take(&mut node.slots));
        self.note_replica_left(former);
        self.note_change();
    }

    fn note_replica_left(&mut self, primary: Option<NodeId>) {
        let deserted = primary.filter(|&id| self.replicas_of(id).next().is_none());
        if let Some(node) = deserted.and_then(|id| self.nodes.get_mut(&id)) {
            node.flags.remove(NodeFlags::WANTS_REPLICAS);
        }
    }

    /// Makes this node a replica of a known one.
    pub(super) fn follow(&mut self, primary: NodeId) {
        tracing::info!("This node is now a replica of {}", self.nodes[&primary]);
        self.make_replica(self.me, primary);
        self.migrating.clear();
        self.importing.clear();
        self.election = None;
        self.manual_failover = None;
        self.progress.in_touch_at = None;
        self.progress.is_linked = false;
        self.announce(|_| true);
    }

    /// If this replica's primary has itself become a replica, follows that node's primary instead.
    pub(super) fn leave_demoted_primary(&mut self) {
        let primary = self.primary_of(self.myself());
        let above = primary.and_then(|primary| self.primary_of(primary));
        if let Some(above) = above.filter(|above| above.is_primary()) {
            self.follow(above.id);
        }
    }

    /// Sets the shard of a primary and its replicas. A replica's own claim is ignored.
    pub(super) fn set_shard(&mut self, id: NodeId, shard: NodeId) {
        let node = &self.nodes[&id];
        if node.shard == shard || node.primary.is_some() {
            return;
        }
        for node in self.nodes.values_mut() {
            if node.id == id || node.primary == Some(id) {
                node.shard = shard;
            }
        }
        self.output.must_save = true;
    }
}

//! PING, PONG and MEET: when they are sent, how they complete handshakes, and what they say about their sender.

use super::{Direction, TICK, View};
use crate::state::cluster::wire::{Beat, Body, Gossip, Header, Marks};
use crate::state::cluster::{BusAddress, LinkId, Node, NodeFlags, NodeId};

/// Each second, this many nodes are drawn at random, and the one that answered longest ago is pinged.
const CANDIDATES: usize = 5;

impl View {
    pub(super) fn send_pings(&mut self) {
        let is_idle =
            |view: &Self, node: &Node| node.pinged_at == 0 && view.link_to(node).is_some();
        if self.ticks.is_multiple_of(1000 / TICK) {
            let drawn = [(); CANDIDATES].map(|()| self.rng.usize(..self.nodes.len()));
            let drawn = drawn.iter().map(|&at| &self.nodes[at]);
            let idle = drawn.filter(|node| is_idle(self, node));
            if let Some(node) = idle.min_by_key(|node| node.answered_at) {
                self.ping(node.id, Beat::Ping);
            }
        }
        let interval = match self.settings.cluster.ping_interval {
            0 => self.timeout() / 2,
            interval => interval,
        };
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            if self.since(node.answered_at) > interval && is_idle(self, node) {
                self.ping(node.id, Beat::Ping);
            }
        }
    }

    pub(super) fn ping(&mut self, id: NodeId, beat: Beat) {
        self.await_answer(id);
        let gossip = self.gossip_for(Some(id));
        self.send_to(id, Body::Heartbeat(beat, gossip));
    }

    pub(super) fn await_answer(&mut self, id: NodeId) {
        let node = &mut self.nodes[&id];
        if node.pinged_at == 0 {
            node.pinged_at = self.now;
        }
    }

    /// Tells nodes of a change at once, with an unsolicited PONG.
    pub(super) fn announce(&mut self, is_for: impl Fn(&Node) -> bool) {
        let is_told = |node: &&Node| !node.is(NodeFlags::HANDSHAKE) && is_for(node);
        let told = self.nodes().filter(is_told);
        let told = told.filter_map(|node| Some((node.id, self.link_to(node)?)));
        for (id, link) in told.collect::<Vec<_>>() {
            let gossip = self.gossip_for(Some(id));
            self.send(vec![link], Body::Heartbeat(Beat::Pong, gossip));
        }
    }

    /// Applies what any message's header says about its sender. Returns whether the sender is a known node.
    pub(super) fn hear_from(&mut self, link: LinkId, header: &Header) -> bool {
        let now = self.now;
        let Some(sender) = self.peer(header.sender) else {
            return false;
        };
        sender.heard_at = now;
        sender.offset = header.offset;
        if header.marks.contains(Marks::READS_EXTENSIONS) {
            sender.flags.insert(NodeFlags::READS_EXTENSIONS);
        }
        if header.primary.is_none() && header.config_epoch > sender.config_epoch {
            sender.config_epoch = header.config_epoch;
            self.output.must_save = true;
        }
        if header.current_epoch > self.current_epoch {
            self.current_epoch = header.current_epoch;
            self.output.must_save = true;
        }
        self.attribute(link, header.sender);
        if header.marks.contains(Marks::PAUSED) {
            self.on_primary_paused(header);
        }
        true
    }

    pub(super) fn on_heartbeat(
        &mut self,
        link: LinkId,
        header: &Header,
        beat: Beat,
        gossip: &Gossip,
    ) {
        match self.links[&link].direction.clone() {
            Direction::Outbound { .. } if !self.check_identity(link, header) => return,
            Direction::Outbound { .. } if beat == Beat::Pong => self.on_answer(header.sender),
            Direction::Inbound { peer_ip, own_ip } if beat != Beat::Pong => {
                let is_unsure = beat == Beat::Meet || self.myself().address.ip.is_empty();
                let is_announced = !self.settings.address.ip.is_empty();
                if is_unsure && !is_announced && self.myself().address.ip != own_ip {
                    self.myself_mut().address.ip = own_ip;
                    self.note_change();
                }
                let mut address = header.address.clone();
                if address.ip.is_empty() {
                    address.ip = peer_ip;
                }
                if self.peer(header.sender).is_some() {
                    self.relocate(header.sender, &address);
                } else if beat == Beat::Meet && header.sender != self.me {
                    self.begin_handshake(address, NodeFlags::empty());
                }
            }
            _ => {}
        }
        if self.peer(header.sender).is_some() {
            self.learn_role(header);
            // An UPDATE goes before the answer, so that a replaced primary knows before it serves.
            self.weigh_claim(link, header);
            self.resolve_epoch_collision(header);
            self.absorb(header, gossip);
        }
        if beat != Beat::Pong && self.links.contains_key(&link) {
            let mut gossip = self.gossip_for(Some(header.sender));
            if header.marks.contains(Marks::READS_EXTENSIONS) {
                self.add_extensions(&mut gossip);
            }
            self.send(vec![link], Body::Heartbeat(Beat::Pong, gossip));
        }
    }

    /// Returns whether the node that speaks on this link is the one that it was dialled for. During a
    /// handshake, this is where the node's ID is learnt.
    fn check_identity(&mut self, link: LinkId, header: &Header) -> bool {
        let expected = self.links[&link].node.expect("it was dialled for a node");
        let node = &mut self.nodes[&expected];
        if !node.is(NodeFlags::HANDSHAKE) {
            if expected != header.sender {
                tracing::info!("Another node now answers at the address of {node}");
                node.flags.insert(NodeFlags::NO_ADDRESS);
                node.address = BusAddress::default();
                self.close(link);
                self.note_change();
            }
            return expected == header.sender;
        }
        let mut address = header.address.clone();
        if address.ip.is_empty() {
            address.ip = node.address.ip.clone();
        }
        if self.nodes.contains_key(&header.sender) {
            self.remove(expected);
            if self.peer(header.sender).is_some() {
                self.relocate(header.sender, &address);
            }
            return false;
        }
        self.nodes.swap_remove(&expected);
        let mut node = Node::new(header.sender, NodeFlags::empty(), address, self.now);
        node.outbound = Some(link);
        tracing::debug!("Node {node} has joined");
        self.nodes.insert(node.id, node);
        self.links[&link].node = Some(header.sender);
        self.note_change();
        self.hear_from(link, header);
        // The two nodes may not have each other's host names and shard IDs yet.
        self.ping(header.sender, Beat::Ping);
        true
    }

    pub(super) fn relocate(&mut self, id: NodeId, address: &BusAddress) {
        let node = &mut self.nodes[&id];
        if node.address != *address {
            node.address = address.clone();
            node.flags.remove(NodeFlags::NO_ADDRESS);
            tracing::info!("Node {node} has a new address");
            self.close_link_to(id);
            self.note_change();
        }
    }

    fn learn_role(&mut self, header: &Header) {
        let sender = &mut self.nodes[&header.sender];
        if (sender.flags ^ header.flags).contains(NodeFlags::NO_FAILOVER) {
            sender.flags.toggle(NodeFlags::NO_FAILOVER);
            self.output.must_save = true;
        }
        let Some(primary) = header.primary.filter(|&primary| primary != header.sender) else {
            return self.make_primary(header.sender);
        };
        let sender = &self.nodes[&header.sender];
        let is_same_shard = self
            .node(primary)
            .is_some_and(|it| it.shard == sender.shard);
        if sender.is_voter() && is_same_shard {
            if header.config_epoch < sender.config_epoch {
                // This message was sent before the sender's promotion, and a newer one has overtaken it on the
                // other link.
                return;
            }
            // The slots pass straight to the sender's successor, so that they always have an owner.
            self.on_update(primary, header.config_epoch, &header.slots);
        }
        self.make_replica(header.sender, primary);
    }
}

//! The connections of the bus. A node dials every other node and pings it on that link. It answers pings on the
//! links that the others have dialled.

use std::sync::Arc;

use super::{Action, View};
use crate::primitives::time::Millis;
use crate::state::cluster::wire::{Beat, Body, Header, Marks, Message};
use crate::state::cluster::{LinkId, Node, NodeFlags, NodeId};

/// The number of links allowed for unknown nodes, besides two for each known node.
const SPARE_LINKS: usize = 1024;

#[derive(Clone)]
pub enum Direction {
    Outbound { is_connected: bool },
    Inbound { peer_ip: Arc<str>, own_ip: Arc<str> },
}

pub struct BusLink {
    pub direction: Direction,
    /// `None` for an inbound link until a known node has spoken on it.
    pub node: Option<NodeId>,
    pub created_at: Millis,
}

impl View {
    pub fn link(&self, link: LinkId) -> Option<&BusLink> {
        self.links.get(&link)
    }

    pub fn link_count(&self) -> usize {
        self.links.len()
    }

    pub fn is_connected(&self, link: LinkId) -> bool {
        let direction = self.link(link).map(|link| &link.direction);
        matches!(direction, Some(Direction::Outbound { is_connected: true }))
    }

    /// Adds an inbound link. Returns `None` if there are too many links.
    pub fn accept(&mut self, peer_ip: Arc<str>, own_ip: Arc<str>) -> Option<LinkId> {
        let is_within_limit = self.links.len() < 2 * self.nodes.len() + SPARE_LINKS;
        is_within_limit.then(|| self.open(Direction::Inbound { peer_ip, own_ip }, None))
    }

    pub fn connected(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(&id) else {
            return;
        };
        link.direction = Direction::Outbound { is_connected: true };
        let node = link.node.expect("it was dialled for a node");
        match self.nodes[&node].is(NodeFlags::MEET) {
            true => self.ping(node, Beat::Meet),
            false => self.ping(node, Beat::Ping),
        }
    }

    pub fn closed(&mut self, id: LinkId) {
        let node = self.links.swap_remove(&id).and_then(|link| link.node);
        if let Some(node) = node.and_then(|node| self.nodes.get_mut(&node)) {
            node.outbound.take_if(|link| *link == id);
            node.inbound.take_if(|link| *link == id);
        }
    }

    pub(super) fn close(&mut self, link: LinkId) {
        self.closed(link);
        self.act(Action::Close(link));
    }

    pub(super) fn close_link_to(&mut self, id: NodeId) {
        if let Some(link) = self.nodes[&id].outbound {
            self.close(link);
        }
    }

    fn open(&mut self, direction: Direction, node: Option<NodeId>) -> LinkId {
        let id = LinkId(self.next_link);
        self.next_link += 1;
        let link = BusLink {
            direction,
            node,
            created_at: self.now,
        };
        self.links.insert(id, link);
        id
    }

    /// Records which node an inbound link is from. That node's previous inbound link is closed.
    pub(super) fn attribute(&mut self, id: LinkId, sender: NodeId) {
        let link = &mut self.links[&id];
        if link.node.is_none() {
            link.node = Some(sender);
            if let Some(former) = self.nodes[&sender].inbound.replace(id) {
                self.close(former);
            }
        }
    }

    pub(super) fn maintain_links(&mut self) {
        let timeout = self.timeout();
        let is_useless = |link: &BusLink| match (link.node, &link.direction) {
            _ if self.since(link.created_at) <= timeout => false,
            (None, _) => self.since(link.created_at) > timeout.max(1000) * 2,
            // The fault may be the connection's, so a new one is tried before the node is suspected.
            (Some(node), Direction::Outbound { is_connected }) => {
                !is_connected || self.silence_of(&self.nodes[&node]) > timeout / 2
            }
            (Some(_), Direction::Inbound { .. }) => false,
        };
        let useless = self.links.iter().filter(|(_, link)| is_useless(link));
        for link in useless.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.close(link);
        }
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            if node.outbound.is_some() || node.is(NodeFlags::MYSELF | NodeFlags::NO_ADDRESS) {
                continue;
            }
            let id = node.id;
            let address = node.address.clone();
            let is_connected = false;
            let link = self.open(Direction::Outbound { is_connected }, Some(id));
            self.nodes[at].outbound = Some(link);
            // A node that cannot be dialled is as silent as one that does not answer.
            self.await_answer(id);
            self.act(Action::Dial(link, address));
        }
    }

    pub(super) fn link_to(&self, node: &Node) -> Option<LinkId> {
        node.outbound.filter(|&link| self.is_connected(link))
    }

    pub(super) fn send_to(&mut self, id: NodeId, body: Body) {
        if let Some(link) = self.link_to(&self.nodes[&id]) {
            self.send(vec![link], body);
        }
    }

    pub(super) fn broadcast(&mut self, body: Body, is_for: impl Fn(&Node) -> bool) {
        let peers = self.nodes().filter(|node| !node.is(NodeFlags::HANDSHAKE));
        let chosen = peers.filter(|node| is_for(node));
        let links: Vec<_> = chosen.filter_map(|node| self.link_to(node)).collect();
        if !links.is_empty() {
            self.send(links, body);
        }
    }

    pub(super) fn send(&mut self, links: Vec<LinkId>, body: Body) {
        self.traffic.sent[usize::from(body.kind())] += links.len() as u64;
        let me = self.myself();
        let mut marks = Marks::READS_EXTENSIONS;
        let head = self.primary_or_self(me);
        marks.set(Marks::PAUSED, self.is_paused());
        marks.set(
            Marks::FORCED,
            body == Body::VoteRequest && self.may_take_over(),
        );
        let header = Header {
            sender: me.id,
            address: self.settings.address.clone(),
            flags: me.flags,
            marks,
            is_down: !self.is_up,
            current_epoch: self.current_epoch,
            offset: self.progress.offset,
            primary: me.primary,
            config_epoch: head.config_epoch,
            slots: head.slots.clone(),
        };
        self.act(Action::Send(links, Box::new(Message { header, body })));
    }
}

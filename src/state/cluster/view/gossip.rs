//! Gossip: what a heartbeat says about other nodes, and what the receiver does with that.

use super::View;
use super::members::FORGET_PERIOD;
use crate::primitives::time::Millis;
use crate::state::cluster::wire::{Gossip, GossipEntry, Header};
use crate::state::cluster::{Node, NodeFlags, NodeId};

/// How far ahead another node's clock may be, for its times to be believed.
const CLOCK_SLACK: Millis = 500;
/// No more forgotten nodes than this are named in one message.
const MAX_FORGOTTEN: usize = 1024;

impl View {
    /// Builds the gossip for one heartbeat. It covers every suspected node, and a tenth of the others. That is
    /// enough for most primaries' reports on a node to arrive before the first of them expires.
    pub(super) fn gossip_for(&mut self, reader: Option<NodeId>) -> Gossip {
        let count = self.nodes.len();
        let mut gossip = Gossip::default();
        let wanted = (count / 10).max(3);
        let unfit = NodeFlags::MYSELF | NodeFlags::HANDSHAKE;
        let is_news = |node: &&Node| !node.is(unfit) && Some(node.id) != reader;
        // A stride that shares no factor with the count visits each node once.
        let start = self.rng.usize(..count);
        let stride = self.rng.usize(1..=count);
        let stride = (stride..).find(|&stride| are_coprime(stride, count));
        let stride = stride.expect("one more than the count is");
        let drawn = (0..count).map(|step| &self.nodes[(start + step * stride) % count]);
        let healthy = drawn.filter(is_news).filter(|node| {
            !node.is(NodeFlags::SUSPECTED | NodeFlags::NO_ADDRESS)
                && (node.answered_at != 0 || node.is_voter())
        });
        let suspected = self.nodes().filter(|node| node.is(NodeFlags::SUSPECTED));
        let entries = healthy.take(wanted).chain(suspected.filter(is_news));
        gossip.entries.extend(entries.map(|node| GossipEntry {
            id: node.id,
            address: node.address.clone(),
            flags: node.flags,
            pinged_at: (node.pinged_at / 1000) as u32,
            answered_at: (node.answered_at / 1000) as u32,
        }));
        let reader = reader.and_then(|id| self.node(id));
        if reader.is_some_and(|node| node.is(NodeFlags::READS_EXTENSIONS)) {
            self.add_extensions(&mut gossip);
        }
        gossip
    }

    pub(super) fn add_extensions(&self, gossip: &mut Gossip) {
        let me = self.myself();
        gossip.hostname = me.hostname.clone();
        gossip.human_name = me.human_name.clone();
        gossip.shard = Some(me.shard);
        gossip.secret = Some(self.secret);
        let forgotten = self.forgotten.iter().take(MAX_FORGOTTEN);
        let seconds_left = |until: Millis| until.saturating_sub(self.now) / 1000;
        gossip.forgotten = forgotten
            .map(|(&id, &until)| (id, seconds_left(until)))
            .collect();
    }

    /// Applies a heartbeat's gossip. The sender must be a known node.
    pub(super) fn absorb(&mut self, header: &Header, gossip: &Gossip) {
        let sender = &mut self.nodes[&header.sender];
        let is_voter = sender.is_voter();
        // A sender that does not yet know that this node reads extensions sends none, not even its shard ID.
        let has_extensions = gossip.shard.is_some() || !gossip.hostname.is_empty();
        let is_renamed =
            sender.hostname != gossip.hostname || sender.human_name != gossip.human_name;
        if has_extensions && is_renamed {
            sender.hostname = gossip.hostname.clone();
            sender.human_name = gossip.human_name.clone();
            self.note_change();
        }
        self.secret = self.secret.min(gossip.secret.unwrap_or(self.secret));
        if let Some(shard) = gossip.shard {
            self.set_shard(header.sender, shard);
        }
        for entry in gossip
            .entries
            .iter()
            .filter(|entry| entry.id != header.sender)
        {
            self.absorb_entry(entry, is_voter.then_some(header.sender));
        }
        for &(id, seconds) in &gossip.forgotten {
            if self.peer(id).is_some() && self.myself().primary != Some(id) {
                self.remove_and_block(id, seconds.saturating_mul(1000).min(FORGET_PERIOD));
            }
        }
    }

    fn absorb_entry(&mut self, entry: &GossipEntry, voter: Option<NodeId>) {
        let now = self.now;
        let has_address =
            !entry.flags.contains(NodeFlags::NO_ADDRESS) && !entry.address.ip.is_empty();
        let Some(node) = self.peer(entry.id) else {
            let is_new = !self.nodes.contains_key(&entry.id);
            if is_new && has_address && !self.forgotten.contains_key(&entry.id) {
                let role = entry.flags & (NodeFlags::PRIMARY | NodeFlags::REPLICA);
                self.add(entry.id, role, entry.address.clone());
            }
            return;
        };
        if voter.is_some() {
            node.reports
                .retain(|(reporter, _)| Some(*reporter) != voter);
        }
        if entry.flags.intersects(NodeFlags::FAILING) {
            node.reports.extend(voter.map(|voter| (voter, now)));
            return self.judge(entry.id);
        }
        // If the node has recently answered another node, this one need not ping it.
        let answered_at = Millis::from(entry.answered_at) * 1000;
        let is_trusted = node.pinged_at == 0 && node.reports.is_empty();
        if is_trusted && answered_at <= now + CLOCK_SLACK {
            node.answered_at = node.answered_at.max(answered_at);
        }
        if node.is(NodeFlags::FAILING | NodeFlags::NO_ADDRESS) && has_address {
            self.relocate(entry.id, &entry.address);
        }
    }
}

fn are_coprime(mut left: usize, mut right: usize) -> bool {
    while right != 0 {
        (left, right) = (right, left % right);
    }
    left == 1
}

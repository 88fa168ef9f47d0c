//! Failure detection. A node that does not answer in time is suspected, and has failed once most
//! voters say so.

use super::View;
use crate::primitives::time::Millis;
use crate::state::cluster::wire::Body;
use crate::state::cluster::{Node, NodeFlags, NodeId};

impl View {
    /// How long a ping has waited, with nothing else heard from the node either.
    pub(super) fn silence_of(&self, node: &Node) -> Millis {
        match node.pinged_at {
            0 => 0,
            pinged_at => self.since(pinged_at.max(node.heard_at)),
        }
    }

    pub fn count_reports(&self, node: &Node) -> usize {
        let is_fresh = |(_, at): &&(_, Millis)| self.since(*at) <= 2 * self.timeout();
        node.reports.iter().filter(is_fresh).count()
    }

    pub(super) fn suspect_the_silent(&mut self) {
        let oldest = self.now.saturating_sub(2 * self.timeout());
        let mut is_urgent = false;
        for at in 0..self.nodes.len() {
            self.nodes[at].reports.retain(|(_, at)| *at >= oldest);
            let node = &self.nodes[at];
            if node.is(NodeFlags::FAILING | NodeFlags::HANDSHAKE | NodeFlags::MYSELF) {
                continue;
            }
            let id = node.id;
            let is_voter = node.is_voter();
            if node.is(NodeFlags::NO_ADDRESS) {
                self.await_answer(id);
            }
            if self.silence_of(&self.nodes[at]) > self.timeout() {
                self.nodes[at].flags.insert(NodeFlags::SUSPECTED);
                self.judge(id);
                is_urgent |= is_voter && self.nodes[at].is(NodeFlags::SUSPECTED);
            }
        }
        // Slots are not being served, so tell the other voters now rather than with the next ping.
        if is_urgent && self.myself().is_voter() {
            self.announce(|node| node.is_voter() && !node.is(NodeFlags::FAILING));
        }
    }

    pub(super) fn judge(&mut self, id: NodeId) {
        let node = &self.nodes[&id];
        if !node.is(NodeFlags::SUSPECTED) {
            return;
        }
        let agreeing = self.count_reports(node) + usize::from(self.myself().is_voter());
        if agreeing >= self.quorum() {
            self.on_fail(id);
            self.broadcast(Body::Fail(id), |_| true);
        }
    }

    pub(super) fn on_fail(&mut self, id: NodeId) {
        let now = self.now;
        if let Some(node) = self.peer(id).filter(|node| !node.is(NodeFlags::FAILED)) {
            tracing::warn!("Node {node} has failed");
            node.flags.remove(NodeFlags::SUSPECTED);
            node.flags.insert(NodeFlags::FAILED);
            node.failed_at = now;
            self.note_change();
        }
    }

    pub(super) fn on_answer(&mut self, id: NodeId) {
        let grace = 2 * self.timeout();
        let node = &mut self.nodes[&id];
        node.pinged_at = 0;
        node.answered_at = self.now;
        node.flags.remove(NodeFlags::SUSPECTED);
        // A primary with slots stays failed for long enough that an election can finish.
        let may_return = !node.is_voter() || self.now.saturating_sub(node.failed_at) > grace;
        if node.is(NodeFlags::FAILED) && may_return {
            tracing::info!("Node {node} is back");
            node.flags.remove(NodeFlags::FAILED);
            self.note_change();
        }
    }

    pub(super) fn quorum(&self) -> usize {
        self.nodes().filter(|node| node.is_voter()).count() / 2 + 1
    }
}

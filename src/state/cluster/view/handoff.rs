//! The view's part in an atomic slot migration: whether slots may move, and the change of their owner.

use super::{Action, View};
use crate::primitives::time::Millis;
use crate::state::cluster::wire::Beat;
use crate::state::cluster::{Node, NodeFlags, NodeId, Secret, SlotSet};

impl View {
    pub fn secret(&self) -> Secret {
        self.secret
    }

    pub fn new_task_id(&mut self) -> NodeId {
        NodeId::random(&mut self.rng)
    }

    pub fn moved(&self) -> &SlotSet {
        &self.moved
    }

    /// The one owner of slots that are to move to or from this node. The error is in Redis's words.
    pub fn source_of(&self, slots: &SlotSet) -> Result<&Node, String> {
        if !self.myself().is_primary() {
            return Err("slot migration not allowed on replica.".into());
        } else if !self.migrating.is_empty() || !self.importing.is_empty() {
            return Err("all slot states must be STABLE to start a slot migration task.".into());
        }
        match self.nodes().find(|it| slots.without(&it.slots).is_empty()) {
            Some(owner) => Ok(owner),
            None => Err(match slots.without(&self.assigned_slots()).iter().next() {
                Some(slot) => format!("slot has no owner: {slot}"),
                None => "slots belong to different source nodes".into(),
            }),
        }
    }

    /// The slots whose keys this node must keep: its own or its primary's, and those that MIGRATE is filling.
    pub fn kept_slots(&self) -> SlotSet {
        let importing = self.importing.keys().copied().collect();
        self.primary_or_self(self.myself()).slots.with(&importing)
    }

    /// The slots in which an atomic migration may have left keys that another node serves.
    pub fn leftover_slots(&self) -> SlotSet {
        (self.moved.without(&self.kept_slots())).within(&self.assigned_slots())
    }

    pub fn note_moving(&mut self, slots: &SlotSet) {
        if !slots.without(&self.moved).is_empty() {
            self.moved = self.moved.with(slots);
            self.note_change();
        }
    }

    pub fn drop_keys(&mut self, slots: &SlotSet) {
        self.act(Action::DropKeys(slots.clone()));
    }

    /// Claims slots whose keys have all arrived. The new epoch is synced before any node hears of it.
    pub fn take_over(&mut self, slots: &SlotSet) {
        self.current_epoch = self.highest_epoch();
        self.take_new_epoch();
        self.assign(slots, Some(self.me));
        self.announce(|_| true);
    }

    /// Pings every node. One that knows of a newer claim on this node's slots answers with that.
    pub fn ask_for_claims(&mut self) {
        let others = self.others().map(|node| node.id);
        for id in others.collect::<Vec<_>>() {
            self.ping(id, Beat::Ping);
        }
    }

    /// Outbids a claim that the destination of a migration may have saved just before it crashed, and would make
    /// when it returns. A node that has heard from no third node since it asked for claims does nothing, since it may
    /// be the one that is cut off.
    pub fn outbid(&mut self, destination: NodeId, asked_at: Millis) {
        let witnesses = || self.others().filter(|node| node.id != destination);
        if witnesses().next().is_none() || witnesses().any(|node| node.heard_at >= asked_at) {
            self.current_epoch = self.highest_epoch().saturating_add(1);
            self.take_new_epoch();
            self.announce(|_| true);
        }
    }

    fn others(&self) -> impl Iterator<Item = &Node> {
        self.nodes()
            .filter(|node| !node.is(NodeFlags::MYSELF | NodeFlags::HANDSHAKE))
    }
}

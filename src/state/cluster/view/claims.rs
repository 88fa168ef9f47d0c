//! Who owns a slot: of two primaries that claim it, the one with the higher epoch.

use super::{Action, View};
use crate::state::cluster::wire::{Body, Header};
use crate::state::cluster::{LinkId, Node, NodeId, SlotSet};

impl View {
    /// Gives the slots to `owner`, and takes them from any other node.
    pub(super) fn assign(&mut self, slots: &SlotSet, owner: Option<NodeId>) {
        for node in self.nodes.values_mut() {
            if Some(node.id) == owner {
                node.slots = node.slots.with(slots);
            } else if !node.slots.is_empty() {
                node.slots = node.slots.without(slots);
            }
        }
        self.disowned = self.disowned.without(slots);
        self.note_change();
    }

    /// Accepts a heartbeat's claim on slots where it is the newest, and tells the sender of any newer claim.
    pub(super) fn weigh_claim(&mut self, link: LinkId, header: &Header) {
        let sender = &self.nodes[&header.sender];
        if header.primary.is_none() && header.config_epoch == sender.config_epoch {
            self.claim(header.sender, &header.slots);
        }
        let head = self.primary_or_self(&self.nodes[&header.sender]);
        if head.slots == header.slots {
            return;
        }
        let contested = header.slots.without(&head.slots).without(&self.disowned);
        let is_newer = |node: &&Node| {
            node.config_epoch > header.config_epoch && !node.slots.within(&contested).is_empty()
        };
        let update = self.nodes().find(is_newer).map(|owner| Body::Update {
            owner: owner.id,
            config_epoch: owner.config_epoch,
            slots: owner.slots.without(&self.disowned),
        });
        if let Some(update) = update {
            self.send(vec![link], update);
        }
    }

    pub(super) fn on_update(&mut self, owner: NodeId, config_epoch: u64, slots: &SlotSet) {
        let node = self.peer(owner);
        if let Some(node) = node.filter(|node| node.config_epoch < config_epoch) {
            node.config_epoch = config_epoch;
            self.make_primary(owner);
            self.claim(owner, slots);
            self.note_change();
        }
    }

    fn claim(&mut self, id: NodeId, claimed: &SlotSet) {
        let claimant = &self.nodes[&id];
        if claimant.slots == *claimed && self.disowned.is_empty() {
            return;
        }
        let others = self.disowned.without(&claimant.slots);
        self.disowned = others.with(&claimant.slots.without(claimed));
        let mut won = claimed.without(&claimant.slots);
        if won.is_empty() {
            return;
        }
        // A slot that is being imported changes its owner only on the operator's command.
        won = won.without(&self.importing.keys().copied().collect());
        for rival in self
            .nodes()
            .filter(|node| node.config_epoch >= claimant.config_epoch)
        {
            won = won.without(&rival.slots.without(&self.disowned));
        }
        if won.is_empty() {
            return;
        }
        let head = self.primary_or_self(self.myself());
        let lost = head.slots.within(&won);
        let is_emptied = !lost.is_empty() && lost == head.slots;
        let is_failover = claimant.shard == head.shard || lost == *claimed;
        self.assign(&won, Some(id));
        if is_emptied && (is_failover || self.settings.cluster.allows_replica_migration) {
            self.follow(id);
        } else if !lost.is_empty() && self.myself().is_primary() {
            self.act(Action::DropKeys(lost));
        }
    }

    /// If two primaries have the same epoch, the one with the smaller ID takes a new one.
    pub(super) fn resolve_epoch_collision(&mut self, header: &Header) {
        let me = self.myself();
        let are_primaries = me.is_primary() && header.primary.is_none();
        if are_primaries && header.config_epoch == me.config_epoch && me.id < header.sender {
            self.take_new_epoch();
        }
    }

    /// Gives this node the highest epoch, without a vote. Returns false if it already had that.
    pub fn bump_epoch(&mut self) -> bool {
        let highest = self.highest_epoch();
        let own = self.myself().config_epoch;
        let is_behind = own == 0 || own != highest;
        if is_behind {
            self.current_epoch = highest;
            self.take_new_epoch();
        }
        is_behind
    }

    pub(super) fn highest_epoch(&self) -> u64 {
        let epochs = self.nodes().map(|node| node.config_epoch);
        epochs.fold(self.current_epoch, u64::max)
    }

    pub(super) fn take_new_epoch(&mut self) {
        self.current_epoch = self.current_epoch.saturating_add(1);
        self.myself_mut().config_epoch = self.current_epoch;
        self.output.must_save = true;
    }
}

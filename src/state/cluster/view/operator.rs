//! What the CLUSTER command changes. Refusals are in Redis's words, which its tools look for.

use super::members::FORGET_PERIOD;
use super::{Action, View};
use crate::resp::Error;
use crate::state::cluster::{BusAddress, Node, NodeFlags, NodeId, SlotSet};

type Done = Result<(), Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    Soft,
    /// The node also takes a new ID, and resets its epochs.
    Hard,
}

/// The forms of CLUSTER SETSLOT. Node IDs are as the operator wrote them.
#[derive(Clone, Copy)]
pub enum SlotChange<'a> {
    MigrateTo(&'a [u8]),
    ImportFrom(&'a [u8]),
    Stabilize,
    GiveTo(&'a [u8]),
}

impl View {
    pub fn find(&self, name: &[u8]) -> Result<&Node, Error> {
        let node = NodeId::parse(name).and_then(|id| self.node(id));
        node.ok_or_else(|| Error::quoting("ERR Unknown node ", name, ""))
    }

    pub fn meet(&mut self, address: BusAddress) -> Done {
        match self.begin_handshake(address, NodeFlags::MEET) {
            true => Ok(()),
            false => Err(Error::new("ERR Too many nodes or handshakes")),
        }
    }

    pub fn forget(&mut self, name: &[u8]) -> Done {
        // Gossip may have made this node forget it already.
        let is_gone = |id| self.forgotten.contains_key(&id) && self.node(id).is_none();
        if NodeId::parse(name).is_some_and(is_gone) {
            return Ok(());
        }
        let id = self.find(name)?.id;
        if id == self.me {
            return Err(Error::new("ERR I tried hard but I can't forget myself..."));
        } else if self.myself().primary == Some(id) {
            return Err(Error::new("ERR Can't forget my master!"));
        }
        self.remove_and_block(id, FORGET_PERIOD);
        Ok(())
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Done {
        let node = self.find(name)?;
        let me = self.myself();
        let refusal = if node.id == me.id {
            "ERR Can't replicate myself"
        } else if !node.is_primary() {
            "ERR I can only replicate a master, not a replica."
        } else if me.is_primary() && (has_keys || !me.slots.is_empty()) {
            "ERR To set a master the node must be empty and without assigned slots."
        } else {
            self.follow(node.id);
            return Ok(());
        };
        Err(Error::new(refusal))
    }

    pub fn assigned_slots(&self) -> SlotSet {
        let owned = self.nodes().flat_map(|node| node.slots.iter());
        owned.collect()
    }

    pub fn add_slots(&mut self, slots: &SlotSet) -> Done {
        if !self.myself().is_primary() {
            return Err(Error::new("ERR Only a master can be given slots"));
        }
        self.importing.retain(|&slot, _| !slots.contains(slot));
        self.assign(slots, Some(self.me));
        self.announce(|_| true);
        Ok(())
    }

    pub fn remove_slots(&mut self, slots: &SlotSet) {
        self.assign(slots, None);
    }

    /// `has_keys` says whether this node has any in the slot.
    pub fn set_slot(&mut self, slot: u16, change: SlotChange, has_keys: bool) -> Done {
        let is_mine = self.myself().slots.contains(slot);
        let target = |node: &Node| match node.is_primary() {
            true => Ok(node.id),
            false => Err(Error::new("ERR Target node is not a master")),
        };
        let partner = |name| {
            let unknown = |_| Error::quoting("ERR I don't know about node ", name, "");
            target(self.find(name).map_err(unknown)?)
        };
        match change {
            SlotChange::MigrateTo(_) if !is_mine => {
                return Err(format!("ERR I'm not the owner of hash slot {slot}").into());
            }
            SlotChange::ImportFrom(_) if is_mine => {
                return Err(format!("ERR I'm already the owner of hash slot {slot}").into());
            }
            SlotChange::MigrateTo(name) => _ = self.migrating.insert(slot, partner(name)?),
            SlotChange::ImportFrom(name) => _ = self.importing.insert(slot, partner(name)?),
            SlotChange::Stabilize => {
                self.migrating.remove(&slot);
                self.importing.remove(&slot);
            }
            SlotChange::GiveTo(name) => {
                self.give_slot(slot, target(self.find(name)?)?, has_keys)?
            }
        }
        self.note_change();
        Ok(())
    }

    fn give_slot(&mut self, slot: u16, successor: NodeId, has_keys: bool) -> Done {
        let is_leaving = self.myself().slots.contains(slot) && successor != self.me;
        if is_leaving && has_keys {
            return Err(format!(
                "ERR Can't assign hashslot {slot} to a different node while I still hold keys for this hash slot."
            )
            .into());
        } else if !has_keys {
            self.migrating.remove(&slot);
        }
        self.assign(&SlotSet::of(slot..=slot), Some(successor));
        let is_emptied = is_leaving && self.myself().slots.is_empty();
        if is_emptied && self.settings.cluster.allows_replica_migration {
            self.follow(successor);
        } else if successor == self.me && self.importing.remove(&slot).is_some() {
            // This node's claim must be newer than the previous owner's.
            self.bump_epoch();
            self.announce(|_| true);
        }
        Ok(())
    }

    /// Reconciles the view with the slots in which this primary has loaded keys. Slots with no owner are taken.
    /// Other nodes' slots are marked as importing, so that `redis-cli --cluster fix` finds them, unless the keys are
    /// left over from an atomic migration.
    pub fn account_for_keys(&mut self, filled: &SlotSet) {
        if !self.myself().is_primary() {
            return;
        }
        let strays = filled.without(&self.myself().slots).without(&self.moved);
        for slot in strays.iter() {
            if let Some(owner) = self.owner_of(slot).map(|owner| owner.id) {
                self.importing.entry(slot).or_insert(owner);
                self.note_change();
            }
        }
        let unowned = filled.without(&self.assigned_slots());
        if !unowned.is_empty() {
            tracing::info!(
                "Taking {} slots that have keys here and no owner",
                unowned.len()
            );
            self.assign(&unowned, Some(self.me));
        }
    }

    pub fn set_config_epoch(&mut self, epoch: u64) -> Done {
        if self.nodes.len() > 1 {
            return Err(Error::new(
                "ERR The user can assign a config epoch only when the node does not know any other node.",
            ));
        } else if self.myself().config_epoch != 0 {
            return Err(Error::new("ERR Node config epoch is already non-zero"));
        }
        self.myself_mut().config_epoch = epoch;
        self.current_epoch = self.current_epoch.max(epoch);
        self.output.must_save = true;
        Ok(())
    }

    pub fn request_save(&mut self) {
        self.output.must_save = true;
    }

    pub fn reset(&mut self, reset: Reset) {
        for link in self.links.keys().copied().collect::<Vec<_>>() {
            self.close(link);
        }
        let was = self.myself().clone();
        let flags = NodeFlags::MYSELF | NodeFlags::PRIMARY | (was.flags & NodeFlags::NO_FAILOVER);
        let mut me = Node {
            flags,
            primary: None,
            slots: SlotSet::default(),
            ..was
        };
        if reset == Reset::Hard || was.primary.is_some() {
            me.shard = NodeId::random(&mut self.rng);
        }
        if reset == Reset::Hard {
            me.id = NodeId::random(&mut self.rng);
            me.config_epoch = 0;
            self.current_epoch = 0;
            self.last_vote_epoch = 0;
        }
        if was.primary.is_some() {
            self.act(Action::DropAllKeys);
        }
        self.me = me.id;
        self.nodes = [(me.id, me)].into_iter().collect();
        self.migrating.clear();
        self.importing.clear();
        self.forgotten.clear();
        self.disowned = SlotSet::default();
        self.moved = SlotSet::default();
        self.election = None;
        self.manual_failover = None;
        self.quiet_until = 0;
        self.note_change();
    }
}

//! Which node serves each slot, as sessions see it. Routes are immutable, and are replaced as a whole.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::SlotSet;
use crate::catalog::{CommandSpec, Flags, Traits};
use crate::config::Config;
use crate::resp::Error;
use crate::state::clients::{Client, Endpoint};
use crate::store::keyspace::Slot;

const DOWN: &str = "CLUSTERDOWN The cluster is down";

/// Where clients are sent for a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    /// An address or a name, or empty for the host that the client is talking to.
    pub endpoint: String,
    pub port: u16,
    pub tls_port: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Nobody,
    Myself,
    /// This variant and the next hold an index into [`Routes::nodes`].
    MyPrimary(u16),
    Other(u16),
}

/// What is still served while the cluster is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WhileDown {
    pub reads: bool,
    pub shard_channels: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routes {
    pub nodes: Vec<NodeAddress>,
    /// The runs of slots that have an owner, in rising order.
    pub owners: Vec<(RangeInclusive<u16>, Owner)>,
    /// The slots that are migrating away, each with the index of its target node.
    pub migrating: HashMap<Slot, u16>,
    pub importing: Vec<Slot>,
    /// `None` while the cluster is up.
    pub down: Option<WhileDown>,
    /// Two bitmaps of the slots that are served here with no further check: for any command, and for a read
    /// after READONLY. [`Self::find_plain`] computes them.
    pub plain: [Vec<u8>; 2],
}

/// The properties of a command and its client that decide whether it may run on this node.
#[derive(Clone, Copy, Default)]
pub struct Need {
    pub writes: bool,
    pub is_asking: bool,
    pub reads_from_replica: bool,
    pub is_for_channel: bool,
    pub is_migration: bool,
    pub is_encrypted: bool,
}

impl Need {
    pub fn of(client: &Client, config: &Config) -> Self {
        Self {
            is_asking: client.activity.is_asking.get() > 0,
            reads_from_replica: client.activity.reads_from_replica.get() > 0,
            is_encrypted: matches!(client.endpoints.local, Endpoint::Tcp(own) if own.port() == config.tls.port),
            ..Self::default()
        }
    }

    /// Adds what one command with keys needs.
    pub fn and(self, command: &CommandSpec) -> Self {
        Self {
            writes: self.writes || command.flags.contains(Flags::WRITE),
            is_asking: self.is_asking || command.flags.contains(Flags::ASKING),
            is_for_channel: command.flags.contains(Flags::PUBSUB),
            is_migration: command.has(Traits::MIGRATES_KEYS),
            ..self
        }
    }
}

/// Why a command does not run on this node, with what its client is told.
pub enum Misplaced {
    Down(Error),
    Elsewhere(Error),
}

impl From<Misplaced> for Error {
    fn from((Misplaced::Down(error) | Misplaced::Elsewhere(error)): Misplaced) -> Self {
        error
    }
}

/// The check for a slot that is being migrated. Such a slot serves a command only if its keys are here, which
/// is not known until the command runs.
pub struct Unsettled {
    /// The ASK redirection, for when none of the keys is here. An importing node has none, and serves a single
    /// key even if it is missing.
    pub ask: Option<Error>,
}

impl Unsettled {
    pub fn judge(&self, present: usize, missing: usize) -> Result<(), Error> {
        match (&self.ask, present, missing) {
            (_, _, 0) | (None, 0, 1) => Ok(()),
            (Some(ask), 0, _) => Err(ask.clone()),
            _ => Err(Error::new(
                "TRYAGAIN Multiple keys request during rehashing of slot",
            )),
        }
    }
}

/// The routes of a node that has no slots, in a cluster that is down.
impl Default for Routes {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            owners: Vec::new(),
            migrating: HashMap::new(),
            importing: Vec::new(),
            down: Some(WhileDown::default()),
            plain: Default::default(),
        }
    }
}

impl Routes {
    pub const DOWN: Error = Error::new(DOWN);
    pub const CROSS_SLOT: Error =
        Error::new("CROSSSLOT Keys in request don't hash to the same slot");

    #[inline(always)]
    pub fn is_plain(&self, slot: Slot, is_replica_read: bool) -> bool {
        let byte = self.plain[usize::from(is_replica_read)].get(slot.index() / 8);
        byte.is_some_and(|byte| byte >> (slot.index() % 8) & 1 == 1)
    }

    /// Whether a command on this slot runs here.
    pub fn place(&self, slot: Slot, need: Need) -> Result<Option<Unsettled>, Misplaced> {
        let owner = self.owner(slot);
        let refusal = match self.down {
            _ if owner == Owner::Nobody => Some("CLUSTERDOWN Hash slot not served"),
            Some(down)
                if !(if need.is_for_channel {
                    down.shard_channels
                } else {
                    down.reads
                }) =>
            {
                Some(DOWN)
            }
            Some(_) if need.writes => {
                Some("CLUSTERDOWN The cluster is down and only accepts read commands")
            }
            _ => None,
        };
        refusal.map_or(Ok(()), |refusal| Err(Misplaced::Down(Error::new(refusal))))?;
        let is_about_keys = !need.is_migration && !need.is_for_channel;
        match owner {
            Owner::MyPrimary(_)
                if !need.writes && (need.reads_from_replica || need.is_for_channel) =>
            {
                Ok(None)
            }
            Owner::MyPrimary(node) | Owner::Other(node) => {
                match (need.is_asking || need.is_migration) && self.importing.contains(&slot) {
                    true => Ok(is_about_keys.then_some(Unsettled { ask: None })),
                    false => Err(Misplaced::Elsewhere(
                        self.redirect("MOVED", slot, node, need),
                    )),
                }
            }
            _ => Ok(self
                .migrating
                .get(&slot)
                .filter(|_| is_about_keys)
                .map(|&node| Unsettled {
                    ask: Some(self.redirect("ASK", slot, node, need)),
                })),
        }
    }

    pub fn owner(&self, slot: Slot) -> Owner {
        let number = slot.index() as u16;
        let at = self.owners.partition_point(|(run, _)| *run.end() < number);
        let found = self.owners.get(at).filter(|(run, _)| run.contains(&number));
        found.map_or(Owner::Nobody, |&(_, owner)| owner)
    }

    fn redirect(&self, kind: &str, slot: Slot, node: u16, need: Need) -> Error {
        let NodeAddress {
            endpoint,
            port,
            tls_port,
        } = &self.nodes[usize::from(node)];
        format!(
            "{kind} {slot} {endpoint}:{}",
            if need.is_encrypted { tls_port } else { port }
        )
        .into()
    }

    /// Computes the bitmaps of slots that need no further check, from this node's slots and its primary's.
    pub fn find_plain(&mut self, own: &SlotSet, replicated: &SlotSet) {
        if self.down.is_none() {
            let migrating = self.migrating.keys().map(|slot| slot.index() as u16);
            let own = own.without(&migrating.collect());
            self.plain = [
                own.to_bitmap().into(),
                own.with(replicated).to_bitmap().into(),
            ];
        }
    }
}

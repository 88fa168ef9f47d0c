//! What one node knows of another, or of itself.

use std::fmt;
use std::sync::Arc;

use super::SlotSet;
use crate::primitives::time::Millis;

/// Names a node or a shard, in forty lower-case letters and digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId([u8; 40]);

impl NodeId {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let is_valid = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
        let id = Self(text.try_into().ok()?);
        text.iter().all(is_valid).then_some(id)
    }

    pub fn as_bytes(&self) -> &[u8; 40] {
        &self.0
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.escape_ascii().fmt(out)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

bitflags::bitflags! {
    /// The bit values are those of the bus's protocol.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct NodeFlags: u16 {
        const PRIMARY = 1;
        const REPLICA = 1 << 1;
        /// The node has not answered this node in time. Redis calls this PFAIL.
        const SUSPECTED = 1 << 2;
        /// A majority of the primaries suspect the node.
        const FAILED = 1 << 3;
        const MYSELF = 1 << 4;
        /// Only the node's address is known, and its ID is a placeholder.
        const HANDSHAKE = 1 << 5;
        const NO_ADDRESS = 1 << 6;
        /// The node is sent MEET rather than PING, so that it adds this node to its cluster.
        const MEET = 1 << 7;
        /// The node has had replicas, so a spare replica migrates to it if none of them works.
        const WANTS_REPLICAS = 1 << 8;
        const NO_FAILOVER = 1 << 9;
        const READS_EXTENSIONS = 1 << 10;
    }
}

impl NodeFlags {
    pub const FAILING: Self = Self::SUSPECTED.union(Self::FAILED);
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BusAddress {
    /// Empty until it is known. It may be a name, if the node announces one in its place.
    pub ip: Arc<str>,
    /// The client port: the TLS one if the bus uses TLS, and otherwise the plain one.
    pub port: u16,
    /// The other of those two ports, or 0.
    pub other_port: u16,
    pub bus_port: u16,
}

/// Identifies one connection of the bus. An ID is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub usize);

/// In the fields that hold times, 0 means never.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub id: NodeId,
    pub shard: NodeId,
    pub flags: NodeFlags,
    pub address: BusAddress,
    pub hostname: Arc<str>,
    pub human_name: Arc<str>,
    /// For a replica, its primary, once that is known.
    pub primary: Option<NodeId>,
    pub config_epoch: u64,
    /// No slot is in two nodes' sets.
    pub slots: SlotSet,
    pub offset: u64,
    pub created_at: Millis,
    /// When the oldest unanswered ping was sent.
    pub pinged_at: Millis,
    pub answered_at: Millis,
    pub heard_at: Millis,
    pub failed_at: Millis,
    /// When this node last voted for one of its replicas.
    pub voted_at: Millis,
    pub orphaned_at: Millis,
    /// The primaries that report this node as failing, and when each last did.
    pub reports: Vec<(NodeId, Millis)>,
    pub outbound: Option<LinkId>,
    pub inbound: Option<LinkId>,
}

impl Node {
    /// The node starts in a shard of its own, which has the node's ID.
    pub fn new(id: NodeId, flags: NodeFlags, address: BusAddress, now: Millis) -> Self {
        Self {
            id,
            shard: id,
            flags,
            address,
            hostname: Arc::default(),
            human_name: Arc::default(),
            primary: None,
            config_epoch: 0,
            slots: SlotSet::default(),
            offset: 0,
            created_at: now,
            pinged_at: 0,
            answered_at: 0,
            heard_at: 0,
            failed_at: 0,
            voted_at: 0,
            orphaned_at: 0,
            reports: Vec::new(),
            outbound: None,
            inbound: None,
        }
    }

    /// Whether the node has any of the flags.
    pub fn is(&self, flags: NodeFlags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn is_primary(&self) -> bool {
        self.is(NodeFlags::PRIMARY)
    }

    /// Only primaries with slots count towards a majority.
    pub fn is_voter(&self) -> bool {
        self.is_primary() && !self.slots.is_empty()
    }
}

/// How the log names a node.
impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &*self.human_name {
            "" => write!(
                out,
                "{} ({}:{})",
                self.id, self.address.ip, self.address.port
            ),
            name => write!(out, "{} ({name})", self.id),
        }
    }
}

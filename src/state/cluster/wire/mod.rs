//! The messages of Redis's cluster bus. Each is a header of 2,256 bytes, which describes its sender,
//! and a body. Numbers are big-endian, and texts are padded with NULs.

mod decode;
mod encode;

use std::sync::Arc;

use bytes::Bytes;

pub use self::decode::{Malformed, frame_len};
use super::{BusAddress, NodeFlags, NodeId, Secret, SlotSet};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
pub const HEADER_BYTES: usize = 2256;
const GOSSIP_ENTRY_BYTES: usize = 104;
const IP_BYTES: usize = 46;
const RESERVED_BYTES: usize = 30;
/// An extension begins with this many bytes, and is padded to a multiple of them.
const EXTENSION_UNIT: usize = 8;

const HOSTNAME: u16 = 0;
const HUMAN_NAME: u16 = 1;
const FORGOTTEN: u16 = 2;
const SHARD: u16 = 3;
const SECRET: u16 = 4;

/// The kinds of message as CLUSTER INFO names them, indexed by their numbers on the wire.
pub const KIND_NAMES: [&str; 11] = [
    "ping",
    "pong",
    "meet",
    "fail",
    "publish",
    "auth-req",
    "auth-ack",
    "update",
    "mfstart",
    "module",
    "publishshard",
];

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Marks: u8 {
        /// The sender has stopped its writes for a manual failover, so its offset is final.
        const PAUSED = 1;
        /// The vote is asked for although the primary has not failed.
        const FORCED = 1 << 1;
        const READS_EXTENSIONS = 1 << 2;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub header: Header,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    /// The IP is empty unless the sender announces one.
    pub address: BusAddress,
    pub flags: NodeFlags,
    pub marks: Marks,
    pub is_down: bool,
    pub current_epoch: u64,
    pub offset: u64,
    pub primary: Option<NodeId>,
    /// A replica gives its primary's epoch and slots.
    pub config_epoch: u64,
    pub slots: SlotSet,
}

/// The variants are in the order of their numbers on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    Ping,
    Pong,
    Meet,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Heartbeat(Beat, Gossip),
    Fail(NodeId),
    Publish(Publication),
    VoteRequest,
    Vote,
    /// Tells a node that claims slots who has a newer claim on them.
    Update {
        owner: NodeId,
        config_epoch: u64,
        slots: SlotSet,
    },
    /// A replica asks its primary to stop writes, for a manual failover.
    StartManualFailover,
    /// A module's message, or one from a later version of the protocol.
    Other(u16),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    pub is_for_shard: bool,
    pub channel: Bytes,
    pub payload: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gossip {
    pub entries: Vec<GossipEntry>,
    /// This field and the following ones are sent as extensions.
    pub hostname: Arc<str>,
    pub human_name: Arc<str>,
    /// Forgotten nodes, each with the number of seconds for which it must not be added again.
    pub forgotten: Vec<(NodeId, u64)>,
    pub shard: Option<NodeId>,
    pub secret: Option<Secret>,
}

/// What the sender thinks of a third node. Times are in Unix seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GossipEntry {
    pub id: NodeId,
    pub address: BusAddress,
    pub flags: NodeFlags,
    pub pinged_at: u32,
    pub answered_at: u32,
}

impl Body {
    pub fn kind(&self) -> u16 {
        match self {
            Self::Heartbeat(beat, _) => *beat as u16,
            Self::Fail(_) => 3,
            Self::Publish(publication) if publication.is_for_shard => 10,
            Self::Publish(_) => 4,
            Self::VoteRequest => 5,
            Self::Vote => 6,
            Self::Update { .. } => 7,
            Self::StartManualFailover => 8,
            Self::Other(kind) => *kind,
        }
    }
}

//! One migration of some slots, as one of its two nodes sees it.

use crate::catalog::Args;
use crate::primitives::time::Millis;
use crate::state::cluster::{NodeId, SlotSet};
use crate::store::keyspace::Slot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Import,
    Migrate,
}

/// Each side goes through its phases in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    NotStarted,

    Connecting,
    AwaitingLogin,
    AwaitingHandshake,
    AwaitingSource,
    OpeningSnapshotChannel,
    ReceivingSnapshot,
    ApplyingBuffer,
    AwaitingStreamEnd,
    Takeover,

    AwaitingSnapshotChannel,
    AwaitingCut,
    SendingSnapshot,
    SendingStream,
    Handoff,
    StreamEnded,

    Failed,
    Canceled,
    Completed,
}

#[derive(Clone)]
pub struct SlotMove {
    pub id: NodeId,
    pub operation: Operation,
    pub slots: SlotSet,
    pub source: NodeId,
    pub destination: NodeId,
    pub phase: Phase,
    pub error: String,
    pub retries: u64,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    pub ended_at: Option<Millis>,
    /// How long the source held writes for.
    pub pause: Millis,
    /// Tells this try from all others, of any task.
    pub attempt: u64,
    /// The shards' count of flushes when the attempt began.
    pub flushes: u64,
}

/// What a source says among its commands, or a primary to its replicas.
#[derive(Clone, PartialEq, Eq)]
pub enum SourceNotice {
    SnapshotEnd,
    StreamEnd,
    /// The primary has a task with these slots.
    Task(SlotSet),
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Import => "import",
            Self::Migrate => "migrate",
        }
    }
}

impl Phase {
    /// Redis's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotStarted => "none",
            Self::Connecting => "connecting",
            Self::AwaitingLogin => "auth-reply",
            Self::AwaitingHandshake => "handshake-reply",
            Self::AwaitingSource => "syncslots-reply",
            Self::OpeningSnapshotChannel => "init-rdbchannel",
            Self::ReceivingSnapshot => "accumulate-buffer",
            Self::ApplyingBuffer => "streaming-buffer",
            Self::AwaitingStreamEnd => "wait-stream-eof",
            Self::Takeover => "takeover",
            Self::AwaitingSnapshotChannel => "wait-rdbchannel",
            Self::AwaitingCut => "wait-bgsave-start",
            Self::SendingSnapshot => "send-bulk-and-stream",
            Self::SendingStream => "send-stream",
            Self::Handoff => "handoff",
            Self::StreamEnded => "stream-eof",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Completed => "completed",
        }
    }
}

impl SlotMove {
    pub fn new(
        id: NodeId,
        operation: Operation,
        slots: SlotSet,
        [source, destination]: [NodeId; 2],
        now: Millis,
    ) -> Self {
        Self {
            id,
            operation,
            slots,
            source,
            destination,
            phase: Phase::NotStarted,
            error: String::new(),
            retries: 0,
            created_at: now,
            started_at: None,
            ended_at: None,
            pause: 0,
            attempt: 0,
            flushes: 0,
        }
    }

    pub fn first_slot(&self) -> Slot {
        self.slots.slots().next().expect("a task has slots")
    }

    pub fn is_running(&self) -> bool {
        Phase::NotStarted < self.phase && self.phase < Phase::Failed
    }

    /// Whether the slots may have changed hands already, so that it is too late to cancel.
    pub fn is_committed(&self) -> bool {
        matches!(self.phase, Phase::Takeover | Phase::StreamEnded)
    }

    pub(super) fn fail(&mut self, cause: &str) {
        let snapshot = match self.phase {
            Phase::ReceivingSnapshot | Phase::SendingSnapshot => "rdbchannel-transfer",
            Phase::ApplyingBuffer | Phase::AwaitingStreamEnd => "completed",
            Phase::SendingStream | Phase::Handoff | Phase::StreamEnded => "completed",
            _ => "none",
        };
        let phase = self.phase.name();
        self.error = format!("{cause} (state: {phase}, rdb_channel_state: {snapshot})");
        self.phase = Phase::Failed;
        tracing::warn!("The {self} has stopped: {}", self.error);
    }

    /// The command that tells replicas of the task.
    pub fn notice(&self) -> [String; 5] {
        let (operation, phase) = (self.operation.name(), self.phase.name());
        let nodes = format!("{}:{}", self.source, self.destination);
        let task = format!("{}:{nodes}:{operation}:{phase}:{}", self.id, self.slots);
        ["CLUSTER", "SYNCSLOTS", "CONF", "ASM-TASK", &task].map(String::from)
    }
}

impl std::fmt::Display for SlotMove {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (id, count) = (self.id, self.slots.len());
        match self.operation {
            Operation::Import => write!(out, "import {id} of {count} slots from {}", self.source),
            Operation::Migrate => {
                write!(
                    out,
                    "migration {id} of {count} slots to {}",
                    self.destination
                )
            }
        }
    }
}

impl SourceNotice {
    /// Reads a CLUSTER SYNCSLOTS command.
    pub fn parse(args: &Args) -> Option<Self> {
        match args.len() {
            3 if args.is(2, "snapshot-eof") => Some(Self::SnapshotEnd),
            3 if args.is(2, "stream-eof") => Some(Self::StreamEnd),
            5 if args.is(2, "conf") && args.is(3, "asm-task") => {
                let ranges = str::from_utf8(args.get(4)).ok()?.split(':').nth(5)?;
                SlotSet::parse(ranges.split(' ')).ok().map(Self::Task)
            }
            _ => None,
        }
    }
}

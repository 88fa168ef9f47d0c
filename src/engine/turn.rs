//! A turn: the commands that one worker gathered from its ready connections, with the input that
//! they arrived in. Once posted it is shared and unchanging, but for each lane's output.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytes::Bytes;
use crossbeam_utils::CachePadded;

use super::Allowance;
use super::job_poster::Logging;
use super::mailbox::Ticket;
use super::plan::Plan;
use crate::config::Config;
use crate::lua::ProgramKind;
use crate::primitives::time::{Millis, Position, Sequence};
use crate::resp::Span;
use crate::state::ServerState;
use crate::stats::Stats;
use crate::store::keyspace::BorrowedValue;
use crate::store::keyspace::SharedString;

const KEPT_SPANS: usize = 1 << 16;
/// A lane's replies count against the turn's memory only from this size on.
const COUNTED_REPLIES: usize = 64 * 1024;

pub struct Turn {
    pub inputs: Vec<Bytes>,
    /// The inputs that are one large request in a buffer of its own, which SET may keep without a copy.
    pub adoptable: Vec<SharedString>,
    /// Whether its replies may borrow long strings. See [`Self::borrowed`].
    pub may_borrow: bool,
    /// The clock that the turn is posted by, if its steps may read that too. They then learn how long they
    /// have waited, and background work gets a share of the time that they take.
    pub clock: Option<fn() -> u64>,
    pub spans: Vec<Span>,
    pub plan: Plan,
    pub allowance: Allowance,
    /// Set while a script is past `busy-reply-threshold`, when the turn may have no step for any. This outlasts the turn.
    pub busy_with: Option<ProgramKind>,
    /// The long strings that are missing from the replies merged so far, until their sender takes them.
    pub borrowed: Vec<BorrowedValue>,
    pub config: Arc<Config>,
    pub worker: usize,
    /// Each of the turn's commands is timed by itself, for MONITOR, HOTKEYS or a very low slow log threshold.
    pub(super) is_observed: bool,
    pub(super) sequence: Sequence,
    pub(super) now_micros: u64,
    /// How far `now_micros` is ahead of the date, in milliseconds.
    pub(super) setback: Millis,
    /// The turn's place in the log, if there is a log and the turn may write.
    pub(super) log_ticket: Option<Ticket>,
    /// If there is a log, the first ticket after those of this turn and all earlier ones.
    pub(super) log_end: Option<Ticket>,
    /// Its records have been given to the log.
    pub(super) is_submitted: AtomicBool,
    pub(super) has_ended_messages: AtomicBool,
    pub(super) horizon: Sequence,
    /// How many of its parts are in a mailbox or running.
    pub(super) unfinished: CachePadded<AtomicUsize>,
    pub(super) logging: Logging,
    /// The turn's place in the order of messages, if it has a part in that.
    pub(super) message_ticket: Option<Ticket>,
    /// The size of the replies of the lanes that have run.
    reply_bytes: AtomicUsize,
}

impl Turn {
    pub(super) fn new(worker: usize, server: &ServerState) -> Self {
        Self {
            inputs: Vec::new(),
            adoptable: Vec::new(),
            may_borrow: false,
            clock: None,
            spans: Vec::new(),
            plan: Plan::new(server, worker),
            allowance: Allowance::new(&server.stats),
            busy_with: None,
            borrowed: Vec::new(),
            config: server.config.current(),
            worker,
            sequence: Sequence::default(),
            now_micros: 0,
            setback: 0,
            log_ticket: None,
            logging: Logging::Unchanged,
            is_observed: false,
            message_ticket: None,
            log_end: None,
            is_submitted: AtomicBool::new(false),
            has_ended_messages: AtomicBool::new(false),
            horizon: Sequence::default(),
            unfinished: CachePadded::default(),
            reply_bytes: AtomicUsize::new(0),
        }
    }

    /// A copy for another poster, with the output of the lanes that have finished.
    pub(super) fn excerpt(&self, worker: usize, server: &ServerState) -> Self {
        Self {
            inputs: self.inputs.clone(),
            spans: self.spans.clone(),
            plan: self.plan.excerpt(),
            is_observed: self.is_observed,
            sequence: self.sequence,
            now_micros: self.now_micros,
            ..Self::new(worker, server)
        }
    }

    pub fn sequence(&self) -> Sequence {
        self.sequence
    }

    /// The turn's time, which decides what has expired, in microseconds since the Unix epoch.
    pub fn now_micros(&self) -> u64 {
        self.now_micros
    }

    /// The time at which a step is running, which is later than the turn's if it has waited.
    #[inline]
    pub(super) fn read_clock(&self) -> u64 {
        self.clock.map_or(0, |read| read()).max(self.now_micros)
    }

    /// What the machine has left for the next lane's replies, which are copied once on their way out.
    #[inline]
    pub(super) fn memory_for_replies(&self, stats: &Stats) -> usize {
        match stats.process.free_bytes.get() as usize {
            0 => usize::MAX,
            free => (free / 2).saturating_sub(self.reply_bytes.load(Relaxed)),
        }
    }

    #[inline]
    pub(super) fn note_replies(&self, bytes: usize) {
        if bytes >= COUNTED_REPLIES {
            self.reply_bytes.fetch_add(bytes, Relaxed);
        }
    }

    /// The last turn whose pushes may be sent, now that this one is committed.
    pub fn horizon(&self) -> Sequence {
        self.horizon
    }

    /// Appends to `out` the replies that are left of the steps before `end`.
    #[inline]
    pub fn merge_up_to(&mut self, end: usize, out: &mut Vec<u8>) {
        self.plan.merge_up_to(end, out, &mut self.borrowed);
    }

    /// How many of the turn's steps come no later than a position.
    pub fn steps_up_to(&self, position: Position) -> usize {
        match position.sequence.cmp(&self.sequence) {
            _ if self.plan.lanes.shards.is_empty() => 0,
            Ordering::Less => 0,
            Ordering::Equal => position.step as usize + 1,
            Ordering::Greater => self.plan.len(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.inputs.clear();
        self.adoptable.clear();
        self.spans.clear();
        self.spans.shrink_to(KEPT_SPANS);
        self.plan.clear();
        *self.reply_bytes.get_mut() = 0;
        self.log_ticket = None;
        self.message_ticket = None;
        self.log_end = None;
        *self.is_submitted.get_mut() = false;
        *self.has_ended_messages.get_mut() = false;
        self.logging = Logging::Unchanged;
    }
}

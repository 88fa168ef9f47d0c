//! A turn's steps in program order. A step's *place* is its index in that order.
//!
//! `routing` adds the steps, and `lanes` deals them to the shards. Once they have run, `merge` puts their
//! replies back in order, `records` does the same for the log, and `timings` says what each command took.

mod excerpt;
mod functions;
mod lane;
mod lanes;
mod meetings;
mod merge;
mod records;
mod reply_limits;
mod reply_source;
mod sizes;
mod subscribers;
mod tied_writes;
mod timings;
mod tracking;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use self::lane::Lane;
pub use self::lanes::{FIRST, LaneId, Lanes};
use self::lanes::{LaneSet, SHARDLESS};
use self::meetings::{Meeting, Meetings};
pub use self::reply_limits::ReplyLimit;
pub use self::reply_source::ReplyHandling;
use self::reply_source::ReplySource;
pub use self::subscribers::MessageRole;
pub use self::timings::{Cost, TimeShares};
use self::tracking::TrackedRun;
use super::scripts::KnownScripts;
use super::step::{Step, StepKind};
use crate::resp::{Error, Outcome, Protocol, Reply};
use crate::state::ServerState;
use crate::state::clients::Broker;
use crate::state::cluster::Routes;
use crate::stats::Stats;
use crate::store::keyspace::{Address, ShardId, ShardSet};

/// A list of steps that has grown past this size gives its memory back after its turn.
const KEPT_STEPS: usize = 1 << 14;

pub struct Plan {
    pub(super) steps: Vec<Step>,
    /// Where each step's reply will be, and what becomes of it.
    sources: Vec<ReplySource>,
    /// The steps that are not plain commands on data, by their places, in order.
    step_kinds: Vec<(u32, StepKind)>,
    /// The runs of steps that are one command or transaction and may write. The log keeps each run together.
    units: Vec<Range<u32>>,
    tracked: Vec<TrackedRun>,
    /// One limit for each connection, in the order of their steps.
    pub(super) reply_limits: Vec<ReplyLimit>,
    /// The commands that needed no shard, with their places and nanoseconds. Their places hold blank steps.
    pub(super) answered: Vec<(u32, Step, u64)>,
    pub(super) lanes: LaneSet,
    meetings: Meetings,
    /// The keys that steps may write to besides their first, with the places of those steps.
    pub(super) other_writes: Vec<(u32, Address)>,
    pub(super) message_role: MessageRole,
    /// The shard for steps that can run on any. Posters differ in it.
    pub(super) home: ShardId,
    usual_home: ShardId,
    /// The turn is not committed until the records of all earlier turns are written, whatever their shards.
    pub(super) follows_log: bool,
    may_be_slow: OnceLock<bool>,
    pub(super) stats: Arc<Stats>,
    pub(super) scripts: KnownScripts,
    /// On a cluster node, the routes that the next scripts were checked under.
    pub script_routes: Option<Arc<Routes>>,
    /// How many steps' replies have been merged.
    merged: usize,
}

impl Plan {
    pub fn new(server: &ServerState, poster: usize) -> Self {
        let scripts = KnownScripts::new(Arc::clone(&server.scripting));
        Self::with(scripts, Arc::clone(&server.stats), poster)
    }

    fn with(scripts: KnownScripts, stats: Arc<Stats>, poster: usize) -> Self {
        let shards = stats.shards.len();
        let home = ShardId((poster % shards) as u16);
        Self {
            steps: Vec::new(),
            sources: Vec::new(),
            step_kinds: Vec::new(),
            units: Vec::new(),
            tracked: Vec::new(),
            reply_limits: Vec::new(),
            answered: Vec::new(),
            lanes: LaneSet::new(shards),
            meetings: Meetings::default(),
            other_writes: Vec::new(),
            message_role: MessageRole::Silent,
            home,
            usual_home: home,
            follows_log: false,
            may_be_slow: OnceLock::new(),
            stats,
            scripts,
            script_routes: None,
            merged: 0,
        }
    }

    /// The number of steps so far.
    #[inline]
    pub fn len(&self) -> usize {
        self.sources.len()
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// Adds a reply that needs no shard.
    #[inline]
    pub fn answer(&mut self, protocol: Protocol, handler: impl FnOnce(Reply) -> Outcome) {
        self.answer_as(ReplyHandling::Send, protocol, handler);
    }

    #[inline]
    pub(super) fn answer_as(
        &mut self,
        handling: ReplyHandling,
        protocol: Protocol,
        handler: impl FnOnce(Reply) -> Outcome,
    ) {
        self.lanes.shardless_output().record(protocol, handler);
        self.steps.push(Step::default());
        self.sources.push(ReplySource {
            lane: SHARDLESS,
            handling,
        });
    }

    #[cold]
    pub fn refuse(&mut self, error: Error) {
        self.answer(Protocol::Resp2, |_| Err(error));
    }

    /// Drops the replies from this step on.
    pub fn mute(&mut self, first_step: usize) {
        let replying = self.sources[first_step..].iter_mut().filter(|source| {
            !matches!(
                source.handling,
                ReplyHandling::Nothing | ReplyHandling::Push
            )
        });
        replying.for_each(|source| source.handling = ReplyHandling::Discard);
    }

    /// Adds a step for the shard of its address. Its lane is chosen later, in a pass of its own:
    /// parsing the next command then need not wait for this one's hash.
    #[inline(always)]
    pub(super) fn push(&mut self, step: Step, handling: ReplyHandling) {
        self.steps.push(step);
        self.sources.push(ReplySource {
            lane: FIRST,
            handling,
        });
    }

    #[inline]
    pub fn end_run(&mut self) {
        if self.sources.len() < self.steps.len() {
            self.end_run_as(ReplyHandling::Send, ReplyHandling::Send);
        }
    }

    /// Says what becomes of the replies of the steps that have just been added.
    #[inline]
    pub(super) fn end_run_as(&mut self, each: ReplyHandling, last: ReplyHandling) {
        let source = |handling| ReplySource {
            lane: FIRST,
            handling,
        };
        let each = source(each);
        let last = source(last);
        self.sources.resize(self.steps.len() - 1, each);
        self.sources.push(last);
    }

    pub(super) fn push_with_kind(
        &mut self,
        step_kind: StepKind,
        step: Step,
        handling: ReplyHandling,
    ) {
        self.step_kinds.push((self.len() as u32, step_kind));
        self.push(step, handling);
    }

    pub(super) fn step_kind(&self, step: u32) -> Option<&StepKind> {
        let found = self
            .step_kinds
            .binary_search_by_key(&step, |(place, _)| *place)
            .ok()?;
        Some(&self.step_kinds[found].1)
    }

    /// As [`Self::step_kind`], for a caller that asks about ever later steps. `next` is where it left off.
    #[inline]
    pub(super) fn next_step_kind(&self, step: u32, next: &mut usize) -> Option<&StepKind> {
        let later = &self.step_kinds[*next..];
        if later.first()?.0 < step {
            *next += later.partition_point(|(place, _)| *place < step);
        }
        let (_, kind) = self
            .step_kinds
            .get(*next)
            .filter(|(place, _)| *place == step)?;
        *next += 1;
        Some(kind)
    }

    /// Whether a step's reply comes from running it, rather than from the session.
    pub(super) fn replies_from_shard(&self, step: u32) -> bool {
        let source = self.sources[step as usize];
        source.lane != SHARDLESS && source.handling != ReplyHandling::Nothing
    }

    /// Has the steps from `first` up to the next that is added run together, with these shards held besides their
    /// own.
    #[inline]
    pub(super) fn meet_from(&mut self, first: usize, shards: ShardSet) {
        let steps = first as u32..self.len() as u32 + 1;
        self.meetings.add(Meeting { steps, shards });
    }

    /// Has the next step run with all shards held.
    pub(super) fn meet_on_all(&mut self) {
        self.meet_from(self.len(), ShardSet::first(self.lanes.shard_count()));
    }

    /// Ends the transaction that began at this step. All its steps run together, on the shards that any needs.
    pub fn end_transaction(&mut self, begin: usize) {
        let is_placed = |place: &usize| {
            self.sources[*place].lane != SHARDLESS && !self.steps[*place].source.tag.is_floating()
        };
        let first_placed = (begin..self.len()).find(is_placed);
        let own_meeting = self
            .meetings
            .0
            .last()
            .filter(|last| last.steps.end as usize > begin);
        let shard = (first_placed.map(|place| self.steps[place].address.shard()))
            .or_else(|| own_meeting?.shards.iter().next())
            .unwrap_or(self.home);
        for step in &mut self.steps[begin..] {
            if step.source.tag.is_floating() {
                step.address = Address::new(0, shard);
            }
        }
        // The last step must run on the shards, to do what follows from the transaction.
        if !self.replies_from_shard(self.len() as u32 - 1) {
            let mut marker = self.steps[begin];
            marker.source = Default::default();
            self.push(marker, ReplyHandling::Nothing);
        }
        let last = self.len() as u32;
        let found = self
            .step_kinds
            .partition_point(|(place, _)| (*place as usize) < begin);
        if let (_, StepKind::Begin { end, .. }) = &mut self.step_kinds[found] {
            *end = last;
        }
        self.meetings.add(Meeting {
            steps: begin as u32..last,
            shards: ShardSet::default(),
        });
        self.end_unit(begin);
    }

    /// Has the turn wait for the whole log, as it must to deliver pushes or to vouch for earlier writes.
    #[inline]
    pub fn follow_log(&mut self) {
        self.follows_log = true;
    }

    /// Keeps the steps that can run anywhere off these shards, and says whether that is possible.
    pub fn avoid(&mut self, shards: ShardSet) -> bool {
        let free = ShardSet::first(self.lanes.shard_count().min(Broker::SHARDS)) - shards;
        if !free.contains(self.home) {
            self.home = free.iter().next().unwrap_or(self.home);
        }
        !free.is_empty()
    }

    /// Whether any command's time depends on more than its size. No step may be added afterwards.
    pub fn may_be_slow(&self) -> bool {
        *(self.may_be_slow)
            .get_or_init(|| self.steps.iter().any(|step| step.source.tag.may_be_slow()))
    }

    /// Marks the dealt lanes that need no place in the log.
    pub(super) fn find_read_only_lanes(&mut self) {
        for lane in self.lanes.iter_mut() {
            let may_write = |&place: &u32| self.steps[place as usize].source.tag.may_write();
            lane.is_read_only = !lane.steps.iter().any(may_write);
        }
    }

    pub(super) fn has_work_for_shards(&mut self) -> bool {
        self.lanes.shardless_output().len() < self.steps.len()
    }

    /// Deals the steps into their lanes. No step may be added afterwards.
    pub(super) fn seal(&mut self, dealing: Lanes) {
        match dealing {
            Lanes::Joined => self.lanes.join(&self.steps, &self.sources, &self.meetings),
            Lanes::Split => (self.lanes).split(&self.steps, &mut self.sources, &mut self.meetings),
        }
    }

    pub(super) fn clear(&mut self) {
        self.lanes.clear();
        self.meetings.0.clear();
        self.meetings.0.shrink_to(KEPT_STEPS);
        self.other_writes.clear();
        self.other_writes.shrink_to(KEPT_STEPS);
        self.message_role = MessageRole::Silent;
        self.step_kinds.clear();
        self.scripts.end_turn();
        self.home = self.usual_home;
        self.follows_log = false;
        self.may_be_slow.take();
        self.units.clear();
        self.tracked.clear();
        self.reply_limits.clear();
        self.answered.clear();
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.sources.clear();
        self.sources.shrink_to(KEPT_STEPS);
        self.merged = 0;
    }
}

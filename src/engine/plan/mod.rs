//! A turn's steps in program order. A step's *place* is its index in that order.
//!
//! `routing` adds the steps, and `lanes` deals them to the shards. Once they have run, `merge` puts their
//! replies back in order, `records` does the same for the log, and `timings` says what each command took.

mod lanes;
mod merge;
mod records;
mod reply_limits;
mod reply_source;
mod timings;
mod tracking;

use std::ops::Range;
use std::sync::Arc;

use self::lanes::LaneSet;
pub use self::lanes::{Lane, Lanes};
pub use self::reply_limits::ReplyLimit;
pub use self::reply_source::ReplyHandling;
use self::reply_source::ReplySource;
pub use self::timings::Cost;
use self::tracking::TrackedRun;
use super::step::{Step, StepKind};
use super::ties::TieChanges;
use crate::resp::{Error, Outcome, Protocol, Reply};
use crate::state::cluster::Routes;
use crate::store::keyspace::{Address, ShardId};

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
    pub tie_changes: TieChanges,
    /// On a cluster node, the routes that the next scripts were checked under.
    pub script_routes: Option<Arc<Routes>>,
    /// How many steps' replies have been merged.
    merged: usize,
}

impl Plan {
    pub fn new(shards: usize) -> Self {
        Self {
            steps: Vec::new(),
            sources: Vec::new(),
            step_kinds: Vec::new(),
            units: Vec::new(),
            tracked: Vec::new(),
            reply_limits: Vec::new(),
            answered: Vec::new(),
            lanes: LaneSet::new(shards),
            tie_changes: TieChanges::default(),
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
        let lane = self.lanes.shardless();
        self.lanes.shardless_output().record(protocol, handler);
        self.steps.push(Step::default());
        self.sources.push(ReplySource {
            lane: lane as u16,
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
        let lane = self.lanes.rendezvous() as u16;
        self.sources.push(ReplySource { lane, handling });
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
            lane: self.lanes.rendezvous() as u16,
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

    /// Whether a step's reply comes from running it, rather than from the session.
    pub(super) fn replies_from_shard(&self, step: u32) -> bool {
        let source = self.sources[step as usize];
        usize::from(source.lane) <= self.lanes.rendezvous()
            && source.handling != ReplyHandling::Nothing
    }

    /// Has a shard join the rendezvous from the next step on, unless it has joined already.
    #[inline]
    pub(super) fn join(&mut self, shard: ShardId) {
        self.lanes.join_at(shard, self.len());
    }

    /// Ends the transaction that began at this step, and has all its shards meet from there.
    pub fn end_transaction(&mut self, begin: usize) {
        let mut home = None;
        for place in begin + 1..self.len() {
            if usize::from(self.sources[place].lane) <= self.lanes.rendezvous() {
                self.lanes
                    .join_at(*home.insert(self.steps[place].address.shard()), begin);
            }
        }
        // The last step must run in the rendezvous, to do what follows from the transaction.
        if let Some(home) = home {
            self.steps[begin].address = Address::new(0, home);
        }
        let mut marker = self.steps[begin];
        marker.source = Default::default();
        self.lanes.join_at(marker.address.shard(), begin);
        if !self.replies_from_shard(self.len() as u32 - 1) {
            self.push(marker, ReplyHandling::Nothing);
        }
        let last = self.len() as u32;
        let found = self
            .step_kinds
            .partition_point(|(place, _)| (*place as usize) < begin);
        if let (_, StepKind::Begin { end, .. }) = &mut self.step_kinds[found] {
            *end = last;
        }
        self.end_unit(begin);
    }

    /// Makes the sealed turn one rendezvous of its shards and these.
    pub(super) fn meet_throughout(&mut self, others: impl Iterator<Item = ShardId>) {
        self.lanes
            .meet_throughout(&self.steps, &mut self.sources, others);
    }

    pub(super) fn join_all(&mut self) {
        self.lanes.join_all(self.len());
    }

    pub(super) fn has_work_for_shards(&mut self) -> bool {
        self.lanes.shardless_output().len() < self.steps.len()
    }

    /// Deals the steps into their lanes. No step may be added afterwards.
    pub(super) fn seal(&mut self, dealing: Lanes) {
        if self.has_work_for_shards() {
            self.lanes.deal(dealing, &self.steps, &mut self.sources);
        }
    }

    pub(super) fn clear(&mut self) {
        self.lanes.clear();
        self.step_kinds.clear();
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

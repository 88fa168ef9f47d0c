//! A turn's steps in program order, and their split into lanes.
//!
//! Each shard has a lane, and one more lane is the turn's rendezvous. A shard joins the rendezvous
//! at the first command that needs it together with another, and from there on its steps go to that
//! lane. So a turn has at most one rendezvous, however many commands span shards, and every shard
//! still runs its steps in program order.

mod merge;
mod records;
mod reply_limits;
mod timings;
mod tracking;

use std::ops::Range;
use std::sync::{Arc, PoisonError};

pub use self::reply_limits::ReplyLimit;
pub use self::timings::Cost;
use self::tracking::TrackedRun;
use super::allowance::Allowance;
use super::mailbox::Ticket;
use super::output::LaneOutput;
use super::step::{Step, StepKind};
use super::ties::TieChanges;
use crate::catalog::Merge;
use crate::lua::ProgramKind;
use crate::primitives::sync::Mutex;
use crate::resp::{Error, Outcome, Protocol, Reply};
use crate::state::cluster::Routes;
use crate::store::keyspace::{Address, BorrowedValue, ShardId, ShardSet};

/// A list of steps that grew past this is given back after its turn.
const KEPT_STEPS: usize = 1 << 14;
const NEVER: u32 = u32::MAX;

#[repr(align(128))]
pub struct Lane {
    /// Places in the plan's steps.
    pub steps: Vec<u32>,
    /// The step at which the shard joins the rendezvous.
    joins_at: u32,
    is_listed: bool,
    pub ticket: Ticket,
    pub output: Mutex<LaneOutput>,
}

impl Lane {
    fn new() -> Self {
        Self {
            steps: Vec::new(),
            joins_at: NEVER,
            is_listed: false,
            ticket: Ticket::default(),
            output: Mutex::default(),
        }
    }

    /// Whether the shard goes to the rendezvous after its own steps.
    pub fn meets(&self) -> bool {
        self.joins_at != NEVER
    }

    #[inline]
    fn output(&mut self) -> &mut LaneOutput {
        self.output
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn clear(&mut self) {
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.joins_at = NEVER;
        self.is_listed = false;
        self.output().clear();
    }
}

/// How a turn's steps are dealt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    /// Each shard runs as much as it can alone, and is free for other turns as soon as possible.
    Split,
    /// All the turn's shards meet from its first step, which spares dealing and merging.
    Joined,
}

/// What becomes of a step's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyHandling {
    Send,
    /// Sent even to a client that has turned replies off.
    Push,
    /// Sent, and the reply goes on in the next step, so that nothing may come between.
    Part,
    /// The start of a transaction. If that is aborted, the replies of its steps are discarded.
    Verdict,
    Discard,
    /// A piece of a split command whose reply is not sent, but added to a tally.
    Tally,
    /// The last such piece, after which the command's own reply is written.
    Finish(Merge),
    /// One shard's result of a command that maps and reduces, and the last shard's.
    Map,
    Reduce,
    /// The step gives no reply.
    Nothing,
}

/// Where a step's reply is found.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ReplySource {
    lane: u16,
    delivery: ReplyHandling,
}

pub struct Plan {
    pub(super) steps: Vec<Step>,
    /// One for each step.
    slots: Vec<ReplySource>,
    /// With their steps' places, in order.
    step_kinds: Vec<(u32, StepKind)>,
    /// Runs of steps that are one command or transaction, and may write.
    units: Vec<Range<u32>>,
    tracked: Vec<TrackedRun>,
    /// One for each connection, in the order of their steps.
    pub(super) reply_limits: Vec<ReplyLimit>,
    /// The commands that needed no shard, with their places and nanoseconds. Their steps there are blank.
    pub(super) answered: Vec<(u32, Step, u64)>,
    /// One for each shard, then the rendezvous, then one for replies that need no shard.
    pub(super) lanes: Vec<Lane>,
    /// The shards that the turn is posted to.
    pub(super) shards: Vec<ShardId>,
    /// How many of them meet.
    pub(super) meeting: usize,
    /// Whether they all meet from the first step.
    meets_throughout: bool,
    /// Whether its first step needs all shards.
    begins_with_all: bool,
    /// Additions are reported as the turn is posted, and removals once it has run.
    pub(super) tie_changes: TieChanges,
    pub(super) allowance: Allowance,
    /// On a cluster node, those of the scripts that are added next.
    pub script_routes: Option<Arc<Routes>>,
    /// It is to take no more clients.
    pub is_exclusive: bool,
    /// A script holds all shards, and so the plan may have no step for any. This outlasts the turn.
    pub busy_with: Option<ProgramKind>,
    /// What is missing from the replies that have been merged, until their sender takes it.
    pub borrowed: Vec<BorrowedValue>,
    merged: usize,
}

impl Plan {
    pub fn new(shards: usize) -> Self {
        Self {
            steps: Vec::new(),
            slots: Vec::new(),
            step_kinds: Vec::new(),
            units: Vec::new(),
            tracked: Vec::new(),
            reply_limits: Vec::new(),
            answered: Vec::new(),
            lanes: (0..shards + 2).map(|_| Lane::new()).collect(),
            shards: Vec::new(),
            meeting: 0,
            meets_throughout: false,
            begins_with_all: false,
            tie_changes: TieChanges::default(),
            allowance: Allowance::default(),
            script_routes: None,
            is_exclusive: false,
            busy_with: None,
            borrowed: Vec::new(),
            merged: 0,
        }
    }

    /// The number of steps so far.
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Adds a reply that needs no shard.
    #[inline]
    pub fn answer(&mut self, protocol: Protocol, handler: impl FnOnce(Reply) -> Outcome) {
        self.answer_as(ReplyHandling::Send, protocol, handler);
    }

    #[inline]
    pub(super) fn answer_as(
        &mut self,
        delivery: ReplyHandling,
        protocol: Protocol,
        handler: impl FnOnce(Reply) -> Outcome,
    ) {
        let lane = self.lanes.len() - 1;
        self.lanes[lane].output().record(protocol, handler);
        self.steps.push(Step::default());
        self.slots.push(ReplySource {
            lane: lane as u16,
            delivery,
        });
    }

    #[cold]
    pub fn refuse(&mut self, error: Error) {
        self.answer(Protocol::Resp2, |_| Err(error));
    }

    /// Drops the replies from this step on.
    pub fn mute(&mut self, first_step: usize) {
        let replying = self.slots[first_step..]
            .iter_mut()
            .filter(|slot| !matches!(slot.delivery, ReplyHandling::Nothing | ReplyHandling::Push));
        replying.for_each(|slot| slot.delivery = ReplyHandling::Discard);
    }

    /// Adds a step for the shard of its address. Its lane is chosen later, in a pass of its own:
    /// parsing the next command then need not wait for this one's hash.
    #[inline(always)]
    pub(super) fn push(&mut self, step: Step, delivery: ReplyHandling) {
        self.steps.push(step);
        let lane = self.rendezvous_lane() as u16;
        self.slots.push(ReplySource { lane, delivery });
    }

    #[inline]
    pub fn end_run(&mut self) {
        if self.slots.len() < self.steps.len() {
            self.end_run_as(ReplyHandling::Send, ReplyHandling::Send);
        }
    }

    /// Says what becomes of the replies of the steps that have just been added.
    #[inline]
    pub(super) fn end_run_as(&mut self, each: ReplyHandling, last: ReplyHandling) {
        let slot = |delivery| ReplySource {
            lane: self.rendezvous_lane() as u16,
            delivery,
        };
        let each = slot(each);
        let last = slot(last);
        self.slots.resize(self.steps.len() - 1, each);
        self.slots.push(last);
    }

    pub(super) fn push_with_kind(
        &mut self,
        step_kind: StepKind,
        step: Step,
        delivery: ReplyHandling,
    ) {
        self.step_kinds.push((self.len() as u32, step_kind));
        self.push(step, delivery);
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
        let slot = self.slots[step as usize];
        usize::from(slot.lane) <= self.rendezvous_lane() && slot.delivery != ReplyHandling::Nothing
    }

    /// Has a shard meet from the next step on, unless it meets already.
    #[inline]
    pub(super) fn join(&mut self, shard: ShardId) {
        self.join_at(shard, self.len());
    }

    #[inline]
    fn join_at(&mut self, shard: ShardId, step: usize) {
        if !self.lanes[shard.index()].meets() {
            self.meeting += 1;
            self.list(shard);
        }
        let joins_at = &mut self.lanes[shard.index()].joins_at;
        *joins_at = (*joins_at).min(step as u32);
    }

    /// Ends the transaction that began at this step, and has all its shards meet from there.
    pub fn end_transaction(&mut self, begin: usize) {
        let mut home = None;
        for place in begin + 1..self.len() {
            if usize::from(self.slots[place].lane) <= self.rendezvous_lane() {
                self.join_at(*home.insert(self.steps[place].address.shard()), begin);
            }
        }
        // The last step must run in the rendezvous, to do what follows from the transaction.
        if let Some(home) = home {
            self.steps[begin].address = Address::new(0, home);
        }
        let mut marker = self.steps[begin];
        marker.source = Default::default();
        self.join_at(marker.address.shard(), begin);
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

    /// Reports that a waiter that tied these shards has gone.
    pub fn untie(&mut self, shards: Option<ShardSet>) {
        self.tie_changes.removed.extend(shards);
    }

    /// Whether the sealed turn keeps away from the tied shards, or else meets on them all.
    pub(super) fn respects(&self, tied: &ShardSet) -> bool {
        !self.shards.iter().any(|&shard| tied.contains(shard))
            || (self.meets_throughout && tied.iter().all(|shard| self.lanes[shard.index()].meets()))
    }

    /// Makes the sealed turn one rendezvous of its shards and these.
    pub(super) fn meet_throughout(&mut self, others: impl Iterator<Item = ShardId>) {
        if !self.meets_throughout {
            let rendezvous = self.rendezvous_lane();
            self.shards
                .iter()
                .for_each(|shard| self.lanes[shard.index()].steps.clear());
            self.lanes[rendezvous].steps.clear();
            self.slots
                .iter_mut()
                .for_each(|slot| slot.lane = slot.lane.max(rendezvous as u16));
            self.join_from_start();
        }
        others.for_each(|shard| self.join(shard));
    }

    pub(super) fn join_all(&mut self) {
        let shards = self.rendezvous_lane();
        self.begins_with_all |= self.is_empty();
        if self.meeting < shards {
            (0..shards as u16).for_each(|shard| self.join(ShardId(shard)));
        }
    }

    /// Whether the sealed turn is one rendezvous of all shards.
    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        self.meets_throughout && self.meeting == self.rendezvous_lane()
    }

    pub(super) fn has_work_for_shards(&mut self) -> bool {
        let own = self.lanes.last_mut().expect("there is a lane for replies");
        own.output().len() < self.steps.len()
    }

    /// Deals the steps into their lanes.
    pub(super) fn seal(&mut self, lanes: Lanes) {
        if !self.has_work_for_shards() {
            return;
        }
        match lanes {
            Lanes::Split if !self.begins_with_all => self.split(),
            _ => self.join_from_start(),
        }
    }

    /// The steps of replies that need no shard go along, and do nothing.
    fn join_from_start(&mut self) {
        for place in 0..self.steps.len() {
            self.join(self.steps[place].address.shard());
            if self.meeting == self.rendezvous_lane() {
                break;
            }
        }
        let rendezvous = self.rendezvous_lane();
        self.lanes[rendezvous]
            .steps
            .extend(0..self.steps.len() as u32);
        self.meets_throughout = true;
    }

    fn split(&mut self) {
        let rendezvous = self.rendezvous_lane();
        for ((place, step), slot) in (0..).zip(&self.steps).zip(&mut self.slots) {
            if usize::from(slot.lane) > rendezvous {
                continue;
            }
            let shard = step.address.shard();
            let own = &mut self.lanes[shard.index()];
            if place >= own.joins_at {
                self.lanes[rendezvous].steps.push(place);
                continue;
            }
            if !own.is_listed {
                own.is_listed = true;
                self.shards.push(shard);
            }
            own.steps.push(place);
            slot.lane = shard.0;
        }
    }

    pub(super) fn clear(&mut self) {
        for shard in self.shards.drain(..) {
            self.lanes[shard.index()].clear();
        }
        self.lanes.iter_mut().rev().take(2).for_each(Lane::clear);
        self.step_kinds.clear();
        self.is_exclusive = false;
        self.begins_with_all = false;
        self.units.clear();
        self.tracked.clear();
        self.reply_limits.clear();
        self.answered.clear();
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.slots.clear();
        self.slots.shrink_to(KEPT_STEPS);
        self.meeting = 0;
        self.merged = 0;
        self.meets_throughout = false;
    }

    #[inline]
    pub(super) fn rendezvous_lane(&self) -> usize {
        self.lanes.len() - 2
    }

    fn list(&mut self, shard: ShardId) {
        if !std::mem::replace(&mut self.lanes[shard.index()].is_listed, true) {
            self.shards.push(shard);
        }
    }
}

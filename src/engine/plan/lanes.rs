//! Deals a turn's steps into lanes. A lane is the list of steps that one thread runs in one go.
//!
//! Each shard has a lane, and one more lane is the turn's rendezvous. A shard joins the rendezvous
//! at the first command that needs it together with another, and from there on its steps go to that
//! lane. So a turn has at most one rendezvous, however many commands span shards, and every shard
//! still runs its steps in program order.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

use super::KEPT_STEPS;
use super::reply_source::ReplySource;
use crate::engine::mailbox::Ticket;
use crate::engine::output::LaneOutput;
use crate::engine::step::Step;
use crate::primitives::sync::Mutex;
use crate::store::keyspace::{ShardId, ShardSet};

const NEVER: u32 = u32::MAX;

#[repr(align(128))]
pub struct Lane {
    /// The places of its steps in the plan.
    pub steps: Vec<u32>,
    /// The step at which the shard joins the rendezvous.
    joins_at: u32,
    /// The shard is among those that the turn is posted to.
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
    pub(super) fn output(&mut self) -> &mut LaneOutput {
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

pub struct LaneSet {
    /// One for each shard, then the rendezvous, then one that holds the replies that need no shard.
    lanes: Vec<Lane>,
    /// The shards that the turn is posted to.
    pub shards: Vec<ShardId>,
    /// How many of those shards join the rendezvous.
    pub meeting: usize,
    /// They all join it from the turn's first step.
    meets_throughout: bool,
    /// The turn's first step needs every shard.
    begins_with_all: bool,
}

impl LaneSet {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            lanes: (0..shards + 2).map(|_| Lane::new()).collect(),
            shards: Vec::new(),
            meeting: 0,
            meets_throughout: false,
            begins_with_all: false,
        }
    }

    /// The index of the rendezvous's lane, which is also the number of shards.
    #[inline]
    pub fn rendezvous(&self) -> usize {
        self.lanes.len() - 2
    }

    /// The index of the lane for replies that need no shard.
    #[inline]
    pub(super) fn shardless(&self) -> usize {
        self.lanes.len() - 1
    }

    #[inline]
    pub(super) fn shardless_output(&mut self) -> &mut LaneOutput {
        let lane = self.shardless();
        self.lanes[lane].output()
    }

    /// Has a shard join the rendezvous from the step at `place` on, unless it joins earlier.
    #[inline]
    pub(super) fn join_at(&mut self, shard: ShardId, place: usize) {
        let lane = &mut self.lanes[shard.index()];
        if !lane.meets() {
            self.meeting += 1;
            if !std::mem::replace(&mut lane.is_listed, true) {
                self.shards.push(shard);
            }
        }
        lane.joins_at = lane.joins_at.min(place as u32);
    }

    pub(super) fn join_all(&mut self, place: usize) {
        let shards = self.rendezvous();
        self.begins_with_all |= place == 0;
        if self.meeting < shards {
            (0..shards as u16).for_each(|shard| self.join_at(ShardId(shard), place));
        }
    }

    /// Whether the dealt turn keeps away from the tied shards, or else meets on them all.
    pub fn respects(&self, tied: &ShardSet) -> bool {
        !self.shards.iter().any(|&shard| tied.contains(shard))
            || (self.meets_throughout && tied.iter().all(|shard| self.lanes[shard.index()].meets()))
    }

    /// Whether the dealt turn is one rendezvous of all shards.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.meets_throughout && self.meeting == self.rendezvous()
    }

    /// The time that the steps of all lanes took.
    #[inline]
    pub(super) fn nanos(&mut self) -> u64 {
        let shards = self.shards.iter().map(|shard| shard.index());
        let used = shards.chain([self.lanes.len() - 2]);
        used.map(|lane| self.lanes[lane].output().nanos).sum()
    }

    /// Takes the next ticket of each of the turn's shards.
    #[inline]
    pub fn issue_tickets(&mut self, next: &mut [Ticket]) {
        for shard in &self.shards {
            self.lanes[shard.index()].ticket = next[shard.index()].issue();
        }
    }

    pub(super) fn deal(&mut self, dealing: Lanes, steps: &[Step], sources: &mut [ReplySource]) {
        match dealing {
            Lanes::Split if !self.begins_with_all => self.split(steps, sources),
            _ => self.join_from_start(steps),
        }
    }

    /// Deals the steps again, into one rendezvous of the turn's shards and some others.
    pub(super) fn meet_throughout(
        &mut self,
        steps: &[Step],
        sources: &mut [ReplySource],
        others: impl Iterator<Item = ShardId>,
    ) {
        if !self.meets_throughout {
            let rendezvous = self.rendezvous();
            for shard in &self.shards {
                self.lanes[shard.index()].steps.clear();
            }
            self.lanes[rendezvous].steps.clear();
            for source in sources {
                source.lane = source.lane.max(rendezvous as u16);
            }
            self.join_from_start(steps);
        }
        others.for_each(|shard| self.join_at(shard, steps.len()));
    }

    /// Gives every step to the rendezvous. The blank steps of replies that need no shard do nothing there.
    fn join_from_start(&mut self, steps: &[Step]) {
        let rendezvous = self.rendezvous();
        for step in steps {
            self.join_at(step.address.shard(), steps.len());
            if self.meeting == rendezvous {
                break;
            }
        }
        self.lanes[rendezvous].steps.extend(0..steps.len() as u32);
        self.meets_throughout = true;
    }

    fn split(&mut self, steps: &[Step], sources: &mut [ReplySource]) {
        let rendezvous = self.rendezvous();
        for ((place, step), source) in (0..).zip(steps).zip(sources) {
            if usize::from(source.lane) > rendezvous {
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
            source.lane = shard.0;
        }
    }

    pub(super) fn clear(&mut self) {
        for shard in self.shards.drain(..) {
            self.lanes[shard.index()].clear();
        }
        self.lanes.iter_mut().rev().take(2).for_each(Lane::clear);
        self.meeting = 0;
        self.meets_throughout = false;
        self.begins_with_all = false;
    }
}

impl Deref for LaneSet {
    type Target = [Lane];

    #[inline(always)]
    fn deref(&self) -> &[Lane] {
        &self.lanes
    }
}

impl DerefMut for LaneSet {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }
}

//! Deals a turn's steps into lanes.
//!
//! A lane that needs several shards is a rendezvous. Each shard has a *route*, which lists the lanes that it
//! passes through, in program order. A shard enters a rendezvous at the first step that needs it there, and
//! leaves after the last, so its other steps run in lanes of its own.

use std::ops::{Deref, DerefMut, Range};

use smallvec::SmallVec;

use super::lane::Lane;
use super::meetings::{Meeting, Meetings, groups_of};
use super::reply_source::ReplySource;
use crate::engine::mailbox::Ticket;
use crate::engine::output::LaneOutput;
use crate::engine::step::Step;
use crate::store::keyspace::{ShardId, ShardSet};

/// A lane's index in its turn.
pub type LaneId = u16;

/// The lane that only holds the replies which need no shard.
pub const SHARDLESS: LaneId = 0;
/// The first lane that is dealt. Steps are given to it when they are added, since it may be the only one.
pub const FIRST: LaneId = 1;
/// Between turns, this many lanes for each shard keep their buffers.
const KEPT_LANES_PER_SHARD: usize = 4;

#[derive(Clone, Default)]
pub struct Route {
    pub ticket: Ticket,
    pub lanes: SmallVec<[LaneId; 8]>,
    /// The last of those lanes, which takes the shard's steps before the place `until`.
    open: LaneId,
    until: u32,
    /// Where the shard is to leave the rendezvous of the burst that is being dealt.
    leaves_at: u32,
}

impl Route {
    #[inline]
    pub fn after(&self, lane: LaneId) -> Option<LaneId> {
        let mut later = self.lanes.iter().skip_while(|&&other| other != lane);
        later.nth(1).copied()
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
    /// The first `used` belong to this turn, and the rest are spare.
    lanes: Vec<Lane>,
    used: usize,
    routes: Box<[Route]>,
    /// The shards that the turn is posted to.
    pub shards: Vec<ShardId>,
}

impl LaneSet {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            lanes: vec![Lane::default()],
            used: 1,
            routes: vec![Route::default(); shards].into(),
            shards: Vec::new(),
        }
    }

    #[inline]
    pub fn route(&self, shard: ShardId) -> &Route {
        &self.routes[shard.index()]
    }

    /// The number of shards in the server.
    #[inline]
    pub fn shard_count(&self) -> usize {
        self.routes.len()
    }

    #[inline]
    pub(super) fn shardless_output(&mut self) -> &mut LaneOutput {
        self.lanes[usize::from(SHARDLESS)].output()
    }

    #[inline]
    pub(super) fn has_one_lane(&self) -> bool {
        self.used == usize::from(FIRST) + 1
    }

    /// Whether the dealt turn is one lane of all shards.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.has_one_lane() && self.shards.len() == self.shard_count()
    }

    /// The lanes that shards run.
    #[inline]
    fn dealt(&self) -> &[Lane] {
        &self[usize::from(FIRST)..]
    }

    #[inline]
    pub fn may_write(&self) -> bool {
        self.dealt().iter().any(|lane| !lane.is_read_only)
    }

    pub fn may_yet_write(&self) -> bool {
        (self.dealt().iter()).any(|lane| !lane.is_read_only && !lane.is_finished())
    }

    /// Whether a thread has begun the last lane of a shard's route, so that its mailbox has no more of this turn.
    #[inline]
    pub fn has_begun_last(&self, shard: ShardId) -> bool {
        self.lanes[usize::from(self.routes[shard.index()].open)].has_begun()
    }

    pub fn has_begun(&self) -> bool {
        self.dealt().iter().any(Lane::has_begun)
    }

    /// The first ticket of the log that the finished turn's replies need not wait for.
    #[inline]
    pub fn awaited_records(&self) -> Ticket {
        self.iter()
            .map(Lane::awaited_records)
            .max()
            .unwrap_or_default()
    }

    /// Copies the lanes that have finished, and leaves the others empty. Also says which had finished.
    pub(super) fn excerpt(&self) -> (Self, Vec<bool>) {
        let has_finished = [true]
            .into_iter()
            .chain(self.dealt().iter().map(Lane::is_finished));
        let has_finished: Vec<_> = has_finished.collect();
        let copy = |(lane, &has_finished): (&Lane, _)| match has_finished {
            true => lane.copy(),
            false => Lane::default(),
        };
        let lanes = Self {
            lanes: self.iter().zip(&has_finished).map(copy).collect(),
            used: self.used,
            shards: self.shards.clone(),
            ..Self::new(self.shard_count())
        };
        (lanes, has_finished)
    }

    /// Takes the next ticket of each of the turn's shards.
    #[inline]
    pub fn issue_tickets(&mut self, next: &mut [Ticket]) {
        for shard in &self.shards {
            self.routes[shard.index()].ticket = next[shard.index()].issue();
        }
    }

    /// Gives every step to one lane.
    pub(super) fn join(&mut self, steps: &[Step], sources: &[ReplySource], meetings: &Meetings) {
        let lane = self.new_lane(0);
        let mut others = ShardSet::default();
        meetings.0.iter().for_each(|each| others |= each.shards);
        for shard in shards_of(steps, sources).chain(others.iter()) {
            if self.routes[shard.index()].open != lane {
                self.enter(shard, lane, u32::MAX);
                if self.shards.len() == self.shard_count() {
                    break;
                }
            }
        }
        let has_shardless = self.shardless_output().len() > 0;
        let lane = &mut self.lanes[usize::from(lane)];
        lane.shards = self.shards.len();
        lane.steps.extend(0..steps.len() as u32);
        if has_shardless {
            (lane.steps).retain(|&place| sources[place as usize].lane != SHARDLESS);
        }
    }

    pub(super) fn split(
        &mut self,
        steps: &[Step],
        sources: &mut [ReplySource],
        meetings: &mut Meetings,
    ) {
        meetings.0.retain_mut(|Meeting { steps: run, shards }| {
            run.end = run.end.min(steps.len() as u32);
            let run = run.start as usize..run.end as usize;
            shards_of(&steps[run.clone()], &sources[run]).for_each(|shard| shards.insert(shard));
            shards.len() > 1
        });
        let mut dealt = 0;
        for burst in meetings.bursts(steps) {
            let mut absent = self.plan_departures(burst);
            let groups = groups_of(burst).into_iter();
            let groups: SmallVec<[_; 4]> = groups
                .map(|group| (group, self.new_lane(group.len())))
                .collect();
            for meeting in burst {
                let start = meeting.steps.start;
                self.deal(std::mem::replace(&mut dealt, start)..start, steps, sources);
                for shard in (meeting.shards & absent).iter() {
                    let own = groups.iter().find(|(group, _)| group.contains(shard));
                    let (_, lane) = own.expect("the groups cover the burst");
                    self.enter(shard, *lane, self.routes[shard.index()].leaves_at);
                    absent.remove(shard);
                }
            }
        }
        self.deal(dealt..steps.len() as u32, steps, sources);
    }

    /// Notes where each of a burst's shards is needed for the last time, and returns those shards.
    fn plan_departures(&mut self, burst: &[Meeting]) -> ShardSet {
        let mut seen = ShardSet::default();
        for meeting in burst.iter().rev() {
            for shard in (meeting.shards - seen).iter() {
                self.routes[shard.index()].leaves_at = meeting.steps.end;
            }
            seen |= meeting.shards;
        }
        seen
    }

    /// Gives each step to the lane that its shard is in, or else to a new lane for that shard alone.
    fn deal(&mut self, places: Range<u32>, steps: &[Step], sources: &mut [ReplySource]) {
        let run = places.start as usize..places.end as usize;
        for ((place, step), source) in places.zip(&steps[run.clone()]).zip(&mut sources[run]) {
            if source.lane == SHARDLESS {
                continue;
            }
            let shard = step.address.shard();
            if place >= self.routes[shard.index()].until {
                let lane = self.new_lane(1);
                self.enter(shard, lane, u32::MAX);
            }
            source.lane = self.routes[shard.index()].open;
            self.lanes[usize::from(source.lane)].steps.push(place);
        }
    }

    #[inline]
    fn new_lane(&mut self, shards: usize) -> LaneId {
        if self.used == self.lanes.len() {
            self.lanes.push(Lane::default());
        }
        self.lanes[self.used].shards = shards;
        self.used += 1;
        (self.used - 1) as LaneId
    }

    #[inline]
    fn enter(&mut self, shard: ShardId, lane: LaneId, until: u32) {
        let route = &mut self.routes[shard.index()];
        if route.lanes.is_empty() {
            self.shards.push(shard);
        }
        route.lanes.push(lane);
        route.open = lane;
        route.until = until;
    }

    pub(super) fn clear(&mut self) {
        for shard in self.shards.drain(..) {
            let route = &mut self.routes[shard.index()];
            route.lanes.clear();
            route.open = SHARDLESS;
            route.until = 0;
        }
        self.iter_mut().for_each(Lane::clear);
        self.used = 1;
        (self.lanes).truncate(KEPT_LANES_PER_SHARD * (self.routes.len() + 1));
    }
}

/// The shard of each step that needs one.
#[inline]
fn shards_of(steps: &[Step], sources: &[ReplySource]) -> impl Iterator<Item = ShardId> {
    let posted = (steps.iter().zip(sources)).filter(|(_, source)| source.lane != SHARDLESS);
    posted.map(|(step, _)| step.address.shard())
}

impl Deref for LaneSet {
    type Target = [Lane];

    #[inline(always)]
    fn deref(&self) -> &[Lane] {
        &self.lanes[..self.used]
    }
}

impl DerefMut for LaneSet {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes[..self.used]
    }
}

#[cfg(test)]
mod tests;

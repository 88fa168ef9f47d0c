//! The runs of steps that need several shards at once, and which of them share a rendezvous.
//!
//! A rendezvous costs a little for each of its shards. So meetings that are close together in a turn form a
//! *burst*, which has one rendezvous for each group of shards that its meetings connect.

use std::ops::Range;

use smallvec::SmallVec;

use crate::engine::step::Step;
use crate::store::keyspace::ShardSet;

/// A new burst is worth starting after a gap of this many brief steps, plus `GAP_PER_SHARD` for each shard that
/// must meet again.
const LEAST_GAP: usize = 4;
const GAP_PER_SHARD: usize = 2;
/// In a gap, a step that may be slow counts as this many brief ones.
const SLOW_STEP_WEIGHT: usize = 8;
/// A turn that could need more lanes than this is one burst, because lanes have 16-bit numbers.
const MOST_LANES: usize = 8192;

/// Steps that one thread must run while it holds these shards, and those of the steps themselves.
pub struct Meeting {
    pub steps: Range<u32>,
    pub shards: ShardSet,
}

/// In program order. No two share a step.
#[derive(Default)]
pub struct Meetings(pub Vec<Meeting>);

impl Meetings {
    /// Adds a meeting that begins no earlier than any other, or that contains those which begin after it.
    #[inline]
    pub fn add(&mut self, mut meeting: Meeting) {
        while let Some(last) = self.0.pop_if(|last| last.steps.end > meeting.steps.start) {
            meeting.shards |= last.shards;
            meeting.steps.start = meeting.steps.start.min(last.steps.start);
            meeting.steps.end = meeting.steps.end.max(last.steps.end);
        }
        self.0.push(meeting);
    }

    /// Adds meetings that may be anywhere in the turn.
    pub fn insert_all(&mut self, mut others: Vec<Meeting>) {
        others.append(&mut self.0);
        others.sort_by_key(|meeting| meeting.steps.start);
        others.into_iter().for_each(|meeting| self.add(meeting));
    }

    pub fn bursts<'a>(&'a self, steps: &'a [Step]) -> impl Iterator<Item = &'a [Meeting]> {
        let lanes = self.0.iter().map(|meeting| 1 + meeting.shards.len());
        let is_one_burst = lanes.sum::<usize>() > MOST_LANES;
        self.0.chunk_by(move |earlier, later| {
            let gap = &steps[earlier.steps.end as usize..later.steps.start as usize];
            let weight = |step: &Step| match step.source.tag.is_timed_alone() {
                true => SLOW_STEP_WEIGHT,
                false => 1,
            };
            let least = LEAST_GAP + GAP_PER_SHARD * later.shards.len();
            is_one_burst || gap.iter().take(least).map(weight).sum::<usize>() < least
        })
    }
}

/// The groups of shards that a burst's meetings connect.
pub fn groups_of(burst: &[Meeting]) -> SmallVec<[ShardSet; 4]> {
    let mut groups = SmallVec::<[ShardSet; 4]>::new();
    for meeting in burst {
        let mut merged = meeting.shards;
        groups.retain(|group| {
            let is_connected = group.intersects(&meeting.shards);
            if is_connected {
                merged |= *group;
            }
            !is_connected
        });
        groups.push(merged);
    }
    groups
}

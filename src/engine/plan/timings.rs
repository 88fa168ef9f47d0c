//! Works out from a finished turn's laps what each of its commands took.

use std::ops::Range;
use std::sync::Arc;

use super::lanes::SHARDLESS;
use super::sizes::reduced_bytes;
use super::{Plan, ReplyHandling};
use crate::engine::output::{Lap, ReplySize};
use crate::engine::step::{Source, StepKind};
use crate::resp::SlicedBody;
use crate::stats::CallStats;
use crate::store::keyspace::DbIndex;

/// When a run's time is shared out, each command weighs its bytes and this much more.
const FIXED_BYTES: u64 = 500;

/// A step's nanoseconds and the size of its reply, or nothing if it was not run.
pub type Cost = Option<(u64, ReplySize)>;

/// A command that has run.
pub struct Timed {
    pub command: u16,
    /// The first and the last of its steps.
    pub places: (usize, usize),
    pub source: Source,
    pub db: DbIndex,
    pub nanos: u64,
    pub reply_bytes: usize,
    pub sliced_body: Option<Arc<SlicedBody>>,
}

/// A quick division of a turn's time among its connections. Steps that were timed together count as equal.
#[derive(Default)]
pub struct TimeShares {
    /// The place and the nanoseconds of each step that was timed by itself, in order.
    single: Vec<(u32, u64)>,
    /// The mean nanoseconds of the other steps.
    mean: f64,
}

impl TimeShares {
    #[inline]
    pub fn nanos_of(&self, steps: Range<usize>) -> u64 {
        let first = |place| (self.single).partition_point(|it| (it.0 as usize) < place);
        let single = &self.single[first(steps.start)..first(steps.end)];
        let together = steps.len().saturating_sub(single.len()) as f64 * self.mean;
        together as u64 + single.iter().map(|(_, nanos)| nanos).sum::<u64>()
    }
}

impl Plan {
    /// Divides the time of the finished turn, and returns all of it.
    #[inline]
    pub(in crate::engine) fn share_time(&mut self, shares: &mut TimeShares) -> u64 {
        let single = &mut shares.single;
        single.clear();
        single.extend(
            self.answered
                .iter()
                .map(|&(place, _, nanos)| (place, nanos)),
        );
        let mut together = 0;
        for lane in self.lanes.iter_mut() {
            let mut start = 0;
            for at in 0..lane.output().laps.len() {
                let Lap { end, nanos } = lane.output().laps[at];
                match lane.steps[std::mem::replace(&mut start, end as usize)..end as usize] {
                    [place] => single.push((place, nanos.unwrap_or(0))),
                    _ => together += nanos.unwrap_or(0),
                }
            }
        }
        single.sort_unstable();
        shares.mean = together as f64 / self.steps.len().saturating_sub(single.len()).max(1) as f64;
        together + single.iter().map(|(_, nanos)| nanos).sum::<u64>()
    }

    /// Counts the commands that needed no shard, and their errors.
    #[inline]
    pub(in crate::engine) fn count_answered(&mut self, calls: &CallStats, tracks_latency: bool) {
        if self.answered.is_empty() {
            return;
        }
        let own = usize::from(SHARDLESS);
        let places = (0..)
            .zip(&self.sources)
            .filter(|(_, from)| usize::from(from.lane) == own);
        let mut replies = places
            .map(|(place, _)| place)
            .zip(self.lanes[own].output().replies());
        for &(place, step, nanos) in &self.answered {
            let command = step.source.tag.command();
            command.into_iter().for_each(|command| {
                calls.note_calls(command, 1, nanos, tracks_latency.then_some(nanos))
            });
            if let Some((_, [b'-', error @ ..])) =
                replies.find(|&(other, _): &(u32, _)| other == place)
            {
                calls.note_failure(command, error);
            }
        }
    }

    /// Works out each step's cost. The time of a run of steps is shared out by the size of their requests,
    /// which `request_bytes` gives, and of their replies.
    pub(in crate::engine) fn costs(
        &mut self,
        request_bytes: impl Fn(Source) -> usize,
    ) -> Vec<Cost> {
        let mut costs = vec![None; self.len()];
        let sizes = self.reply_sizes();
        let weight = |&place: &u32| {
            let source = self.steps[place as usize].source;
            FIXED_BYTES + (request_bytes(source) + sizes[place as usize].written) as u64
        };
        for lane in self.lanes.iter_mut() {
            let laps = std::mem::take(&mut lane.output().laps);
            let mut start = 0;
            for lap in laps {
                let places =
                    &lane.steps[std::mem::replace(&mut start, lap.end as usize)..lap.end as usize];
                let total: u64 = places.iter().map(weight).sum();
                for place in places {
                    let share = |nanos| {
                        (u128::from(nanos) * u128::from(weight(place)) / u128::from(total)) as u64
                    };
                    costs[*place as usize] = lap
                        .nanos
                        .map(|nanos| (share(nanos), sizes[*place as usize].clone()));
                }
            }
        }
        for &(place, step, nanos) in &self.answered {
            self.steps[place as usize] = step;
            costs[place as usize] = Some((nanos, sizes[place as usize].clone()));
        }
        costs
    }

    /// The size of each step's reply.
    fn reply_sizes(&mut self) -> Vec<ReplySize> {
        let lanes = self.lanes.iter_mut();
        let mut of_lanes: Vec<_> = lanes.map(|lane| lane.output().reply_sizes()).collect();
        let sizes = self.sources.iter().map(|from| match from.handling {
            ReplyHandling::Nothing => ReplySize::default(),
            _ => of_lanes[usize::from(from.lane)].next().unwrap_or_default(),
        });
        let mut sizes: Vec<_> = sizes.collect();
        for (place, kind) in &self.step_kinds {
            sizes[*place as usize].borrowed += reduced_bytes(kind);
        }
        sizes
    }

    /// The commands among some steps. An EXEC comes after those that it ran.
    pub(in crate::engine) fn timed(&self, steps: Range<usize>, costs: &[Cost]) -> Vec<Timed> {
        let mut all = Vec::<Timed>::new();
        for place in steps {
            let step = &self.steps[place];
            let source = self.steps[place].source;
            let Some((command, (nanos, size))) = source.tag.command().zip(costs[place].clone())
            else {
                continue;
            };
            let reply_bytes = size.written + size.borrowed;
            if let Some(whole) = all.last_mut().filter(|_| source.tag.is_later_piece()) {
                whole.source.spans += source.spans;
                whole.nanos += nanos;
                whole.reply_bytes += reply_bytes;
                whole.places.1 = place;
                continue;
            }
            // A piece's arguments begin after the command's name.
            let name = u32::from(source.tag.is_piece());
            let last = match self.step_kind(place as u32) {
                Some(&StepKind::Begin { end, .. }) => end as usize - 1,
                _ => place,
            };
            let source = Source {
                first_span: source.first_span - name,
                spans: source.spans + name,
                ..source
            };
            all.push(Timed {
                command,
                places: (place, last),
                source,
                db: step.db,
                nanos,
                reply_bytes,
                sliced_body: size.body,
            });
        }
        all.sort_by_key(|timed| (timed.places.1, std::cmp::Reverse(timed.places.0)));
        all
    }
}

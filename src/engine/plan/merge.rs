//! Takes the lanes' replies back into program order.

use std::sync::atomic::Ordering::Relaxed;

use super::{Plan, ReplyHandling, ReplySource};
use crate::engine::step::{Step, StepKind};
use crate::resp::{Encoder, Protocol, Tally};
use crate::store::keyspace::BorrowedValue;

impl Plan {
    /// Appends to `out` the replies that are left of the steps before `end`, and the rest of a reply
    /// that `end` falls within.
    pub(in crate::engine) fn merge_up_to(
        &mut self,
        mut end: usize,
        out: &mut Vec<u8>,
        borrowed: &mut Vec<BorrowedValue>,
    ) {
        let is_later_piece = |step: &Step| step.source.tag.is_later_piece();
        while end > self.merged
            && (matches!(
                self.sources[end - 1].handling,
                ReplyHandling::Part | ReplyHandling::Map
            ) || self.steps.get(end).is_some_and(is_later_piece))
        {
            end += 1;
        }
        let has_runs = self.lanes.has_one_lane();
        let mut tally = Tally::default();
        while self.merged < end {
            let source = self.sources[self.merged];
            // Where steps alternate between lanes, looking for a run's end costs more than it saves.
            let is_alike = |next: &&ReplySource| {
                has_runs && **next == source && source.handling != ReplyHandling::Verdict
            };
            let run = 1 + self.sources[self.merged + 1..end]
                .iter()
                .take_while(is_alike)
                .count();
            self.merged += run;
            let output = self.lanes[usize::from(source.lane)].output();
            match source.handling {
                ReplyHandling::Send | ReplyHandling::Push | ReplyHandling::Part => {
                    output.take_into(run, out, borrowed)
                }
                ReplyHandling::Discard | ReplyHandling::Map => _ = output.take(run),
                ReplyHandling::Nothing => {}
                ReplyHandling::Verdict => self.merge_verdict(out),
                ReplyHandling::Tally => tally.add(output.take(run)),
                ReplyHandling::Finish(merge) => {
                    for _ in 0..run {
                        tally.add(output.take(1));
                        let encoder = Encoder::new(out, Protocol::Resp2);
                        _ = merge.finish(encoder, std::mem::take(&mut tally));
                    }
                }
                ReplyHandling::Reduce => {
                    output.take(run);
                    for place in self.merged - run..self.merged {
                        if let Some(StepKind::Map(gathering)) = self.step_kind(place as u32) {
                            out.extend(gathering.reply.get().into_iter().flatten());
                        }
                    }
                }
            }
        }
    }

    fn merge_verdict(&mut self, out: &mut Vec<u8>) {
        let lane = usize::from(self.sources[self.merged - 1].lane);
        out.extend_from_slice(self.lanes[lane].output().take(1));
        if let Some(StepKind::Begin {
            end, is_aborted, ..
        }) = self.step_kind(self.merged as u32 - 1)
            && is_aborted.load(Relaxed)
        {
            self.discard(self.merged..*end as usize);
        }
    }
}

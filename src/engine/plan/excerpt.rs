//! Looks at a plan whose lanes are still running, and copies the part of it that has finished.

use std::ops::Range;

use super::lanes::SHARDLESS;
use super::{Plan, ReplyHandling};
use crate::engine::mailbox::Ticket;
use crate::engine::step::StepKind;

impl Plan {
    fn has_run(&self, place: usize) -> bool {
        let lane = self.sources[place].lane;
        lane == SHARDLESS || self.lanes[usize::from(lane)].is_finished()
    }

    /// If these steps have all run, the first ticket of the log that their replies need not wait for.
    pub(in crate::engine) fn awaited_by(&self, mut steps: Range<usize>) -> Option<Ticket> {
        steps.try_fold(Ticket::default(), |end, place| {
            let lane = &self.lanes[usize::from(self.sources[place].lane)];
            self.has_run(place).then(|| end.max(lane.awaited_records()))
        })
    }

    /// Whether a step that has yet to run may publish a message that is not a keyspace event.
    pub(in crate::engine) fn may_yet_publish(&self) -> bool {
        self.step_kinds.iter().any(|(place, kind)| {
            let may_publish = match kind {
                StepKind::Script(script) => script.may_publish,
                StepKind::Session(..) | StepKind::Job(_) => true,
                _ => false,
            };
            may_publish && !self.has_run(*place as usize)
        })
    }

    /// In the copy, a step that has yet to run gives no reply.
    pub(in crate::engine) fn excerpt(&self) -> Self {
        let (lanes, has_finished) = self.lanes.excerpt();
        let mut sources = self.sources.clone();
        for source in &mut sources {
            if !has_finished[usize::from(source.lane)] {
                source.handling = ReplyHandling::Nothing;
            }
        }
        let kinds = self.step_kinds.iter();
        Self {
            steps: self.steps.clone(),
            sources,
            step_kinds: (kinds.filter_map(|(place, kind)| Some((*place, kind.for_merging()?))))
                .collect(),
            units: self.units.clone(),
            reply_limits: self.reply_limits.clone(),
            answered: self.answered.clone(),
            lanes,
            ..Self::with(self.scripts.fresh(), self.stats.clone(), 0)
        }
    }
}

//! Takes back the decision to run a turn's functions on only the shards of their keys.

use super::Plan;
use super::meetings::Meeting;
use crate::engine::step::StepKind;
use crate::store::keyspace::ShardSet;

impl Plan {
    #[cold]
    pub(in crate::engine) fn unconfine_functions(&mut self) {
        let shards = ShardSet::first(self.lanes.shard_count());
        let mut meetings = Vec::new();
        for (place, kind) in &mut self.step_kinds {
            // A function has no digest.
            if let StepKind::Script(script) = kind
                && script.is_confined
                && script.digest.is_none()
            {
                script.is_confined = false;
                script.may_publish = true;
                let tag = &mut self.steps[*place as usize].source.tag;
                *tag = tag.writing();
                let steps = *place..*place + 1;
                meetings.push(Meeting { steps, shards });
            }
        }
        self.meetings.insert_all(meetings);
        self.may_publish();
    }
}

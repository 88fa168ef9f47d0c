//! Gives each write to a tied key the shards that serving its waiters may need.

use super::Plan;
use super::meetings::Meeting;
use crate::engine::ties::TieTable;

impl Plan {
    #[inline(never)]
    pub(in crate::engine) fn meet_for_ties(&mut self, ties: &TieTable) {
        let writes = (0..)
            .zip(&self.steps)
            .filter(|(_, step)| step.source.tag.may_write());
        let writes = writes.map(|(place, step)| (place, step.address));
        let meeting = |(place, key)| {
            let shards = ties.shards_for(key)?;
            // The meeting merges with that of a transaction, whose waiters are served after its last step.
            let steps = place..place + 1;
            Some(Meeting { steps, shards })
        };
        let writes = writes.chain(self.other_writes.iter().copied());
        let meetings: Vec<_> = writes.filter_map(meeting).collect();
        if !meetings.is_empty() {
            self.meetings.insert_all(meetings);
        }
    }
}

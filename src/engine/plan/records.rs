//! Takes the lanes' records back into program order.

use std::ops::Range;

use super::{Plan, ReplyHandling};
use crate::engine::step::StepKind;
use crate::state::persistence::Records;
use crate::store::keyspace::{Cause, Effect};

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";

impl Plan {
    /// A command or a transaction that left several records is wrapped in MULTI and EXEC.
    pub fn merge_records(&mut self, out: &mut Records) {
        let mut units = self.units.iter().peekable();
        let mut place = 0;
        while place < self.sources.len() as u32 {
            let end = units.next_if(|unit| unit.start == place);
            let end = end.map_or(place + 1, |unit| unit.end);
            let start = out.bytes.len();
            let mut commands = 0;
            for step in place..end {
                let lane = &mut self.lanes[usize::from(self.sources[step as usize].lane)];
                while let Some(effect) = lane.output().effects.take(step) {
                    match effect.cause {
                        Cause::Message => out.has_messages = true,
                        _ => out.select(effect.db),
                    }
                    out.push(effect.request, effect.destinations);
                    commands += usize::from(effect.cause == Cause::Command);
                }
            }
            if commands > 1 {
                out.insert(start, MULTI);
                out.bytes.extend_from_slice(EXEC);
            }
            place = end;
        }
    }

    /// Whether a command among these steps has left a record.
    pub fn has_logged(&mut self, steps: &Range<usize>) -> bool {
        let mut lanes = self.lanes.iter_mut();
        lanes.any(|lane| lane.output().effects.has_command_in(steps))
    }

    /// Shows the simulator what eviction has logged in these steps of a finished turn. With each record
    /// it gives the number of commands that come before it in those steps.
    pub fn show_evictions(&mut self, steps: Range<usize>, mut show: impl FnMut(usize, Effect)) {
        let mut place = steps.start as u32;
        let mut commands = 0;
        while place < steps.end as u32 {
            let source = self.sources[place as usize];
            match (self.step_kind(place), source.handling) {
                (Some(StepKind::Evict(..)), _) => {
                    let effects = &self.lanes[usize::from(source.lane)].output().effects;
                    effects
                        .of_step(place)
                        .for_each(|effect| show(commands, effect));
                }
                (Some(StepKind::Begin { end, .. }), _) => {
                    (place, commands) = (end - 1, commands + 1)
                }
                (
                    _,
                    ReplyHandling::Send
                    | ReplyHandling::Push
                    | ReplyHandling::Finish(_)
                    | ReplyHandling::Reduce,
                ) => commands += 1,
                _ => {}
            }
            place += 1;
        }
    }

    /// Makes the steps from this one on take effect together in the log.
    pub(in crate::engine) fn end_unit(&mut self, first_step: usize) {
        let unit = first_step as u32..self.len() as u32;
        let outside = self.units.partition_point(|inner| inner.start < unit.start);
        self.units.truncate(outside);
        self.units.push(unit);
    }
}

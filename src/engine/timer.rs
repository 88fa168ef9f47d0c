//! Times a lane's steps, and counts them for their commands.
//!
//! Reading the clock costs a twentieth of a GET. So brief commands are timed a run at a time, and
//! each counts as taking an equal share.

use super::output::{LaneOutput, Lap};
use super::plan::Lane;
use super::step::{Step, Tag};
use crate::stats::{CallStats, Stopwatch};

pub struct Timer<'a> {
    stopwatch: Stopwatch,
    lane: &'a Lane,
    steps: &'a [Step],
    calls: &'a CallStats,
    tracks_latency: bool,
    /// The first of the lane's steps that has not been timed.
    start: usize,
}

impl<'a> Timer<'a> {
    #[inline]
    pub fn start(
        lane: &'a Lane,
        steps: &'a [Step],
        calls: &'a CallStats,
        tracks_latency: bool,
    ) -> Self {
        Self {
            stopwatch: Stopwatch::start(),
            lane,
            steps,
            calls,
            tracks_latency,
            start: 0,
        }
    }

    /// Ends the run of steps that comes before the lane's step `end`, and returns its nanoseconds.
    #[inline(never)]
    pub fn lap(&mut self, end: usize, output: &mut LaneOutput) -> u64 {
        let places = &self.lane.steps[std::mem::replace(&mut self.start, end)..end];
        if places.is_empty() {
            return 0;
        }
        let nanos = self.stopwatch.lap();
        output.laps.push(Lap {
            end: end as u32,
            nanos: Some(nanos),
        });
        output.nanos += nanos;
        // Two commands are counted at a time, since a mix is mostly of two.
        let share = nanos / places.len() as u64;
        let mut tallies = [(Tag::default(), 0); 2];
        for &place in places {
            let tag = self.steps[place as usize].source.tag;
            if (tag != tallies[0].0) & (tag != tallies[1].0) {
                self.count(tallies[1], share);
                tallies = [(tag, 0), tallies[0]];
            }
            let is_first = tag == tallies[0].0;
            tallies[0].1 += u64::from(is_first);
            tallies[1].1 += u64::from(!is_first);
        }
        tallies
            .into_iter()
            .for_each(|tally| self.count(tally, share));
        nanos
    }

    /// Leaves out the steps before `end`, which were not run.
    pub fn skip(&mut self, end: usize, output: &mut LaneOutput) {
        self.start = end;
        output.laps.push(Lap {
            end: end as u32,
            nanos: None,
        });
    }

    #[inline]
    fn count(&self, (tag, steps): (Tag, u64), share: u64) {
        if let Some(command) = tag.command() {
            let calls = if tag.is_later_piece() { 0 } else { steps };
            self.calls.note_calls(
                command,
                calls,
                steps * share,
                self.tracks_latency.then_some(share),
            );
        }
    }
}

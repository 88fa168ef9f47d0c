//! Says how far a lane's output may grow, as the lane goes from one connection's steps to the next
//! connection's.

use super::Turn;
use super::plan::ReplyLimit;
use crate::stats::Stats;

/// Writes stop at least this far short of the end of memory, so a reply can always have it.
const LEAST_FOR_LONE_COMMAND: usize = 16 << 20;
/// A connection is not ended for less than this, however little memory seems to be free.
const LEAST_FOR_PIPELINE: usize = 64 << 20;

/// What happens when a reply is too large.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    /// The client gets an error in its place.
    Refused,
    /// The client is dropped, by a limit that the operator has set.
    OverClientLimit,
    /// The client is dropped, because the machine has no more memory.
    OutOfMemory,
}

pub struct ReplyRoom<'a> {
    /// The limits of the connection whose steps are running, and of those after it.
    limits: &'a [ReplyLimit],
    reply_memory: usize,
    free: usize,
    /// The place after that connection's last step.
    share_end: u32,
    /// The length that the output may reach until then.
    pub end: usize,
    excess: Excess,
}

impl<'a> ReplyRoom<'a> {
    #[inline]
    pub fn new(turn: &'a Turn, stats: &Stats) -> Self {
        Self {
            limits: &turn.plan.reply_limits,
            reply_memory: turn.config.reply_memory,
            free: turn.memory_for_replies(stats),
            share_end: 0,
            end: 0,
            excess: Excess::Refused,
        }
    }

    /// Called before each step, with the length of the lane's output so far.
    #[inline(always)]
    pub fn reach(&mut self, place: u32, output_len: usize) {
        if place >= self.share_end {
            self.enter_share(place, output_len);
        }
    }

    #[inline(never)]
    fn enter_share(&mut self, place: u32, output_len: usize) {
        while let [limit, later @ ..] = self.limits
            && limit.end <= place
        {
            self.limits = later;
        }
        let Some(limit) = self.limits.first() else {
            self.share_end = u32::MAX;
            self.end = usize::MAX;
            return;
        };
        let free = self.free.saturating_sub(output_len);
        let (room, excess) = match (limit.is_lone, self.reply_memory) {
            (false, _) => (free.max(LEAST_FOR_PIPELINE), Excess::OutOfMemory),
            (true, 0) => (free.max(LEAST_FOR_LONE_COMMAND), Excess::Refused),
            (true, chosen) => (chosen, Excess::Refused),
        };
        self.share_end = limit.end;
        self.end = output_len.saturating_add(room.min(limit.most_output));
        self.excess = match limit.most_output < room {
            true => Excess::OverClientLimit,
            false => excess,
        };
    }

    /// Called after a reply that was too large. No more replies are built for a client that is to be dropped.
    #[cold]
    pub fn note_excess(&mut self) -> Excess {
        if let (Some(limit), false) = (self.limits.first(), self.excess == Excess::Refused) {
            limit.mark_exceeded();
            self.end = 0;
        }
        self.excess
    }
}

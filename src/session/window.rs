//! Sizes a connection's share of a turn, so that the replies that are built at once stay small.
//!
//! Nothing in a request says how large its reply will be. So a pipeline starts with a few commands in each
//! turn, and gets more while their replies turn out small, much as TCP's slow start does.

use crate::catalog::CommandSpec;

/// A connection adds no more commands to a turn once it has this many steps in it, so that a deep
/// pipeline cannot starve the others.
pub const MAX_SHARE: usize = 512;
const FIRST_SHARE: usize = 4;
const GROWTH: usize = 4;
/// What the replies of one share should come to.
const SHARE_BYTES: usize = 1 << 20;

pub struct ShareWindow {
    steps: usize,
    /// The mean size of the last share's replies.
    bytes_per_step: usize,
    /// A bit for each command that the window has been sized for. Two commands may share a bit.
    known_commands: u128,
    /// The last share was ended by the window, and not by the end of the input.
    pub was_full: bool,
}

impl Default for ShareWindow {
    fn default() -> Self {
        Self {
            steps: FIRST_SHARE,
            bytes_per_step: SHARE_BYTES / FIRST_SHARE,
            known_commands: 0,
            was_full: false,
        }
    }
}

impl ShareWindow {
    /// How many steps the share may still take, from a command whose reply may be of any size.
    #[inline]
    pub fn steps_from(&mut self, command: &CommandSpec) -> usize {
        let bit = 1 << (command.id % 128);
        if self.known_commands & bit == 0 {
            self.known_commands |= bit;
            self.steps = self.steps.min(FIRST_SHARE);
            self.bytes_per_step = self.bytes_per_step.max(SHARE_BYTES / FIRST_SHARE);
        }
        self.steps
    }

    pub fn expected_bytes(&self, steps: usize) -> usize {
        steps * self.bytes_per_step
    }

    /// Learns from a share's replies. Only a window that was in the way grows.
    pub fn learn(&mut self, steps: usize, reply_bytes: usize) {
        self.bytes_per_step = reply_bytes / steps.max(1) + 1;
        let most = self.steps * if self.was_full { GROWTH } else { 1 };
        self.steps = (SHARE_BYTES / self.bytes_per_step).clamp(1, most.min(MAX_SHARE));
    }
}

//! Quick tests of whether a finished turn may have a command for the logs of large requests and replies. Those logs
//! are on by default, so a turn's steps are looked at only if all of them together are large enough. Each test errs
//! towards yes.

use bytes::Bytes;

use super::Plan;
use crate::engine::step::{Step, StepKind};
use crate::resp::Span;

/// No less than what RESP adds to one word, and than the line that begins an array.
const FRAMING: usize = 16;
/// No less than what the steps of a split command leave out: its name, or the start and end of its reply.
const AROUND_PIECES: usize = 64;

impl Plan {
    #[inline]
    pub(in crate::engine) fn may_have_request_of(
        &self,
        least: u64,
        inputs: &[Bytes],
        spans: &[Span],
    ) -> bool {
        // Inline requests and queued commands are held without their framing.
        let framed = |bytes: usize, words: usize| bytes + FRAMING * (words + 1);
        let longest_input = inputs.iter().map(Bytes::len).max().unwrap_or(0);
        if (framed(longest_input, spans.len()) as u64) < least {
            return false;
        }
        let answered = self.answered.iter().map(|(_, step, _)| step);
        let sizes = self.steps.iter().chain(answered).map(|step| {
            let words = &spans[step.source.span_range()];
            framed(Span::extent(words), words.len())
        });
        self.may_reach(least, sizes.max().unwrap_or(0))
    }

    #[inline]
    pub(in crate::engine) fn may_have_reply_of(&mut self, least: u64) -> bool {
        let kinds = self.step_kinds.iter();
        let reduced = kinds
            .map(|(_, kind)| reduced_bytes(kind))
            .max()
            .unwrap_or(0);
        let lanes = self.lanes.iter_mut().map(|lane| lane.output().full_bytes());
        let Some(total) = lanes.sum::<Option<usize>>() else {
            return least < u64::MAX;
        };
        if ((total + reduced + AROUND_PIECES) as u64) < least {
            return false;
        }
        let sizes = self
            .lanes
            .iter_mut()
            .flat_map(|lane| lane.output().reply_sizes());
        let largest = sizes
            .map(|size| size.written + size.borrowed)
            .fold(reduced, usize::max);
        self.may_reach(least, largest)
    }

    /// Whether some command could come to `least` bytes, if none of its steps has more than `largest_step`.
    fn may_reach(&self, least: u64, largest_step: usize) -> bool {
        let commands = (self.steps).chunk_by(|_, next: &Step| next.source.tag.is_later_piece());
        let most_pieces = commands.map(<[Step]>::len).max().unwrap_or(0);
        (largest_step as u64).saturating_mul(most_pieces as u64)
            >= least.saturating_sub(AROUND_PIECES as u64)
    }
}

/// The size of the reply of a command that maps and reduces, which is in no lane.
#[inline]
pub(super) fn reduced_bytes(kind: &StepKind) -> usize {
    match kind {
        StepKind::Map(gathering) => gathering.reply.get().map_or(0, Vec::len),
        _ => 0,
    }
}

//! How the replies of a split command's pieces become one reply.

use super::Tip;
use crate::resp::{Encoder, Outcome, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Each piece replies with one item of an array.
    Array,
    /// Each piece adds to a [`Tally`], and the reply is the total.
    Sum,
    /// The pieces write nothing, and the reply is `OK`.
    Ok,
}

impl Merge {
    /// Whether the pieces' own replies go to the client.
    #[inline]
    pub fn keeps_pieces(self) -> bool {
        self == Self::Array
    }

    /// Writes what comes before the pieces.
    #[inline]
    pub fn begin(self, out: &mut Encoder, pieces: usize) {
        if self == Self::Array {
            out.array(pieces);
        }
    }

    /// Writes what comes after them.
    #[inline]
    pub fn finish(self, out: Encoder, tally: Tally) -> Outcome {
        match self {
            Self::Array => out.done(),
            Self::Sum => out.into_reply().count(tally.total()),
            Self::Ok => out.into_reply().ok(),
        }
    }

    pub fn tips(self) -> &'static [Tip] {
        match self {
            Self::Array => &[Tip::SplitByKeys],
            Self::Sum => &[Tip::SplitByKeys, Tip::MergeBySum],
            Self::Ok => &[Tip::SplitByKeys, Tip::AllSucceeded],
        }
    }
}

//! Why keys were not found.

use super::Counter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissCause {
    /// The key has never been written, or went so long ago that it has been forgotten.
    NeverSeen,
    Expired,
    Evicted,
    Deleted,
}

impl MissCause {
    pub const ALL: [Self; 4] = [Self::NeverSeen, Self::Expired, Self::Evicted, Self::Deleted];

    pub fn name(self) -> &'static str {
        match self {
            Self::NeverSeen => "never_seen",
            Self::Expired => "expired",
            Self::Evicted => "evicted",
            Self::Deleted => "deleted",
        }
    }
}

/// Estimated from the curve's sample of keys, and written only by the thread that holds its simulation.
#[derive(Default)]
pub struct MissCauses([Counter; MissCause::ALL.len()]);

impl std::ops::Index<MissCause> for MissCauses {
    type Output = Counter;

    fn index(&self, cause: MissCause) -> &Counter {
        &self.0[cause as usize]
    }
}

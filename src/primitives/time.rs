//! Time as the keyspace sees it. It never reads a clock: each turn brings one reading.

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// The last millisecond in which a key is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Deadline(pub Millis);

impl Deadline {
    #[inline]
    pub fn has_passed(self, now: Millis) -> bool {
        self.0 < now
    }
}

/// A turn's place in the one order that all shards follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub u64);

/// A command's place in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub sequence: Sequence,
    pub step: u32,
}

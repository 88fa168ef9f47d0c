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

//! How much a key has been used, which is what eviction goes by.

/// A key's use, in the form in which it is stored and moved between servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Usage {
    /// As for a key that has just been written.
    #[default]
    Fresh,
    /// Seconds since it was last used.
    Idle(u64),
    /// The logarithmic counter of LFU.
    Frequency(u8),
}

//! Where the threads that serve clients meet the one that drives the Sentinel.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::{Overview, Sentinel};
use crate::config::sentinel::Words;
use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::DeferredReply;

pub struct SentinelHandle {
    /// This lock is never held during I/O.
    pub sentinel: Mutex<Sentinel>,
    /// Hands a command to the driver.
    pub submit: Box<dyn Fn(Words, DeferredReply) + Send + Sync>,
    /// A bit for each of [`Self::FAILURES`] that SENTINEL SIMULATE-FAILURE has asked for.
    pub simulated_failures: AtomicU8,
}

impl SentinelHandle {
    /// Each failure that can be simulated, with the event at which the process then exits.
    pub const FAILURES: [(&str, &str); 2] = [
        ("crash-after-election", "+elected-leader"),
        ("crash-after-promotion", "+promoted-slave"),
    ];

    pub fn crashes_at(&self, event: &str) -> bool {
        let place = Self::FAILURES.iter().position(|&(_, at)| at == event);
        place.is_some_and(|place| self.simulated_failures.load(Relaxed) >> place & 1 == 1)
    }

    pub fn overview(&self) -> Overview {
        lock(&self.sentinel).overview()
    }
}

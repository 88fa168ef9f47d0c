//! Where the threads that serve clients meet the one that drives the Sentinel.

use super::{Overview, Sentinel};
use crate::config::sentinel::Words;
use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::DeferredReply;

pub struct SentinelHandle {
    /// This lock is never held during I/O.
    pub sentinel: Mutex<Sentinel>,
    /// Hands a command to the driver.
    pub submit: Box<dyn Fn(Words, DeferredReply) + Send + Sync>,
}

impl SentinelHandle {
    pub fn overview(&self) -> Overview {
        lock(&self.sentinel).overview()
    }
}

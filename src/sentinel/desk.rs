//! Where the threads that serve clients meet the one that drives the Sentinel.

use super::{Overview, Sentinel};
use crate::clients::Promise;
use crate::config::sentinel::Words;
use crate::sync::{Mutex, lock};

pub struct Desk {
    /// It is never locked across I/O.
    pub sentinel: Mutex<Sentinel>,
    /// Hands a command to the driver.
    pub submit: Box<dyn Fn(Words, Promise) + Send + Sync>,
}

impl Desk {
    pub fn overview(&self) -> Overview {
        lock(&self.sentinel).overview()
    }
}

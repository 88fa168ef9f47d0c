//! Shares the current configuration between threads, as an immutable snapshot.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Config;
use crate::primitives::sync::{Mutex, lock};

/// The current configuration. Only a thread that holds all shards may replace it.
pub struct ConfigStore {
    current: Mutex<Arc<Config>>,
    version: AtomicU64,
}

impl ConfigStore {
    pub fn new(config: Config) -> Self {
        Self {
            current: Mutex::new(Arc::new(config)),
            version: AtomicU64::new(0),
        }
    }

    pub fn current(&self) -> Arc<Config> {
        Arc::clone(&lock(&self.current))
    }

    /// Changes whenever the configuration does, so that a reader can keep its snapshot till then.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    pub fn replace(&self, config: Config) {
        config.warn_of_idle_directives(&self.current());
        *lock(&self.current) = Arc::new(config);
        self.version.fetch_add(1, Release);
    }
}

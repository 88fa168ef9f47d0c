//! What keeps commands from running as usual. The keeper, snapshots and replication raise these, and
//! sessions read them all in one load.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{Acquire, Release};

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Obstacles: u16 {
        const LOADING = 1;
        /// The last background save failed, and that is to stop writes.
        const SAVE_FAILED = 1 << 1;
        const LOG_FAILED = 1 << 2;
        /// A snapshot's buffers are full.
        const CONGESTED = 1 << 3;
        const STOPPING = 1 << 4;
        const REPLICA = 1 << 5;
        const READ_ONLY = 1 << 6;
        /// A replica's link is down, and that is to stop reads.
        const STALE = 1 << 7;
        const FEW_REPLICAS = 1 << 8;
        /// FAILOVER is under way.
        const HANDING_OVER = 1 << 9;
        /// MIGRATE is sending keys.
        const IN_TRANSIT = 1 << 10;
        /// Those that hold writers as CLIENT PAUSE WRITE does.
        const PAUSING = Self::STOPPING.bits() | Self::HANDING_OVER.bits();
        /// Those under which the server removes no key of its own accord.
        const HOLDING = Self::LOADING.bits() | Self::LOG_FAILED.bits() | Self::STOPPING.bits() | Self::HANDING_OVER.bits() | Self::REPLICA.bits();
        /// Those that a healthy replica has for good, which concern no read.
        const OF_REPLICAS = Self::REPLICA.bits() | Self::READ_ONLY.bits();
    }
}

/// The obstacles that are in force.
#[derive(Clone, Default)]
pub struct Signals(Arc<AtomicU16>);

impl Signals {
    #[inline]
    pub fn get(&self) -> Obstacles {
        Obstacles::from_bits_retain(self.0.load(Acquire))
    }

    pub fn set(&self, obstacle: Obstacles, is_in_force: bool) {
        // Workers read this all the time, so it is written only when it changes.
        if (self.0.load(Acquire) & obstacle.bits() != 0) == is_in_force {
            return;
        }
        if is_in_force {
            self.0.fetch_or(obstacle.bits(), Release);
        } else {
            self.0.fetch_and(!obstacle.bits(), Release);
        }
    }
}

//! What a shard tells the curve about a sampled key.

use crate::primitives::time::Millis;
use crate::stats::MissCause;
use crate::store::keyspace::{DbIndex, Touch};

#[derive(Clone, Copy)]
pub struct Sample {
    pub hash: u64,
    pub db: DbIndex,
    /// The index of the key's group.
    pub group: u8,
    pub access: Access,
}

impl Sample {
    #[inline(always)]
    pub fn is_within(hash: u64, bound: u64) -> bool {
        u64::from(hash as u32) < bound
    }
}

#[derive(Clone, Copy)]
pub enum Access {
    Hit(KeyState, Touch),
    /// `stands_for` counts this miss, and the shard's misses since its last sampled one.
    Miss {
        stands_for: u64,
    },
    Write(KeyState),
    /// The value was compressed, or made plain.
    Resize(KeyState),
    Removal(MissCause),
}

#[derive(Clone, Copy)]
pub struct KeyState {
    /// 0 if the policy cannot evict the key. Such keys take the same room at every size, so they are left out of
    /// the simulated caches' room instead.
    pub bytes: u32,
    /// By the server's clock.
    pub deadline: Option<Millis>,
}

impl KeyState {
    pub fn new(evictable_bytes: Option<usize>, deadline: Option<Millis>) -> Self {
        Self {
            bytes: evictable_bytes.map_or(0, |bytes| bytes.try_into().unwrap_or(u32::MAX)),
            deadline,
        }
    }
}

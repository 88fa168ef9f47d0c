//! The primitives that hand shards between threads, swapped for loom's when its tests are built.

#[cfg(shardine_loom)]
pub use loom::sync::{Mutex, MutexGuard, atomic};
#[cfg(not(shardine_loom))]
pub use std::sync::{Mutex, MutexGuard, atomic};

/// A panic ends the process, so a lock is never found poisoned.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

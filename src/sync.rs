//! The primitives that threads share. The loom tests put loom's in their place.

pub use std::sync::{Mutex, MutexGuard, atomic};

/// A panic ends the process, so a lock is never found poisoned.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

//! The primitives that threads share. The loom tests put loom's in their place.

pub use std::sync::{Mutex, MutexGuard, atomic};
use std::sync::{PoisonError, TryLockError};
use std::time::Duration;

use super::threads::{Scheduler, scheduler};

/// A panic ends the process, so a lock is never found poisoned.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    if let Some(scheduler) = scheduler() {
        await_unlocked(scheduler, mutex);
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn await_unlocked<T>(scheduler: &dyn Scheduler, mutex: &Mutex<T>) {
    scheduler.wait(Duration::MAX, &mut || {
        !matches!(mutex.try_lock(), Err(TryLockError::WouldBlock))
    });
}

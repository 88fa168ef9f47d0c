//! The primitives that threads share. The loom tests put loom's in their place.

pub use std::sync::{Mutex, MutexGuard, atomic};
use std::sync::{PoisonError, TryLockError};
use std::time::Duration;

pub use crossbeam_utils::sync::{
    ShardedLock as RwLock, ShardedLockReadGuard as ReadGuard, ShardedLockWriteGuard as WriteGuard,
};

use super::threads::{Scheduler, scheduler};

/// A panic ends the process, so a lock is never found poisoned.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    if let Some(scheduler) = scheduler() {
        await_mutex(scheduler, mutex);
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Readers on different threads mostly touch different cache lines, and a writer pays for that.
#[inline]
pub fn read<T>(lock: &RwLock<T>) -> ReadGuard<'_, T> {
    if let Some(scheduler) = scheduler() {
        await_unlocked(scheduler, &|| would_block(lock.try_read()));
    }
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn write<T>(lock: &RwLock<T>) -> WriteGuard<'_, T> {
    if let Some(scheduler) = scheduler() {
        await_unlocked(scheduler, &|| would_block(lock.try_write()));
    }
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

fn would_block<G>(attempt: Result<G, TryLockError<G>>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}

#[cold]
fn await_mutex<T>(scheduler: &dyn Scheduler, mutex: &Mutex<T>) {
    let address = std::ptr::from_ref(mutex).addr();
    scheduler.wait_for_mutex(address, &mut || !would_block(mutex.try_lock()));
}

#[cold]
fn await_unlocked(scheduler: &dyn Scheduler, is_locked: &dyn Fn() -> bool) {
    scheduler.wait(Duration::MAX, &mut || !is_locked());
}

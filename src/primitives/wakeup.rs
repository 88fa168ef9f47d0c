//! How one thread wakes a worker. Waking a worker that is awake only sets a flag. A wake-up is never lost: the
//! worker sees the flag, or is stopped from falling asleep, or is woken.

use std::task::Waker;

use super::sync::atomic::AtomicU8;
use super::sync::atomic::Ordering::{AcqRel, Relaxed};

const AWAKE: u8 = 0;
const PENDING: u8 = 1;
const ASLEEP: u8 = 2;

#[repr(align(128))]
pub struct Wakeup {
    state: AtomicU8,
    waker: Waker,
}

impl Wakeup {
    pub fn new(waker: Waker) -> Self {
        Self {
            state: AtomicU8::new(AWAKE),
            waker,
        }
    }

    pub fn wake(&self) {
        if self.state.swap(PENDING, AcqRel) == ASLEEP {
            self.waker.wake_by_ref();
        }
    }

    /// Sets the flag only if the worker is awake, for news that is not worth waking it.
    #[inline]
    pub fn wake_if_running(&self) {
        if self.state.load(Relaxed) == AWAKE {
            _ = self.state.compare_exchange(AWAKE, PENDING, AcqRel, Relaxed);
        }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.state.load(Relaxed) == PENDING
    }

    /// Marks the worker as awake, and says whether it has been woken since it last asked.
    #[inline]
    pub fn take(&self) -> bool {
        self.state.load(Relaxed) != AWAKE && self.state.swap(AWAKE, AcqRel) == PENDING
    }

    /// Says whether the worker may sleep. If so, the next wake-up interrupts its sleep.
    pub fn try_sleep(&self) -> bool {
        self.state
            .compare_exchange(AWAKE, ASLEEP, AcqRel, Relaxed)
            .is_ok()
    }
}

//! `rdb-key-save-delay` and `key-load-delay`, with which a test makes a save or a load last long enough to watch.

use std::time::Duration;

use crate::primitives::threads;

/// The longest sleep between two checks of whether to go on.
const STEP_MICROS: f64 = 10_000.0;

/// Microseconds for each key. A negative number means one microsecond for every so many keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyDelay(pub i32);

impl KeyDelay {
    pub fn is_set(self) -> bool {
        self.0 != 0
    }

    /// Sleeps for this many keys. After each step `next` gets the number that are done, and returns the delay for
    /// the rest, or `None` to give up. Returns whether it got through all of them.
    pub fn wait(mut self, keys: u64, mut next: impl FnMut(u64) -> Option<Self>) -> bool {
        let mut left = keys as f64;
        while self.is_set() && left > 0.0 {
            let each = match f64::from(self.0) {
                micros if micros > 0.0 => micros,
                keys => -keys.recip(),
            };
            let step = left.min(STEP_MICROS / each);
            threads::sleep(Duration::from_secs_f64(step * each / 1e6));
            left -= step;
            match next(keys - left.ceil() as u64) {
                Some(delay) => self = delay,
                None => return false,
            }
        }
        true
    }
}

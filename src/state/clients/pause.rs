//! CLIENT PAUSE: until when, and which commands wait.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::primitives::time::Millis;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paused {
    Writes,
    All,
}

/// When the pause of writes ends, and when the pause of all commands does.
#[derive(Default)]
pub struct Pause([AtomicU64; 2]);

impl Pause {
    /// A pause is never made shorter or looser by another.
    pub fn begin(&self, kind: Paused, until: Millis) {
        self.0[..=kind as usize]
            .iter()
            .for_each(|end| _ = end.fetch_max(until, Relaxed));
    }

    pub fn end(&self) {
        self.0.iter().for_each(|end| end.store(0, Relaxed));
    }

    #[inline]
    pub fn at(&self, now: Millis) -> Option<Paused> {
        let holds = |kind: Paused| now < self.0[kind as usize].load(Relaxed);
        holds(Paused::Writes).then(|| {
            if holds(Paused::All) {
                Paused::All
            } else {
                Paused::Writes
            }
        })
    }
}

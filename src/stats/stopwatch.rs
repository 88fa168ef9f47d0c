//! Times commands by the processor's counter, which costs a third of asking the system.

use std::sync::LazyLock;

use quanta::Clock;

static CLOCK: LazyLock<Clock> = LazyLock::new(Clock::new);

#[derive(Clone, Copy)]
pub struct Stopwatch(u64);

impl Stopwatch {
    /// The first call takes a moment, to calibrate the counter.
    #[inline]
    pub fn start() -> Self {
        Self(CLOCK.raw())
    }

    /// The nanoseconds since the start or the last lap.
    #[inline]
    pub fn lap(&mut self) -> u64 {
        let now = CLOCK.raw();
        CLOCK.delta_as_nanos(std::mem::replace(&mut self.0, now), now)
    }
}

//! When a failed link reconnects, and whether it may ask for a partial sync.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Error;

/// The pauses after a connection fails.
const SHORT_PAUSES: RangeInclusive<Duration> = Duration::from_millis(50)..=Duration::from_secs(1);
/// The pauses after the primary's data could not be applied. They are longer because each attempt costs the
/// primary a snapshot.
const LONG_PAUSES: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(30);

#[derive(Default)]
pub struct Retry {
    /// Set after a command could not be applied, because a partial sync would bring the same command again.
    pub needs_full_sync: bool,
    short_pause: Duration,
    long_pause: Duration,
}

impl Retry {
    /// Returns the pause before the next attempt. It doubles with each failure.
    pub fn after(&mut self, error: &Error, lasted: Duration) -> Duration {
        // The pause is reset only after a link has worked for a while. Time spent in a failed full sync does
        // not count.
        let has_worked = !matches!(error, Error::Sync(_));
        let (pause, range) = match error.is_about_data() {
            true => (&mut self.long_pause, LONG_PAUSES),
            false => (&mut self.short_pause, SHORT_PAUSES),
        };
        if has_worked && lasted > *range.end() {
            *pause = Duration::ZERO;
        }
        *pause = (2 * *pause).clamp(*range.start(), *range.end());
        self.needs_full_sync |= matches!(error, Error::Stream(..));
        *pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::persistence;

    #[test]
    fn full_syncs_that_fail_come_ever_further_apart_however_long_each_takes() {
        let error = Error::Sync(persistence::Error::damaged("file".as_ref(), 0, "an array"));
        let mut retry = Retry::default();
        let pauses = [(); 8].map(|()| retry.after(&error, Duration::from_secs(600)).as_secs());
        assert_eq!(pauses, [0, 1, 2, 4, 8, 16, 30, 30]);
    }
}

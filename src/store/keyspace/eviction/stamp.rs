//! What an entry remembers of its use, in 33 bits.
//!
//! A stamp is a reading of the access clock. LFU puts its counter in the low 8 bits, and sets a flag.
//! The adaptive policy takes its rank off the top 3.

use fastrand::Rng;

use super::adaptive::RANKS;
use super::policy::{Eviction, Order};
use crate::primitives::time::Millis;
use crate::stats::TICK_MS;

const RANK_SHIFT: u32 = 32 - RANKS.ilog2();
/// A new key's counter, which gives it time to be used.
const FIRST_COUNT: u8 = 5;

/// A key's use, in the form in which it is stored and moved between servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Usage {
    /// As for a key that has just been written.
    #[default]
    Fresh,
    /// Seconds since the key was last used.
    Idle(u64),
    /// The logarithmic counter of LFU.
    Frequency(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub bits: u32,
    pub has_counter: bool,
}

/// Reads and makes stamps, for one reading of the clock.
#[derive(Clone, Copy)]
pub struct Meter {
    pub(in crate::store::keyspace) clock: u32,
    pub(in crate::store::keyspace) now: Millis,
    pub(in crate::store::keyspace) eviction: Eviction,
}

impl Stamp {
    #[inline]
    pub fn at(clock: u32) -> Self {
        Self {
            bits: clock,
            has_counter: false,
        }
    }
}

impl Meter {
    pub fn idle_ms(&self, stamp: Stamp) -> u64 {
        u64::from(self.age(stamp)) * TICK_MS
    }

    /// LFU's counter, less one for each period of decay that has begun since the key was used.
    pub fn frequency(&self, stamp: Stamp) -> u8 {
        let count = if stamp.has_counter {
            stamp.bits as u8
        } else {
            FIRST_COUNT
        };
        let period = u64::from(self.eviction.lfu_decay_time) * 60_000;
        // Periods go by the access clock too, or while that runs ahead a key would decay at each use.
        let idle = self.idle_ms(stamp);
        let now = u64::from(self.clock & !0xff) * TICK_MS;
        match now.checked_rem(period).filter(|&into| idle > into) {
            Some(into) => count.saturating_sub((idle - into).div_ceil(period).min(255) as u8),
            None => count,
        }
    }

    pub fn usage(&self, stamp: Stamp) -> Usage {
        match self.idle_ms(stamp) / 1000 {
            _ if self.eviction.order() == Order::Lfu => Usage::Frequency(self.frequency(stamp)),
            0 => Usage::Fresh,
            seconds => Usage::Idle(seconds),
        }
    }

    /// The stamp for a saved usage. Gives nothing for a kind of usage that the policy ignores.
    pub(in crate::store::keyspace) fn stamp_of(&self, usage: Usage) -> Option<Stamp> {
        let longest = if self.eviction.order() == Order::Adaptive {
            1 << RANK_SHIFT
        } else {
            1 << 32
        };
        match (usage, self.eviction.order() == Order::Lfu) {
            (Usage::Frequency(count), true) => Some(self.counted(count)),
            (Usage::Idle(seconds), false) => {
                let ticks = (seconds.saturating_mul(1000) / TICK_MS).min(longest / 2);
                Some(Stamp::at(self.clock.wrapping_sub(ticks as u32)))
            }
            _ => None,
        }
    }

    pub(super) fn first(&self) -> Stamp {
        match self.eviction.order() {
            Order::Lfu => self.counted(FIRST_COUNT),
            _ => Stamp::at(self.clock),
        }
    }

    /// Counts one use under LFU. Each increment of the counter is less likely than the last.
    pub(super) fn count_use(&self, stamp: Stamp, rng: &mut Rng) -> Stamp {
        let count = self.frequency(stamp);
        let odds =
            u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(self.eviction.lfu_log_factor);
        self.counted(count.saturating_add((rng.u64(..=odds) == 0).into()))
    }

    /// The time since the key was used, in ticks of the access clock.
    #[inline]
    pub(super) fn age(&self, stamp: Stamp) -> u32 {
        if stamp.has_counter {
            (self.clock & !0xff).wrapping_sub(stamp.bits & !0xff)
        } else if self.eviction.order() == Order::Adaptive {
            self.clock.wrapping_sub(stamp.bits) % (1 << RANK_SHIFT)
        } else {
            self.clock.wrapping_sub(stamp.bits)
        }
    }

    #[inline]
    pub fn rank(&self, stamp: Stamp) -> usize {
        let rank = self.clock.wrapping_sub(stamp.bits) >> RANK_SHIFT;
        if stamp.has_counter { 0 } else { rank as usize }
    }

    #[inline]
    pub(super) fn ranked(&self, rank: usize) -> Stamp {
        Stamp::at(self.clock.wrapping_sub((rank as u32) << RANK_SHIFT))
    }

    fn counted(&self, count: u8) -> Stamp {
        Stamp {
            bits: self.clock & !0xff | u32::from(count),
            has_counter: true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::policy::{Policy, Scope};
    use super::*;

    fn meter(order: Order, now: Millis) -> Meter {
        let policy = Policy(Scope::AllKeys, order);
        Meter {
            clock: (now / TICK_MS) as u32,
            now,
            eviction: Eviction {
                policy,
                ..Eviction::default()
            },
        }
    }

    #[test]
    fn the_counter_grows_with_the_root_of_the_uses_and_loses_one_a_minute() {
        let start = 1_800_000_030_000;
        let mut rng = Rng::with_seed(1);
        let lfu = meter(Order::Lfu, start);
        let stamp = (0..100_000).fold(lfu.first(), |stamp, _| lfu.count_use(stamp, &mut rng));
        let count = lfu.frequency(stamp);
        assert!((125..165).contains(&count), "{count}");
        for minutes in [0, 1, 7, 100] {
            let later = meter(Order::Lfu, start + minutes * 60_000);
            assert_eq!(later.frequency(stamp), count - minutes as u8);
        }
    }

    #[test]
    fn a_rank_and_an_age_are_read_back_across_the_clocks_wrap() {
        let start = (TICK_MS << 32) - 5000;
        for rank in 0..RANKS {
            let stamp = meter(Order::Adaptive, start).ranked(rank);
            let later = meter(Order::Adaptive, start + 60_000);
            assert_eq!((later.rank(stamp), later.idle_ms(stamp)), (rank, 60_000));
        }
    }
}

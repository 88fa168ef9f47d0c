//! The chance by which an item wears down a bucket that another item holds.
//!
//! The random numbers come from a counter that is saved with the sketch. So a replica, or a replay of the AOF,
//! draws the same numbers as the primary did.

/// A chance below this is taken as none.
const NEGLIGIBLE: f64 = 1e-18;

#[derive(Clone, Copy)]
pub struct Decay {
    /// One attempt on a bucket succeeds with a chance of this, to the power of the bucket's count.
    pub base: f64,
    /// How many random numbers have been drawn. It wraps around.
    pub draws: u32,
}

impl Decay {
    pub fn is_base(base: f64) -> bool {
        base > 0.0 && base <= 1.0
    }

    /// Makes up to `attempts` attempts to take one from `count`. If that reaches 0, returns the number of
    /// attempts that were left, including the last one made.
    #[inline]
    pub fn wear_down(&mut self, count: &mut u32, mut attempts: u32) -> Option<u32> {
        if self.base == 1.0 {
            let spare = attempts.checked_sub(*count);
            *count = count.saturating_sub(attempts);
            return spare.map(|spare| spare + 1);
        }
        while attempts > 0 {
            attempts -= self.failures(self.chance(*count)?, attempts)?;
            *count -= 1;
            if *count == 0 {
                return Some(attempts);
            }
            attempts -= 1;
        }
        None
    }

    /// Squares and multiplies, since `powi` may round differently on each platform.
    #[inline]
    fn chance(&self, mut count: u32) -> Option<f64> {
        let (mut chance, mut power) = (1.0, self.base);
        while count > 0 {
            if power < NEGLIGIBLE {
                return None;
            }
            chance *= if count & 1 == 1 { power } else { 1.0 };
            power *= power;
            count >>= 1;
        }
        Some(chance)
    }

    /// How many attempts fail before one succeeds, unless all do. One draw from the geometric distribution
    /// stands for all of them.
    #[inline]
    fn failures(&mut self, chance: f64, attempts: u32) -> Option<u32> {
        let draw = self.draw();
        if draw < chance {
            return Some(0);
        }
        if attempts == 1 || draw >= chance * f64::from(attempts) {
            return None;
        }
        let failures = ((-draw).ln_1p() / (-chance).ln_1p()) as u32;
        (failures < attempts).then_some(failures)
    }

    /// The next output of SplitMix64, as a fraction from 0 up to 1.
    #[inline]
    fn draw(&mut self) -> f64 {
        self.draws = self.draws.wrapping_add(1);
        let mut bits = u64::from(self.draws).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }
}

#[test]
fn many_attempts_at_once_wear_a_bucket_down_as_single_ones_do() {
    let mut decay = Decay {
        base: 0.9,
        draws: 0,
    };
    let mut mean_loss = |rounds: u32, attempts: u32| {
        let mut counts = [30; 5000];
        for count in &mut counts {
            (0..rounds).for_each(|_| _ = decay.wear_down(count, attempts));
        }
        30.0 - f64::from(counts.iter().sum::<u32>()) / 5000.0
    };
    assert!((mean_loss(1, 1) - 0.9f64.powi(30)).abs() < 0.01);
    assert!((mean_loss(50, 1) - mean_loss(1, 50)).abs() < 0.1);
}

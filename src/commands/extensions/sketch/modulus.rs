//! Remainders by a divisor that is used often, with two multiplications instead of a division.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modulus {
    divisor: u64,
    reciprocal: u64,
}

impl Modulus {
    /// The divisor must not be 0.
    pub fn new(divisor: u64) -> Self {
        Self {
            divisor,
            reciprocal: u64::MAX / divisor,
        }
    }

    #[inline(always)]
    pub fn divisor(self) -> u64 {
        self.divisor
    }

    #[inline(always)]
    pub fn remainder(self, number: u64) -> u64 {
        // This quotient is exact, or too small by one.
        let quotient = ((u128::from(number) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = number - quotient * self.divisor;
        rest.min(rest.wrapping_sub(self.divisor))
    }
}

#[test]
fn a_remainder_is_exact() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100_000 {
        let divisor = (rng.u64(..) >> rng.u32(..64)).max(1);
        for number in [0, divisor - 1, divisor, rng.u64(..), u64::MAX] {
            assert_eq!(Modulus::new(divisor).remainder(number), number % divisor);
        }
    }
}

//! Runs a loop with the widest vector instructions that this processor has. The choice is made at
//! run time, so one binary suits every machine of its architecture.

/// Compiles `kernel` once for each instruction set and runs the best copy. The closure, and whatever
/// it calls in its loops, must be `#[inline(always)]`: other code keeps the baseline instructions,
/// which on Arm already include NEON.
#[multiversion::multiversion(targets(
    "x86_64+avx512bw+avx512vl+avx512vbmi+avx512vpopcntdq",
    "x86_64+avx2+popcnt",
))]
pub fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_gives_the_plain_result_at_any_length_and_alignment() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..600 {
            let all: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
            let bytes = &all[rng.usize(..=len.min(64))..];
            let count = vectorized(
                #[inline(always)]
                || {
                    let mut count = 0_u32;
                    for byte in bytes {
                        count = count.wrapping_add(byte.count_ones());
                    }
                    count
                },
            );
            let bits = (0..8 * bytes.len()).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1);
            assert_eq!(count as usize, bits.count());
        }
    }
}

//! The improved raw estimator of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog
//! sketches". Its result is cached in the string, so the order of the arithmetic must not change.

use std::f64::consts::LN_2;

use super::{RANK_BITS, REGISTERS};

/// How many registers hold each rank.
pub type Histogram = [u32; 64];

pub fn cardinality(histogram: &Histogram) -> i64 {
    const ALPHA: f64 = 0.5 / LN_2;
    let registers = REGISTERS as f64;
    let saturated = f64::from(histogram[RANK_BITS as usize + 1]);
    let mut sum = registers * tau((registers - saturated) / registers);
    for &count in histogram[1..=RANK_BITS as usize].iter().rev() {
        sum = (sum + f64::from(count)) * 0.5;
    }
    sum += registers * sigma(f64::from(histogram[0]) / registers);
    (ALPHA * registers * registers / sum).round() as i64
}

/// The correction for the share of registers that are still zero.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let mut power = share;
    let mut weight = 1.0;
    let mut sum = share;
    loop {
        power *= power;
        let next = sum + power * weight;
        if next == sum {
            return sum;
        }
        sum = next;
        weight *= 2.0;
    }
}

/// The correction for saturated registers, given the share of the others.
fn tau(share: f64) -> f64 {
    if share == 0.0 || share == 1.0 {
        return 0.0;
    }
    let mut root = share;
    let mut weight = 0.5;
    let mut sum = 1.0 - share;
    loop {
        root = root.sqrt();
        let next = sum - (1.0 - root).powi(2) * weight;
        if next == sum {
            return sum / 3.0;
        }
        sum = next;
        weight *= 0.5;
    }
}

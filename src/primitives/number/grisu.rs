//! Decimal digits for a double, by Loitsch's Grisu2 ("Printing floating-point numbers quickly and
//! accurately with integers", 2010).
//!
//! The digits always read back as the same double, but about one in a thousand gets more than it
//! needs. Redis prints those same digits, so a formatter that is always shortest would differ.

use std::sync::LazyLock;

use rustc_apfloat::{Float, ieee::X87DoubleExtended};

use super::long_double::BIAS;

/// `significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Binary {
    significand: u64,
    exponent: i32,
}

/// Every eighth power of ten, rounded to 64 bits, with its decimal exponent.
static POWERS: LazyLock<[(Binary, i32); 87]> = LazyLock::new(|| {
    std::array::from_fn(|index| {
        let power = 8 * index as i32 - 348;
        let rounded: X87DoubleExtended = format!("1e{power}").parse().expect("a valid literal");
        let binary = Binary {
            significand: rounded.to_bits() as u64,
            exponent: (rounded.to_bits() >> 64) as i32 - BIAS,
        };
        (binary, power)
    })
});

/// A positive finite number as `digits * 10^scale`.
pub(super) fn decimal(value: f64) -> (u64, i32) {
    let ([lower, exact, upper], exponent) = neighbourhood(value);
    let (power, decimal_exponent) = power_for(exponent);
    let scaled = |significand| {
        let product = u128::from(significand) * u128::from(power.significand);
        ((product + (1 << 63)) >> 64) as u64
    };
    // Each product may be off by one, so the interval is narrowed by as much.
    let upper = scaled(upper) - 1;
    let point = (exponent + power.exponent + 64).unsigned_abs();
    let width = upper - (scaled(lower) + 1);
    let (digits, scale) = generate(upper, point, width, upper - scaled(exact));
    (digits, scale - decimal_exponent)
}

/// The value between the midpoints to its two neighbours, over one exponent that fills 64 bits.
fn neighbourhood(value: f64) -> ([u64; 3], i32) {
    const HIDDEN_BIT: u64 = 1 << 52;

    let fraction = value.to_bits() % HIDDEN_BIT;
    let (significand, exponent) = match (value.to_bits() >> 52) as i32 {
        0 => (fraction, -1074),
        field => (fraction + HIDDEN_BIT, field - 1075),
    };
    let exact = 4 * significand;
    // Below a power of two, doubles are twice as dense.
    let lower = exact - if fraction == 0 { 1 } else { 2 };
    let shift = (exact + 2).leading_zeros();
    let points = [lower, exact, exact + 2].map(|point| point << shift);
    (points, exponent - 2 - shift.cast_signed())
}

/// A power of ten that leaves a product with 32 to 60 bits after its point. Where two would do, the
/// first guess decides.
fn power_for(exponent: i32) -> (Binary, i32) {
    let guess = (f64::from(-exponent - 87) * std::f64::consts::LOG10_2) as i32;
    let mut index = (guess + 348).unsigned_abs() as usize / 8;
    loop {
        match exponent + POWERS[index].0.exponent + 64 {
            ..-60 => index += 1,
            -60..=-32 => return POWERS[index],
            _ => index -= 1,
        }
    }
}

/// Takes digits from `upper`, which has `point` fractional bits, until what is left of it is within
/// `width`. Then steers the last digit towards the value, which lies `gap` below `upper`.
fn generate(upper: u64, point: u32, mut width: u64, mut gap: u64) -> (u64, i32) {
    let one = 1 << point;
    let mut digits = upper >> point;
    let mut rest = upper % one;
    let mut unit = one;
    let mut scale = 0;
    while rest <= width && digits >= 10 && rest + digits % 10 * unit <= width {
        rest += digits % 10 * unit;
        digits /= 10;
        unit *= 10;
        scale += 1;
    }
    while rest > width || (scale < 0 && rest == width) {
        rest *= 10;
        width *= 10;
        gap *= 10;
        digits = digits * 10 + (rest >> point);
        rest %= one;
        scale -= 1;
    }
    while rest < gap && width - rest >= unit && (rest + unit).abs_diff(gap) < gap - rest {
        digits -= 1;
        rest += unit;
    }
    (digits, scale)
}

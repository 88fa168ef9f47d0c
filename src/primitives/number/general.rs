//! C's general format for floats.

use std::io::Write;

/// Appends a finite number as C's `%g` does, with this many significant digits.
pub fn push_general(out: &mut Vec<u8>, number: f64, digits: i32) {
    let whole = number as i64;
    if (whole as f64).to_bits() == number.to_bits()
        && whole.unsigned_abs() < 10_u64.pow(digits as u32)
    {
        return out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    }
    // Rounding to 15 digits or fewer adds only zeros to a number whose shortest form is short enough.
    let start = out.len();
    if digits <= 15
        && (1e-4..1e13).contains(&number.abs())
        && number.fract() != 0.0
        && write!(out, "{number}").is_ok()
    {
        if out.len() - start <= digits as usize {
            return;
        }
        out.truncate(start);
    }
    let scientific = format!("{number:.*e}", digits as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("it has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is a number");
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').len(),
        false => text.len(),
    };
    if (-4..digits).contains(&exponent) {
        let plain = format!("{number:.*}", (digits - 1 - exponent) as usize);
        out.extend_from_slice(&plain.as_bytes()[..trimmed(&plain)]);
    } else {
        _ = write!(out, "{}e{exponent:+03}", &mantissa[..trimmed(mantissa)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_15_digits_show_what_the_shortest_form_hides() {
        for (digits, expected) in [(15, "45537104180.699"), (17, "45537104180.698997")] {
            let mut text = Vec::new();
            push_general(&mut text, 45_537_104_180.699, digits);
            assert_eq!(text, expected.as_bytes());
        }
    }
}

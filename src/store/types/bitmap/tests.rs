//! Bitmaps against a model that looks at one bit at a time.

use fastrand::Rng;

use super::*;

/// Random bytes, or long stretches of equal bits with a few exceptions.
fn random_bytes(rng: &mut Rng, longest: usize) -> Vec<u8> {
    let mut bytes = vec![if rng.bool() { 0 } else { u8::MAX }; rng.usize(..=longest)];
    if rng.bool() {
        rng.fill(&mut bytes);
    } else if !bytes.is_empty() {
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
    }
    bytes
}

#[test]
fn counts_and_positions_match_a_walk_over_the_bits() {
    let mut rng = Rng::with_seed(1);
    for round in 0..3000 {
        let bytes = random_bytes(&mut rng, [3, 40, 1200][round % 3]);
        let end = rng.usize(..=bytes.len() * 8);
        let bits = rng.usize(..=end)..end;
        let ones = bits.clone().filter(|&bit| get(&bytes, bit)).count();
        assert_eq!(count(&bytes, bits.clone()), ones);
        for wanted in [false, true] {
            let first = bits.clone().find(|&bit| get(&bytes, bit) == wanted);
            assert_eq!(position(&bytes, bits.clone(), wanted), first);
        }
    }
}

#[test]
fn operations_match_their_definitions_on_sources_of_unequal_length() {
    use Operation::*;
    let mut rng = Rng::with_seed(2);
    for round in 0..40 {
        for operation in [And, Or, Xor, Not, Diff, Diff1, AndOr, One] {
            let count = if operation == Not { 1 } else { rng.usize(2..5) };
            let longest = if round % 10 == 0 { 20_000 } else { 70 };
            let sources: Vec<_> = (0..count)
                .map(|_| random_bytes(&mut rng, longest))
                .collect();
            let result = operation.apply(sources.iter().map(Vec::as_slice));
            assert_eq!(Some(result.len()), sources.iter().map(Vec::len).max());
            for bit in 0..result.len() * 8 {
                let first = get(&sources[0], bit);
                let ones = sources.iter().filter(|source| get(source, bit)).count();
                let expected = match operation {
                    And => ones == count,
                    Or => ones > 0,
                    Xor => ones % 2 == 1,
                    Not => !first,
                    Diff => first && ones == 1,
                    Diff1 => !first && ones > 0,
                    AndOr => first && ones > 1,
                    One => ones == 1,
                };
                assert_eq!(get(&result, bit), expected, "{operation:?} at {bit}");
            }
        }
    }
}

#[test]
fn fields_hold_what_fits_and_leave_their_neighbours_alone() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20_000 {
        let (sign, width, min) = match rng.u32(1..=64) {
            width if width == 64 || rng.bool() => (Sign::Signed, width, -(1i128 << (width - 1))),
            width => (Sign::Unsigned, width, 0),
        };
        let field = Field {
            sign,
            width,
            offset: rng.usize(..100),
        };
        let values = 1i128 << width;
        let value = rng.i128(-2 * values..2 * values);
        let saturated = value.clamp(min, min + values - 1) as i64;
        let wrapped = ((value - min).rem_euclid(values) + min) as i64;
        assert_eq!(field.fit(value, Overflow::Wrap), Some(wrapped));
        assert_eq!(field.fit(value, Overflow::Saturate), Some(saturated));
        let exact = (i128::from(wrapped) == value).then_some(wrapped);
        assert_eq!(field.fit(value, Overflow::Fail), exact);

        let mut bytes = vec![0; field.end_byte() + rng.usize(..20)];
        rng.fill(&mut bytes);
        let mut model = bytes.clone();
        for place in 0..width as usize {
            let bit = field.offset + width as usize - 1 - place;
            set(&mut model, bit, wrapped >> place & 1 == 1);
        }
        field.write(&mut bytes, wrapped);
        assert_eq!(bytes, model);
        assert_eq!(field.read(&bytes), wrapped);
    }
}

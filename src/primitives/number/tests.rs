use super::*;

fn double_text(value: f64) -> String {
    let mut out = Vec::new();
    push_double(&mut out, value);
    String::from_utf8(out).unwrap()
}

fn sum_text(left: &str, right: &str) -> Option<String> {
    let left = LongDouble::parse(left.as_bytes())?;
    let sum = left.checked_add(LongDouble::parse(right.as_bytes())?)?;
    let mut out = Vec::new();
    sum.push_text(&mut out);
    String::from_utf8(out).ok()
}

#[test]
fn integers_have_one_spelling() {
    for value in [0, 7, -7, 1000, i64::MAX, i64::MIN] {
        assert_eq!(parse_int(value.to_string().as_bytes()), Some(value));
    }
    let too_large = ["9223372036854775808", "-9223372036854775809"];
    let misspelled = ["", "-", "+1", "01", "-0", " 1", "1 ", "1.0", "1:"];
    for text in too_large.into_iter().chain(misspelled) {
        assert_eq!(parse_int(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn doubles_are_read_and_written_as_redis_does() {
    let cases = [
        ("0x1.8p1", "3"),
        ("4e-324", "5e-324"),
        ("+INF", "inf"),
        ("-infinity", "-inf"),
        ("1.", "1"),
        (".5", "0.5"),
        ("-0", "-0"),
        ("0e999999999999999999999", "0"),
        ("1e18", "1000000000000000000"),
        ("5e18", "5e+18"),
        ("4611686018427388928", "4611686018427389000"),
        ("12345678901234567890123", "12345678901234568000000"),
        ("0.000001", "0.000001"),
        ("0.0001234", "1.234e-4"),
        ("-1.5e300", "-1.5e+300"),
        ("123456.7890123", "1.234567890123e+5"),
        ("144.912706", "144.91270599999999"),
        ("0.4959708893842458", "0.49597088938424583"),
        ("123456.789", "123456.789"),
        ("1234.56789012", "1234.56789012"),
    ];
    for (text, reply) in cases {
        assert_eq!(double_text(parse_double(text.as_bytes()).unwrap()), reply);
    }
    for text in "|nan|1e400|1e-400|infin| 1|1 |.|1e|1e+|+-1|0x|0x1p99999".split('|') {
        assert_eq!(parse_double(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn every_double_reads_back() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..10_000 {
        let everyday = rng.f64() * 10f64.powi(rng.i32(-8..24));
        for value in [everyday, f64::from_bits(rng.u64(..f64::MAX.to_bits()))] {
            assert_eq!(parse_double(double_text(value).as_bytes()), Some(value));
        }
    }
}

#[test]
fn arbitrary_text_never_panics() {
    let mut rng = fastrand::Rng::with_seed(4);
    let alphabet = b"00199fx.ep-+";
    for _ in 0..50_000 {
        let mut text = if rng.bool() { b"0x".to_vec() } else { vec![] };
        text.extend((0..rng.u8(..10)).map(|_| alphabet[rng.usize(..alphabet.len())]));
        if parse_double(&text).is_some() {
            assert!(LongDouble::parse(&text).is_some());
        }
    }
}

#[test]
fn long_doubles_add_with_64_bits_of_precision() {
    let cases = [
        ("1000", "0.1", "1000.09999999999999998"),
        ("10.5", "0.1", "10.6"),
        ("5.0e3", "2.0e2", "5200"),
        ("0", "-123456.7890123", "-123456.78901230000000311"),
        ("0", "12345678901234567890123", "12345678901234567889920"),
        ("0", "-1e-30", "0"),
        ("0", "1e-4940", "0"),
        ("0x10", "-16", "0"),
    ];
    for (left, right, sum) in cases {
        assert_eq!(sum_text(left, right).as_deref(), Some(sum));
    }
    let huge = sum_text("0", "1e400").unwrap();
    assert!(huge.starts_with("1000000000000000000028188068394758651458645343"));
    assert_eq!(huge.len(), 401);
    for refused in ["inf", "nan", "1e5000", "1e-4960", " 1"] {
        assert_eq!(sum_text("1", refused), None);
    }
}

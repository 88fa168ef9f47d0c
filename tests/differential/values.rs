//! The values that templates can name. Each is mostly ordinary, so that commands succeed, and now and
//! then extreme or malformed.
//!
//! No deadline made here is near: it is long past or days away, so both servers agree on which keys
//! exist. Relative ones come from so wide a range that two never fall close enough for the clock to
//! decide a GT or an LT.

use fastrand::Rng;

/// The source of every random choice.
pub struct Dice {
    pub random: Rng,
    /// Grows with every template used.
    pub serial: u64,
}

pub type Maker = fn(&mut Dice) -> Vec<u8>;

pub fn named(name: &str) -> Option<Maker> {
    Some(match name {
        "word" => word,
        "value" => value,
        "text" => text,
        "member" => member,
        "int" => int,
        "index" => index,
        "offset" => offset,
        "float" => float,
        "score" => score,
        "score-bound" => score_bound,
        "lex-bound" => lex_bound,
        "seconds" => |dice| relative_deadline(dice, 1),
        "millis" => |dice| relative_deadline(dice, 1000),
        "unix-seconds" => |dice| absolute_deadline(dice, 1),
        "unix-millis" => |dice| absolute_deadline(dice, 1000),
        "longitude" => |dice| coordinate(dice, 13.0, 180.0),
        "latitude" => |dice| coordinate(dice, 38.0, 85.0),
        "distance" => distance,
        "timeout" => timeout,
        "db" => db,
        "pattern" => pattern,
        "digest" => digest,
        "payload" => crate::differential::families::dump::payload,
        "array-index" => crate::differential::families::array::index,
        "regex" => crate::differential::families::array::regex,
        "new-stream-id" => new_stream_id,
        "stream-id" => stream_id,
        "stream-bound" => stream_bound,
        _ => return None,
    })
}

impl Dice {
    pub fn percent(&mut self, chance: u32) -> bool {
        self.random.u32(..100) < chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_of(&mut self, choices: &[&str]) -> Vec<u8> {
        self.pick(choices).as_bytes().to_vec()
    }

    fn between(&mut self, low: i64, high: i64) -> Vec<u8> {
        self.random.i64(low..=high).to_string().into_bytes()
    }

    fn letters(&mut self, alphabet: &[u8], length: usize) -> Vec<u8> {
        (0..length).map(|_| self.pick(alphabet)).collect()
    }
}

#[rustfmt::skip]
const EXTREME_INTEGERS: &[&str] = &[
    "127", "128", "-129", "32767", "32768", "-32769", "2147483647", "2147483648", "-2147483648",
    "-2147483649", "4294967295", "4294967296", "9007199254740993", "4611686018427387904",
    "9223372036854775806", "9223372036854775807", "-9223372036854775807", "-9223372036854775808",
];

#[rustfmt::skip]
const NOT_INTEGERS: &[&str] = &[
    "", " 1", "1 ", "+1", "01", "-0", "-", "1.0", "1e3", "0x10", "ten", "9223372036854775808",
    "-9223372036854775809", "18446744073709551616",
];

#[rustfmt::skip]
const ODD_FLOATS: &[&str] = &[
    "inf", "-inf", "+inf", "Infinity", "nan", "-0", "0.0", ".5", "5.", "+1.5", "1e3", "1E-3", "1e17",
    "1e21", "1e-7", "0.1", "3.0000000000000004", "1.7976931348623157e308", "5e-324", "1e400", "1e-400",
    "1e5000", "0x1p4", "", " 1", "1 ", "1e", "1.2.3", "1,5", ".",
];

/// Lengths at which a server may change how it stores a string; each is tried with its neighbours.
const THRESHOLDS: &[usize] = &[8, 16, 20, 32, 44, 64, 128, 256, 512, 1024];
const LARGE_THRESHOLDS: &[usize] = &[4096, 8192, 16384, 32768, 65536];

/// Never a number or an option, so that it cannot turn into a near deadline wherever it lands.
pub fn garbage(dice: &mut Dice) -> Vec<u8> {
    dice.one_of(&["", "junk", "JUNK", "no such", "-", "\u{e9}", "a\r\nb"])
}

/// One of so few strings that comparisons often find them equal.
fn word(dice: &mut Dice) -> Vec<u8> {
    dice.one_of(&["a", "b", "hello", "10"])
}

fn value(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..200) {
        0..70 => word(dice),
        70..110 => int(dice),
        110..120 => float(dice),
        120..126 => Vec::new(),
        126..150 => {
            let length = dice.random.usize(1..24);
            dice.letters(b"\0\r\n\xff\x80 $*a1", length)
        }
        150..199 => near_threshold(dice, THRESHOLDS),
        _ => near_threshold(dice, LARGE_THRESHOLDS),
    }
}

fn near_threshold(dice: &mut Dice, thresholds: &[usize]) -> Vec<u8> {
    let length = dice.pick(thresholds) - 1 + dice.random.usize(..3);
    dice.letters(b"abcdefghijklmnopqrstuvwxyz", length)
}

/// Short and from a small alphabet, so that two have much in common.
fn text(dice: &mut Dice) -> Vec<u8> {
    let length = dice.random.usize(..30);
    dice.letters(b"acgt", length)
}

/// A member or a field: usually one of a few, so that commands find it again.
fn member(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..60 => dice.letters(b"abcdefghijkl", 1),
        60..80 => dice.between(-3, 12),
        80..94 => [b"m".to_vec(), dice.between(0, 999)].concat(),
        94..96 => vec![b'x'; dice.random.usize(63..=65)],
        96..99 => dice.one_of(EXTREME_INTEGERS),
        _ => dice.one_of(NOT_INTEGERS),
    }
}

fn integer_around(dice: &mut Dice, low: i64, high: i64) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..85 => dice.between(low, high),
        85..95 => dice.one_of(EXTREME_INTEGERS),
        _ => dice.one_of(NOT_INTEGERS),
    }
}

fn int(dice: &mut Dice) -> Vec<u8> {
    integer_around(dice, -1000, 1000)
}

/// A position or a count, which may be negative.
fn index(dice: &mut Dice) -> Vec<u8> {
    let reach = dice.pick(&[2, 8, 8, 200]);
    integer_around(dice, -reach, reach)
}

/// Where to write in a string: near its start, or past the largest size, but never in between.
fn offset(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..80 => dice.between(0, 70),
        80..90 => dice.between(0, 3000),
        90..97 => dice.one_of(&["-1", "536870912", "4294967296", "9223372036854775807"]),
        _ => dice.one_of(NOT_INTEGERS),
    }
}

fn float(dice: &mut Dice) -> Vec<u8> {
    let fraction = dice.random.f64() - 0.5;
    match dice.random.u32(..100) {
        0..20 => int(dice),
        20..60 => format!("{:.2}", fraction * 200.0).into_bytes(),
        60..75 => fraction.to_string().into_bytes(),
        75..85 => format!("{fraction:.6}e{}", dice.random.i32(-30..30)).into_bytes(),
        _ => dice.one_of(ODD_FLOATS),
    }
}

/// A float that often ties with another.
fn score(dice: &mut Dice) -> Vec<u8> {
    if dice.percent(70) {
        dice.between(-3, 6)
    } else {
        float(dice)
    }
}

fn score_bound(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..20 => dice.one_of(&["-inf", "+inf"]),
        20..50 => [b"(".to_vec(), score(dice)].concat(),
        _ => score(dice),
    }
}

fn lex_bound(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..20 => dice.one_of(&["-", "+"]),
        20..25 => dice.one_of(&["", "a", "[", "(", "+a"]),
        _ => [dice.one_of(&["[", "("]), member(dice)].concat(),
    }
}

/// Mostly within two degrees of `home`, and too finely drawn for two distances to tie.
fn coordinate(dice: &mut Dice, home: f64, reach: f64) -> Vec<u8> {
    let (middle, reach) = dice.pick(&[(home, 2.0), (home, 2.0), (0.0, reach)]);
    let degrees = middle + (dice.random.f64() * 2.0 - 1.0) * reach;
    format!("{degrees:.7}").into_bytes()
}

fn distance(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..95 => format!("{:.2}", 10f64.powf(dice.random.f64() * 5.0)).into_bytes(),
        _ => dice.one_of(&["0", "-1", "inf", "1e-300", "1e300", "nan", "far"]),
    }
}

fn relative_deadline(dice: &mut Dice, per_second: i64) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..85 => dice.between(1_000_000 * per_second, 1_000_000_000 * per_second),
        85..92 => dice.one_of(&["0", "-1", "-100000"]),
        92..97 => dice.one_of(&["9223372036854775807", "-9223372036854775808"]),
        _ => dice.one_of(NOT_INTEGERS),
    }
}

fn absolute_deadline(dice: &mut Dice, per_second: i64) -> Vec<u8> {
    const YEAR_2200: i64 = 7_258_118_400;
    match dice.random.u32(..100) {
        0..50 => (YEAR_2200 * per_second).to_string().into_bytes(),
        50..82 => dice.between((YEAR_2200 - 2) * per_second, (YEAR_2200 + 2) * per_second),
        82..92 => dice.one_of(&["1", "1000000000", "0", "-1"]),
        92..97 => dice.one_of(&[
            "9223372036854775",
            "9223372036854775807",
            "-9223372036854775808",
        ]),
        _ => dice.one_of(NOT_INTEGERS),
    }
}

/// Seconds for a blocking command, which never keep it waiting for long.
fn timeout(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..85 => dice.one_of(&["0.001", "1e-3", ".0001"]),
        _ => dice.one_of(&[
            "-1",
            "-0.5",
            "nan",
            "inf",
            "1e30",
            "9223372036854775807",
            "",
            "1 ",
            "x",
        ]),
    }
}

fn db(dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..100) {
        0..55 => b"0".to_vec(),
        55..80 => b"1".to_vec(),
        80..85 => b"15".to_vec(),
        85..95 => dice.one_of(&["16", "-1", "2147483648"]),
        _ => dice.one_of(NOT_INTEGERS),
    }
}

/// A glob pattern that has a fair chance against key names and members.
fn pattern(dice: &mut Dice) -> Vec<u8> {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "*", "*", "*", "*", "?", "s", "t", ":", "1", "[0-3]", "[^a-m]", "[z-a]", "[sl]", "\\:", "\\*",
        "{", "[", "[]", "\\",
    ];
    let pieces = (0..dice.random.usize(1..5)).map(|_| dice.one_of(PIECES));
    pieces.flatten().collect()
}

/// What DIGEST gives for one of the common words, or at least something of that length.
fn digest(dice: &mut Dice) -> Vec<u8> {
    let hex = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&word(dice)));
    match dice.random.u32(..100) {
        0..80 => hex.into_bytes(),
        80..90 => hex.to_uppercase().into_bytes(),
        _ => dice.one_of(&["0000000000000000", "zzzzzzzzzzzzzzzz"]),
    }
}

/// An ID for XADD that owes nothing to the clock, and is usually above all earlier ones.
fn new_stream_id(dice: &mut Dice) -> Vec<u8> {
    let time = dice.serial / 64 + 1;
    match dice.random.u32(..100) {
        0..45 => format!("{time}-{}", dice.serial).into_bytes(),
        45..80 => format!("{time}-*").into_bytes(),
        80..90 => time.to_string().into_bytes(),
        _ => dice.one_of(&[
            "0-0", "0", "0-1", "0-*", "1-1", "-1", "1-", "1-2-3", "+", "$", "x",
        ]),
    }
}

/// An ID that a recent XADD may well have made.
fn stream_id(dice: &mut Dice) -> Vec<u8> {
    let reach = dice.pick(&[2, 4, 30]);
    let time = (dice.serial / 64 + 1).saturating_sub(dice.random.u64(..reach));
    match dice.random.u32(..100) {
        0..50 => format!("{time}-{}", dice.random.u32(..3)).into_bytes(),
        50..70 => format!("{time}-{}", dice.random.u32(..200)).into_bytes(),
        70..98 => time.to_string().into_bytes(),
        _ => dice.one_of(&["0-0", "-", "+", "-1", "1-", "1-*", "007", "+1-+1", "x"]),
    }
}

/// An end of an interval of IDs, which may be exclusive.
fn stream_bound(dice: &mut Dice) -> Vec<u8> {
    [dice.one_of(&["", "", "("]), stream_id(dice)].concat()
}

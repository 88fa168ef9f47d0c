//! The arguments of BF.RESERVE and BF.INSERT. RedisBloom has different texts for their errors.

use super::Design;
use crate::catalog::Args;
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::Error;
use crate::store::keyspace::Db;

const MAX_CAPACITY: i64 = 1 << 30;
const MAX_EXPANSION: u16 = 32_768;

fn checked_error_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate)
}

/// Earlier versions limited only a filter's size, and their logs must still load.
fn checked_capacity(db: &Db, capacity: i64) -> Option<u64> {
    (capacity > 0 && (capacity <= MAX_CAPACITY || db.is_replaying())).then_some(capacity as u64)
}

fn checked_expansion(expansion: i64) -> Option<u16> {
    expansion.try_into().ok().filter(|&it| it <= MAX_EXPANSION)
}

pub fn reserve_options(db: &Db, args: Args) -> Result<Design, Error> {
    if args.len() > 7 && !db.is_replaying() {
        return Err(Error::arity("bf.reserve"));
    }
    let error_rate = parse_double(args.get(2)).ok_or(Error::new("ERR bad error rate"))?;
    let error_rate = checked_error_rate(error_rate).ok_or(Error::new(
        "ERR error rate must be in the range (0.000000, 1.000000)",
    ))?;
    let capacity = parse_int(args.get(3)).ok_or(Error::new("ERR bad capacity"))?;
    let capacity = checked_capacity(db, capacity).ok_or(Error::new(
        "ERR capacity must be in the range [1, 1073741824]",
    ))?;
    let mut design = Design {
        error_rate,
        capacity,
        ..Design::default()
    };
    let mut expansion = None;
    let mut options = args.options(4);
    while let Some(option) = options.keyword() {
        match &*option {
            b"NONSCALING" => design.is_fixed = true,
            b"EXPANSION" => {
                let text = options.value().or(Err(Error::new("ERR no expansion")))?;
                expansion = Some(parse_int(text).ok_or(Error::new("ERR bad expansion"))?);
            }
            // RedisBloom ignores an unknown option, so a Redis primary may send one.
            _ if db.is_replaying() => {}
            _ => return Err(Error::SYNTAX),
        }
    }
    if let Some(expansion) = expansion {
        if expansion != 0 && design.is_fixed {
            return Err(Error::new("Nonscaling filters cannot expand"));
        }
        design.expansion = checked_expansion(expansion)
            .ok_or(Error::new("ERR expansion must be in the range [0, 32768]"))?;
    }
    Ok(design)
}

/// Returns the place of the first item, and the design for a missing key.
pub fn insert_options(db: &Db, args: Args) -> Result<(usize, Option<Design>), Error> {
    let mut design = Design::default();
    let mut creates = true;
    let mut options = args.options(2);
    // RedisBloom knows an option by its first letters, so a Redis primary may send any such word.
    while let Ok(option) = options.value() {
        let mut value = || options.value().map_err(|_| Error::arity("bf.insert"));
        match [0, 1, 2].map(|at| option.get(at).map_or(0, u8::to_ascii_uppercase)) {
            [b'I', ..] => break,
            [b'C', ..] => {
                let capacity = parse_int(value()?).and_then(|it| checked_capacity(db, it));
                design.capacity = capacity.ok_or(Error::new("Bad capacity"))?;
            }
            [b'E', b'R', _] => {
                let error_rate = parse_double(value()?).and_then(checked_error_rate);
                design.error_rate = error_rate.ok_or(Error::new("Bad error rate"))?;
            }
            [b'E', ..] => {
                let expansion = parse_int(value()?).and_then(checked_expansion);
                design.expansion = expansion.ok_or(Error::new("Bad expansion"))?;
            }
            [b'N', _, b'C'] => creates = false,
            [b'N', ..] => design.is_fixed = true,
            _ => return Err(Error::new("Unknown argument received")),
        }
    }
    match options.remaining() {
        0 => Err(Error::arity("bf.insert")),
        _ => Ok((options.position(), creates.then_some(design))),
    }
}

//! Commands on places, which are members of sorted sets.

mod places;
mod query;
mod search;

use super::Family;
use crate::catalog::{Args, Categories, KeySpec, KeyUse, Keyword};
use crate::resp::{Encoder, Error};
use crate::store::types::geo::Point;

pub const FAMILY: Family = Family {
    group: "geo",
    category: Categories::GEO,
    tables: &[places::COMMANDS, search::COMMANDS],
};

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];

/// Reads a longitude and the latitude after it.
#[inline]
fn parse_point(args: &Args, at: usize) -> Result<Point, Error> {
    let longitude = args.double(at)?;
    let latitude = args.double(at + 1)?;
    Point::new(longitude, latitude).ok_or_else(|| {
        format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into()
    })
}

/// The metres in a unit.
fn parse_unit(name: &[u8]) -> Result<f64, Error> {
    match &*Keyword::new(name) {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::new(
            "ERR unsupported unit provided. please use M, KM, FT, MI",
        )),
    }
}

fn write_point(out: &mut Encoder, point: Point) {
    out.array(2);
    out.double(point.longitude);
    out.double(point.latitude);
}

/// Writes a string with four decimals.
fn write_distance(out: &mut Encoder, distance: f64) {
    let mut text = [b'.'; 24];
    let point = text.len() - 5;
    let mut start = text.len();
    let mut digits = (distance * 10_000.0).round_ties_even() as u64;
    while digits > 0 || start >= point {
        start -= 1;
        if start != point {
            text[start] = b'0' + (digits % 10) as u8;
            digits /= 10;
        }
    }
    out.bulk(&text[start..]);
}

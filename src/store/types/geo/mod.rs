//! Places on Earth as scores of a sorted set. A score is a 52-bit geohash, so the members of any
//! cell of the map are one range of scores. Distances are on a sphere, and equal Redis's to the bit.

mod area;
mod cell;
mod cover;
mod polygon;
#[cfg(test)]
mod tests;

pub use self::area::{Area, AreaShape, rounding_margin};
use self::cell::{Axis, Cell, FINEST, LATITUDES, LONGITUDES};
pub use self::polygon::Polygon;

/// In metres.
const EARTH_RADIUS: f64 = 6_372_797.560_856;

/// A position in degrees, within the limits of the Web Mercator projection.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn new(longitude: f64, latitude: f64) -> Option<Self> {
        let is_on_map = longitude.abs() <= LONGITUDES.reach && latitude.abs() <= LATITUDES.reach;
        is_on_map.then_some(Self {
            longitude,
            latitude,
        })
    }

    /// The middle of the cell that a score names. Any score names some point.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        Cell::from_hash(score as i64 as u64).middle()
    }

    #[inline]
    pub fn score(self) -> f64 {
        Cell::around(self, FINEST).hash() as f64
    }

    /// The standard geohash, whose latitudes reach the poles. A score has no bits for its last letter.
    pub fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let cell = Cell {
            row: Axis { reach: 90.0 }.index(self.latitude, FINEST),
            ..Cell::around(self, FINEST)
        };
        let hash = cell.hash();
        let mut text = [b'0'; 11];
        for (at, letter) in text[..10].iter_mut().enumerate() {
            *letter = ALPHABET[(hash >> (47 - 5 * at)) as usize % 32];
        }
        text
    }

    /// The distance in metres, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        self.distance_given(self.latitude.to_radians().cos(), other)
    }

    /// The distance, for a caller that has the cosine of this point's latitude.
    #[inline]
    fn distance_given(self, cosine: f64, other: Self) -> f64 {
        let east = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if east == 0.0 {
            return self.distance_along_meridian(other);
        }
        let north = ((other.latitude.to_radians() - self.latitude.to_radians()) / 2.0).sin();
        let haversine = north * north + cosine * other.latitude.to_radians().cos() * east * east;
        2.0 * EARTH_RADIUS * haversine.sqrt().min(1.0).asin()
    }

    #[inline]
    fn distance_along_meridian(self, other: Self) -> f64 {
        EARTH_RADIUS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}

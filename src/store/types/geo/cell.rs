//! The cells of the map. Each level halves both axes, and a cell's hash interleaves the bits of its
//! column and its row.

use std::ops::Range;

use super::Point;

/// The level of the cells that scores name.
pub const FINEST: u32 = 26;

pub const LONGITUDES: Axis = Axis { reach: 180.0 };
pub const LATITUDES: Axis = Axis {
    reach: 85.051_128_78,
};

/// An axis of the map, which runs from `-reach` to `reach` degrees.
#[derive(Clone, Copy)]
pub struct Axis {
    pub reach: f64,
}

impl Axis {
    /// The index of the cell that holds a coordinate. The upper end itself gets an index past the last, as it
    /// does in Redis's scores.
    #[inline]
    pub fn index(self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.reach) / (2.0 * self.reach) * f64::from(1 << level)) as u32
    }

    #[inline]
    fn span(self, index: u32, level: u32) -> Range<f64> {
        let edge = |index: f64| index / f64::from(1 << level) * (2.0 * self.reach) - self.reach;
        edge(f64::from(index))..edge(f64::from(index) + 1.0)
    }

    #[inline]
    fn middle(self, index: u32, level: u32) -> f64 {
        let span = self.span(index, level);
        ((span.start + span.end) / 2.0).min(self.reach)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub column: u32,
    pub row: u32,
    pub level: u32,
}

impl Cell {
    #[inline]
    pub fn around(point: Point, level: u32) -> Self {
        Self {
            column: LONGITUDES.index(point.longitude, level),
            row: LATITUDES.index(point.latitude, level),
            level,
        }
    }

    #[inline]
    pub fn from_hash(hash: u64) -> Self {
        Self {
            column: even_bits(hash >> 1),
            row: even_bits(hash),
            level: FINEST,
        }
    }

    #[inline]
    pub fn hash(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    #[inline]
    pub fn middle(self) -> Point {
        Point {
            longitude: LONGITUDES.middle(self.column, self.level),
            latitude: LATITUDES.middle(self.row, self.level),
        }
    }

    pub fn longitudes(self) -> Range<f64> {
        LONGITUDES.span(self.column, self.level)
    }

    pub fn latitudes(self) -> Range<f64> {
        LATITUDES.span(self.row, self.level)
    }

    /// The scores of the points within.
    pub fn scores(self) -> Range<f64> {
        let hash = self.hash();
        let finer_bits = 2 * (FINEST - self.level);
        (hash << finer_bits) as f64..((hash + 1) << finer_bits) as f64
    }

    /// The cell that is `east` and `north` steps away, wrapping round at the edges of the map.
    pub fn neighbour(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.level),
        };
        Self {
            column: step(self.column, east),
            row: step(self.row, north),
            ..self
        }
    }
}

/// `MASKS[n]` keeps every other group of `2^n` bits.
const MASKS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves each bit to twice its position.
#[inline]
fn spread(bits: u32) -> u64 {
    (0..5).rfold(bits.into(), |bits, n| (bits | bits << (1 << n)) & MASKS[n])
}

#[inline]
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & MASKS[0], |bits, n| {
        (bits | bits >> (1 << n)) & MASKS[n + 1]
    }) as u32
}

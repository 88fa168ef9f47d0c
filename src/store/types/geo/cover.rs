//! The cells that a search looks through. There are up to nine, which are chosen and visited as the replies of Redis
//! and Valkey show, so that unsorted results and `COUNT ANY` agree with them.

use std::ops::{Bound, Range};

use smallvec::SmallVec;

use super::Point;
use super::cell::{Cell, FINEST};
use crate::store::types::sorted_set::SortedSet;

/// Half the equator in the Mercator projection, in metres.
const HALF_THE_MAP: f64 = 20_037_726.37;

/// Steps east and north from the central cell.
#[rustfmt::skip]
const VISITS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// Where the shape of a search lies.
pub struct Cover {
    pub centre: Point,
    /// How many metres the shape reaches from the centre.
    pub reach: f64,
    /// With the latitudes, a rectangle around the shape.
    pub longitudes: Range<f64>,
    pub latitudes: Range<f64>,
}

impl Cover {
    /// Calls back with each member of the cells, until it returns false.
    #[inline]
    pub fn scan<'a>(&self, set: &'a SortedSet, mut visit: impl FnMut(&'a [u8], f64) -> bool) {
        for cell in self.cells() {
            let Range { start, end } = cell.scores();
            let ranks = set.ranks_by_score(Bound::Included(start), Bound::Excluded(end));
            if ranks.is_empty() {
                continue;
            }
            for (member, score) in set.range(ranks) {
                if !visit(member, score) {
                    return;
                }
            }
        }
    }

    fn cells(&self) -> SmallVec<[Cell; 9]> {
        let (longitudes, latitudes) = (&self.longitudes, &self.latitudes);
        let mut middle = Cell::around(self.centre, self.level());
        let falls_short = middle.neighbour(0, 1).latitudes().end < latitudes.end
            || middle.neighbour(0, -1).latitudes().start > latitudes.start
            || middle.neighbour(1, 0).longitudes().end < longitudes.end
            || middle.neighbour(-1, 0).longitudes().start > longitudes.start;
        if falls_short && middle.level > 1 {
            middle = Cell::around(self.centre, middle.level - 1);
        }
        let is_needless = |step: i32, own: Range<f64>, wanted: &Range<f64>| {
            middle.level > 1
                && ((step < 0 && own.start < wanted.start) || (step > 0 && own.end > wanted.end))
        };
        let mut cells = SmallVec::new();
        for (east, north) in VISITS {
            let cell = middle.neighbour(east, north);
            if !is_needless(east, middle.longitudes(), longitudes)
                && !is_needless(north, middle.latitudes(), latitudes)
                && !cells.contains(&cell)
            {
                cells.push(cell);
            }
        }
        cells
    }

    /// The level whose cells are a little larger than the reach.
    fn level(&self) -> u32 {
        let mut reach = self.reach;
        if reach == 0.0 {
            return FINEST;
        }
        let mut doublings = 0u32;
        while reach < HALF_THE_MAP && doublings < 2 * FINEST {
            reach *= 2.0;
            doublings += 1;
        }
        // Cells narrow towards the poles.
        let latitude = self.centre.latitude.abs();
        let coarser = 1 + u32::from(latitude > 66.0) + u32::from(latitude > 80.0);
        doublings.saturating_sub(coarser).clamp(1, FINEST)
    }
}

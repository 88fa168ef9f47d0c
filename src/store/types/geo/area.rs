//! The area of a search. It is covered by up to nine cells, which are chosen and visited as Redis's
//! replies show, so that unsorted results and `COUNT ANY` agree with them.

use std::f64::consts::FRAC_PI_2;
use std::ops::{Bound, Range};

use smallvec::SmallVec;

use super::cell::{Cell, FINEST};
use super::{EARTH_RADIUS, Point};
use crate::store::types::sorted_set::SortedSet;

/// Half the equator in the Mercator projection, in metres.
const HALF_THE_MAP: f64 = 20_037_726.37;

/// Steps east and north from the central cell.
#[rustfmt::skip]
const VISITS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// A circle or a box, measured in metres.
#[derive(Clone, Copy, Debug)]
pub enum AreaShape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

/// The maths libraries of two machines may give distances that differ, but by far less than this.
pub fn rounding_margin(distance: f64) -> f64 {
    distance * 1e-7 + 1e-6
}

impl AreaShape {
    /// The shape with each edge moved outwards by `margins` rounding margins.
    fn grown(self, margins: f64) -> Self {
        let grow = |length: f64| (length + margins * rounding_margin(length)).max(0.0);
        match self {
            Self::Circle { radius } => Self::Circle {
                radius: grow(radius),
            },
            Self::Box { width, height } => Self::Box {
                width: grow(width),
                height: grow(height),
            },
        }
    }

    /// How far the shape reaches to the east, to the north, and in any direction.
    fn reach(self) -> (f64, f64, f64) {
        match self {
            Self::Circle { radius } => (radius, radius, radius),
            Self::Box { width, height } => {
                let east = width / 2.0;
                let north = height / 2.0;
                (east, north, (east * east + north * north).sqrt())
            }
        }
    }
}

pub struct Area {
    centre: Point,
    shape: AreaShape,
    /// The cosine of the centre's latitude.
    cosine: f64,
    /// No point of the area is more degrees than these from the centre, which rules out most
    /// candidates with no trigonometry.
    longitude_reach: f64,
    latitude_reach: f64,
}

impl Area {
    pub fn new(centre: Point, shape: AreaShape) -> Self {
        // The margin is far larger than any rounding error.
        let with_margin = |radians: f64| radians.to_degrees() * 1.000_001 + 1e-9;
        let (east, north, _) = shape.reach();
        let east = east / EARTH_RADIUS;
        let north = north / EARTH_RADIUS;
        // Meridians are closest at the latitude that is nearest to a pole.
        let narrowest = (centre.latitude.abs().to_radians() + north)
            .min(FRAC_PI_2)
            .cos();
        let half_chord = east / 2.0 / narrowest;
        Self {
            centre,
            shape,
            cosine: centre.latitude.to_radians().cos(),
            longitude_reach: with_margin(2.0 * half_chord.min(1.0).asin()),
            latitude_reach: with_margin(north),
        }
    }

    /// Calls back with the name, score and distance of each member within, until it returns false.
    pub fn search<'a>(
        &self,
        set: &'a SortedSet,
        mut found: impl FnMut(&'a [u8], f64, f64) -> bool,
    ) {
        self.scan(set, |member, score| {
            let distance = self.distance_within(Point::from_score(score));
            distance.is_none_or(|distance| found(member, score, distance))
        });
    }

    /// The members so near the edge that another machine's rounding could put them on its other side.
    pub fn members_on_edge<'a>(&self, set: &'a SortedSet) -> Vec<&'a [u8]> {
        let [inner, outer] =
            [-1.0, 1.0].map(|margins| Self::new(self.centre, self.shape.grown(margins)));
        let mut members = Vec::new();
        self.scan(set, |member, score| {
            let is_in = |area: &Self| area.distance_within(Point::from_score(score)).is_some();
            members.extend((!is_in(&inner) && is_in(&outer)).then_some(member));
            true
        });
        members
    }

    /// Calls back with each member of the cells that cover the area, until it returns false.
    #[inline]
    fn scan<'a>(&self, set: &'a SortedSet, mut visit: impl FnMut(&'a [u8], f64) -> bool) {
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

    /// A point's distance from the centre, if it lies in the area.
    #[inline]
    fn distance_within(&self, point: Point) -> Option<f64> {
        let centre = self.centre;
        let east = (point.longitude - centre.longitude).abs();
        if (point.latitude - centre.latitude).abs() > self.latitude_reach
            || east.min(360.0 - east) > self.longitude_reach
        {
            return None;
        }
        let distance = || centre.distance_given(self.cosine, point);
        match self.shape {
            AreaShape::Circle { radius } => Some(distance()).filter(|&distance| distance <= radius),
            AreaShape::Box { width, height } => {
                let abreast = Point {
                    longitude: centre.longitude,
                    ..point
                };
                let is_within = point.distance_along_meridian(centre) <= height / 2.0
                    && point.distance(abreast) <= width / 2.0;
                is_within.then(distance)
            }
        }
    }

    fn cells(&self) -> SmallVec<[Cell; 9]> {
        let (longitudes, latitudes) = self.bounds();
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
            if !is_needless(east, middle.longitudes(), &longitudes)
                && !is_needless(north, middle.latitudes(), &latitudes)
                && !cells.contains(&cell)
            {
                cells.push(cell);
            }
        }
        cells
    }

    /// The level whose cells are a little larger than the area's reach.
    fn level(&self) -> u32 {
        let (_, _, mut reach) = self.shape.reach();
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

    /// The longitudes and latitudes of a rectangle around the area.
    fn bounds(&self) -> (Range<f64>, Range<f64>) {
        let Point {
            longitude,
            latitude,
        } = self.centre;
        let (east, north, _) = self.shape.reach();
        let north = (north / EARTH_RADIUS).to_degrees();
        let narrowest = (latitude.abs() + north).to_radians().cos();
        let east = (east / EARTH_RADIUS / narrowest).to_degrees();
        (
            longitude - east..longitude + east,
            latitude - north..latitude + north,
        )
    }
}

//! Searching within a circle or a box.

use std::f64::consts::FRAC_PI_2;

use super::cover::Cover;
use super::{EARTH_RADIUS, Point};
use crate::store::types::sorted_set::SortedSet;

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
        self.cover().scan(set, |member, score| {
            let distance = self.distance_within(Point::from_score(score));
            distance.is_none_or(|distance| found(member, score, distance))
        });
    }

    /// The members so near the edge that another machine's rounding could put them on its other side.
    pub fn members_on_edge<'a>(&self, set: &'a SortedSet) -> Vec<&'a [u8]> {
        let [inner, outer] =
            [-1.0, 1.0].map(|margins| Self::new(self.centre, self.shape.grown(margins)));
        let mut members = Vec::new();
        self.cover().scan(set, |member, score| {
            let is_in = |area: &Self| area.distance_within(Point::from_score(score)).is_some();
            members.extend((!is_in(&inner) && is_in(&outer)).then_some(member));
            true
        });
        members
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

    fn cover(&self) -> Cover {
        let Point {
            longitude,
            latitude,
        } = self.centre;
        let (east, north, reach) = self.shape.reach();
        let north = (north / EARTH_RADIUS).to_degrees();
        let narrowest = (latitude.abs() + north).to_radians().cos();
        let east = (east / EARTH_RADIUS / narrowest).to_degrees();
        Cover {
            centre: self.centre,
            reach,
            longitudes: longitude - east..longitude + east,
            latitudes: latitude - north..latitude + north,
        }
    }
}

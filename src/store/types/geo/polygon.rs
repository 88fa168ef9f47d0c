//! Searching within a polygon. As in Valkey, its edges are straight on a flat map of longitude and latitude, so none
//! crosses the date line. A replica must find the members that its Valkey primary found, so the order of the
//! floating-point operations matters.

use std::ops::Range;

use super::Point;
use super::cell::LATITUDES;
use super::cover::Cover;
use crate::store::types::sorted_set::SortedSet;

pub struct Polygon {
    vertices: Vec<Point>,
    /// The point that distances are measured from.
    centre: Point,
    longitudes: Range<f64>,
    latitudes: Range<f64>,
}

impl Polygon {
    /// There must be at least one vertex. The last is joined to the first.
    pub fn new(vertices: Vec<Point>) -> Self {
        Self {
            centre: mean_direction(&vertices),
            longitudes: span(vertices.iter().map(|vertex| vertex.longitude)),
            latitudes: span(vertices.iter().map(|vertex| vertex.latitude)),
            vertices,
        }
    }

    /// Calls back with the name, score and distance of each member within, until it returns false.
    pub fn search<'a>(
        &self,
        set: &'a SortedSet,
        mut found: impl FnMut(&'a [u8], f64, f64) -> bool,
    ) {
        let cosine = self.centre.latitude.to_radians().cos();
        self.cover().scan(set, |member, score| {
            let point = Point::from_score(score);
            !self.contains(point) || found(member, score, self.centre.distance_given(cosine, point))
        });
    }

    /// A point is within if a line from it to the east crosses an odd number of edges.
    #[inline]
    fn contains(&self, point: Point) -> bool {
        if !self.longitudes.contains(&point.longitude) || !self.latitudes.contains(&point.latitude)
        {
            return false;
        }
        let is_crossed = |(to, from): &(&Point, &Point)| {
            let (east, north) = (from.longitude - to.longitude, from.latitude - to.latitude);
            (to.latitude > point.latitude) != (from.latitude > point.latitude)
                && point.longitude < east * (point.latitude - to.latitude) / north + to.longitude
        };
        let previous = self.vertices.last().into_iter().chain(&self.vertices);
        self.vertices
            .iter()
            .zip(previous)
            .filter(is_crossed)
            .count()
            % 2
            == 1
    }

    fn cover(&self) -> Cover {
        let (longitudes, latitudes) = (self.longitudes.clone(), self.latitudes.clone());
        let corners = [longitudes.start, longitudes.end].map(|longitude| {
            [latitudes.start, latitudes.end].map(|latitude| Point {
                longitude,
                latitude,
            })
        });
        let distances = corners
            .as_flattened()
            .iter()
            .map(|&corner| self.centre.distance(corner));
        // The centre of vertices that lie around a pole is nearer to it than the map goes.
        let edge = LATITUDES.reach - 1e-9;
        Cover {
            centre: Point {
                latitude: self.centre.latitude.clamp(-edge, edge),
                ..self.centre
            },
            reach: distances.fold(0.0, f64::max),
            longitudes,
            latitudes,
        }
    }
}

/// The point on the sphere that lies above the mean of these points in space.
fn mean_direction(points: &[Point]) -> Point {
    let [mut x, mut y, mut z] = [0.0; 3];
    for point in points {
        let (longitude, latitude) = (point.longitude.to_radians(), point.latitude.to_radians());
        x += latitude.cos() * longitude.cos();
        y += latitude.cos() * longitude.sin();
        z += latitude.sin();
    }
    let degree = 1_f64.to_radians();
    Point {
        longitude: f64::atan2(y, x) / degree,
        latitude: f64::atan2(z, f64::sqrt(x * x + y * y)) / degree,
    }
}

fn span(degrees: impl Iterator<Item = f64> + Clone) -> Range<f64> {
    degrees.clone().fold(f64::INFINITY, f64::min)..degrees.fold(f64::NEG_INFINITY, f64::max)
}

//! Scores against their definition, and searches against a look at every member.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::*;
use crate::store::types::Limits;
use crate::store::types::sorted_set::SortedSet;

fn between(rng: &mut Rng, reach: f64) -> f64 {
    (rng.f64() * 2.0 - 1.0) * reach
}

#[test]
fn a_score_names_a_point_within_half_a_metre() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..10_000 {
        let point = Point::new(between(&mut rng, 180.0), between(&mut rng, 85.0)).unwrap();
        let stored = Point::from_score(point.score());
        assert!(point.distance(stored) < 0.5, "{point:?}");
        assert_eq!(stored.score(), point.score());
    }
}

#[test]
fn any_score_names_a_point_on_the_map() {
    for score in [
        f64::NEG_INFINITY,
        -1.0,
        0.0,
        0.5,
        1e17,
        1e300,
        f64::INFINITY,
    ] {
        let point = Point::from_score(score);
        assert_eq!(Point::new(point.longitude, point.latitude), Some(point));
    }
}

#[test]
fn a_search_finds_exactly_the_members_within_its_shape() {
    let mut rng = Rng::with_seed(2);
    let mut total = 0;
    for round in 0..600 {
        // Every third search straddles the date line.
        let longitude = if round % 3 == 0 {
            179.9999
        } else {
            between(&mut rng, 180.0)
        };
        let centre = Point::new(longitude, between(&mut rng, 70.0)).unwrap();
        let degrees = 10f64.powf(rng.f64() * 4.5 - 4.0);
        let mut set = SortedSet::default();
        for member in 0..rng.u32(..300) {
            let longitude = (longitude + between(&mut rng, degrees) + 540.0) % 360.0 - 180.0;
            let point = Point::new(longitude, centre.latitude + between(&mut rng, degrees));
            set.insert(
                &member.to_be_bytes(),
                point.unwrap().score(),
                &Limits::default(),
            );
        }
        let width = rng.f64() * degrees * 2e5;
        let height = rng.f64() * degrees * 2e5;
        let shape = [
            AreaShape::Circle {
                radius: width / 2.0,
            },
            AreaShape::Box { width, height },
        ][round % 2];
        let is_within = |point: Point| match shape {
            AreaShape::Circle { radius } => centre.distance(point) <= radius,
            AreaShape::Box { .. } => {
                let corner = Point { longitude, ..point };
                corner.distance(centre) <= height / 2.0 && corner.distance(point) <= width / 2.0
            }
        };
        let within = set
            .iter()
            .filter(|&(_, score)| is_within(Point::from_score(score)));
        let mut expected: Vec<_> = within.map(|(member, _)| member).collect();
        let mut found = Vec::new();
        Area::new(centre, shape).search(&set, |member, _, _| {
            found.push(member);
            true
        });
        expected.sort();
        found.sort();
        assert_eq!(found, expected, "{centre:?} {shape:?}");
        total += found.len();
    }
    assert!(total > 10_000);
}

#[test]
fn a_search_finds_exactly_the_members_within_a_polygon_that_is_not_convex() {
    let mut rng = Rng::with_seed(3);
    let mut total = 0;
    for _ in 0..300 {
        let middle = Point::new(between(&mut rng, 170.0), between(&mut rng, 60.0)).unwrap();
        let degrees = 10f64.powf(rng.f64() * 4.0 - 3.5);
        let toward = |angle: f64, length: f64| Point {
            longitude: middle.longitude + angle.cos() * length * degrees,
            latitude: middle.latitude + angle.sin() * length * degrees,
        };
        // A star is the triangles that its edges make with its middle.
        let count = rng.u32(3..12);
        let vertex = |at| toward(TAU * f64::from(at) / f64::from(count), 0.1 + rng.f64());
        let vertices: Vec<_> = (0..count).map(vertex).collect();
        let is_within = |point: Point| {
            let is_left_of = |from: Point, to: Point| {
                (to.longitude - from.longitude) * (point.latitude - from.latitude)
                    > (to.latitude - from.latitude) * (point.longitude - from.longitude)
            };
            let mut edges = vertices.iter().zip(vertices.iter().cycle().skip(1));
            edges.any(|(&from, &to)| {
                is_left_of(middle, from) && is_left_of(from, to) && is_left_of(to, middle)
            })
        };
        let mut set = SortedSet::default();
        for member in 0..100_u32 {
            let score = toward(rng.f64() * TAU, rng.f64() * 1.2).score();
            set.insert(&member.to_be_bytes(), score, &Limits::default());
        }
        let mut found = Vec::new();
        Polygon::new(vertices.clone()).search(&set, |member, _, _| {
            found.push(member);
            true
        });
        for (member, score) in set.iter() {
            let times = found.iter().filter(|&&other| other == member).count();
            let expected = usize::from(is_within(Point::from_score(score)));
            assert_eq!(times, expected, "{vertices:?}");
        }
        total += found.len();
    }
    assert!(total > 5_000);
}

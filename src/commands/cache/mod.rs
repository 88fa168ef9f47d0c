//! Commands that protect a database from cache stampedes, invalidate many keys at once, or explain the cache.
//! `docs/caching.md`, `docs/invalidation.md` and `docs/sizing.md` say when to use each.

mod curve;
mod doctor;
mod forecast;
mod groups;
mod leases;
mod lookup;
mod tags;
mod throttle;

use super::Family;
use crate::catalog::Categories;

pub const FAMILY: Family = Family {
    group: "cache",
    category: Categories::empty(),
    tables: &[
        lookup::COMMANDS,
        leases::COMMANDS,
        tags::COMMANDS,
        forecast::COMMANDS,
        throttle::COMMANDS,
        curve::COMMANDS,
        groups::COMMANDS,
        doctor::COMMANDS,
    ],
};

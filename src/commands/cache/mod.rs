//! Commands that protect a database from cache stampedes. `docs/caching.md` says when to use each.

mod forecast;
mod leases;
mod throttle;

use super::Family;
use crate::catalog::Categories;

pub const FAMILY: Family = Family {
    group: "cache",
    category: Categories::empty(),
    tables: &[leases::COMMANDS, forecast::COMMANDS, throttle::COMMANDS],
};

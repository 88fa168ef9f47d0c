//! The cures for a cache's stampedes. `docs/caching.md` says which is for what.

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

//! The cures for a cache's stampedes. `docs/caching.md` says which is for what.

mod leases;
mod throttle;

use super::{Categories, Family};

pub const FAMILY: Family = Family {
    group: "cache",
    category: Categories::empty(),
    tables: &[leases::COMMANDS, throttle::COMMANDS],
};

//! Places. Their coordinates come from their numbers, which puts them in a line about a metre apart.

use super::row;
use crate::scanner::Expect::{Array, Bulk, Integer};
use crate::workload::{Dataset, SpeedCase};

const ADD: &str = "GEOADD <key> <score>e-5 <score>e-6 <member>";
const SMALL: Dataset = Dataset::new(ADD, 10_000).members(20);
const LARGE: Dataset = Dataset::new(ADD, 1).members(300_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("geo-small-geopos", SMALL, &[("GEOPOS <key> <member>", Array)]),
    row("geo-small-geosearch", SMALL, &[
        ("GEOSEARCH <key> FROMMEMBER <member> BYRADIUS 5 m ASC WITHDIST", Array),
    ]).slow(),
    row("geo-small-geoadd", SMALL, &[(ADD, Integer)]),
    row("geo-large-geodist", LARGE, &[("GEODIST <key> <member> <member> km", Bulk)]),
    row("geo-large-geosearch", LARGE, &[
        ("GEOSEARCH <key> FROMMEMBER <member> BYBOX 100 100 m COUNT 10", Array),
    ]).slow(),
    row("geo-large-geoadd", LARGE, &[(ADD, Integer)]),
];

//! Places. Their coordinates come from their numbers, which puts them in a line about a metre apart.

use super::Work::Bounded;
use super::{Group, LARGE, SMALL, group, row};
use crate::scanner::Expect::{Array, Bulk, Integer, Positive};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("GEOADD <key> <score>e-5 <score>e-6 <member>", &[SMALL, LARGE], Bounded, &[
        row(&[("GEOPOS <key> <member>", Array)]),
        row(&[("GEOHASH <key> <member>", Array)]),
        row(&[("GEODIST <key> <member> <member> km", Bulk)]),
        row(&[("GEORADIUS <key> <score>e-5 <same-score>e-6 5 m", Array)]),
        row(&[("GEORADIUS_RO <key> <score>e-5 <same-score>e-6 5 m WITHCOORD", Array)]),
        row(&[("GEORADIUSBYMEMBER <key> <member> 5 m ASC", Array)]),
        row(&[("GEORADIUSBYMEMBER_RO <key> <member> 5 m WITHDIST", Array)]),
        row(&[("GEOSEARCH <key> FROMMEMBER <member> BYBOX 100 100 m COUNT 10", Array)]),
        row(&[(
            "GEOSEARCH <key> BYPOLYGON 4 99.9999 9.9999 100.0003 9.9999 100.0004 10.0001 99.9999 10.0002",
            Array,
        )]).label("polygon"),
        row(&[("GEOSEARCHSTORE result <key> FROMMEMBER <member> BYRADIUS 5 m", Positive)]),
        row(&[("GEOADD <key> <score>e-5 <score>e-6 <member>", Integer)]),
    ]),
];

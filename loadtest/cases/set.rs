//! Sets. The sets of a data set are equal, and two drawn at random may lie on different shards.

use super::row;
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive};
use crate::workload::{Dataset, SpeedCase};

const SMALL: Dataset = Dataset::new("SADD <key> <member>", 20_000).members(10);
const MEDIUM: Dataset = Dataset::new("SADD <key> <member>", 100).members(500);
const LARGE: Dataset = Dataset::new("SADD <key> <member>", 1).members(300_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("set-small-sismember", SMALL, &[("SISMEMBER <key> <member>", Positive)]),
    row("set-small-smembers", SMALL, &[("SMEMBERS <key>", Array)]),
    row("set-small-srem", SMALL, &[
        ("SREM <key> <member>", Integer),
        ("SADD <same-key> <same-member>", Integer),
    ]),
    row("set-medium-sinter", MEDIUM, &[("SINTER <key> <key>", Array)]).slow(),
    row("set-medium-sdiff", MEDIUM, &[("SDIFF <key> <key>", Any)]).slow(),
    row("set-medium-sunionstore", MEDIUM, &[("SUNIONSTORE result <key> <key>", Positive)]).slow(),
    row("set-large-sismember", LARGE, &[("SISMEMBER <key> <member>", Positive)]),
    row("set-large-srandmember", LARGE, &[("SRANDMEMBER <key>", Bulk)]),
    row("set-large-srem", LARGE, &[
        ("SREM <key> <member>", Integer),
        ("SADD <same-key> <same-member>", Integer),
    ]),
];

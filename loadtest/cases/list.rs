//! Lists. Each operation puts back what it takes, so a blocking command always finds data.

use super::row;
use crate::scanner::Expect::{Array, Bulk, Positive, Status};
use crate::workload::{Dataset, SpeedCase};

const SMALL: Dataset = Dataset::new("RPUSH <key> <member>", 20_000).members(10);
const LARGE: Dataset = Dataset::new("RPUSH <key> <member>", 1).members(300_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("list-small-lrange", SMALL, &[("LRANGE <key> 0 -1", Array)]),
    row("list-small-lset", SMALL, &[("LSET <key> 7 <member>", Status)]),
    row("list-small-queue", SMALL, &[
        ("LPUSH <key> <member>", Positive),
        ("RPOP <same-key>", Bulk),
    ]),
    row("list-small-blpop", SMALL, &[
        ("RPUSH <key> <member>", Positive),
        ("BLPOP <same-key> 0", Array),
    ]),
    row("list-small-blmove", SMALL, &[("BLMOVE <key> <same-key> LEFT RIGHT 0", Bulk)]),
    row("list-large-lrange", LARGE, &[("LRANGE <key> 0 99", Array)]).slow(),
    row("list-large-lindex", LARGE, &[("LINDEX <key> 1000", Bulk)]),
    row("list-large-queue", LARGE, &[
        ("LPUSH <key> <member>", Positive),
        ("RPOP <same-key>", Bulk),
    ]),
    row("list-large-ltrim", LARGE, &[
        ("LPUSH <key> <member>", Positive),
        ("LTRIM <same-key> 0 -2", Status),
    ]),
    row("list-large-lmove", LARGE, &[("LMOVE <key> <same-key> LEFT RIGHT", Bulk)]),
];

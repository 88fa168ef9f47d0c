//! Hashes, with and without deadlines on their fields.

use super::row;
use crate::scanner::Expect::{Array, Bulk, Integer, Positive};
use crate::workload::{Dataset, SpeedCase};

const SMALL: Dataset = Dataset::new("HSET <key> <member> <value>", 20_000).members(10);
const LARGE: Dataset = Dataset::new("HSET <key> <member> <value>", 1).members(300_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("hash-small-hget", SMALL, &[("HGET <key> <member>", Bulk)]),
    row("hash-small-hgetall", SMALL, &[("HGETALL <key>", Array)]),
    row("hash-small-hset", SMALL, &[("HSET <key> <member> <value>", Integer)]),
    row("hash-small-hincrby", SMALL, &[("HINCRBY <key> visits 1", Positive)]),
    row("hash-small-hexpire", SMALL, &[("HEXPIRE <key> 3600 FIELDS 1 <member>", Array)]),
    row("hash-large-hget", LARGE, &[("HGET <key> <member>", Bulk)]),
    row("hash-large-hset", LARGE, &[("HSET <key> <member> <value>", Integer)]),
    row("hash-large-hdel", LARGE, &[
        ("HDEL <key> <member>", Integer),
        ("HSET <same-key> <same-member> <value>", Integer),
    ]),
    row("hash-large-hexpire", LARGE, &[("HEXPIRE <key> 3600 FIELDS 1 <member>", Array)]),
];

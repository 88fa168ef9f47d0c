//! Sorted sets. Two keys drawn at random may lie on different shards.

use super::row;
use crate::scanner::Expect::{Array, Bulk, Integer, Positive};
use crate::workload::{Dataset, SpeedCase};

const SMALL: Dataset = Dataset::new("ZADD <key> <score> <member>", 20_000).members(10);
const MEDIUM: Dataset = Dataset::new("ZADD <key> <score> <member>", 100).members(500);
const LARGE: Dataset = Dataset::new("ZADD <key> <score> <member>", 1).members(300_000);
const TIED: Dataset = Dataset::new("ZADD <key> 0 <member>", 1).members(300_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("zset-small-zscore", SMALL, &[("ZSCORE <key> <member>", Bulk)]),
    row("zset-small-zrange", SMALL, &[("ZRANGE <key> 0 -1 WITHSCORES", Array)]),
    row("zset-small-zadd", SMALL, &[("ZADD <key> <score> <member>", Integer)]),
    row("zset-medium-zunionstore", MEDIUM, &[
        ("ZUNIONSTORE result 2 <key> <key>", Positive),
    ]).slow(),
    row("zset-medium-zinterstore", MEDIUM, &[
        ("ZINTERSTORE result 2 <key> <key>", Positive),
    ]).slow(),
    row("zset-medium-zrangestore", MEDIUM, &[("ZRANGESTORE result <key> 0 -1", Positive)]).slow(),
    row("zset-large-zscore", LARGE, &[("ZSCORE <key> <member>", Bulk)]),
    row("zset-large-zrank", LARGE, &[("ZRANK <key> <member>", Integer)]),
    row("zset-large-zrange", LARGE, &[("ZRANGE <key> 0 49", Array)]).slow(),
    row("zset-large-zrangebyscore", LARGE, &[
        ("ZRANGE <key> <score> +inf BYSCORE LIMIT 0 10", Array),
    ]),
    row("zset-large-zadd", LARGE, &[("ZADD <key> <score> <member>", Integer)]),
    row("zset-tied-zlexcount", TIED, &[("ZLEXCOUNT <key> [<member> +", Positive)]),
    row("zset-tied-zrem", TIED, &[
        ("ZREM <key> <member>", Integer),
        ("ZADD <same-key> 0 <same-member>", Integer),
    ]),
];

//! Sorted sets. Two keys drawn at random may lie on different shards.

use super::Work::{Bounded, Whole};
use super::{Group, LARGE, MEDIUM, SMALL, group, row};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("ZADD <key> <score> <member>", &[SMALL, MEDIUM], Whole, &[
        row(&[("ZRANGE <key> 0 -1", Array)]).label("all"),
        row(&[("ZREVRANGE <key> 0 -1 WITHSCORES", Array)]),
        row(&[("ZSCAN <key> 0 COUNT 1000", Array)]),
        row(&[("ZSCAN <key> 0 COUNT 1000 NOSCORES", Array)]).label("noscores"),
        row(&[("ZUNION 2 <key> <key>", Array)]),
        row(&[("ZINTER 2 <key> <key> WITHSCORES", Array)]),
        row(&[("ZDIFF 2 <key> <key>", Any)]),
        row(&[("ZINTERCARD 2 <key> <key>", Positive)]),
        row(&[("ZUNIONSTORE result 2 <key> <key>", Positive)]),
        row(&[("ZINTERSTORE result 2 <key> <key>", Positive)]),
        row(&[("ZDIFFSTORE result 2 <key> <key>", Integer)]),
        row(&[("ZRANGESTORE result <key> 0 -1", Positive)]),
        row(&[("DUMP <key>", Bulk)]),
        row(&[("COPY <key> result REPLACE", Positive)]),
    ]),
    group("ZADD <key> <score> <member>", &[SMALL, LARGE], Bounded, &[
        row(&[("ZSCORE <key> <member>", Bulk)]),
        row(&[("ZMSCORE <key> <member> <member> <member> <member>", Array)]),
        row(&[("ZCARD <key>", Positive)]),
        row(&[("ZRANK <key> <member>", Integer)]),
        row(&[("ZREVRANK <key> <member>", Integer)]),
        row(&[("ZCOUNT <key> <score> +inf", Positive)]),
        row(&[("ZRANDMEMBER <key>", Bulk)]),
        row(&[("ZRANGE <key> 0 9 WITHSCORES", Array)]),
        row(&[("ZRANGEBYSCORE <key> <score> +inf LIMIT 0 10", Array)]),
        row(&[("ZREVRANGEBYSCORE <key> <score> -inf LIMIT 0 10", Array)]),
        row(&[("ZADD <key> 0 new:<serial>", Positive), ("ZPOPMIN <same-key>", Array)]),
        row(&[("ZADD <key> 1e9 new:<serial>", Positive), ("ZPOPMAX <same-key>", Array)]),
        row(&[("ZADD <key> 0 new:<serial>", Positive), ("BZPOPMIN <same-key> 0", Array)]),
        row(&[("ZADD <key> 1e9 new:<serial>", Positive), ("BZPOPMAX <same-key> 0", Array)]),
        row(&[("ZADD <key> 0 new:<serial>", Positive), ("ZMPOP 1 <same-key> MIN", Array)]),
        row(&[("ZADD <key> 0 new:<serial>", Positive), ("BZMPOP 0 1 <same-key> MIN", Array)]),
        row(&[("ZADD <key> 0 new:<serial>", Positive), ("ZREMRANGEBYRANK <same-key> 0 0", Positive)]),
        row(&[("ZADD <key> 0 new:<serial>", Positive), ("ZREMRANGEBYSCORE <same-key> -inf 0", Integer)]),
        row(&[("ZADD <key> <score> <member>", Integer)]),
        row(&[("ZINCRBY <key> 1.5 <member>", Bulk)]),
        row(&[("ZREM <key> <member>", Integer), ("ZADD <same-key> <score> <same-member>", Integer)]),
    ]),
    group("ZADD <key> 0 <member>", &[SMALL, LARGE], Bounded, &[
        row(&[("ZLEXCOUNT <key> [<member> +", Positive)]),
        row(&[("ZRANGEBYLEX <key> [<member> + LIMIT 0 10", Array)]),
        row(&[("ZREVRANGEBYLEX <key> [<member> - LIMIT 0 10", Array)]),
        row(&[
            ("ZREMRANGEBYLEX <key> [<member> [<same-member>", Integer),
            ("ZADD <same-key> 0 <same-member>", Integer),
        ]),
    ]),
];

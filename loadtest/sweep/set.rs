//! Sets. Those of a data set are equal, and two drawn at random may lie on different shards.

use super::Work::{Bounded, Whole};
use super::{Group, LARGE, MEDIUM, SMALL, group, row};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("SADD <key> <member>", &[SMALL, MEDIUM], Whole, &[
        row(&[("SMEMBERS <key>", Array)]),
        row(&[("SSCAN <key> 0 COUNT 1000", Array)]),
        row(&[("SINTER <key> <key>", Array)]),
        row(&[("SUNION <key> <key>", Array)]),
        row(&[("SDIFF <key> <key>", Any)]),
        row(&[("SINTERCARD 2 <key> <key>", Positive)]),
        row(&[("SINTERSTORE result <key> <key>", Positive)]),
        row(&[("SUNIONSTORE result <key> <key>", Positive)]),
        row(&[("SDIFFSTORE result <key> <key>", Integer)]),
        row(&[("DUMP <key>", Bulk)]),
        row(&[("COPY <key> result REPLACE", Positive)]),
    ]),
    group("SADD <key> <member>", &[SMALL, LARGE], Bounded, &[
        row(&[("SISMEMBER <key> <member>", Positive)]),
        row(&[("SMISMEMBER <key> <member> <member> <member> <member>", Array)]),
        row(&[("SCARD <key>", Positive)]),
        row(&[("SRANDMEMBER <key>", Bulk)]),
        row(&[("SRANDMEMBER <key> 3", Array)]).label("count"),
        row(&[("SADD <key> <member>", Integer)]),
        row(&[("SREM <key> <member>", Integer), ("SADD <same-key> <same-member>", Integer)]),
        row(&[("SMOVE <key> away <member>", Integer), ("SMOVE away <same-key> <same-member>", Integer)]),
        row(&[("SADD <key> new:<serial>", Positive), ("SPOP <same-key>", Bulk)]),
    ]),
    group("SADD <key> <score>", &[SMALL], Bounded, &[
        row(&[("SISMEMBER <key> <score>", Positive)]).label("integers"),
        row(&[("SREM <key> <score>", Integer), ("SADD <same-key> <same-score>", Integer)]).label("integers"),
    ]),
    group("SADD <key> <score>", &[SMALL], Whole, &[
        row(&[("SMEMBERS <key>", Array)]).label("integers"),
        row(&[("SINTER <key> <key>", Array)]).label("integers"),
    ]),
];

//! Hashes. The last rows give their fields deadlines.

use super::Work::{Bounded, Whole};
use super::{Group, LARGE, MEDIUM, SMALL, group, row};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive, Status};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("HSET <key> <member> <value>", &[SMALL, MEDIUM], Whole, &[
        row(&[("HGETALL <key>", Array)]),
        row(&[("HKEYS <key>", Array)]),
        row(&[("HVALS <key>", Array)]),
        row(&[("HSCAN <key> 0 COUNT 1000", Array)]),
        row(&[("DUMP <key>", Bulk)]),
        row(&[("COPY <key> result REPLACE", Positive)]),
    ]),
    group("HSET <key> <member> <value>", &[SMALL, LARGE], Bounded, &[
        row(&[("HGET <key> <member>", Bulk)]),
        row(&[("HMGET <key> <member> <member> <member> <member>", Array)]),
        row(&[("HEXISTS <key> <member>", Positive)]),
        row(&[("HSTRLEN <key> <member>", Positive)]),
        row(&[("HLEN <key>", Positive)]),
        row(&[("HRANDFIELD <key>", Bulk)]),
        row(&[("HRANDFIELD <key> 3 WITHVALUES", Array)]).label("count"),
        row(&[("HSET <key> <member> <value>", Integer)]),
        row(&[("HMSET <key> <member> <value> <member> <value>", Status)]),
        row(&[("HSETNX <key> <member> <value>", Integer)]),
        row(&[("HDEL <key> <member>", Integer), ("HSET <same-key> <same-member> <value>", Integer)]),
        row(&[("HGETDEL <key> FIELDS 1 <member>", Any), ("HSET <same-key> <same-member> <value>", Integer)]),
        row(&[("HINCRBY <key> visits 1", Positive)]),
        row(&[("HINCRBYFLOAT <key> weight 0.1", Bulk)]),
        row(&[("HEXPIRE <key> 3600 FIELDS 1 <member>", Array)]),
        row(&[("HPEXPIRE <key> 3600000 FIELDS 1 <member>", Array)]),
        row(&[("HEXPIREAT <key> 40<score> FIELDS 1 <member>", Array)]),
        row(&[("HPEXPIREAT <key> 40000<score> FIELDS 1 <member>", Array)]),
        row(&[("HTTL <key> FIELDS 1 <member>", Array)]),
        row(&[("HPTTL <key> FIELDS 1 <member>", Array)]),
        row(&[("HEXPIRETIME <key> FIELDS 1 <member>", Array)]),
        row(&[("HPEXPIRETIME <key> FIELDS 1 <member>", Array)]),
        row(&[("HGETEX <key> EX 3600 FIELDS 1 <member>", Array)]),
        row(&[("HSETEX <key> EX 3600 FIELDS 1 <member> <value>", Positive)]),
        row(&[
            ("HPERSIST <key> FIELDS 1 <member>", Array),
            ("HEXPIRE <same-key> 3600 FIELDS 1 <same-member>", Array),
        ]),
    ]),
];

//! Lists. Each operation puts back what it takes, so a blocking command always finds data.

use super::Work::{Bounded, Whole};
use super::{Group, LARGE, MEDIUM, SMALL, group, row};
use crate::scanner::Expect::{Array, Bulk, Integer, Positive, Status};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("RPUSH <key> <member>", &[SMALL, MEDIUM], Whole, &[
        row(&[("LRANGE <key> 0 -1", Array)]),
        row(&[("LPOS <key> <member>", Integer)]),
        row(&[("LINSERT <key> BEFORE <member> guest", Positive), ("LREM <same-key> 1 guest", Positive)]),
        row(&[("DUMP <key>", Bulk)]),
        row(&[("COPY <key> result REPLACE", Positive)]),
    ]),
    group("RPUSH <key> <member>", &[LARGE], Whole, &[
        row(&[("LRANGE <key> 0 99", Array)]),
        row(&[("LINDEX <key> 9000", Bulk)]).label("deep"),
    ]),
    group("RPUSH <key> <member>", &[SMALL, LARGE], Bounded, &[
        row(&[("LLEN <key>", Positive)]),
        row(&[("LINDEX <key> 3", Bulk)]),
        row(&[("LSET <key> -3 <member>", Status)]),
        row(&[("LPUSH <key> <member>", Positive), ("RPOP <same-key>", Bulk)]),
        row(&[("RPUSH <key> <member>", Positive), ("LPOP <same-key>", Bulk)]),
        row(&[("LPUSHX <key> <member>", Positive), ("BRPOP <same-key> 0", Array)]),
        row(&[("RPUSHX <key> <member>", Positive), ("BLPOP <same-key> 0", Array)]),
        row(&[("RPUSH <key> <member> <member>", Positive), ("LMPOP 1 <same-key> LEFT COUNT 2", Array)]),
        row(&[("RPUSH <key> <member>", Positive), ("BLMPOP 0 1 <same-key> LEFT", Array)]),
        row(&[("LPUSH <key> <member>", Positive), ("LTRIM <same-key> 0 -2", Status)]),
        row(&[("LMOVE <key> <same-key> LEFT RIGHT", Bulk)]),
        row(&[("RPOPLPUSH <key> <same-key>", Bulk)]),
        row(&[("BLMOVE <key> <same-key> LEFT RIGHT 0", Bulk)]),
        row(&[("BRPOPLPUSH <key> <same-key> 0", Bulk)]),
    ]),
];

//! Strings and counters.

use super::Work::{Bounded, Squared, Whole};
use super::{Group, HUGE, LONG, SHORT, group, row};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive, Status};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("SET <key> <value>", &[SHORT, LONG], Bounded, &[
        row(&[("GET <key>", Bulk)]),
        row(&[("SET <key> <value>", Status)]),
        row(&[("STRLEN <key>", Positive)]),
        row(&[("GETRANGE <key> 2 10", Bulk)]),
        row(&[("SUBSTR <key> 2 10", Bulk)]),
        row(&[("SETRANGE <key> 2 text", Positive)]),
        row(&[("MGET <key> <key> <key> <key>", Array)]),
        row(&[("MSET <key> <value> <key> <value>", Status)]),
        row(&[("GETSET <key> <value>", Bulk)]),
        row(&[("SETNX <key> <value>", Integer)]),
        row(&[("MSETNX <key> <value> <key> <value>", Integer)]),
        row(&[("DIGEST <key>", Bulk)]),
        row(&[("APPEND <key> text", Positive), ("SET <same-key> <value>", Status)]),
        row(&[("GETDEL <key>", Any), ("SETNX <same-key> <value>", Integer)]),
        row(&[("DELEX <key> IFEQ <value>", Integer), ("SET <same-key> <value>", Status)]),
        row(&[("DELIFEQ <key> <value>", Integer), ("SET <same-key> <value>", Status)]),
        row(&[("SET <key> <value> EX 3600", Status)]).label("ex"),
        row(&[("SETEX <key> 3600 <value>", Status)]),
        row(&[("PSETEX <key> 3600000 <value>", Status)]),
        row(&[("MSETEX 2 <key> <value> <key> <value> EX 3600", Positive)]),
        row(&[("GETEX <key> EX 3600", Bulk)]),
    ]),
    group("SET <key> <noise>", &[SHORT], Squared, &[
        row(&[("LCS <key> <key> LEN", Positive)]),
    ]),
    group("SET <key> <id>", &[SHORT], Bounded, &[
        row(&[("INCR <key>", Positive)]),
        row(&[("DECR <key>", Positive)]),
        row(&[("INCRBY <key> 5", Positive)]),
        row(&[("DECRBY <key> 5", Positive)]),
        row(&[("INCRBYFLOAT <key> 0.1", Bulk)]),
    ]),
    group("SET <key> <id> EX 3600", &[SHORT], Bounded, &[
        row(&[("INCREX <key> BYINT 5 UBOUND 9000000000000 EX 3600 ENX", Array)]),
        row(&[("INCREX <key> BYFLOAT 0.1 LBOUND 0 SATURATE EX 3600", Array)]).label("float"),
    ]),
    group("SET <key> <value>", &[HUGE], Whole, &[
        row(&[("GET <key>", Bulk)]),
        row(&[("SET <key> <value>", Status)]),
        row(&[("GETRANGE <key> 0 -2", Bulk)]),
        row(&[("DIGEST <key>", Bulk)]),
    ]),
];

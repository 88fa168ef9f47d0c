//! Commands on keys of any type. Each family has its own rows for DUMP and COPY.

use super::Work::{Bounded, Whole};
use super::{Group, SHORT, Scale, group, row, scale};
use crate::scanner::Expect::{Array, Bulk, Integer, Positive, Status};

const FEW: &Scale = &scale("few", 1..=1, 8..=128, super::FEW_KEYS);

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("SET <key> <value>", &[SHORT], Bounded, &[
        row(&[("EXISTS <key>", Positive)]),
        row(&[("TOUCH <key>", Positive)]),
        row(&[("TYPE <key>", Status)]),
        row(&[("RANDOMKEY", Bulk)]),
        row(&[("SCAN <id>", Array)]),
        row(&[("OBJECT ENCODING <key>", Bulk)]),
        row(&[("OBJECT IDLETIME <key>", Integer)]),
        row(&[("OBJECT REFCOUNT <key>", Positive)]),
        row(&[("DUMP <key>", Bulk)]),
        row(&[("RESTORE <key> 0 <payload> REPLACE", Status)]),
        row(&[("RESTORE-ASKING <key> 0 <payload> REPLACE", Status)]),
        row(&[("DEL <key>", Integer), ("SET <same-key> <value>", Status)]),
        row(&[("UNLINK <key>", Integer), ("SET <same-key> <value>", Status)]),
        row(&[("COPY <key> copy:<same-key> REPLACE", Positive)]),
        row(&[
            ("RENAME <key> moved:<same-key>", Status),
            ("RENAMENX moved:<same-key> <same-key>", Positive),
        ]).private(),
        row(&[
            ("MOVE <key> 1", Positive),
            ("SELECT 1", Status),
            ("MOVE <same-key> 0", Positive),
            ("SELECT 0", Status),
        ]).private(),
        row(&[("EXPIRE <key> 3600", Positive)]),
        row(&[("PEXPIRE <key> 3600000", Positive)]),
        row(&[("EXPIREAT <key> 40<id>", Positive)]),
        row(&[("PEXPIREAT <key> 40000<id>", Positive)]),
        row(&[("TTL <key>", Integer)]),
        row(&[("PTTL <key>", Integer)]),
        row(&[("EXPIRETIME <key>", Integer)]),
        row(&[("PEXPIRETIME <key>", Integer)]),
        row(&[("PERSIST <key>", Integer), ("EXPIRE <same-key> 3600", Positive)]),
    ]),
    group("SET <key> <value>", &[FEW], Whole, &[
        row(&[("KEYS key:*7", Array)]),
    ]),
];

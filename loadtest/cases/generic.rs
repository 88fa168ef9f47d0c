//! Commands on keys of any type.

use super::{FEW_STRINGS, row};
use crate::scanner::Expect::{Integer, Positive, Status};
use crate::workload::SpeedCase;

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("generic-exists", FEW_STRINGS, &[("EXISTS <key>", Positive)]),
    row("generic-del", FEW_STRINGS, &[("DEL <key>", Integer), ("SET <same-key> <value>", Status)]),
    row("generic-expire", FEW_STRINGS, &[("EXPIRE <key> 3600", Positive)]),
    row("generic-ttl", FEW_STRINGS, &[("TTL <key>", Integer)]),
];

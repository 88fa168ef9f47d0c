//! Strings, beyond the headline GET and SET.

use super::{FEW_STRINGS, row};
use crate::scanner::Expect::{Bulk, Positive, Status};
use crate::workload::{Dataset, SpeedCase};

const COUNTERS: Dataset = Dataset::new("SET <key> <id>", 200_000);
const LARGE: Dataset = Dataset::new("SET <key> <value>", 20_000).value_size(1024);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("string-incr", COUNTERS, &[("INCR <key>", Positive)]),
    row("string-incrbyfloat", COUNTERS, &[("INCRBYFLOAT <key> 0.1", Bulk)]),
    row("string-large-get", LARGE, &[("GET <key>", Bulk)]),
    row("string-large-set", LARGE, &[("SET <key> <value>", Status)]),
    row("string-getrange", FEW_STRINGS, &[("GETRANGE <key> 2 10", Bulk)]),
    row("string-set-ex", FEW_STRINGS, &[("SET <key> <value> EX 3600", Status)]),
    row("string-getex", FEW_STRINGS, &[("GETEX <key> EX 3600", Bulk)]),
];

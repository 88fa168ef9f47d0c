//! Commands on two keys that hash independently, and so lie on different shards as often as chance
//! has it: half the time with two shards.

use super::{FEW_STRINGS, row};
use crate::scanner::Expect::{Array, Integer, Status};
use crate::workload::SpeedCase;

const TARGET: f64 = 1.5;

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("cross-exec", FEW_STRINGS, &[
        ("MULTI", Status),
        ("SET <key> <value>", Status),
        ("SET <key> <value>", Status),
        ("EXEC", Array),
    ]).target(TARGET),
    row("cross-copy", FEW_STRINGS, &[("COPY <key> copy:<key> REPLACE", Integer)]).target(TARGET),
    row("cross-rename", FEW_STRINGS, &[
        ("RENAME <key> moved:<same-key>", Status),
        ("RENAME moved:<same-key> <same-key>", Status),
    ]).private_keys().target(TARGET),
];

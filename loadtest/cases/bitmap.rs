//! Bitmaps of 32 bytes and of 64 KB, and ones of over a megabyte whose only set bits are at the end.

use super::{FEW_STRINGS, row};
use crate::scanner::Expect::{Array, Integer, Positive};
use crate::workload::{Dataset, SpeedCase};

const LARGE: Dataset = Dataset::new("SET <key> <value>", 100).value_size(65_536);
const SPARSE: Dataset = Dataset::new("SETBIT <key> <score> 1", 4).members(50_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("bitmap-small-getbit", FEW_STRINGS, &[("GETBIT <key> 77", Integer)]),
    row("bitmap-small-bitcount", FEW_STRINGS, &[("BITCOUNT <key>", Positive)]),
    row("bitmap-small-bitop", FEW_STRINGS, &[("BITOP AND result <key> <key>", Positive)]),
    row("bitmap-small-bitfield", FEW_STRINGS, &[("BITFIELD <key> INCRBY u12 #3 1 GET i8 0", Array)]),
    row("bitmap-large-bitcount", LARGE, &[("BITCOUNT <key>", Positive)]).slow(),
    row("bitmap-large-bitop", LARGE, &[("BITOP OR result <key> <key> <key>", Positive)]).slow(),
    row("bitmap-large-bitpos", SPARSE, &[("BITPOS <key> 1", Positive)]).slow(),
    row("bitmap-large-setbit", SPARSE, &[
        ("SETBIT <key> <score> 0", Integer),
        ("SETBIT <same-key> <score> 1", Integer),
    ]),
];

//! Bitmaps. The sparse ones are over a megabyte long, with bits set only near their ends.

use super::Work::{Bounded, Whole};
use super::{Group, HUGE, SHORT, Scale, group, row, scale};
use crate::scanner::Expect::{Array, Integer, Positive};

const SPARSE: &Scale = &scale("sparse", 25_000..=100_000, 8..=8, 200_000);

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("SET <key> <value>", &[SHORT, HUGE], Whole, &[
        row(&[("BITCOUNT <key>", Positive)]),
        row(&[("BITOP AND result <key> <key>", Positive)]),
        row(&[("BITOP OR result <key> <key> <key>", Positive)]).label("three"),
        row(&[("BITOP NOT result <key>", Positive)]).label("not"),
    ]),
    group("SET <key> <value>", &[SHORT], Bounded, &[
        row(&[("GETBIT <key> 55", Integer)]),
        row(&[("SETBIT <key> 55 1", Integer)]),
        row(&[("BITPOS <key> 1", Integer)]),
        row(&[("BITFIELD <key> INCRBY u12 #3 1 GET i8 0", Array)]),
        row(&[("BITFIELD_RO <key> GET u12 #3", Array)]),
    ]),
    group("SETBIT <key> <score> 1", &[SPARSE], Whole, &[
        row(&[("BITPOS <key> 1", Positive)]),
    ]),
    group("SETBIT <key> <score> 1", &[SPARSE], Bounded, &[
        row(&[("GETBIT <key> <score>", Positive)]),
        row(&[("SETBIT <key> <score> 0", Integer), ("SETBIT <same-key> <score> 1", Integer)]),
    ]),
];

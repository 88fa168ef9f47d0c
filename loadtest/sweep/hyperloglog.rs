//! HyperLogLogs, sparse and dense. PFADD adds elements that they have seen, as most calls do.

use super::Work::{Bounded, Whole};
use super::{Group, MEDIUM, Scale, group, row, scale};
use crate::scanner::Expect::{Integer, Positive, Status};

const DENSE: &Scale = &scale("dense", 10_000..=40_000, 8..=8, 400_000);

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("PFADD <key> <member>", &[MEDIUM, DENSE], Bounded, &[
        row(&[("PFADD <key> <member>", Integer)]),
        row(&[("PFCOUNT <key>", Positive)]),
    ]),
    group("PFADD <key> <member>", &[MEDIUM, DENSE], Whole, &[
        row(&[("PFCOUNT <key> <key>", Positive)]).label("union"),
        row(&[("PFMERGE result <key> <key>", Status)]),
    ]),
];

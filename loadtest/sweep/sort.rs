//! SORT. The sources are sets, which unlike a list filled in order are not sorted already.

use super::Work::Whole;
use super::{Group, MEDIUM, SMALL, group, row};
use crate::scanner::Expect::{Array, Positive};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("SADD <key> 0.<score>", &[SMALL, MEDIUM], Whole, &[
        row(&[("SORT <key>", Array)]),
        row(&[("SORT <key> STORE result", Positive)]).label("store"),
        row(&[("SORT <key> ALPHA", Array)]).label("alpha"),
        row(&[("SORT <key> BY weight:* GET #", Array)]).label("by"),
        row(&[("SORT_RO <key> DESC LIMIT 0 3", Array)]),
    ]),
];

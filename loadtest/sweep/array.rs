//! Arrays. `<score>` is the index of an element, so they start at 10,000,000. A ring starts at 0.

use super::Work::{Bounded, Whole};
use super::{Group, LARGE, MEDIUM, SMALL, group, row};
use crate::scanner::Expect::{Array, Bulk, Integer, Positive};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("ARSET <key> <score> <member>", &[SMALL, MEDIUM], Whole, &[
        row(&[("ARSCAN <key> 0 99999999", Array)]),
        row(&[("ARGREP <key> - + EXACT <member>", Array)]),
        row(&[("ARGREP <key> - + MATCH 03 WITHVALUES", Array)]).label("match"),
        row(&[("ARGREP <key> - + RE ^mem:0+[1-3]$", Array)]).label("regex"),
        row(&[("AROP <key> 0 99999999 MATCH <member>", Positive)]).label("match"),
        row(&[("DUMP <key>", Bulk)]),
        row(&[("COPY <key> result REPLACE", Positive)]),
    ]),
    group("ARSET <key> <score> <member>", &[SMALL, LARGE], Bounded, &[
        row(&[("ARGET <key> <score>", Bulk)]),
        row(&[("ARMGET <key> <score> <score> <score> <score>", Array)]),
        row(&[("ARLEN <key>", Positive)]),
        row(&[("ARCOUNT <key>", Positive)]),
        row(&[("ARINFO <key>", Array)]),
        row(&[("ARSET <key> <score> <member>", Integer)]),
        row(&[("ARMSET <key> <score> <member> <score> <member>", Integer)]),
        row(&[("ARDEL <key> <score>", Integer), ("ARSET <same-key> <same-score> <member>", Integer)]),
        row(&[("ARDELRANGE <key> <score> <same-score>", Integer), ("ARSET <same-key> <same-score> <member>", Integer)]),
    ]),
    group("ARINSERT <key> <score>", &[SMALL, MEDIUM], Whole, &[
        row(&[("AROP <key> 0 99999999 SUM", Bulk)]),
        row(&[("ARLASTITEMS <key> <members>", Array)]),
    ]),
    group("ARINSERT <key> <score>", &[SMALL, LARGE], Bounded, &[
        row(&[("ARGETRANGE <key> 0 3", Array)]),
        row(&[("ARNEXT <key>", Integer)]),
        row(&[("ARRING <key> <members> <score>", Integer)]),
        row(&[("ARINSERT <key> <score>", Integer), ("ARSEEK <same-key> 1", Positive)]),
    ]),
];

//! SORT. The large sources are sets, which unlike a list filled in order are not sorted already.

use super::row;
use crate::scanner::Expect::{Array, Positive};
use crate::workload::{Dataset, SpeedCase};

const SMALL: Dataset = Dataset::new("LPUSH <key> <score>", 20_000).members(10);
const NUMBERS: Dataset = Dataset::new("SADD <key> <score>", 100).members(600);
const NAMES: Dataset = Dataset::new("SADD <key> <member>", 100).members(600);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("sort-small", SMALL, &[("SORT <key>", Array)]),
    row("sort-large-limit", NUMBERS, &[("SORT <key> DESC LIMIT 0 10", Array)]).slow(),
    row("sort-large-store", NUMBERS, &[("SORT <key> STORE result", Positive)]).slow(),
    row("sort-large-alpha", NAMES, &[("SORT <key> ALPHA", Array)]).slow(),
];

//! HyperLogLogs, sparse and dense. PFADD adds elements that they have seen, as most calls do.

use super::row;
use crate::scanner::Expect::{Integer, Positive, Status};
use crate::workload::{Dataset, SpeedCase};

const SPARSE: Dataset = Dataset::new("PFADD <key> <member>", 500).members(500);
const DENSE: Dataset = Dataset::new("PFADD <key> <member>", 20).members(20_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("hll-small-pfadd", SPARSE, &[("PFADD <key> <member>", Integer)]),
    row("hll-small-pfcount", SPARSE, &[("PFCOUNT <key>", Positive)]),
    row("hll-small-union", SPARSE, &[("PFCOUNT <key> <key>", Positive)]).slow(),
    row("hll-large-pfadd", DENSE, &[("PFADD <key> <member>", Integer)]),
    row("hll-large-union", DENSE, &[("PFCOUNT <key> <key>", Positive)]).slow(),
    row("hll-large-pfmerge", DENSE, &[("PFMERGE result <key> <key>", Status)]).slow(),
];

//! Streams and consumer groups.

use super::row;
use crate::scanner::Expect::{Any, Array, Bulk};
use crate::workload::{Dataset, SpeedCase};

const SMALL: Dataset = Dataset::new("XADD <key> * field <value>", 10_000).members(10);
const LARGE: Dataset = Dataset::new("XADD <key> * field <value>", 1).members(200_000);
const GROUPS: Dataset = Dataset::new("XGROUP CREATE <key> group 0 MKSTREAM", 1_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("stream-small-xrange", SMALL, &[("XRANGE <key> - + COUNT 10", Array)]).slow(),
    row("stream-small-xadd", SMALL, &[("XADD <key> MAXLEN 10 * field <value>", Bulk)]),
    row("stream-large-xrevrange", LARGE, &[("XREVRANGE <key> + - COUNT 10", Array)]).slow(),
    row("stream-large-xadd", LARGE, &[("XADD <key> MAXLEN ~ 200000 * field <value>", Bulk)]),
    row("stream-xreadgroup", GROUPS, &[
        ("XADD <key> MAXLEN ~ 100 * field <value>", Bulk),
        ("XREADGROUP GROUP group reader COUNT 1 NOACK STREAMS <same-key> >", Any),
    ]),
];

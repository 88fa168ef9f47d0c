//! Publishing to channels that have no subscriber. The data set only numbers the channels.

use super::row;
use crate::scanner::Expect::Integer;
use crate::workload::{Dataset, SpeedCase};

const CHANNELS: Dataset = Dataset::new("PUBLISH <key> <value>", 1_000);

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("pubsub-publish", CHANNELS, &[("PUBLISH <key> <value>", Integer)]),
];

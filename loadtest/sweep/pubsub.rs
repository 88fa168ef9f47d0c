//! Publishing to channels that have no subscriber. The data set only numbers the channels.

use super::Work::Bounded;
use super::{Group, SHORT, group, row};
use crate::scanner::Expect::Integer;

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("PUBLISH <key> <value>", &[SHORT], Bounded, &[
        row(&[("PUBLISH <key> <value>", Integer)]),
        row(&[("SPUBLISH <key> <value>", Integer)]),
    ]),
];

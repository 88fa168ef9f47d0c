//! The commands that no peer has. A token is known only from a reply, so those here are stale.

use super::Work::Bounded;
use super::{Group, LARGE, MEDIUM, SHORT, group, row};
use crate::scanner::Expect::{Any, Array, Integer, Positive, Status};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("SET <key> <value>", &[SHORT], Bounded, &[
        row(&[("CACHE.GET <key>", Any)]),
        row(&[("CACHE.MGET 4 <key> <key> <key> <key>", Any)]),
        row(&[("CACHE.EXTEND <key> 1 1000", Integer)]),
        row(&[("CACHE.SET <key> 1 <value>", Integer)]),
        row(&[("CACHE.RELEASE <key> 1", Integer)]),
        row(&[("CACHE.TAG <key> tag", Integer), ("CACHE.INVALIDATE TAG other", Status)]),
        row(&[("CACHE.TAGS <key>", Any)]),
        row(&[("CACHE.STALE <key> 1000", Positive)]),
        row(&[("CACHE.FORECAST", Any)]),
        row(&[("CACHE.CURVE", Any)]),
        row(&[("CACHE.GROUPS", Any)]),
        row(&[("CACHE.DOCTOR", Any)]),
        row(&[("CL.THROTTLE rate:<key> 10 10 60", Array)]),
    ]),
    group("BF.ADD <key> <member>", &[MEDIUM, LARGE], Bounded, &[
        row(&[("BF.EXISTS <key> <member>", Positive)]),
        row(&[("BF.MEXISTS <key> <member> <member> <member> <member>", Array)]),
        row(&[("BF.ADD <key> <member>", Integer)]),
        row(&[("BF.MADD <key> <member> <member> <member> <member>", Array)]),
        row(&[("BF.INSERT <key> ITEMS <member>", Array)]),
        row(&[("BF.CARD <key>", Positive)]),
        row(&[("BF.INFO <key>", Array)]),
        row(&[("BF.RESERVE new:<serial> 0.01 100", Status), ("DEL new:<same-serial>", Positive)]),
    ]),
];

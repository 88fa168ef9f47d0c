//! The commands that no peer has. A token is known only from a reply, so those here are stale.

use super::Work::Bounded;
use super::{Group, SHORT, group, row};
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
        row(&[("BLESS SET <key> NO-EVICT", Integer), ("BLESS CLEAR <key> NO-EVICT", Integer)]),
        row(&[("BLESS GET <key>", Any)]),
        row(&[("BLESS SCAN 0 NO-EVICT", Array)]),
        row(&[("CL.THROTTLE rate:<key> 10 10 60", Array)]),
    ]),
    group("SADDEX <key> EX 100000 MEMBERS 2 a b", &[SHORT], Bounded, &[
        row(&[("SADDEX <key> EX 100000 MEMBERS 1 a", Positive)]),
        row(&[("SEXPIRE <key> 100000 MEMBERS 1 a", Array), ("SPERSIST <key> MEMBERS 1 a", Array)]),
        row(&[("SPEXPIRE <key> 100000000 MEMBERS 1 a", Array)]),
        row(&[("SEXPIREAT <key> 4102444800 MEMBERS 1 a", Array)]),
        row(&[("SPEXPIREAT <key> 4102444800000 MEMBERS 1 a", Array)]),
        row(&[("STTL <key> MEMBERS 1 a", Array)]),
        row(&[("SPTTL <key> MEMBERS 1 a", Array)]),
        row(&[("SEXPIRETIME <key> MEMBERS 1 a", Array)]),
        row(&[("SPEXPIRETIME <key> MEMBERS 1 a", Array)]),
    ]),
];

//! The commands of RedisBloom. LOADCHUNK damages a filter, so it comes last in its group.

use super::Work::{Bounded, Whole};
use super::{Group, LARGE, MEDIUM, group, row};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive, Status};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("BF.ADD <key> <member>", &[MEDIUM, LARGE], Bounded, &[
        row(&[("BF.EXISTS <key> <member>", Positive)]),
        row(&[("BF.MEXISTS <key> <member> <member> <member> <member>", Array)]),
        row(&[("BF.ADD <key> <member>", Integer)]),
        row(&[("BF.MADD <key> <member> <member> <member> <member>", Array)]),
        row(&[("BF.INSERT <key> ITEMS <member>", Array)]),
        row(&[("BF.CARD <key>", Positive)]),
        row(&[("BF.INFO <key>", Array)]),
        row(&[("BF.DEBUG <key>", Array)]),
        row(&[("BF.RESERVE new:<serial> 0.01 100", Status), ("DEL new:<same-serial>", Positive)]),
        row(&[("BF.SCANDUMP <key> 0", Array)]),
        row(&[("BF.LOADCHUNK <key> 2 x", Status)]),
    ]),
    group("CF.ADD <key> <member>", &[MEDIUM, LARGE], Bounded, &[
        row(&[("CF.EXISTS <key> <member>", Positive)]),
        row(&[("CF.MEXISTS <key> <member> <member> <member> <member>", Array)]),
        row(&[("CF.COUNT <key> <member>", Positive)]),
        row(&[("CF.ADDNX <key> <member>", Integer)]),
        row(&[("CF.INSERTNX <key> ITEMS <member> <member> <member> <member>", Array)]),
        row(&[("CF.INFO <key>", Array)]),
        row(&[("CF.DEBUG <key>", Bulk)]),
        row(&[("CF.SCANDUMP <key> 0", Array)]),
        row(&[("CF.RESERVE new:<serial> 1000", Status), ("DEL new:<same-serial>", Positive)]),
    ]).started_by(&["CF.RESERVE <key> 2048 EXPANSION 4"]),
    // A removal can start a compaction, which reads a whole sub-filter.
    group("CF.ADD <key> <member>", &[MEDIUM], Whole, &[
        row(&[("CF.ADD <key> <member>", Positive), ("CF.DEL <same-key> <same-member>", Positive)]),
        row(&[("CF.INSERT <key> ITEMS <member>", Array), ("CF.DEL <same-key> <same-member>", Positive)]),
        row(&[("CF.COMPACT <key>", Status)]),
        row(&[("CF.LOADCHUNK <key> 2 x", Status)]),
    ]).started_by(&["CF.RESERVE <key> 4096"]),
    group("CMS.INCRBY <key> <member> 1", &[MEDIUM], Bounded, &[
        row(&[("CMS.QUERY <key> <member>", Array)]),
        row(&[("CMS.INCRBY <key> <member> 1", Array)]),
        row(&[("CMS.INFO <key>", Array)]),
        row(&[("CMS.MERGE <key> 1 <key>", Status)]),
        row(&[("CMS.INITBYDIM new:<serial> 200 5", Status), ("DEL new:<same-serial>", Positive)]),
        row(&[("CMS.INITBYPROB new:<serial> 0.01 0.01", Status), ("DEL new:<same-serial>", Positive)]),
    ]).started_by(&["CMS.INITBYDIM <key> 2000 7"]),
    group("TOPK.ADD <key> <member>", &[MEDIUM], Bounded, &[
        row(&[("TOPK.ADD <key> <member>", Any)]),
        row(&[("TOPK.INCRBY <key> <member> 10", Any)]),
        row(&[("TOPK.QUERY <key> <member>", Array)]),
        row(&[("TOPK.COUNT <key> <member>", Array)]),
        row(&[("TOPK.LIST <key> WITHCOUNT", Array)]),
        row(&[("TOPK.INFO <key>", Array)]),
        row(&[("TOPK.RESERVE new:<serial> 10", Status), ("DEL new:<same-serial>", Positive)]),
    ]).started_by(&["TOPK.RESERVE <key> 50 500 5 0.9"]),
    group("TDIGEST.ADD <key> <score>", &[MEDIUM], Bounded, &[
        row(&[("TDIGEST.ADD <key> <score>", Status)]),
        row(&[("TDIGEST.QUANTILE <key> 0.5 0.99", Array)]),
        row(&[("TDIGEST.CDF <key> <score>", Array)]),
        row(&[("TDIGEST.RANK <key> <score>", Array)]),
        row(&[("TDIGEST.REVRANK <key> <score>", Array)]),
        row(&[("TDIGEST.BYRANK <key> 100", Array)]),
        row(&[("TDIGEST.BYREVRANK <key> 100", Array)]),
        row(&[("TDIGEST.TRIMMED_MEAN <key> 0.1 0.9", Bulk)]),
        row(&[("TDIGEST.MIN <key>", Bulk)]),
        row(&[("TDIGEST.MAX <key>", Bulk)]),
        row(&[("TDIGEST.INFO <key>", Array)]),
        row(&[("TDIGEST.MERGE new:<serial> 2 <key> <key>", Status), ("DEL new:<same-serial>", Positive)]),
        row(&[("TDIGEST.CREATE new:<serial>", Status), ("DEL new:<same-serial>", Positive)]),
        row(&[("TDIGEST.RESET <key>", Status)]),
    ]).started_by(&["TDIGEST.CREATE <key>"]),
];

//! Streams and consumer groups.

use super::Work::Bounded;
use super::{Group, LARGE, SMALL, group, row};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive, Status};

const WITH_GROUP: &[&str] = &[
    "XGROUP CREATE <key> group 0",
    "XREADGROUP GROUP group reader COUNT 3 STREAMS <key> >",
];

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group("XADD <key> <score>-1 field <value>", &[SMALL, LARGE], Bounded, &[
        row(&[("XLEN <key>", Positive)]),
        row(&[("XRANGE <key> <score> + COUNT 10", Array)]),
        row(&[("XREVRANGE <key> <score> - COUNT 10", Array)]),
        row(&[("XREAD COUNT 10 STREAMS <key> <score>-0", Array)]),
        row(&[("XINFO STREAM <key>", Any)]),
        row(&[("XINFO GROUPS <key>", Any)]),
        row(&[("XINFO CONSUMERS <key> group", Array)]),
        row(&[("XPENDING <key> group - + 10", Array)]),
        row(&[("XAUTOCLAIM <key> group reader 0 0 COUNT 3", Any)]),
        row(&[
            ("XCLAIM <key> group reader 0 <score>-1 FORCE JUSTID", Array),
            ("XACK <same-key> group <same-score>-1", Integer),
        ]),
        row(&[
            ("XCLAIM <key> group reader 0 <score>-1 FORCE JUSTID", Array),
            ("XNACK <same-key> group FAIL IDS 1 <same-score>-1", Integer),
        ]),
        row(&[
            ("XGROUP SETID <key> group <score>-0", Status),
            ("XREADGROUP GROUP group reader COUNT 1 STREAMS <same-key> >", Any),
        ]),
        row(&[
            ("XGROUP CREATE <key> new:<serial> 0", Status),
            ("XGROUP DESTROY <same-key> new:<same-serial>", Positive),
        ]),
        row(&[
            ("XGROUP CREATECONSUMER <key> group new:<serial>", Positive),
            ("XGROUP DELCONSUMER <same-key> group new:<same-serial>", Integer),
        ]),
        row(&[("XCFGSET <key> IDMP-DURATION 100", Status)]),
        row(&[("XIDMPRECORD <key> producer <member> <same-score>-1", Status)]),
        row(&[("XADD <key> MAXLEN ~ <members> * field <value>", Bulk)]),
        row(&[("XADD <key> * field <value>", Bulk), ("XTRIM <same-key> MAXLEN <members>", Integer)]),
        row(&[("XSETID <key> 99999<serial>-1", Status)]).private(),
        row(&[
            ("XADD <key> 99999<serial>-1 field <value>", Bulk),
            ("XDEL <same-key> 99999<same-serial>-1", Positive),
        ]).private(),
        row(&[
            ("XADD <key> 99999<serial>-1 field <value>", Bulk),
            ("XDELEX <same-key> IDS 1 99999<same-serial>-1", Array),
        ]).private(),
        row(&[
            ("XADD <key> 99999<serial>-1 field <value>", Bulk),
            ("XCLAIM <same-key> group reader 0 99999<same-serial>-1 FORCE JUSTID", Array),
            ("XACKDEL <same-key> group IDS 1 99999<same-serial>-1", Array),
        ]).private(),
    ]).finished_by(WITH_GROUP),
];

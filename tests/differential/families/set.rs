//! Sets of integers, packed sets and large sets, alone and combined.

use crate::differential::compare::Compare::{Shape, Type, Unordered};
use crate::differential::follow_ups::{finish_scan, pop_the_same_members};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "set",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("SADD <key:set> {<member>}").often(),
    exact("SADD <key:set> {<member>}400").seldom(),
    exact("SADD <key:intset> {<int>}"),
    exact("SADD <key:intset> {<-1000..1000>|<-70000..70000>}700").seldom(),
    exact("SREM <key:set> {<member>}"),
    exact("SREM <key:intset> {<int>}100").seldom(),
    exact("SMOVE <key:set> (<key:set>|<key:intset>|<same-key>) <member>"),
    compared(Shape, "SPOP (<key:set>|<key:intset>) [<index>]").then(pop_the_same_members),
    exact("DEL (<key:set>|<key:intset>)").seldom(),

    exact("SCARD (<key:set>|<key:intset>)"),
    exact("SISMEMBER (<key:set> <member>|<key:intset> <int>)"),
    exact("SMISMEMBER (<key:set>|<key:intset>) {<member>}"),
    compared(Unordered, "SMEMBERS (<key:set>|<key:intset>)"),
    compared(Shape, "SRANDMEMBER (<key:set>|<key:intset>) [<-30..30>]"),
    compared(Unordered, "SRANDMEMBER <key:set> 9223372036854775807").intact().seldom(),
    exact("SRANDMEMBER <key:set> -9223372036854775808").intact().rarely().refused(),
    compared(Type, "SSCAN (<key:set>|<key:intset>) 0 [MATCH <pattern>] [COUNT <index>]")
        .seldom().then(finish_scan),

    compared(Unordered, "(SINTER|SUNION|SDIFF) {<key:set>|<key:intset>}").often(),
    exact("(SINTERSTORE|SUNIONSTORE|SDIFFSTORE) <key:set> {<key:set>|<key:intset>}"),
    exact("SINTERCARD #{<key:set>|<key:intset>} [LIMIT <index>]"),
    exact("SINTERCARD <index> {<key:set>}").seldom(),

    // Small sets list their members in the same order as Redis.
    exact("(SADD|SREM) packed:set (<1..12>|<word>) ; SMEMBERS packed:set"),
    exact("DEL packed:set").rarely(),
];

//! The collection commands that redis-benchmark sends, at sizes on both sides of the thresholds.

use crate::compare::Compare::Shape;
use crate::follow_ups::pop_the_same_members;
use crate::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "collections",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("(LPUSH|RPUSH) <key:list> {<value>}").often(),
    exact("(LPUSH|RPUSH) <key:list> {<member>|<value>}300").seldom(),
    exact("(LPOP|RPOP) <key:list> [<index>]").often(),
    exact("LRANGE <key:list> <index> <index>").often(),

    exact("SADD <key:set> {<member>}").often(),
    exact("SADD <key:set> {<member>}400").seldom(),
    exact("SADD <key:intset> {<int>}"),
    exact("SADD <key:intset> {<-70000..70000>}700").seldom(),
    compared(Shape, "SPOP (<key:set>|<key:intset>) [<index>]").then(pop_the_same_members),

    exact("HSET <key:hash> {<member> (<word>|<word>|<value>)}").often(),
    exact("HSET <key:hash> {<0..9999> <word>}700").seldom(),

    exact("ZADD <key:zset> {<score> <member>}").often(),
    exact("ZADD <key:zset> {<-50..50> <member>}400").seldom(),
    exact("ZADD <key:zset> [NX|XX] [GT|LT] [CH] {<score> <member>}"),
    exact("ZADD <key:zset> [NX|XX|GT|LT] INCR <score> <member>"),
    exact("ZADD <key:zset> {NX|XX|GT|LT|CH|INCR} {<score> <member>}2").seldom(),
    exact("ZPOPMIN <key:zset> [<index>]").often(),

    exact("XADD <key:stream> [NOMKSTREAM] <new-stream-id> {<member> <value>}").often(),
    exact("XADD <key:stream> (MAXLEN [=] <index>|MINID [=] <0..3000>) <new-stream-id> <member> <value>"),
    // IDs from the clock differ between the servers, so such a stream is not kept.
    compared(Shape, "XADD <key:stream> * {<member> <value>} ; DEL <same-key>").seldom(),
];

//! Hashes and their fields' deadlines, packed and large.

use crate::differential::compare::Compare::{Shape, Type, Unordered, UnorderedPairs};
use crate::differential::compare::{NEAR_MILLIS, NEAR_SECONDS};
use crate::differential::follow_ups::finish_scan;
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "hash",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("(HSET|HMSET) <key:hash> {<member> (<word>|<int>|<float>)}").often(),
    exact("HSET <key:hash> <member> <value>").seldom(),
    exact("HSET <key:hash> {<0..9999> <word>}700").rarely(),
    exact("HSETNX <key:hash> <member> <word>"),
    exact("HINCRBY <key:hash> <member> <int>"),
    exact("HINCRBYFLOAT <key:hash> <member> <float>"),
    exact("HDEL <key:hash> {<member>}"),
    exact("HDEL <key:hash> {<0..9999>|<member>}2000").rarely(),
    exact("HGETDEL <key:hash> FIELDS #{<member>}"),
    exact("DEL <key:hash>"),

    exact("(HGET|HEXISTS|HSTRLEN) <key:hash> <member>").often(),
    exact("HMGET <key:hash> {<member>}"),
    exact("HLEN <key:hash>"),
    compared(UnorderedPairs, "HGETALL <key:hash>"),
    compared(Unordered, "(HKEYS|HVALS) <key:hash>"),
    compared(Shape, "HRANDFIELD <key:hash> [<-30..30> [WITHVALUES]]"),
    compared(UnorderedPairs, "HRANDFIELD <key:hash> 1000000 WITHVALUES").intact().seldom(),
    exact("HRANDFIELD <key:hash> (-9223372036854775808|-4611686018427387904|4611686018427387904)
           WITHVALUES").intact().rarely().refused(),
    compared(Type, "HSCAN <key:hash> 0 [MATCH <pattern>] [COUNT <index>] [NOVALUES]")
        .seldom().then(finish_scan),

    exact("HEXPIRE <key:hash> <seconds> [NX|XX|GT|LT] FIELDS #{<member>}"),
    exact("HPEXPIRE <key:hash> <millis> FIELDS #{<member>} [NX|XX|GT|LT]"),
    exact("HEXPIREAT <key:hash> <unix-seconds> [NX|XX|GT|LT] FIELDS #{<member>}"),
    exact("HPEXPIREAT <key:hash> <unix-millis> [{NX|XX|GT|LT}2] FIELDS #{<member>}"),
    exact("HPEXPIREAT <key:hash> <unix-millis> FIELDS #{<0..9999>}2000").rarely(),
    exact("HPERSIST <key:hash> FIELDS #{<member>}"),
    compared(NEAR_SECONDS, "(HTTL|HEXPIRETIME) <key:hash> FIELDS #{<member>}"),
    compared(NEAR_MILLIS, "(HPTTL|HPEXPIRETIME) <key:hash> FIELDS #{<member>}"),
    exact("HGETEX <key:hash>
           [EX <seconds>|PX <millis>|EXAT <unix-seconds>|PXAT <unix-millis>|PERSIST]
           FIELDS #{<member>}"),
    exact("HSETEX <key:hash> [FNX|FXX]
           [EX <seconds>|PX <millis>|EXAT <unix-seconds>|PXAT <unix-millis>|KEEPTTL]
           FIELDS #{<member> <word>}").often(),
    exact("HGETEX <key:hash> {FIELDS #{<member>}|EX <seconds>|PERSIST|FNX}").seldom(),
    exact("HSETEX <key:hash> {FIELDS #{<member> <word>}|PX <millis>|KEEPTTL|FNX|FXX}").seldom(),

    // A packed hash lists its fields in the same order as Redis, with deadlines and without.
    exact("HSET packed:hash <1..12> <word> ; HKEYS packed:hash"),
    exact("(HDEL packed:hash|HPERSIST packed:hash FIELDS 1
           |HEXPIREAT packed:hash <7258118400..7258118403> FIELDS 1) <1..12> ; HGETALL packed:hash"),
];

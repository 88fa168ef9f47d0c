//! SORT, over lists, sets and sorted sets of a few numbers that also name weights and hashes.

use crate::differential::compare::Compare::{Shape, Unordered};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "sort",
    templates: TEMPLATES,
};

// The keys are named outright: Redis compares texts only up to a NUL, which other pools' values hold.
#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("RPUSH ids:list {<-2..6>}").intact(),
    exact("SADD ids:set {<-2..6>|<-2..6>|1.0|2e0}").intact(),
    // No score of -0: Redis's SORT unpacks a sorted set, which from then on keeps that sign.
    exact("ZADD ids:zset {<-3..6> <-2..6>}").intact(),
    exact("(RPUSH ids:list|SADD ids:set) {<-9999..9999>}600").intact().rarely(),
    exact("DEL (ids:list|ids:set|ids:zset|w_1|h_1)").seldom(),
    exact("SET (w_0|w_1|w_2|w_3|w_-1|w_2->) <-3..3>").intact(),
    exact("SET w_4 (''|junk|1.5|<-3..3>)").intact().rarely(),
    exact("DEL w_4").seldom(),
    exact("HSET (h_0|h_1|h_2|h_3) (f|g) <-3..3>").intact(),
    exact("DEL odd ; RPUSH odd {<float>} ; SORT odd [DESC] [ALPHA]"),
    exact("DEL odd ; RPUSH odd {user:profile:1|user:profile:10|user:profile:2|user:p} ; SORT odd ALPHA"),
    exact("DEL odd ; RPUSH odd {<value>} ; SORT odd ALPHA [DESC] STORE sorted ; LRANGE sorted 0 -1"),

    exact("(SORT|SORT_RO) (ids:list|ids:set|ids:zset) [LIMIT <index> <index>] [ASC|DESC] [ALPHA]
           [{GET (#|w_*|h_*->f|w_*->|h_*|w_*->f|plain)}]").often(),
    exact("SORT (ids:list|ids:set|ids:zset) BY (w_*|h_*->f|h_*->g|none_*) [LIMIT <index> <index>]
           [DESC] [{GET (#|w_*|h_*->g)}] [STORE sorted]").intact().often(),
    exact("SORT (ids:list|ids:zset) BY nosort [LIMIT <index> <index>] [DESC] [GET w_*] [STORE sorted]").intact(),
    exact("SORT ids:set BY nosort [LIMIT <index> <index>] [DESC] STORE sorted ; LRANGE sorted 0 -1"),
    compared(Unordered, "SORT ids:set BY nosort [DESC]").intact().seldom(),
    compared(Shape, "SORT ids:set BY nosort LIMIT <index> <index>").intact().seldom(),
    // The order of elements with equal texts is unspecified, so only the texts are asked for.
    exact("SORT (ids:list|ids:set) (BY w_* GET w_*|BY h_*->f GET h_*->f) ALPHA [DESC]
           [LIMIT <index> <index>]").intact(),
    exact("(SORT|SORT_RO) (ids:list|w_0|h_0|missing) {STORE <key>|STORE|LIMIT 1|DESC|GET}2").intact().seldom(),
];

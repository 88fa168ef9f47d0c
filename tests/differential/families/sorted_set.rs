//! Sorted sets, packed and large, alone and combined with each other and with plain sets.

use crate::differential::compare::Compare::{Shape, Type, UnorderedPairs};
use crate::differential::follow_ups::finish_scan;
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "sorted-set",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("ZADD <key:zset> {<score> <member>}").often(),
    exact("ZADD <key:zset> {<-50..50> (<member>|<0..9999>)}400").seldom(),
    exact("ZADD <key:zset> [NX|XX] [GT|LT] [CH] {<score> <member>}"),
    exact("ZADD <key:zset> [NX|XX|GT|LT] INCR <score> <member>"),
    exact("ZADD <key:zset> {NX|XX|GT|LT|CH|INCR} {<score> <member>}2").seldom(),
    exact("ZINCRBY <key:zset> <score> <member>"),
    exact("ZREM <key:zset> {<member>}"),
    exact("(ZPOPMIN|ZPOPMAX) <key:zset> [<index>]"),
    exact("ZMPOP #{<key:zset>} (MIN|MAX) [COUNT <index>]"),
    exact("ZREMRANGEBYRANK <key:zset> <index> <index>").seldom(),
    exact("ZREMRANGEBYSCORE <key:zset> <score-bound> <score-bound>").seldom(),

    exact("ZCARD <key:zset>"),
    exact("ZSCORE <key:zset> <member>"),
    exact("ZMSCORE <key:zset> {<member>}"),
    exact("(ZRANK|ZREVRANK) <key:zset> <member> [WITHSCORE]"),
    compared(Shape, "ZRANDMEMBER <key:zset> [<-30..30> [WITHSCORES]]"),
    compared(UnorderedPairs, "ZRANDMEMBER <key:zset> 1000000 WITHSCORES").intact().seldom(),

    exact("ZCOUNT <key:zset> <score-bound> <score-bound>"),
    exact("ZRANGE <key:zset> <index> <index> [REV] [WITHSCORES]"),
    exact("ZREVRANGE <key:zset> <index> <index> [WITHSCORES]"),
    exact("ZRANGE <key:zset> <score-bound> <score-bound> BYSCORE [REV] [LIMIT <index> <index>]
           [WITHSCORES]"),
    exact("(ZRANGEBYSCORE|ZREVRANGEBYSCORE) <key:zset> <score-bound> <score-bound> [WITHSCORES]
           [LIMIT <index> <index>]"),
    exact("(ZRANGE|ZREVRANGE|ZRANGEBYSCORE|ZRANGESTORE <key:zset>) <key:zset> <index> <index>
           {BYSCORE|BYLEX|REV|WITHSCORES|LIMIT <index> <index>}").seldom(),
    exact("ZRANGESTORE <key:zset> <key:zset>
           (<index> <index>|<score-bound> <score-bound> BYSCORE [LIMIT <index> <index>]) [REV]"),

    exact("SADD <key:set> {<member>}"),
    exact("(ZUNION|ZINTER) #{<key:zset>|<key:zset>|<key:set>} [WEIGHTS ={<score>}]
           [AGGREGATE (SUM|MIN|MAX|COUNT)] [WITHSCORES]"),
    exact("(ZUNIONSTORE|ZINTERSTORE) <key:zset> #{<key:zset>|<key:zset>|<key:set>}
           [WEIGHTS ={<score>}] [AGGREGATE (SUM|MIN|MAX|COUNT)]"),
    exact("ZDIFF #{<key:zset>|<key:zset>|<key:set>} [WITHSCORES]"),
    exact("ZDIFFSTORE <key:zset> #{<key:zset>|<key:zset>|<key:set>}").seldom(),
    exact("ZINTERCARD #{<key:zset>|<key:set>} [LIMIT <index>]"),
    exact("(ZUNION|ZDIFF|ZINTERCARD|ZINTERSTORE <key:zset>|ZMPOP) <index> {<key:zset>}
           [MIN|WITHSCORES|LIMIT 1|WEIGHTS 1|AGGREGATE MIN]").seldom(),

    // Ranges of members are defined only where all scores are equal, so these have their own keys.
    exact("ZADD (lex:1|lex:2) {0 <member>}").intact(),
    exact("ZADD lex:1 {0 <member>}600").intact().rarely(),
    exact("ZLEXCOUNT (lex:1|lex:2) <lex-bound> <lex-bound>").intact(),
    exact("(ZRANGEBYLEX|ZREVRANGEBYLEX) (lex:1|lex:2) <lex-bound> <lex-bound>
           [LIMIT <index> <index>]").intact(),
    exact("(ZRANGE|ZRANGESTORE <key:zset>) (lex:1|lex:2) <lex-bound> <lex-bound> BYLEX [REV]
           [LIMIT <index> <index>]").intact(),
    exact("ZREMRANGEBYLEX (lex:1|lex:2) <lex-bound> <lex-bound>").intact().seldom(),
    // Only here do the scores' texts agree: Redis's ZSCAN gives a large set's with 17 digits.
    compared(Type, "ZSCAN (lex:1|lex:2) 0 [MATCH <pattern>] [COUNT <index>]")
        .intact().seldom().then(finish_scan),
];

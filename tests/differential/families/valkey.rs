//! The commands and options that Valkey has and Redis lacks, which are compared with Valkey. Where both have an
//! error for the same mistake, shardine gives Redis's, so few of these templates may be garbled.

use crate::differential::compare::Compare::{Type, UnorderedPairs};
use crate::differential::follow_ups::finish_scan;
use crate::differential::template::{Template, compared, exact};

#[rustfmt::skip]
pub const TEMPLATES: &[Template] = &[
    exact("SET <key:string> <word> [EX <1000000..9000000>]").intact().often(),
    exact("DELIFEQ (<key:string>|<key:string>|<key>) <word>").often(),
    exact("MULTI ; <other> ; <other> ; EXEC").unnested().seldom(),

    exact("HSETEX <key:hash> [NX|XX|XX XX] [FNX|FXX] [EX <1000000..9000000>|KEEPTTL] FIELDS #{<member> <word>}")
        .intact().often(),
    exact("HSETEX <key:hash> (NX XX|XX FNX NX) FIELDS 1 a b").intact().seldom().refused(),
    compared(UnorderedPairs, "HGETALL <key:hash>").intact(),
    exact("DEL <key:hash>").intact(),

    exact("ZADD (lex:1|lex:2) {0 <member>}").intact(),
    exact("ZADD lex:1 {0 <member>}600").intact().rarely(),
    compared(Type, "ZSCAN (lex:1|lex:2|<key>) 0 [MATCH <pattern>] {NOSCORES}2 [COUNT <1..300>]")
        .intact().then(finish_scan),
];

//! The commands and options that Valkey has and Redis lacks, which are compared with Valkey. Where both have an
//! error for the same mistake, shardine gives Redis's, so few of these templates may be garbled.

use support::Value;

use crate::differential::compare::Compare::{Reduced, Type, UnorderedPairs};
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

    exact("GEOADD (places:1|places:2) {<longitude> <latitude> <0..999>}60").intact(),
    exact("DEL (places:1|places:2)").intact().rarely(),
    // Valkey writes coordinates and large scores with other digits than Redis does, so neither is asked for. Its
    // results are undefined for a polygon whose centre is nearer to a pole than the map goes, so most vertices are close.
    exact("GEOSEARCH (places:1|places:2|<key>) [ASC|DESC] BYPOLYGON
           (#{<10..16> <35..41>}9|3 <10..16> <35..41> <10..16> <35..41> <longitude> <latitude>)
           [COUNT <index> [ANY]] [WITHDIST] [WITHHASH]").intact().often(),
    exact("GEOSEARCH places:1 BYPOLYGON (3|3|4|2|-3|x|4294967299) <longitude> <latitude> 13 38 14 (39|90|x)
           [FROMMEMBER 1|FROMLONLAT 13 38|BYRADIUS 1 KM|BYBOX 1 1 KM|BYPOLYGON 3 12 37 15 37 13 40|ANY|STOREDIST]")
        .intact(),
    exact("GEOSEARCH places:1 (FROMLONLAT 13 38|BYRADIUS 1 KM) BYPOLYGON 3 12 37 15 37 13 40").intact().seldom().refused(),
    exact("GEOSEARCHSTORE nearby (places:1|places:2) BYPOLYGON #{<10..16> <35..41>}9 [DESC] [COUNT <1..9> [ANY]]
           [STOREDIST] ; ZRANGE nearby 0 -1").often(),

    exact("(CLIENT SETNAME (a|b)|CLIENT SETINFO (LIB-NAME|LIB-VER) (a|b|'')|CLIENT NO-EVICT (ON|OFF)|SELECT (0|0|1))")
        .intact().unnested(),
    exact("CLIENT CAPA {REDIRECT|junk}").seldom(),
    // NAME leaves out the other connections, which the two servers close at different moments.
    compared(Reduced(line_count), "CLIENT LIST NAME (a|b|'') {(NOT-NAME|LIB-NAME|NOT-LIB-NAME|LIB-VER|NOT-LIB-VER) (a|b|'')
           |(TYPE|NOT-TYPE) (normal|pubsub|primary|junk)|(USER|NOT-USER) (default|nobody)|(DB|NOT-DB) (0|1|16|-1|x)
           |(IP|NOT-IP) (127.0.0.1|127.0.0.2|127.0.0|x)|(ADDR|NOT-ADDR|LADDR|NOT-LADDR) 127.0.0.1:1
           |(FLAGS|NOT-FLAGS) ('N'|e|eP|eN|q|'')|(CAPA|NOT-CAPA) (r|x|'')|(ID|NOT-ID) {<900000..999999>}
           |(IDLE|MAXAGE) (9000|0|x)|SKIPME (YES|NO|MAYBE)|NOT-IDLE 1|junk 1}3 SKIPME NO").intact().unnested().often(),
    exact("CLIENT KILL NAME (a|b) [NOT-DB (0|x)|NOT-ID (0|1 2)|ID 900000 900001|IDLE 9000|FLAGS q] [SKIPME YES] NOT-USER default")
        .intact().unnested(),

    exact("SCRIPT LOAD ('return 1'|'#!lua flags=no-writes\nreturn 1')").intact().seldom(),
    exact("SCRIPT SHOW ('e0e1f9fabfc9d4800c877a703b823ac0578ff8db'|'77F21361171213377CB083E2FFC2AE24FFDFF8FB'|<word>)").intact(),
    compared(Type, "COMMANDLOG (HELP|(LEN|RESET|GET (-1|3|-2|x)) (SLOW|LARGE-REQUEST|LARGE-REPLY|junk))").intact(),
    compared(Reduced(sizes_and_words), "CONFIG SET commandlog-request-larger-than <40..60> commandlog-reply-larger-than <8..30>
           ; COMMANDLOG RESET large-request ; COMMANDLOG RESET large-reply
           ; {(SET <key:sized> <text>|GET <key:sized>|MGET {<key:sized>}|EXISTS {<key:sized>}|ECHO <value>) ;}
           COMMANDLOG GET -1 (large-request|large-reply)").unnested(),
];

/// Of each entry of a command log, what the clock and the connection have no part in.
fn sizes_and_words(reply: &Value) -> Value {
    let entry = |entry: &Value| match entry.as_items() {
        Some([_, _, size, words, ..]) => Value::Array(vec![size.clone(), words.clone()]),
        _ => entry.clone(),
    };
    match reply.as_items() {
        Some(entries) => Value::Array(entries.iter().map(entry).collect()),
        None => reply.clone(),
    }
}

fn line_count(reply: &Value) -> Value {
    Value::Int(reply.as_str().unwrap_or_default().lines().count() as i64)
}

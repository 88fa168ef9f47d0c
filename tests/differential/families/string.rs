//! String commands. Counters and texts have pools of their own, so that they mostly stay what they are.

use crate::differential::follow_ups::let_keys_expire;
use crate::differential::template::{Family, Template, exact};

pub const FAMILY: Family = Family {
    name: "string",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("SET <key:string> <value>").often(),
    exact("SET <key:string> <value> [NX|XX] [GET]
           [EX <seconds>|PX <millis>|EXAT <unix-seconds>|PXAT <unix-millis>|KEEPTTL]").often(),
    exact("SET <key:string> <word> (IFEQ|IFNE) <word> [GET] [EX <seconds>|KEEPTTL]").often(),
    // Redis replies twice to a malformed digest beside GET, so the two never meet.
    exact("SET <key:string> <word> (IFDEQ|IFDNE) (<digest> [GET]|<word>) [EX <seconds>|KEEPTTL]").intact(),
    exact("SET <key:string> <value> {NX|XX|GET|KEEPTTL|PERSIST|EX <seconds>|PX <millis>
           |EXAT <unix-seconds>|PXAT <unix-millis>|IFEQ <word>|IFNE <word>|IFDEQ <digest>}").intact(),
    exact("SET <key:string> <value> PX 1").rarely().intact().then(let_keys_expire),
    exact("SETNX <key:string> <value>"),
    exact("SETEX <key:string> <seconds> <value>"),
    exact("PSETEX <key:string> <millis> <value>"),
    exact("GET <key:string>").often(),
    exact("GET (<key:counter>|<key:float>|<key>)"),
    exact("GETSET <key:string> <value>"),
    exact("GETDEL <key:string>"),
    exact("GETEX <key:string> [EX <seconds>|PX <millis>|EXAT <unix-seconds>|PXAT <unix-millis>|PERSIST]"),
    exact("GETEX <key:string> {EX <seconds>|PXAT <unix-millis>|PERSIST|KEEPTTL|NX|GET}").seldom(),
    exact("DELEX <key:string> [IFEQ <word>|IFNE <word>|(IFDEQ|IFDNE) (<digest>|<digest>|<word>)]"),
    exact("DELEX <key> [{IFEQ <word>|IFDNE <digest>}2]").seldom(),
    exact("DIGEST (<key:string>|<key:counter>)"),

    exact("MGET {<key:string>|<key>}").often(),
    exact("MGET {<key>}100").seldom(),
    exact("MSET {<key:string> <value>}"),
    exact("MSETNX {<key:string> <value>}"),
    exact("DEL <key:string> ; MSETNX <same-key> <value> [<sibling-key> <value>]").seldom(),
    exact("MSETEX #{<key:string> <value>} [NX|XX] [EX <seconds>|PX <millis>|KEEPTTL]"),
    // Redis stores keys whose deadline has passed here, and counts them until it notices.
    exact("MSETEX #{<key:string> <value>} [NX|XX] (EXAT <unix-seconds>|PXAT <unix-millis>)")
        .seldom().intact().then(let_keys_expire),
    exact("MSETEX <index> <key:string> <word> [{NX|XX|GET|KEEPTTL|EX <seconds>}]").seldom(),

    exact("APPEND (<key:string>|<key:string>|<key:counter>) <value>"),
    exact("STRLEN (<key:string>|<key:counter>)"),
    exact("(GETRANGE|SUBSTR) (<key:string>|<key:text>|<key:counter>) <index> <index>").often(),
    exact("SETRANGE <key:string> <offset> <value>"),
    exact("SETRANGE <key:counter> <0..3> <0..9>").seldom(),

    exact("SET <key:counter> <int> [KEEPTTL]"),
    exact("(INCR|DECR) <key:counter>").often(),
    exact("(INCRBY|DECRBY) <key:counter> <int>").often(),
    exact("(INCR <key:string>|DECRBY <key:float> <int>)"),
    exact("SET <key:float> <float>"),
    exact("INCRBYFLOAT <key:float> <float>").often(),
    exact("INCRBYFLOAT (<key:string>|<key:counter>) <float>").seldom(),
    exact("INCREX <key:counter> [BYINT <int>] [LBOUND <int>] [UBOUND <int>] [SATURATE]
           [(EX <seconds>|PX <millis>|EXAT <unix-seconds>|PXAT <unix-millis>) [ENX]|PERSIST]").often(),
    exact("INCREX <key:float> BYFLOAT <float> [LBOUND <float>] [UBOUND <float>] [SATURATE]
           [(EX <seconds>|PXAT <unix-millis>) [ENX]|PERSIST]").often(),
    exact("INCREX (<key:counter>|<key:float>|<key:string>) {BYINT <int>|BYFLOAT <float>|LBOUND <int>|UBOUND <float>
           |SATURATE|ENX|PERSIST|KEEPTTL|EX <seconds>|PXAT <unix-millis>}"),

    exact("SET <key:text> <text>"),
    exact("LCS <key:text> <key:text> [LEN]"),
    exact("LCS <key:text> <key:text> IDX [MINMATCHLEN <index>] [WITHMATCHLEN]"),
    exact("LCS <key:text> <key:text> {LEN|IDX|MINMATCHLEN <0..4>|WITHMATCHLEN}").seldom(),
];

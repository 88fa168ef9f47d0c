//! HyperLogLogs, sparse and dense. Their strings are compared byte for byte.

use crate::differential::template::{Family, Template, exact};

pub const FAMILY: Family = Family {
    name: "hyperloglog",
    templates: TEMPLATES,
};

// Where PFADD meets damage half way, Redis keeps the first half. So several elements at once go only
// to keys outside the pools, which no other family can damage.
#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("PFADD (seen:1|seen:2|seen:3) [{<member>|<value>}]").intact().often(),
    exact("PFADD seen:1 {<0..999999>}300 ; GET seen:1"),
    exact("PFADD (seen:2|seen:3) {<0..999999>}300").intact(),
    exact("PFADD seen:3 {<0..999999>}3000").intact().rarely(),
    exact("PFADD <key:hll> [<member>|<value>]").intact().often(),
    exact("PFCOUNT (seen:1|seen:2|seen:3|<key:hll>)").often(),
    exact("PFCOUNT {seen:1|seen:2|seen:3|<key:hll>}"),
    exact("PFMERGE <key:hll> [{seen:1|seen:2|seen:3|<key:hll>}2] ; GET <same-key>"),
    exact("PFMERGE (seen:1|seen:2) {seen:2|<key:hll>}2").seldom(),
    exact("(GET|GETDEL) (seen:1|seen:2|seen:3|<key:hll>)").often(),
    exact("PFDEBUG (ENCODING|TODENSE|GETREG|junk) <key:hll> ; GET <same-key>").rarely(),
    exact("PEXPIREAT <key:hll> <unix-millis>").seldom(),
    exact("CONFIG SET hll-sparse-max-bytes (0|200|3000|3000|16000)").intact().rarely(),
    exact("PFADD damaged {<0..9999>}60 ; (SETRANGE damaged <0..17> <word>|APPEND damaged 10) ;
           (PFCOUNT damaged [<key:hll>]|PFMERGE damaged|PFMERGE <key:hll> damaged|PFADD damaged a) ;
           GETDEL damaged"),
];

//! List commands, on lists of one chunk and of many.

use crate::differential::template::{Family, Template, exact};

pub const FAMILY: Family = Family {
    name: "list",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("(LPUSH|RPUSH) <key:list> {<member>|<value>}").often(),
    exact("(LPUSH|RPUSH) <key:list> {<member>|<value>}300").seldom(),
    exact("(LPUSH|RPUSH) <key:list> {<member>}3000").rarely(),
    exact("(LPUSHX|RPUSHX) <key:list> {<member>}"),
    exact("(LPOP|RPOP) <key:list> [<index>]").often(),
    exact("LMPOP #{<key:list>} (LEFT|RIGHT) [COUNT <index>]"),
    exact("LMPOP <index> <key:list> {LEFT|RIGHT|COUNT <1..3>}").seldom(),
    exact("LMOVE <key:list> (<key:list>|<same-key>) (LEFT|RIGHT) (LEFT|RIGHT)").often(),
    exact("RPOPLPUSH <key:list> <key:list>"),

    exact("LLEN <key:list>"),
    exact("LINDEX <key:list> (<index>|<-3000..3000>)").often(),
    exact("LRANGE <key:list> <index> <index>").often(),
    exact("LPOS <key:list> <member> [RANK <index>] [COUNT <index>] [MAXLEN (<index>|<0..2000>)]").often(),

    // Redis cuts a huge index down to 32 bits here, and writes where it should refuse.
    exact("LSET <key:list> (<-8..8>|<-1000..1000>|2147483647|x) (<member>|<value>)").often(),
    exact("LINSERT <key:list> (BEFORE|AFTER) <member> (<member>|<value>)").often(),
    exact("LREM <key:list> <index> (<member>|<value>)").often(),
    exact("LTRIM <key:list> <index> <index>").seldom(),
    exact("LTRIM <key:list> <0..20> <-20..-1>"),

    exact("CONFIG SET list-max-listpack-size (-2|-2|-1|-5|0|1|5|128)").rarely().intact().unnested(),
    exact("DEL <key:list> ; RPUSH <same-key> a {<member>|<value>}200 ; RPUSH <same-key> <value> ;
           OBJECT ENCODING <same-key> ; RPOP <same-key> <100..200> ; LTRIM <same-key> 0 0 ;
           OBJECT ENCODING <same-key>").seldom(),
];

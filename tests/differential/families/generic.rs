//! Commands on keys of any type: deleting, renaming, deadlines and listing.

use crate::differential::compare::Compare::{Type, Unordered};
use crate::differential::compare::{NEAR_MILLIS, NEAR_SECONDS};
use crate::differential::follow_ups::{finish_scan, key_exists, let_keys_expire};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "generic",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("SET <key:string> <value>"),
    exact("(DEL|UNLINK) {<key>}"),
    exact("(EXISTS|TOUCH) {<key>}"),
    exact("EXISTS <key> <same-key> {<key>}60").seldom(),
    exact("TYPE <key>"),

    exact("(RENAME|RENAMENX) <key> <sibling-key>").often(),
    exact("(RENAME|RENAMENX) <key> <key>").seldom(),
    exact("COPY <key> <sibling-key> [DB <db>] [REPLACE]").often(),
    exact("COPY <key> (<key>|<same-key>) [{DB <db>|REPLACE}]").seldom(),
    exact("MOVE <key> <db>"),

    exact("EXPIRE <key> <seconds> [NX|XX|GT|LT]"),
    exact("PEXPIRE <key> <millis> [NX|XX|GT|LT]"),
    exact("EXPIREAT <key> <unix-seconds> [NX|XX|GT|LT]"),
    exact("PEXPIREAT <key> <unix-millis> [NX|XX|GT|LT]"),
    exact("(EXPIRE <key> <seconds>|PEXPIREAT <key> <unix-millis>) {NX|XX|GT|LT}").seldom(),
    exact("PEXPIRE <key> 1").rarely().then(let_keys_expire),
    exact("PERSIST <key>"),
    compared(NEAR_SECONDS, "(TTL|EXPIRETIME) <key>"),
    compared(NEAR_MILLIS, "(PTTL|PEXPIRETIME) <key>"),
    // A deadline that owes nothing to the clock must come back exactly.
    exact("PERSIST <key> ; PEXPIREAT <same-key> <unix-millis> ; EXPIRETIME <same-key> ;
           PEXPIRETIME <same-key>"),

    compared(Unordered, "KEYS <pattern>"),
    compared(Type, "RANDOMKEY").seldom().then(key_exists),
    compared(Type, "SCAN 0 [MATCH <pattern>] [COUNT <index>]
                    [TYPE (string|STRING|list|set|zset|hash|stream|junk)]").seldom().then(finish_scan),
    exact("SCAN (junk|1.5|18446744073709551616)").rarely().refused(),

    compared(Type, "OBJECT (IDLETIME|REFCOUNT|FREQ) <key>").seldom(),
    compared(Type, "OBJECT HELP").rarely(),
];

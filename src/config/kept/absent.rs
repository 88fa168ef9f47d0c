//! The directives of features that shardine lacks. A switch is one whose feature the server could not leave out
//! without silently giving other results.

use super::{Group, Kept, Standing, flag, integer, one_of};

pub const fn feature(text: &'static str, members: &'static [Kept]) -> Group {
    Group {
        standing: Standing::Absent,
        text,
        members,
    }
}

const WHO: &[&str] = &["no", "yes", "local"];

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    feature("sampling of commands for cluster compatibility", &[
        integer("cluster-compatibility-sample-ratio", "0", 0, 100),
    ]),
    feature("modules", &[
        one_of("enable-module-command", "no", WHO).at_start(),
        flag("vset-force-single-threaded-execution", "no"),
    ]),
    feature("`getfenv`, `setfenv` or `newproxy` in Lua", &[
        flag("lua-enable-deprecated-api", "no").or("lua-enable-insecure-api").hidden(),
    ]),
];

//! The directives of features that shardine lacks. A switch is one whose feature the server could not leave out
//! without silently giving other results.

use super::{Group, Kept, LONG, Standing, ValueSyntax, bytes, flag, integer, kept, one_of};
use crate::config::values::{Parsed, parse_choices, text};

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
    feature("atomic slot migration", &[
        bytes("cluster-slot-migration-handoff-max-lag-bytes", "1048576", 0),
        integer("cluster-slot-migration-write-pause-timeout", "10000", 0, LONG),
        integer("cluster-slot-migration-max-archived-tasks", "32", 1, LONG).hidden(),
        integer("cluster-slot-migration-sync-buffer-drain-timeout", "60000", 0, LONG).hidden(),
    ]),
    feature("counting of time, traffic and memory by slot", &[
        kept("cluster-slot-stats-enabled", "no", ValueSyntax::Other("FIGURE...", slot_figures)),
    ]),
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

fn slot_figures(value: &[u8]) -> Parsed<Vec<u8>> {
    parse_choices(&["no", "yes", "cpu", "net", "mem"], value).map(|chosen| text(chosen.join(" ")))
}

//! The directives that only Valkey has. They are hidden, so that CONFIG GET * lists what it does in Redis.

use super::absent::feature;
use super::idle::because;
use super::{Group, INT, LONG, ValueSyntax, flag, integer, kept, one_of, string};
use crate::config::values::{Parsed, parse_memory, text};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    because("These tune Valkey's own implementation.", &[
        integer("active-defrag-cycle-us", "500", 0, 100_000).hidden(),
        flag("io-threads-always-active", "no").hidden(),
        integer("min-io-threads-avoid-copy-reply", "7", 0, INT).hidden(),
        integer("min-string-size-avoid-copy-reply", "16384", 0, INT).hidden(),
        integer("min-string-size-avoid-copy-reply-threaded", "65536", 0, INT).hidden(),
        flag("dual-channel-replication-enabled", "no").hidden(),
        flag("extended-redis-compatibility", "no").hidden(),
        one_of("rdb-version-check", "strict", &["strict", "relaxed"]).hidden(),
        integer("cluster-message-gossip-perc", "10", 1, 100).hidden(),
        one_of("cluster-config-save-behavior", "sync", &["sync", "best-effort"]).hidden(),
        flag("enable-debug-assert", "no").hidden().at_start(),
        string("debug-context").hidden(),
    ]),
    because("A forgotten node is ignored for a minute, and a manual failover is given five seconds.", &[
        integer("cluster-blacklist-ttl", "60", -1, LONG).hidden(),
        integer("cluster-manual-failover-timeout", "5000", 1, INT).hidden(),
    ]),
    feature("migration of slots in Valkey's way", &[
        integer("cluster-slot-migration-log-max-len", "1000", 0, LONG).hidden(),
        kept("slot-migration-max-failover-repl-bytes", "0", ValueSyntax::Other("BYTES", size_or_none)).hidden(),
    ]),
    feature("Multipath TCP", &[flag("mptcp", "no").hidden().at_start(), flag("repl-mptcp", "no").hidden().at_start()]),
    feature("RDMA", &[
        integer("rdma-port", "0", 0, 65535).hidden(),
        string("rdma-bind").hidden(),
        integer("rdma-rx-size", "1048576", 0, INT).hidden(),
        integer("rdma-completion-vector", "-1", -1, 1024).hidden(),
    ]),
    feature("addresses that are announced only to clients", &[
        string("cluster-announce-client-ipv4").switch().hidden(),
        string("cluster-announce-client-ipv6").switch().hidden(),
        integer("cluster-announce-client-port", "0", 0, 65535).switch().hidden(),
        integer("cluster-announce-client-tls-port", "0", 0, 65535).switch().hidden(),
    ]),
    feature("further databases in a cluster", &[integer("cluster-databases", "1", 1, INT).hidden().at_start()]),
    feature("import mode", &[flag("import-mode", "no").switch().hidden()]),
];

fn size_or_none(value: &[u8]) -> Parsed<Vec<u8>> {
    match value {
        b"-1" => Ok(value.to_vec()),
        _ => parse_memory(value, 0..=LONG).map(text),
    }
}

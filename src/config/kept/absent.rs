//! The directives of features that do not exist here. A switch is one that would turn its feature on.

use super::{
    Form, Group, INT, Kept, LONG, Standing, bytes, flag, integer, kept, one_of, port, string,
};
use crate::config::values::{Parsed, parse_choices, parse_integer, parse_memory, text};

const fn feature(text: &'static str, members: &'static [Kept]) -> Group {
    Group {
        standing: Standing::Absent,
        text,
        members,
    }
}

const WHO: &[&str] = &["no", "yes", "local"];

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    feature("replication", &[
        kept("replicaof", "", Form::Other("HOST PORT", primary)).or("slaveof").switch().at_start(),
        integer("min-replicas-to-write", "0", 0, INT).or("min-slaves-to-write").switch(),
        integer("min-replicas-max-lag", "10", 0, INT).or("min-slaves-max-lag"),
        string("masterauth"),
        string("masteruser"),
        string("bind-source-addr"),
        flag("rdb-del-sync-files", "no"),
        integer("shutdown-timeout", "10", 0, INT),
        bytes("repl-backlog-size", "1048576", 1),
        integer("repl-backlog-ttl", "3600", 0, LONG),
        flag("repl-disable-tcp-nodelay", "no"),
        one_of("repl-diskless-load", "disabled", &["disabled", "on-empty-db", "swapdb", "flushdb"]),
        flag("repl-diskless-sync", "yes"),
        integer("repl-diskless-sync-delay", "5", 0, INT),
        integer("repl-diskless-sync-max-replicas", "0", 0, INT),
        integer("repl-ping-replica-period", "10", 1, INT).or("repl-ping-slave-period"),
        flag("repl-rdb-channel", "yes").hidden(),
        integer("repl-timeout", "60", 1, INT),
        string("replica-announce-ip").or("slave-announce-ip"),
        port("replica-announce-port").or("slave-announce-port"),
        flag("replica-announced", "yes"),
        bytes("replica-full-sync-buffer-limit", "0", 0),
        flag("replica-ignore-disk-write-errors", "no"),
        flag("replica-ignore-maxmemory", "yes").or("slave-ignore-maxmemory"),
        flag("replica-lazy-flush", "no").or("slave-lazy-flush"),
        integer("replica-priority", "100", 0, INT).or("slave-priority"),
        flag("replica-read-only", "yes").or("slave-read-only"),
        flag("replica-serve-stale-data", "yes").or("slave-serve-stale-data"),
    ]),
    feature("cluster mode", &[
        flag("cluster-enabled", "no").switch().at_start(),
        flag("cluster-allow-pubsubshard-when-down", "yes"),
        flag("cluster-allow-reads-when-down", "no"),
        flag("cluster-allow-replica-migration", "yes"),
        port("cluster-announce-bus-port"),
        string("cluster-announce-hostname"),
        string("cluster-announce-human-nodename"),
        string("cluster-announce-ip"),
        port("cluster-announce-port"),
        port("cluster-announce-tls-port"),
        integer("cluster-compatibility-sample-ratio", "0", 0, 100),
        kept("cluster-config-file", "nodes.conf", Form::Text).at_start(),
        bytes("cluster-link-sendbuf-limit", "0", 0),
        integer("cluster-migration-barrier", "1", 0, INT),
        integer("cluster-node-timeout", "15000", 0, LONG),
        port("cluster-port").at_start(),
        one_of("cluster-preferred-endpoint-type", "ip", &["ip", "hostname", "unknown-endpoint"]),
        flag("cluster-replica-no-failover", "no").or("cluster-slave-no-failover"),
        integer("cluster-replica-validity-factor", "10", 0, INT).or("cluster-slave-validity-factor"),
        flag("cluster-require-full-coverage", "yes"),
        bytes("cluster-slot-migration-handoff-max-lag-bytes", "1048576", 0),
        integer("cluster-slot-migration-write-pause-timeout", "10000", 0, LONG),
        kept("cluster-slot-stats-enabled", "no", Form::Other("FIGURE...", slot_figures)),
    ]),
    feature("TLS between servers", &[
        flag("tls-cluster", "no").switch(),
        flag("tls-replication", "no").switch(),
        string("tls-client-cert-file"),
        string("tls-client-key-file"),
        string("tls-client-key-file-pass"),
    ]),
    feature("eviction of clients", &[kept("maxmemory-clients", "0", Form::Other("BYTES", share)).switch()]),
    feature("modules", &[
        one_of("enable-module-command", "no", WHO).switch().at_start(),
        flag("vset-force-single-threaded-execution", "no"),
    ]),
    feature("arrays", &[
        integer("array-slice-size", "4096", 256, 65536),
        integer("array-sparse-kmax", "10", 0, 256),
        integer("array-sparse-kmin", "5", 0, 256),
    ]),
    feature("moving of files by CONFIG SET", &[one_of("enable-protected-configs", "no", WHO).switch().at_start()]),
    feature("marking of sockets", &[integer("socket-mark-id", "0", 0, u32::MAX as i64).switch().at_start()]),
];

fn primary(value: &[u8]) -> Parsed<Vec<u8>> {
    let is_none = value.eq_ignore_ascii_case(b"no one");
    Ok(if is_none { Vec::new() } else { value.to_vec() })
}

fn slot_figures(value: &[u8]) -> Parsed<Vec<u8>> {
    parse_choices(&["no", "yes", "cpu", "net", "mem"], value).map(|chosen| text(chosen.join(" ")))
}

/// Bytes, or a percentage of `maxmemory`.
fn share(value: &[u8]) -> Parsed<Vec<u8>> {
    const NEITHER: &str = "argument must be a memory or percent value";
    let Some(percent) = value.strip_suffix(b"%") else {
        return Ok(text(parse_memory(value, 0..=LONG).or(Err(NEITHER))?));
    };
    match parse_integer::<u64>(percent, 0..=LONG).or(Err(NEITHER))? {
        0 => Ok(text(0)),
        1..=100 => Ok(value.to_vec()),
        _ => Err("percentage argument must be less or equal to 100".into()),
    }
}

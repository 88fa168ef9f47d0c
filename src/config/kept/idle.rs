//! The directives that have no effect here, each group with its reason.

use super::{
    Group, INT, Kept, LONG, Standing, ValueSyntax, bytes, flag, integer, kept, one_of, string,
};
use crate::config::values::{Parsed, parse_integer, text};

pub const fn because(text: &'static str, members: &'static [Kept]) -> Group {
    Group {
        standing: Standing::Idle,
        text,
        members,
    }
}

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    because("There is one pinned worker for each core that the process may use. See `shards`, and taskset.", &[
        integer("io-threads", "1", 1, 256),
        string("server-cpulist").or("server_cpulist").at_start(),
        string("bio-cpulist").or("bio_cpulist").at_start(),
        string("aof-rewrite-cpulist").or("aof_rewrite_cpulist").at_start(),
        string("bgsave-cpulist").or("bgsave_cpulist").at_start(),
        integer("lookahead", "16", 1, INT),
        integer("prefetch-batch-max-size", "16", 0, 128).hidden(),
        integer("max-new-connections-per-cycle", "10", 1, 1000),
    ]),
    because("Background work runs in short slices, whenever it is due.", &[
        kept("hz", "10", ValueSyntax::Other("COUNT", frequency)),
        flag("dynamic-hz", "yes"),
        flag("activerehashing", "yes"),
        integer("active-expire-effort", "1", 1, 10),
        integer("maxmemory-eviction-tenacity", "10", 0, 100),
    ]),
    because("A large value is always freed in the background.", &[
        flag("lazyfree-lazy-eviction", "no"),
        flag("lazyfree-lazy-expire", "no"),
        flag("lazyfree-lazy-server-del", "no"),
        flag("lazyfree-lazy-user-del", "no"),
    ]),
    because("There is no jemalloc and no fork. Memory is always compacted in the background.", &[
        flag("jemalloc-bg-thread", "yes"),
        flag("disable-thp", "yes").at_start(),
        flag("activedefrag", "no"),
        bytes("active-defrag-ignore-bytes", "104857600", 1),
        integer("active-defrag-threshold-lower", "10", 0, 1000),
        integer("active-defrag-threshold-upper", "100", 0, 1000),
        integer("active-defrag-cycle-min", "1", 1, 99),
        integer("active-defrag-cycle-max", "25", 1, 99),
        integer("active-defrag-max-scan-fields", "1000", 1, LONG),
    ]),
    because("Replication uses one connection, and never delays sending. The files of a full sync are temporary, and a replica frees its old data in the background.", &[
        flag("repl-disable-tcp-nodelay", "no"),
        flag("repl-rdb-channel", "yes").hidden(),
        flag("rdb-del-sync-files", "no"),
        flag("replica-lazy-flush", "no").or("slave-lazy-flush"),
    ]),
    because("Lists are never compressed.", &[integer("list-compress-depth", "0", 0, INT)]),
    because("A slice of an array is sparse whenever it has a hole.", &[
        integer("array-sparse-kmax", "10", 0, 256),
        integer("array-sparse-kmin", "5", 0, 256),
    ]),
    because("The AOF's base is always an RDB.", &[
        flag("aof-use-rdb-preamble", "yes"),
    ]),
    because("Snapshots are always flushed to the disk incrementally.", &[
        flag("rdb-save-incremental-fsync", "yes"),
        flag("aof-rewrite-incremental-fsync", "yes"),
    ]),
    because("Files and payloads are always checked in full. A read-only replica never goes on past a command that has failed.", &[
        one_of("sanitize-dump-payload", "no", &["no", "yes", "clients"]),
        one_of("propagation-error-behavior", "ignore", &["ignore", "panic", "panic-on-replicas"]),
    ]),
    because("A key that a command comes upon after its deadline is always treated as expired.", &[
        flag("lazyexpire-nested-arbitrary-keys", "yes").hidden(),
    ]),
    because("SORT orders by bytes.", &[string("locale-collate")]),
    because("The log has no logo, no advice on the kernel, and no dump of data after a crash.", &[
        flag("always-show-logo", "no").at_start(),
        string("ignore-warnings"),
        flag("crash-log-enabled", "yes"),
        flag("crash-memcheck-enabled", "yes"),
        flag("hide-user-data-from-log", "no"),
    ]),
    because("The process keeps the title that it starts with.", &[
        flag("set-proc-title", "yes").at_start(),
        kept("proc-title-template", "{title} {listen-addr} {server-mode}", ValueSyntax::Text),
    ]),
    because("INFO has no histograms of keys' memory.", &[flag("key-memory-histograms", "no")]),
    because("These exist for Redis's own tests.", &[
        flag("use-exit-on-panic", "no").hidden(),
        integer("watchdog-period", "0", 0, INT).hidden(),
        bytes("loading-process-events-interval-bytes", "524288", 1024).hidden(),
    ]),
    because("Redis no longer uses these.", &[
        flag("io-threads-do-reads", "no").hidden().at_start(),
        flag("gopher-enabled", "no").hidden().at_start(),
        flag("lua-replicate-commands", "yes").hidden().at_start(),
        integer("list-max-ziplist-entries", "512", 0, LONG).hidden().at_start(),
        bytes("list-max-ziplist-value", "64", 0).hidden().at_start(),
    ]),
];

fn frequency(value: &[u8]) -> Parsed<Vec<u8>> {
    parse_integer(value, 0..=INT).map(|hz: i64| text(hz.clamp(1, 500)))
}

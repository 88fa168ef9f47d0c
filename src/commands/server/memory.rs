//! MEMORY: what one key costs, and where the rest goes.

use std::sync::atomic::Ordering::Relaxed;

use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::{Command, Context, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::state::Footprint;
use crate::store::keyspace::{Database, Db, Exists};

pub const COMMANDS: &[Command] =
    &[
        Command::new("memory", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Reports on the use of memory."),
    ];

const SUBCOMMANDS: &[Command] = &[
    Command::read("memory|usage", -3, usage)
        .keys(&[KeySpec::at(2, KeyUse::RO)])
        .doc(
            "key [SAMPLES count]",
            "Returns the bytes of a key, its value and its place in the index. Sizes are kept up to date, so no sample is needed.",
        ),
    Command::new("memory|stats", 2, Handler::Server(stats)).tips(&[Tip::RandomOutput, Tip::ToAllShards, Tip::SpecialResponse]).doc("", "Breaks down the memory in use."),
    Command::new("memory|doctor", 2, Handler::Server(doctor)).tips(&[Tip::RandomOutput, Tip::ToAllShards, Tip::SpecialResponse]).doc("", "Names anything odd in the use of memory."),
    Command::new("memory|purge", 2, Handler::Session(purge)).tips(&[Tip::ToAllShards, Tip::AllSucceeded]).doc("", "Has unused pages given back to the system, in the background."),
    Command::new("memory|malloc-stats", 2, Handler::Session(malloc_stats)).tips(&[Tip::RandomOutput, Tip::ToAllShards, Tip::SpecialResponse]).doc("", "Returns the allocator's own figures, as JSON."),
    Command::help("memory|help"),
];

/// MEMORY DOCTOR passes over less than this, which an empty server's code and stacks may take.
const NOTABLE_BYTES: u64 = 64 << 20;

fn usage(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        if &*option != b"SAMPLES" || options.int()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    let key = args.key(2);
    db.check::<Exists>(key)?;
    let database = db.shard(key.address.shard()).database(db.index());
    match database.entry(key) {
        Some(entry) => reply.count(entry.memory_usage() + entry.metadata_bytes()),
        None => reply.null(),
    }
}

fn stats(context: &Context, db: &mut Db, _: Args, reply: Reply) -> Outcome {
    db.publish();
    let memory = context.server.footprint();
    let beside = beside_the_data(context, &memory);
    let sum = |index, figure: fn(&Database) -> usize| db.parts(index).map(figure).sum::<usize>();
    let filled = db.filled();
    let keys = db.keys_in_all();

    let mut out = reply.map(20 + beside.len() + filled.len());
    out.field("peak.allocated").int(memory.peak as i64);
    out.field("total.allocated").int(memory.used as i64);
    for (name, bytes) in beside {
        out.field(name).int(bytes as i64);
    }
    for index in filled {
        out.field(&format!("db.{}", index.index())).map(2);
        out.field("overhead.hashtable.main")
            .count(sum(index, Database::table_bytes));
        out.field("overhead.hashtable.expires")
            .count(sum(index, Database::wheel_bytes));
    }
    out.field("overhead.total").int(memory.overhead() as i64);
    out.field("keys.count").count(keys);
    out.field("keys.bytes-per-key")
        .count((memory.used as usize).checked_div(keys).unwrap_or(0));
    out.field("dataset.bytes").int(memory.dataset as i64);
    out.field("dataset.percentage")
        .double(memory.dataset_percent());
    out.field("peak.percentage")
        .double(memory.percent_of_peak());
    // As in INFO, all resident memory counts as the allocator's.
    out.field("allocator.allocated").int(memory.used as i64);
    for name in ["allocator.active", "allocator.resident"] {
        out.field(name).int(memory.resident as i64);
    }
    out.field("allocator.muzzy").int(0);
    let fragmentation = (memory.fragmentation(), memory.fragmentation_bytes());
    for (ratio_name, bytes_name, (ratio, bytes)) in [
        (
            "allocator-fragmentation.ratio",
            "allocator-fragmentation.bytes",
            fragmentation,
        ),
        ("allocator-rss.ratio", "allocator-rss.bytes", (1.0, 0)),
        ("rss-overhead.ratio", "rss-overhead.bytes", (1.0, 0)),
        ("fragmentation", "fragmentation.bytes", fragmentation),
    ] {
        out.field(ratio_name).double(ratio);
        out.field(bytes_name).int(bytes);
    }
    out.done()
}

/// The sizes in MEMORY STATS that are not those of keys.
fn beside_the_data(context: &Context, memory: &Footprint) -> Vec<(&'static str, u64)> {
    let server = context.server;
    let scripting = &server.scripting;
    let backlog = server.replication.state().history.memory();
    vec![
        (
            "startup.allocated",
            server.stats.process.startup_bytes.get(),
        ),
        ("replication.backlog", backlog as u64),
        ("replica.fullsync.buffer", 0),
        ("clients.slaves", memory.replicas),
        ("clients.normal", memory.normal_clients()),
        ("clients.normal.shared", 0),
        ("clients.normal.unshared", memory.normal_clients()),
        ("cluster.links", server.cluster_unsent_bytes()),
        ("aof.buffer", server.aof.unwritten_bytes()),
        ("lua.caches", scripting.stats.script_bytes.get()),
        ("functions.caches", scripting.stats.function_bytes.get()),
        (
            "script.VMs",
            scripting.script_vm_bytes() + scripting.function_vm_bytes(),
        ),
    ]
}

fn doctor(context: &Context, db: &mut Db, _: Args, reply: Reply) -> Outcome {
    db.publish();
    let eviction = &context.config.data.eviction;
    let ceiling = context.server.stats.process.memory_ceiling.get();
    reply.text(
        diagnose(
            &context.server.footprint(),
            eviction.maxmemory as u64,
            ceiling,
        )
        .as_bytes(),
    )
}

/// A limit of 0 is none.
fn diagnose(memory: &Footprint, maxmemory: u64, ceiling: u64) -> String {
    let is_notable = |bytes: u64| bytes > NOTABLE_BYTES.max(memory.used / 2);
    let unexplained = memory.resident.saturating_sub(memory.used + memory.clients);
    let findings = [
        (
            ceiling > 0 && maxmemory > ceiling,
            "maxmemory is more than the container or the machine has room for. Lower it.",
        ),
        (
            ceiling > 0 && memory.used > ceiling / 10 * 9,
            "The container or the machine is nearly full, so writes may soon be refused.",
        ),
        (
            is_notable(memory.clients),
            "Much input or output is waiting. See tot-mem in CLIENT LIST, and client-output-buffer-limit.",
        ),
        (
            is_notable(memory.unfreed),
            "Much of used_memory is deleted data, which is being freed in the background.",
        ),
        (
            is_notable(unexplained),
            "Far more is resident than the data needs. That is usual soon after deleting; try MEMORY PURGE.",
        ),
    ];
    let found = findings.iter().filter(|(applies, _)| *applies);
    let report: String = found.flat_map(|(_, finding)| [finding, "\n"]).collect();
    if report.is_empty() {
        return "No problem was found.\n".into();
    }
    report
}

fn purge(context: &Context, _: Args, reply: Reply) -> Outcome {
    context
        .server
        .stats
        .process
        .is_purge_wanted
        .store(true, Relaxed);
    reply.ok()
}

fn malloc_stats(_: &Context, _: Args, reply: Reply) -> Outcome {
    let figures = mimalloc::stats_json().ok_or(Error::new("ERR the allocator gave no figures"))?;
    reply.text(figures.as_c_str().to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: u64 = 1 << 30;
    const SOUND: Footprint = Footprint {
        used: GB,
        peak: GB,
        dataset: GB,
        unfreed: 0,
        clients: 0,
        replicas: 0,
        resident: GB,
    };

    #[test]
    fn the_doctor_names_only_the_problem_that_there_is() {
        let cases = [
            (diagnose(&SOUND, 2 * GB, 4 * GB), "No problem"),
            (diagnose(&SOUND, 2 * GB, 0), "No problem"),
            (diagnose(&SOUND, 8 * GB, 4 * GB), "Lower it"),
            (diagnose(&SOUND, 0, GB), "nearly full"),
            (
                diagnose(
                    &Footprint {
                        clients: GB,
                        resident: 2 * GB,
                        ..SOUND
                    },
                    0,
                    0,
                ),
                "CLIENT LIST",
            ),
            (
                diagnose(
                    &Footprint {
                        unfreed: GB,
                        ..SOUND
                    },
                    0,
                    0,
                ),
                "being freed",
            ),
            (
                diagnose(
                    &Footprint {
                        resident: 2 * GB,
                        ..SOUND
                    },
                    0,
                    0,
                ),
                "MEMORY PURGE",
            ),
        ];
        for (report, expected) in cases {
            assert!(
                report.contains(expected) && report.lines().count() == 1,
                "{report}"
            );
        }
    }
}

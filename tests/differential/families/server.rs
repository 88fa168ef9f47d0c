//! Commands on databases and on the server as a whole.

use support::Value;

use crate::differential::compare::Compare::{Reduced, Shape, Type, Unordered, UnorderedPairs};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "server",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("DBSIZE"),
    exact("(FLUSHDB|FLUSHDB|FLUSHALL) [SYNC|ASYNC|LATER]").rarely(),
    exact("SWAPDB <db> <db>").seldom(),
    compared(Shape, "TIME").rarely(),
    compared(Type, "INFO [{server|clients|memory|stats|everything|junk}]").rarely(),
    compared(Reduced(key_counts), "INFO KEYSPACE").seldom().intact(),
    exact("SHUTDOWN (junk|SAVE NOSAVE|ABORT NOW)").rarely().intact().refused(),

    compared(Type, "COMMAND (COUNT|HELP|LIST|DOCS get)").rarely(),
    compared(Reduced(signatures), "COMMAND INFO {GET|SET|MSET|MGET|DEL|RENAME|COPY|EXPIRE|INCR|LCS|GETEX
                                   |SCAN|PING|LPUSH|SPOP|ZADD|XADD|DBSIZE|'object|encoding'|nosuch}")
        .seldom().intact(),
    compared(Unordered, "COMMAND LIST FILTERBY PATTERN (mset*|INCRBY*|nosuch)").rarely().intact(),
    exact("COMMAND (GETKEYS|GETKEYSANDFLAGS) (GET <key>|SET <key> <word> [GET]|MSET {<key> <word>}
           |MSETEX #{<key> <word>}|DEL {<key>}|RENAME <key> <key>|LCS <key> <key>|OBJECT ENCODING <key>
           |PING|GET|NOSUCH <key>)").seldom().intact(),

    compared(UnorderedPairs, "CONFIG GET {requirepass|save|bind|databases|requirep?ss|nosuch}").seldom(),
    exact("CONFIG SET maxclients <100..200> ; CONFIG GET maxclients").rarely(),
    exact("CONFIG SET (maxclients (0|-1|junk)|protected-mode maybe|nosuch 1|databases 4
           |maxclients 100 maxclients 200|maxclients)").seldom().intact().refused(),
    exact("CONFIG SET requirepass secret ; AUTH [default] secret ; CONFIG GET requirepass ;
           CONFIG SET requirepass ''").rarely().unnested(),
    exact("CONFIG SET list-compress-depth <0..2> ; CONFIG GET list-compress-depth").rarely(),
    exact("(CONFIG REWRITE|DEBUG SLEEP 0)").rarely().intact().unnested().refused(),
    exact("CONFIG RESETSTAT").rarely(),
    exact("CLUSTER (BUMPEPOCH|FAILOVER|FLUSHSLOTS|HELP|INFO|LINKS|MYID|MYSHARDID|NODES|RESET|SAVECONFIG|SHARDS|SLOTS)")
        .seldom().intact().refused(),
    exact("CLUSTER (ADDSLOTS|COUNT-FAILURE-REPORTS|COUNTKEYSINSLOT|DELSLOTS|FORGET|KEYSLOT|REPLICAS|REPLICATE
           |SET-CONFIG-EPOCH|SLAVES) 1").seldom().intact().refused(),
    exact("CLUSTER (ADDSLOTSRANGE|DELSLOTSRANGE|GETKEYSINSLOT|MEET|MIGRATION|SETSLOT|SLOT-STATS|SYNCSLOTS) junk 1").seldom().intact().refused(),
    exact("TRIMSLOTS RANGES 1 0 1").seldom().intact().refused(),
    compared(Type, "MEMORY USAGE <key> [SAMPLES <index>]").seldom(),
    compared(Type, "MEMORY (STATS|DOCTOR|PURGE|MALLOC-STATS)").rarely(),
    compared(Type, "(MODULE LIST|LOLWUT [VERSION (1|junk)])").rarely(),
    exact("HOTKEYS START [COUNT 1] METRICS (0|junk|3 CPU|2 CPU|1 GPU|2 NET NET|1 CPU (COUNT (0|65)|DURATION 0
           |SAMPLE 0|SLOTS 1 1|COUNT|junk 1))").seldom().intact().refused(),
    exact("HOTKEYS START METRICS (1 CPU|2 NET junk) [COUNT 3] ; HOTKEYS (RESET|START) ; HOTKEYS STOP ; HOTKEYS STOP ;
           HOTKEYS RESET ; HOTKEYS GET").rarely().unnested(),
    compared(Type, "HOTKEYS HELP").rarely(),
    compared(Type, "SLOWLOG (GET [(1|-1|-2|junk)]|LEN|RESET|HELP)").rarely(),
    compared(Type, "LATENCY (DOCTOR|HELP|HISTOGRAM [get])").rarely(),
    exact("LATENCY (LATEST|RESET [command]|HISTORY command|GRAPH command)").rarely(),
    exact("CLIENT PAUSE (0|-1|junk) [WRITE|junk] ; CLIENT UNPAUSE").rarely().unnested(),
    // With an AOF, Redis counts its offset too.
    compared(Shape, "ROLE").rarely(),
    exact("WAIT (0 0|junk 0|0 -1|0 junk)").rarely().intact(),
    exact("(REPLICAOF|SLAVEOF) (NO ONE|127.0.0.1 junk|127.0.0.1 70000)").rarely().intact().unnested(),
    exact("FAILOVER [ABORT|TIMEOUT (0|10)|junk]").rarely().intact().unnested().refused(),
    exact("REPLCONF (capa eof|listening-port (1|junk)|junk 1|capa)").rarely().intact().unnested(),
    compared(Type, "LASTSAVE").rarely(),
    exact("WAITAOF (0 0 0|1 0 0|junk 0 0)").rarely().intact(),
    compared(Type, "(CONFIG|MEMORY|MODULE|SCRIPT|FUNCTION) HELP").rarely(),
];

/// The keys and deadlines that INFO counts in each database, without its estimates.
fn key_counts(reply: &Value) -> Value {
    let lines = reply.as_str().unwrap_or_default().lines();
    let counts = lines.flat_map(|line| line.split(',').take(2));
    Value::Array(counts.map(Value::bulk).collect())
}

/// Of each command in COMMAND INFO, what clients route by: its name, arity, key positions and tips.
fn signatures(reply: &Value) -> Value {
    let signature = |command: &Value| match command.as_items() {
        Some(
            [
                name,
                arity,
                _flags,
                first,
                last,
                step,
                _categories,
                tips,
                ..,
            ],
        ) => Value::Array(
            [name, arity, first, last, step, tips]
                .map(Value::clone)
                .to_vec(),
        ),
        _ => command.clone(),
    };
    let commands = reply.as_items().unwrap_or_default();
    Value::Array(commands.iter().map(signature).collect())
}

//! What users vary besides the command: sizes, depths, connections, which keys are asked for, and the
//! interface. None of these should be slower than the better peer.

use super::{FEW_STRINGS, GET, SET, pinned, workload};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Positive, Status};
use crate::sweep::draw;
use crate::workload::{Dataset, Duty, KeyChoice, SpeedCase, Workload};

const VALUE_BYTES: u32 = 64 << 20;
const LONG_KEYS: Dataset = Dataset::new("SET <long-key> <value>", 200_000);
const HASHES: Dataset = Dataset::new("HSET <key> <member> <value>", 20_000).members(10);
const SCORES: Dataset = Dataset::new("ZADD <key> <score> <member>", 20_000).members(10);
/// Each list is a lock. Of its ten connections nine are waiting, so nearly every push wakes one.
const HAND_OFFS: Workload = workload(
    Dataset::new("RPUSH <key> token", 5),
    &[
        ("BLPOP <key> 0", Array),
        ("RPUSH <same-key> token", Positive),
    ],
);
const CHECK_AND_SET: Workload = workload(
    FEW_STRINGS,
    &[
        ("WATCH <key>", Status),
        ("GET <same-key>", Bulk),
        ("MULTI", Status),
        ("SET <same-key> <value>", Status),
        ("EXEC", Any),
    ],
);

pub fn cases(seed: u64) -> Vec<SpeedCase> {
    let mut cases = Vec::new();
    let mut add = |name: String, workload, duty| {
        cases.push(SpeedCase {
            duty,
            ..pinned(name.leak(), workload, 1.0)
        })
    };
    let commands = [("get", GET), ("set", SET)];

    for (connections, pipelines) in [(1, &[16, 64, 512][..]), (50, &[512]), (5000, &[1, 16, 64])] {
        for (&pipeline, (name, base)) in pipelines
            .iter()
            .flat_map(|depth| commands.map(|command| (depth, command)))
        {
            let workload = base.connections(connections).pipeline(pipeline);
            add(
                format!("vary-{name}-c{connections}-p{pipeline}"),
                workload,
                Duty::None,
            );
        }
    }
    for (name, base) in commands {
        for (choice, keys) in [("zipf", KeyChoice::Zipf), ("hot", KeyChoice::Hot)] {
            add(
                format!("vary-{name}-{choice}"),
                Workload {
                    keys,
                    ..base.pipeline(64)
                },
                Duty::None,
            );
        }
    }
    let misses = workload(GET.dataset, &[("GET no:<key>", Any)]);
    add("vary-get-misses".into(), misses.pipeline(64), Duty::None);
    for (name, operation) in [
        ("get", &[("GET <long-key>", Bulk)]),
        ("set", &[("SET <long-key> <value>", Status)]),
    ] {
        add(
            format!("vary-{name}-long-keys"),
            workload(LONG_KEYS, operation).pipeline(64),
            Duty::None,
        );
    }

    let mut random = fastrand::Rng::with_seed(seed);
    for (label, sizes) in [
        ("8b", 8..=16),
        ("300b", 100..=1000),
        ("3kb", 1000..=10_000),
        ("30kb", 10_000..=100_000),
        ("300kb", 100_000..=500_000),
        ("1mb", 1 << 20..=1 << 20),
    ] {
        let size = draw(&mut random, &sizes);
        let dataset = Dataset::new(SET.dataset.fill, FEW_STRINGS.keys.min(VALUE_BYTES / size))
            .value_size(size as usize);
        for (name, base) in commands {
            let workload = Workload { dataset, ..base };
            add(format!("vary-{name}-{label}-p1"), workload, Duty::None);
            add(
                format!("vary-{name}-{label}-deep"),
                workload.pipeline(64).slow(),
                Duty::None,
            );
        }
    }

    for (name, base) in commands {
        add(format!("via-unix-{name}-p1"), base, Duty::Unix);
        add(
            format!("via-unix-{name}-p16"),
            base.pipeline(16),
            Duty::Unix,
        );
    }
    for (name, workload) in [
        ("get", GET),
        ("hgetall", workload(HASHES, &[("HGETALL <key>", Array)])),
        (
            "zrange",
            workload(SCORES, &[("ZRANGE <key> 0 -1 WITHSCORES", Array)]),
        ),
    ] {
        add(
            format!("via-resp3-{name}"),
            workload.pipeline(64),
            Duty::Resp3,
        );
    }
    add("via-tls-get-p1".into(), GET, Duty::Encrypt);
    add("via-tls-set-p64".into(), SET.pipeline(64), Duty::Encrypt);
    add("via-watch-p1".into(), CHECK_AND_SET, Duty::None);
    add(
        "via-watch-p16".into(),
        CHECK_AND_SET.pipeline(16),
        Duty::None,
    );
    let script = workload(
        FEW_STRINGS,
        &[("EVALSHA <rate-limit> 1 rate:<key>", Integer)],
    );
    add("via-script-p1".into(), script, Duty::None);
    add("via-hand-offs".into(), HAND_OFFS, Duty::None);
    cases
}

//! The workloads, as pipelines that are ready to send.

use std::sync::Arc;

use fastrand::Rng;
use shardine::lua::Sha;
use support::encode_command;

pub const KEYS: usize = 100_000;
pub const PIPELINE: usize = 64;
const PIPELINES: usize = 2048;
pub const RELEASE: &str =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call('DEL', KEYS[1])";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    Uniform,
    Zipf,
    Hot,
}

/// In a command, `#` stands for a key that exists, `%` for a number, and `$` for the digest of [`RELEASE`].
/// Commands are separated by semicolons.
#[derive(Clone)]
pub struct Work {
    pub name: String,
    usual: &'static str,
    /// Another operation, and the percentage of operations that are that.
    other: (&'static str, usize),
    keys: Keys,
    pub directive: Option<(&'static str, &'static str)>,
    /// A command in which one more client stays blocked.
    pub idler: Option<&'static str>,
    pub has_replica: bool,
    pub disk_bytes_per_second: f64,
}

pub fn key(number: usize) -> String {
    format!("key:{number:012}")
}

pub fn encode(out: &mut Vec<u8>, command: &str) {
    encode_command(out, &command.split_whitespace().collect::<Vec<_>>());
}

pub fn all() -> Vec<Work> {
    const SET: &str = "SET # 01234567890123456789012345678901";
    let pure = |name: &str, usual| Work {
        name: name.into(),
        usual,
        other: ("", 0),
        keys: Keys::Uniform,
        directive: None,
        idler: None,
        has_replica: false,
        disk_bytes_per_second: f64::INFINITY,
    };
    let get = |name: &str| pure(name, "GET #");
    let mut all = vec![
        get("GET"),
        pure("SET", SET),
        Work {
            directive: Some(("appendonly", "yes")),
            ..pure("SET with the AOF, on a disk with no limit", SET)
        },
        Work {
            directive: Some(("appendonly", "yes")),
            disk_bytes_per_second: 2e9,
            ..pure("SET with the AOF, on a disk of 2 GB/s", SET)
        },
        Work {
            keys: Keys::Zipf,
            ..get("GET of Zipf keys")
        },
        Work {
            keys: Keys::Hot,
            ..get("GET of one hot key")
        },
    ];
    for percent in [1, 10] {
        let mix = |name, other| Work {
            other: (other, percent),
            ..get(&format!("GET and {percent}% {name}"))
        };
        all.extend([
            Work {
                idler: Some("BRPOP a b c d 0"),
                ..mix("SET, beside an idle BRPOP", SET)
            },
            Work {
                directive: Some(("notify-keyspace-events", "KEA")),
                ..mix("SET, with keyspace events", SET)
            },
            Work {
                has_replica: true,
                ..mix("SET, with a replica", SET)
            },
            mix("lock release scripts", "EVALSHA $ 1 # token"),
            mix("SCAN", "SCAN %"),
            mix("one-key transactions", "MULTI; GET #; EXEC"),
            mix("two-key transactions", "MULTI; GET #; GET #; EXEC"),
        ]);
    }
    all
}

impl Work {
    pub fn pipelines(&self) -> Arc<[Vec<u8>]> {
        let mut rng = Rng::with_seed(1);
        let digest = String::from_utf8_lossy(&Sha::of(RELEASE.as_bytes()).0).into_owned();
        let pipeline = |_| {
            let mut out = Vec::new();
            for _ in 0..PIPELINE {
                let operation = if rng.usize(..100) < self.other.1 {
                    self.other.0
                } else {
                    self.usual
                };
                for command in operation.split(';') {
                    let number = match self.keys {
                        Keys::Uniform => rng.usize(..KEYS),
                        Keys::Zipf => (KEYS as f64).powf(rng.f64()) as usize - 1,
                        Keys::Hot => 0,
                    };
                    let command = command.replace('#', &key(number)).replace('$', &digest);
                    encode(&mut out, &command.replace('%', &number.to_string()));
                }
            }
            out
        };
        (0..PIPELINES).map(pipeline).collect()
    }
}

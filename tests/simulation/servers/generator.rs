//! Random commands, on few enough keys that connections collide. The model must know each of them.

use fastrand::Rng;

pub type Command = Vec<String>;

/// The furthest deadline, in milliseconds.
pub const LONGEST_LIFE: u64 = 100_000;

pub const DATABASES: [usize; 2] = [0, 15];

/// Runs the commands that its arguments are, on keys that it has not declared.
const SCRIPT: &str = "
    local replies = {}
    for at, line in ipairs(ARGV) do
        local words = {}
        for word in string.gmatch(line, '%S+') do words[#words + 1] = word end
        replies[at] = redis.pcall(unpack(words))
    end
    return replies";

/// A script whose keys are all declared, and which runs the same commands as [`SCRIPT`] would with its arguments.
fn proven_script(rng: &mut Rng, keys: usize) -> Command {
    let mut calls = Vec::new();
    let mut declared = Vec::new();
    let mut lines = Vec::new();
    for _ in 0..rng.usize(..4) {
        let (name, subject, rest) = match rng.usize(..5) {
            0 => ("RPUSH", format!("list:{}", rng.usize(..4)), "element"),
            1 => ("LPOP", format!("list:{}", rng.usize(..4)), ""),
            2 => ("PUBLISH", format!("channel:{}", rng.usize(..2)), "news"),
            3 => ("INCR", format!("key:{}", rng.usize(..keys)), ""),
            _ => ("GET", format!("key:{}", rng.usize(..keys)), ""),
        };
        lines.push(format!("{name} {subject} {rest}").trim_end().to_owned());
        let rest = rest.split_terminator(' ').map(|word| format!(", '{word}'"));
        calls.push(format!(
            "redis.pcall('{name}', KEYS[{}]{})",
            calls.len() + 1,
            rest.collect::<String>()
        ));
        declared.push(subject);
    }
    let start = [
        "EVAL".into(),
        format!("return {{{}}}", calls.join(", ")),
        declared.len().to_string(),
    ];
    start.into_iter().chain(declared).chain(lines).collect()
}

/// One command, a script or a whole transaction.
pub fn commands(rng: &mut Rng, keys: usize) -> Vec<Command> {
    let one = |rng: &mut Rng| match rng.usize(..8) {
        7 => on_tags(rng, keys),
        0 | 1 => on_lists_or_channels(rng),
        2 | 3 => on_hashes(rng),
        _ => on_strings(rng, keys),
    };
    let lines = match rng.usize(..30) {
        27..30 => return vec![proven_script(rng, keys)],
        24 => {
            let lines = (0..rng.usize(..5))
                .map(|_| one(rng))
                .filter(|line| !line.starts_with("SELECT") && !line.starts_with("HGETALL"));
            return vec![
                ["EVAL", SCRIPT, "0"]
                    .map(String::from)
                    .into_iter()
                    .chain(lines)
                    .collect(),
            ];
        }
        25 if rng.usize(..10) == 0 => vec![format!(
            "FLUSHDB {}",
            rng.choice(["SYNC", "ASYNC"]).unwrap()
        )],
        26 if rng.usize(..3) == 0 => vec![format!("WAIT {} {}", rng.usize(1..=2), rng.u32(1..20))],
        0 | 1 => vec![format!("WATCH key:{}", rng.usize(..keys))],
        2 => vec![format!(
            "{} channel:{}",
            rng.choice(["SUBSCRIBE", "UNSUBSCRIBE"]).unwrap(),
            rng.usize(..2)
        )],
        3 => vec!["DBSIZE".to_owned()],
        7 => {
            let key = rng.usize(..keys);
            vec![
                format!("SET key:{key} ageing PX {}", life(rng)),
                format!("CACHE.STALE key:{key} {}", life(rng)),
            ]
        }
        4..7 => {
            let queued = (0..rng.usize(..5)).map(|_| one(rng));
            ["MULTI".to_owned()]
                .into_iter()
                .chain(queued)
                .chain(["EXEC".to_owned()])
                .collect()
        }
        _ => vec![one(rng)],
    };
    lines
        .iter()
        .map(|line| line.split(' ').map(str::to_owned).collect())
        .collect()
}

fn on_lists_or_channels(rng: &mut Rng) -> String {
    let [first, second] = [(); 2].map(|()| format!("list:{}", rng.usize(..4)));
    let element = rng.u32(..);
    let timeout = rng
        .choice([
            "0.001953125",
            "0.001953125",
            "0.015625",
            "0.015625",
            "0.125",
            "2",
        ])
        .unwrap();
    match rng.usize(..9) {
        0 => format!("RPUSH {first} {element}"),
        1 => format!("RPUSH {first} {element} {element}+"),
        2 | 3 => format!("LPOP {first}"),
        4 => format!("BLPOP {first} {timeout}"),
        5 => format!("BLPOP {first} {second} {timeout}"),
        6 => format!("BLMOVE {first} {second} LEFT RIGHT {timeout}"),
        _ => format!("PUBLISH channel:{} {element}", rng.usize(..2)),
    }
}

fn on_tags(rng: &mut Rng, keys: usize) -> String {
    let [first, second] = [(); 2].map(|()| format!("tag{}", rng.usize(..3)));
    let string = format!("key:{}", rng.usize(..keys));
    let key = match rng.usize(..4) {
        0 => format!("list:{}", rng.usize(..4)),
        1 => format!("hash:{}", rng.usize(..3)),
        _ => string.clone(),
    };
    match rng.usize(..16) {
        0..5 => format!("CACHE.TAG {key} {first}"),
        5..8 => format!("CACHE.TAG {key} {first} {second}"),
        8 => format!("CACHE.TAGS {key}"),
        9..12 => format!("CACHE.STALE {string} {}", life(rng)),
        12 => format!("CACHE.INVALIDATE TAG {first}"),
        13 => format!("CACHE.INVALIDATE TAG {first} {second}"),
        _ => format!(
            "CACHE.INVALIDATE PREFIX {}",
            &key[..rng.usize(4..=key.len())]
        ),
    }
}

fn life(rng: &mut Rng) -> u64 {
    let longest = rng.choice([3, 50, LONGEST_LIFE]).unwrap();
    rng.u64(1..=longest)
}

fn on_hashes(rng: &mut Rng) -> String {
    let key = format!("hash:{}", rng.usize(..3));
    let life = life(rng);
    let value = match rng.usize(..30) {
        // Too long for the packed form.
        0 => rng.alphabetic().to_string().repeat(100),
        _ => rng.u32(..).to_string(),
    };
    let first = rng.usize(..4);
    let count = rng.usize(1..=3);
    let names: Vec<_> = (first..first + count).map(|at| format!("f{at}")).collect();
    let field = &names[0];
    let fields = names.join(" ");
    let pairs = names.join(&format!(" {value} ")) + " " + &value;

    match rng.usize(..16) {
        0 | 1 => format!("HSET {key} {pairs}"),
        2..5 => format!("HSETEX {key} PX {life} FIELDS {count} {pairs}"),
        5 => format!("HSETEX {key} KEEPTTL FIELDS {count} {pairs}"),
        6 => format!("HINCRBY {key} {field} 1"),
        7 => format!("HPEXPIRE {key} {life} FIELDS {count} {fields}"),
        8 => format!("HGETEX {key} PX {life} FIELDS {count} {fields}"),
        9 | 10 => format!("HPERSIST {key} FIELDS {count} {fields}"),
        11 => format!("HPTTL {key} FIELDS {count} {fields}"),
        12 => format!("HDEL {key} {fields}"),
        13 => format!("HGET {key} {field}"),
        14 => format!("HLEN {key}"),
        _ => format!("HGETALL {key}"),
    }
}

fn on_strings(rng: &mut Rng, keys: usize) -> String {
    let mut names = rng.fork();
    let mut key = || format!("key:{}", names.usize(..keys));
    let life = life(rng);
    let value = match rng.usize(..400) {
        // Long enough for a snapshot to share it, rather than copy it.
        0 => rng.alphabetic().to_string().repeat(33_000),
        1..50 => rng.alphabetic().to_string().repeat(rng.usize(1..600)),
        _ => rng.u32(..).to_string(),
    };
    let several = 0..if value.len() > 1000 {
        1
    } else {
        rng.usize(1..8)
    };

    match rng.usize(..20) {
        0 | 1 => format!("SET {} {value}", key()),
        2 | 3 => format!("SET {} {value} PX {life}", key()),
        4 | 5 => format!("GET {}", key()),
        6 => format!("APPEND {} x{value}", key()),
        7 => format!("INCR {}", key()),
        8 => format!("PEXPIRE {} {life}", key()),
        9 => format!("PERSIST {}", key()),
        10 => format!("PTTL {}", key()),
        11 | 12 => several.fold("MSET".to_owned(), |line, index| {
            format!("{line} {} {value}.{index}", key())
        }),
        13..=16 => {
            let name = rng.choice(["MGET", "MGET", "DEL", "EXISTS"]).unwrap();
            several.fold(name.to_owned(), |line, _| format!("{line} {}", key()))
        }
        17 | 18 => format!("RENAME {} {}", key(), key()),
        _ => format!("SELECT {}", DATABASES[usize::from(rng.usize(..4) == 0)]),
    }
}

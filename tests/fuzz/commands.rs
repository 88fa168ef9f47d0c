//! Commands with arbitrary arguments. An input is lines as typed into redis-cli, for one client; an
//! empty line lets a second pass, and changes to the other of two clients. Its length chooses the number of
//! shards, and whether there is an AOF.

use fastrand::Rng;
use shardine::catalog::{CommandSpec, Flags};
use shardine::resp::{quote_word, split_words};
use support::{Value, encode_command};

use crate::differential::families;
use crate::differential::generator::Generator;
use crate::fuzz::aof::disk_with_empty_aof;
use crate::fuzz::harness::{EDGES, Target};
use crate::fuzz::rig::{Rig, ask};

/// These would dial, sleep, stop the process, touch the disk or run code that need not end. A line is
/// left out wherever it has one, since a script runs its arguments.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "migrate", "replicaof", "slaveof", "failover", "psync", "sync", "cluster", "debug", "shutdown", "save",
    "bgsave", "bgrewriteaof", "rewrite", "load", "evalsha", "evalsha_ro", "fcall", "fcall_ro",
];
/// CONFIG SET may change the directives that have one of these in their names.
const SETTABLE: &[&str] = &[
    "-max-listpack-",
    "-max-intset-",
    "array-",
    "stream-",
    "hll-",
    "notify-",
    "-policy",
];
/// Every script is this one.
const RELAY: &[u8] = b"return redis.call(unpack(ARGV))";

/// Each makes the key `k`.
const FILLERS: &[(&str, &str)] = &[
    ("string", "SET k 10"),
    ("list", "RPUSH k a b 1 2"),
    ("hash", "HSET k a 1 b 2\nHPEXPIRE k 1500 FIELDS 1 a"),
    ("set", "SADD k a b 1"),
    ("sorted", "ZADD k 1 a 2 b"),
    ("array", "ARINSERT k a 1 2.5\nARSET k 9000 b"),
    ("geo", "GEOADD k 1 1 a 2 2 b"),
    ("hyperloglog", "PFADD k a b"),
    ("bf", "BF.ADD k a"),
    ("cf", "CF.ADD k a"),
    ("cms", "CMS.INITBYDIM k 4 2"),
    ("tdigest", "TDIGEST.CREATE k\nTDIGEST.ADD k 1 2"),
    ("topk", "TOPK.RESERVE k 2"),
    (
        "stream",
        "XADD k 1 a 1\nXADD k 2 b 2\nXGROUP CREATE k a 0\nXREADGROUP GROUP a a STREAMS k >",
    ),
];

#[test]
fn commands() {
    let target = Target {
        name: "commands",
        seeds,
        check,
        megabytes: 128,
        mutations: 300,
    };
    target.run();
}

fn check(input: &[u8]) {
    let mut rig = Rig::new(1 + input.len() % 3);
    let disk = input.len().is_multiple_of(2).then(disk_with_empty_aof);
    disk.iter().for_each(|disk| rig.load(disk).unwrap());
    let mut sessions = [rig.connect(), rig.connect()];
    let mut is_reconfigured = false;
    for line in input.split(|&byte| byte == b'\n') {
        let mut request = Vec::new();
        if line.is_empty() {
            rig.pass_time(1000);
            sessions.reverse();
        } else if let Some(words) = split_words(line).and_then(tamed) {
            is_reconfigured |= has(&words, "acl") || has(&words, "pause");
            encode_command(&mut request, &words);
        }
        rig.send(&mut sessions[0], &request);
    }
    for session in sessions {
        rig.disconnect(session);
    }
    disk.iter().for_each(|disk| Rig::new(1).load(disk).unwrap());
    if !is_reconfigured {
        assert_keys_can_be_restored(&mut rig);
    }
}

fn has(words: &[Vec<u8>], wanted: &str) -> bool {
    (words.iter()).any(|word| word.eq_ignore_ascii_case(wanted.as_bytes()))
}

fn tamed(mut words: Vec<Vec<u8>>) -> Option<Vec<Vec<u8>>> {
    let lowercase = |word: &Vec<u8>| String::from_utf8_lossy(word).to_ascii_lowercase();
    let is_settable = |word| SETTABLE.iter().any(|part| lowercase(word).contains(part));
    // A sample that repeats members may rightly take 512 MB.
    let is_large_count = |word| matches!(lowercase(word).parse::<i64>(), Ok(-100_000_000..-1000));
    let is_sample = ["srandmember", "hrandfield", "zrandmember"]
        .iter()
        .any(|name| has(&words, name));
    if LEFT_OUT.iter().any(|name| has(&words, name))
        || (has(&words, "config")
            && has(&words, "set")
            && !words.iter().skip(2).step_by(2).all(is_settable))
        || (is_sample && words.iter().any(is_large_count))
    {
        return None;
    }
    if let [name, source, ..] = &mut words[..]
        && lowercase(name).starts_with("eval")
    {
        *source = RELAY.into();
    }
    Some(words)
}

/// Whatever commands have made, a snapshot of it must load.
fn assert_keys_can_be_restored(rig: &mut Rig) {
    let session = &mut rig.connect();
    let keys = rig.ask(session, &[b"KEYS", b"*"]);
    for key in keys.as_items().unwrap().iter().filter_map(Value::as_bytes) {
        let dumped = rig.ask(session, &[b"DUMP", key]);
        if let Some(payload) = dumped.as_bytes() {
            let restored = crate::fuzz::rdb::restore(payload);
            assert!(
                restored.is_ok(),
                "{}: {:?}",
                key.escape_ascii(),
                restored.err()
            );
        }
    }
}

pub fn line(words: &[impl AsRef<[u8]>]) -> String {
    let words: Vec<_> = words.iter().map(|word| quote_word(word.as_ref())).collect();
    words.join(" ") + "\n"
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![hyperloglog_as_string()];
    for family in families::ALL {
        let mut generator = Generator::new(family.templates.iter().copied(), 1);
        for _ in 0..family.templates.len().div_ceil(3) {
            let commands = (0..12).flat_map(|_| generator.step().commands);
            let lines = commands.map(|command| line(&command.args));
            seeds.push(lines.filter(|line| line.len() < 400).collect());
        }
    }
    let rng = &mut Rng::with_seed(1);
    for command in shardine::commands::install().all() {
        let filler = FILLERS
            .iter()
            .find(|(group, _)| command.group.starts_with(group));
        let (_, filler) = filler.or(rng.choice(FILLERS)).unwrap();
        let tries = if command.flags.contains(Flags::WRITE) {
            8
        } else {
            4
        };
        let lines: String = (0..tries).map(|_| by_syntax(command, rng)).collect();
        seeds.push(format!("{filler}\n{lines}\n"));
    }
    seeds.into_iter().map(String::into_bytes).collect()
}

/// Takes some of the options in the command's syntax, with small or extreme values.
fn by_syntax(command: &CommandSpec, rng: &mut Rng) -> String {
    let mut words: Vec<_> = command.name.split('|').collect();
    let is_mark = |letter| "[]<>|".contains(letter);
    // For each open bracket, whether its words are being taken.
    let mut taking = vec![true];
    for token in command
        .syntax
        .split_inclusive(|letter| letter == ' ' || is_mark(letter))
    {
        let word = token.trim_end_matches(is_mark).trim();
        match word {
            _ if taking.contains(&false) => {}
            "" | "..." => {}
            _ if !word.contains(char::is_lowercase) => words.push(word),
            "key" | "source" | "destination" => words.push("k"),
            "group" | "consumer" | "member" | "field" | "element" => words.push("a"),
            _ if word.starts_with("num") || rng.bool() => words.push("1"),
            _ => words.push(rng.choice(EDGES).unwrap()),
        }
        match token.chars().last() {
            Some('[' | '<') => taking.push(rng.bool()),
            Some('|') if taking.len() > 1 => *taking.last_mut().unwrap() ^= true,
            Some(']' | '>') if taking.len() > 1 => _ = taking.pop(),
            _ => {}
        }
    }
    line(&words)
}

/// A client may store any bytes, and have them read as this packed form.
fn hyperloglog_as_string() -> String {
    ask(&[b"PFADD", b"k", b"a", b"b", b"c"]);
    let packed = ask(&[b"GET", b"k"]);
    line(&[b"SET", &b"k"[..], packed.as_bytes().unwrap()]) + "PFADD k d\nPFCOUNT k\nPFMERGE j k"
}

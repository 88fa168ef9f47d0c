//! What a Sentinel is sent: replies, hellos and commands. Nothing carries out what it asks for, and
//! whatever state it comes to must survive its file.

use shardine::config::Config;
use shardine::config::sentinel::{SentinelState, Words};
use shardine::resp::{encode_request, split_words};
use shardine::state::sentinel::{
    HELLO_CHANNEL, Input, LinkId, Malformed, ProcessInfo, Sentinel, SentinelOutput, Value,
};

use crate::fuzz::config::{SENTINEL, assert_state_is_kept, read_sentinel};
use crate::fuzz::harness::{Folder, Target, pieces};

const PRIMARY_INFO: &str =
    "run_id:one\r\nrole:master\r\nslave0:ip=127.0.0.1,port=4,state=online\r\n";
const REPLICA_INFO: &str = "run_id:two\r\nrole:slave\r\nmaster_host:127.0.0.1\r\nmaster_port:1\r\n\
    master_link_status:up\r\nmaster_link_down_since_seconds:1\r\nslave_priority:9\r\nslave_repl_offset:7\r\n";

struct Bench {
    sentinel: Sentinel,
    config: Config,
    _folder: Folder,
    now: u64,
    /// Those that await replies.
    requests: Vec<(LinkId, Words)>,
    saved: Option<Box<SentinelState>>,
}

impl Bench {
    fn new() -> Self {
        let folder = Folder::new();
        let config = read_sentinel(&folder.file("sentinel.conf", SENTINEL.as_bytes())).unwrap();
        let surroundings = ProcessInfo {
            port: 9,
            password: Vec::new(),
            log_level: Vec::new(),
            is_log_level: |_| true,
            is_executable: |_| false,
            seed: 1,
        };
        let mut bench = Self {
            sentinel: Sentinel::new(config.sentinel.clone().unwrap(), surroundings, 0),
            config,
            _folder: folder,
            now: 0,
            requests: Vec::new(),
            saved: None,
        };
        bench.wait();
        bench
    }

    fn give(&mut self, input: Input) {
        self.sentinel.handle(self.now, input);
    }

    fn wait(&mut self) {
        self.now += 400;
        for output in self.sentinel.advance(self.now) {
            match output {
                SentinelOutput::Connect(link, _) => {
                    self.give(Input::Connected(link, [127, 0, 0, 1].into()))
                }
                SentinelOutput::Send(link, words) => self.requests.push((link, words)),
                SentinelOutput::Resolve(name) => {
                    self.give(Input::Resolved(name, vec![[127, 0, 0, 2].into()]))
                }
                SentinelOutput::Persist(state) => {
                    self.saved = Some(state);
                    self.give(Input::Persisted(true));
                }
                _ => {}
            }
        }
    }

    fn finish(mut self) {
        (0..5).for_each(|_| self.wait());
        if let Some(state) = &self.saved {
            assert_state_is_kept(&self.config, state);
        }
    }
}

fn hello() -> String {
    format!("127.0.0.1,5,{},3,m,127.0.0.1,2,2", "c".repeat(40))
}

#[test]
fn sentinel_replies() {
    let target = Target {
        name: "sentinel_replies",
        seeds: reply_seeds,
        check: check_replies,
        megabytes: 16,
        mutations: 200,
    };
    target.run();
}

fn reply_seeds() -> Vec<Vec<u8>> {
    let bulk = |text: &str| format!("${}\r\n{text}\r\n", text.len());
    let vote = format!("*3\r\n:1\r\n{}:1\r\n", bulk(&"a".repeat(40)));
    let message = encode_request([b"message", HELLO_CHANNEL, hello().as_bytes()].into_iter());
    let message = String::from_utf8(message).unwrap();
    let replies = [
        bulk(PRIMARY_INFO),
        bulk(REPLICA_INFO),
        vote,
        message,
        "-LOADING\r\n+OK\r\n$-1\r\n".into(),
    ];
    let alone = replies.iter().map(|reply| reply.repeat(4));
    alone
        .chain([replies.concat().repeat(3)])
        .map(String::into_bytes)
        .collect()
}

fn take_all<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Value>, Option<Malformed>) {
    let mut values = Vec::new();
    let mut buffer = Vec::new();
    for piece in pieces {
        buffer.extend_from_slice(piece);
        let mut rest = &buffer[..];
        while let Some(taken) = Value::take(&mut rest).transpose() {
            match taken {
                Ok(value) => values.push(value),
                Err(malformed) => return (values, Some(malformed)),
            }
        }
        buffer = rest.to_vec();
    }
    (values, None)
}

/// Each reply answers all that has been asked since the last, but a string leaves PING its usual answer.
fn check_replies(input: &[u8]) {
    let whole = take_all([input]);
    assert_eq!(take_all(pieces(input)), whole);
    let mut bench = Bench::new();
    for value in whole.0.into_iter().take(100) {
        bench.wait();
        for (link, words) in std::mem::take(&mut bench.requests) {
            let reply = match (&words[0][..], &value) {
                (b"PING", Value::Bulk(_)) => Value::Status("PONG".into()),
                _ => value.clone(),
            };
            bench.give(Input::Received(link, reply));
            if words[0] == b"SUBSCRIBE" {
                bench.requests.push((link, words));
            }
        }
    }
    bench.finish();
}

/// An input is lines, each a SENTINEL command or else a hello.
#[test]
fn sentinel_hellos() {
    let target = Target {
        name: "sentinel_hellos",
        seeds: hello_seeds,
        check: check_hellos,
        megabytes: 16,
        mutations: 200,
    };
    target.run();
}

fn hello_seeds() -> Vec<Vec<u8>> {
    let commands = [
        &format!("is-master-down-by-addr 127.0.0.1 1 7 {}", "b".repeat(40)),
        "set m quorum 2 failover-timeout 10 parallel-syncs 1 auth-pass x rename-command info i",
        "config set resolve-hostnames yes announce-hostnames yes announce-port 7",
        "monitor n 127.0.0.1 6 1",
        "failover m",
        "reset *",
        "remove m",
        "master m",
        "debug ping-period 100",
    ];
    let seed = |command| {
        format!(
            "sentinel {command}\n{}\n{}",
            hello(),
            hello().replace(",5,", ",6,")
        )
    };
    commands.map(seed).map(String::into_bytes).into()
}

fn check_hellos(input: &[u8]) {
    let mut bench = Bench::new();
    for line in input.split(|&byte| byte == b'\n').take(100) {
        let command = split_words(line).filter(|words| words.len() > 1 && words[0] == b"sentinel");
        let published = || vec![b"publish".into(), HELLO_CHANNEL.into(), line.into()];
        bench.give(Input::Command(0, command.unwrap_or_else(published)));
        bench.wait();
    }
    bench.finish();
}

//! Replays a module's recording. If `SHARDINE_MODULES` names a folder that has the module, it also compares newly
//! generated commands with the module itself, and with `SHARDINE_RECORD` it replaces the recording by the first of them.
//!
//! A recording is a gzipped stream of RESP: each request, and then the reply to it.

use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use fastrand::Rng;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use support::{Client, Launch, Peer, Server, Value, encode_command};

pub type Command = Vec<Vec<u8>>;

/// From the module's reply to a command, gives a command that must come next because the keys may now differ.
pub type FollowUp = fn(&Command, &Value) -> Option<Command>;

const RECORDED: usize = 6000;
/// Each run of this many commands begins with no keys, and in the other protocol.
const RUN: usize = 300;
const MOST_SHOWN: usize = 15;

pub struct Subject {
    /// The name of its recording.
    pub name: &'static str,
    /// The module's file, such as `redisbloom.so`.
    pub module: &'static str,
    pub generate: fn(&mut Rng) -> Command,
    /// Whether shardine's reply to a command is as good as the module's, which comes last.
    pub agrees: fn(&Command, &Value, &Value) -> bool,
}

pub fn command(line: &str) -> Command {
    line.split_whitespace().map(Vec::from).collect()
}

impl Subject {
    pub fn check(&self) {
        self.check_with(|_, _| None);
    }

    pub fn check_with(&self, follow_up: FollowUp) {
        if let Some(folder) = env::var_os("SHARDINE_MODULES") {
            self.compare_with(&Path::new(&folder).join(self.module), follow_up);
        }
        let file = fs::File::open(self.path()).unwrap();
        assert_eq!(self.replay(GzDecoder::new(file)), RECORDED);
    }

    fn path(&self) -> PathBuf {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/modules/recordings");
        folder.join(format!("{}.resp.gz", self.name))
    }

    fn compare_with(&self, module: &Path, follow_up: FollowUp) {
        let number = |name, default| env::var(name).map_or(default, |it| it.parse().expect(name));
        let launch = Launch::new(Peer::Redis.locate().unwrap());
        let redis = (launch
            .args(&["--loadmodule", module.to_str().unwrap()])
            .start())
        .unwrap();
        let first = number("SHARDINE_MODULE_SEED", 0);
        let batches = number("SHARDINE_MODULE_COMMANDS", RECORDED).div_ceil(RECORDED);
        for seed in first..first + batches {
            let bytes = self.record(&redis, &mut Rng::with_seed(seed as u64), follow_up);
            if seed == first && env::var_os("SHARDINE_RECORD").is_some() {
                fs::create_dir_all(self.path().parent().unwrap()).unwrap();
                let file = fs::File::create(self.path()).unwrap();
                GzEncoder::new(file, Compression::best())
                    .write_all(&bytes)
                    .unwrap();
            }
            println!("SHARDINE_MODULE_SEED={seed}");
            assert_eq!(self.replay(&bytes[..]), RECORDED);
        }
    }

    fn record(&self, redis: &Server, rng: &mut Rng, follow_up: FollowUp) -> Vec<u8> {
        let mut client = redis.client();
        let (mut bytes, mut next) = (Vec::new(), None);
        for at in 0..RECORDED {
            let command = match at % RUN {
                0 => command("FLUSHALL"),
                1 => command(["HELLO 2", "HELLO 3"][at / RUN % 2]),
                _ => next.take().unwrap_or_else(|| (self.generate)(rng)),
            };
            encode_command(&mut bytes, &command);
            client.send(&command);
            let mut reply = Tee(&mut client, &mut bytes);
            let reply = Value::read_from(&mut BufReader::with_capacity(1 << 16, &mut reply))
                .unwrap_or_else(|error| panic!("{}: {error}", shown(&command)));
            next = follow_up(&command, &reply);
        }
        bytes
    }

    /// Returns the number of commands. After a difference the keys may differ too, so only the first of a run is shown.
    fn replay(&self, recording: impl Read) -> usize {
        let server = Server::start(&["--shards", "3"]);
        let (mut client, mut recording) = (server.client(), BufReader::new(recording));
        let (mut count, mut differences, mut differs_until) = (0, Vec::new(), 0);
        while let Ok(Value::Array(words)) = Value::read_from(&mut recording) {
            let command: Command = words
                .iter()
                .map(|it| it.as_bytes().unwrap().into())
                .collect();
            let expected = Value::read_from(&mut recording).unwrap();
            let reply = (client.try_call(&command))
                .unwrap_or_else(|error| panic!("{}: {error}", shown(&command)));
            if count % RUN > 1
                && count >= differs_until
                && !(self.agrees)(&command, &reply, &expected)
            {
                let (command, reply) = (shown(&command), format!("{reply:?}"));
                let expected = format!("{expected:?}");
                differences.push(format!(
                    "{count}: {command:.600}\n    got {reply:.600}\n    not {expected:.600}"
                ));
                differs_until = count.next_multiple_of(RUN);
            }
            count += 1;
        }
        differences.truncate(MOST_SHOWN);
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        count
    }
}

fn shown(command: &Command) -> String {
    let words = command.iter().map(|word| String::from_utf8_lossy(word));
    words.collect::<Vec<_>>().join("  ")
}

/// Reads a client's socket, and keeps a copy of the bytes.
struct Tee<'a>(&'a mut Client, &'a mut Vec<u8>);

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = self.0.stream().read(buffer)?;
        self.1.extend_from_slice(&buffer[..len]);
        Ok(len)
    }
}

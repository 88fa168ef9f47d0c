//! Starts each server on its cores, and times commands on it.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::thread::{CpuSet, sched_setaffinity};
use support::{Launch, Peer, Server, Value, encode_command, shardine_binary};

const CONNECTIONS: usize = 4;
const PIPELINE: usize = 16;
const RUN: Duration = Duration::from_millis(700);
const RUNS: usize = 3;

pub type Command = Vec<Vec<u8>>;

/// Splits a line at its spaces, and puts each of `blobs` in the place of a `?`.
pub fn command(line: &str, blobs: &[&[u8]]) -> Command {
    let mut blobs = blobs.iter();
    let word = |word: &str| match word {
        "?" => blobs.next().expect("each ? has a blob").to_vec(),
        _ => word.into(),
    };
    line.split_whitespace().map(word).collect()
}

pub struct Contender {
    pub name: &'static str,
    binary: PathBuf,
    args: Vec<String>,
    pub cores: usize,
}

/// shardine on one core and on two, and then Redis on one.
pub struct Contenders(pub Vec<Contender>);

impl Contenders {
    pub fn new(modules: &[String], is_alone: bool) -> Result<Self> {
        let ours = |name, cores| Contender {
            name,
            binary: shardine_binary(),
            args: Vec::new(),
            cores,
        };
        let mut all = vec![ours("shardine", 1), ours("shardine, two cores", 2)];
        if !is_alone {
            let args = modules
                .iter()
                .flat_map(|it| ["--loadmodule".into(), it.clone()])
                .collect();
            all.push(Contender {
                name: "Redis",
                binary: Peer::Redis.locate()?,
                args,
                cores: 1,
            });
        }
        Ok(Self(all))
    }
}

fn run_on(cores: std::ops::Range<usize>) -> Result<()> {
    let mut set = CpuSet::new();
    cores.for_each(|core| set.set(core));
    Ok(sched_setaffinity(None, &set)?)
}

impl Contender {
    /// The caller is left on the second core, which it shares with a server that has two.
    pub fn start(&self) -> Result<Server> {
        run_on(0..self.cores)?;
        let args = Vec::from_iter(self.args.iter().map(String::as_str));
        let server = Launch::new(&self.binary)
            .args(&["--save", ""])
            .args(&args)
            .start()?;
        run_on(self.cores % 2..2)?;
        Ok(server)
    }
}

pub fn check(reply: Value) -> Value {
    assert!(!reply.is_error(), "{reply:?}");
    reply
}

/// Commands a second. Each connection sends its share of the pipelines, once or else over and over for a time.
fn drive(server: &Server, commands: &[Command], time: Option<Duration>) -> f64 {
    let encode = |pipeline: &[Command]| {
        let mut bytes = Vec::new();
        pipeline
            .iter()
            .for_each(|it| encode_command(&mut bytes, it));
        (bytes, pipeline.len())
    };
    let pipelines = Vec::from_iter(commands.chunks(PIPELINE).map(encode));
    let began = Instant::now();
    let work = |first| {
        let (mut client, mut done) = (server.client(), 0);
        let share = pipelines.iter().skip(first).step_by(CONNECTIONS);
        let most = time.map_or(share.len(), |_| usize::MAX);
        for (bytes, count) in share.cycle().take(most) {
            client.send_raw(bytes);
            (0..*count).for_each(|_| _ = check(client.read()));
            done += count;
            if time.is_some_and(|it| began.elapsed() > it) {
                break;
            }
        }
        done
    };
    let done: usize = thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..CONNECTIONS).map(|first| scope.spawn(move || work(first))));
        threads
            .into_iter()
            .map(|it| it.join().expect("no command fails"))
            .sum()
    });
    done as f64 / began.elapsed().as_secs_f64()
}

pub fn rate_of_writes(server: &Server, commands: &[Command]) -> f64 {
    drive(server, commands, None)
}

/// The median of a few runs.
pub fn rate_of_queries(server: &Server, commands: &[Command]) -> f64 {
    let mut rates = [(); RUNS].map(|()| drive(server, commands, Some(RUN)));
    rates.sort_by(f64::total_cmp);
    rates[RUNS / 2]
}

pub fn resident_megabytes(server: &Server) -> f64 {
    server.memory("VmRSS") as f64 / 1e6
}

//! The environment variables that steer a run; `main.rs` lists them.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;

use support::{Peer, shardine_binary, version_of};

use crate::differential::families;
use crate::differential::template::{Family, Template};

pub struct Settings {
    pub redis: PathBuf,
    pub server: PathBuf,
    pub seed: u64,
    pub commands: usize,
    pub shard_counts: Vec<u32>,
    pub families: Vec<&'static Family>,
    pub log_commands: usize,
    pub log_peer: Peer,
    pub lua_programs: usize,
}

impl Settings {
    pub fn from_env() -> Self {
        let families = match list::<String>("SHARDINE_DIFF_FAMILIES") {
            Some(names) => names.iter().map(|name| family(name)).collect(),
            None => families::ALL.iter().collect(),
        };
        Self {
            redis: redis(),
            server: single("SHARDINE_DIFF_SERVER").unwrap_or_else(shardine_binary),
            seed: single("SHARDINE_DIFF_SEED").unwrap_or(1),
            commands: single("SHARDINE_DIFF_COMMANDS").unwrap_or(200_000),
            shard_counts: list("SHARDINE_DIFF_SHARDS").unwrap_or_else(|| vec![1, 2, 5, 64]),
            families,
            log_commands: single("SHARDINE_DIFF_LOG_COMMANDS").unwrap_or(16_000),
            lua_programs: single("SHARDINE_DIFF_LUA_PROGRAMS").unwrap_or(2000),
            log_peer: match single::<String>("SHARDINE_DIFF_LOG_PEER").as_deref() {
                None | Some("redis") => Peer::Redis,
                Some("valkey") => Peer::Valkey,
                Some(other) => panic!("`{other}` is not valid in SHARDINE_DIFF_LOG_PEER"),
            },
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = Template> {
        let families = self.families.iter();
        families.flat_map(|family| family.templates).copied()
    }
}

fn redis() -> PathBuf {
    let binary = Peer::Redis
        .locate()
        .unwrap_or_else(|error| panic!("{error}"));
    let version = version_of(&binary).unwrap_or_else(|error| panic!("{error}"));
    assert!(
        version.starts_with("Redis server v=8.8."),
        "Redis 8.8 is needed, but {} is `{version}`; set SHARDINE_REDIS",
        binary.display()
    );
    binary
}

fn family(name: &str) -> &'static Family {
    let found = families::ALL.iter().find(|family| family.name == name);
    found.unwrap_or_else(|| {
        let known: Vec<_> = families::ALL.iter().map(|family| family.name).collect();
        panic!("no family is called `{name}`; there are {known:?}")
    })
}

fn single<T: FromStr>(variable: &str) -> Option<T> {
    Some(parse(variable, &env::var(variable).ok()?))
}

fn list<T: FromStr>(variable: &str) -> Option<Vec<T>> {
    let text = env::var(variable).ok()?;
    Some(text.split(',').map(|item| parse(variable, item)).collect())
}

fn parse<T: FromStr>(variable: &str, text: &str) -> T {
    let value = text.trim().parse();
    value.unwrap_or_else(|_| panic!("`{text}` is not valid in {variable}"))
}

//! The files of a server, of a Sentinel and of users. What is accepted can be written, and is then read the same.

use std::path::Path;

use shardine::config::sentinel::SentinelState;
use shardine::config::users::load_users;
use shardine::config::{Config, Invocation, Machine, Setting, from_command_line};
use shardine::resp::split_words;
use shardine::services::config_files::{rewrite, save_sentinel};
use shardine::state::acl::save_file;

use crate::fuzz::commands::line;
use crate::fuzz::harness::{Folder, Target};

pub const MACHINE: Machine = Machine {
    cores: 4,
    open_files: 1024,
};

const USERS: &str = "\
user default on nopass ~* &* +@all
user ann on >secret %R~cache:* %W~log:* resetchannels &news.* -@all +@read +config|get -keys (~other +set)
user bob off #5e884898da28047151d0e56f8dc6292773603d0d6aabbdd62a11ef721d1542d8 allkeys +select|1 clearselectors
";

pub const SENTINEL: &str = "\
sentinel myid aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
sentinel monitor m 127.0.0.1 1 1
sentinel down-after-milliseconds m 1000
sentinel known-replica m 127.0.0.1 2
sentinel known-sentinel m 127.0.0.1 3 bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
";

fn read(path: &Path, options: &[&str]) -> Result<Config, String> {
    let words = std::iter::once(path.into()).chain(options.iter().map(Into::into));
    shardine::commands::install();
    match from_command_line(words, MACHINE)? {
        Invocation::Serve(config) => Ok(*config),
        _ => panic!("it was given a file"),
    }
}

pub fn read_sentinel(path: &Path) -> Result<Config, String> {
    read(path, &["--sentinel"])
}

/// Such a text would have any file of the machine read.
fn names_other_files(text: &[u8]) -> bool {
    let lines = text.split(|byte| b"\r\n".contains(byte));
    lines.filter_map(split_words).flatten().any(|word| {
        let word = word.to_ascii_lowercase();
        word.ends_with(b"include") || word.ends_with(b"aclfile")
    })
}

#[test]
fn config_file() {
    let target = Target {
        name: "config_file",
        seeds: config_seeds,
        check: check_config,
        megabytes: 8,
        mutations: 200,
    };
    target.run();
}

fn config_seeds() -> Vec<Vec<u8>> {
    let defaults = Config::new(MACHINE);
    let written = |setting: Setting| {
        let value = setting.get(&defaults);
        let words =
            std::iter::once(setting.name().as_bytes()).chain(value.split(|&byte| byte == b' '));
        line(&words.collect::<Vec<_>>())
    };
    let lines: Vec<_> = Setting::all().map(written).collect();
    let others = [
        USERS,
        "rename-command get \"\"\r\nreplicaof 127.0.0.1 1\r\nmaxmemory 1gb\r\n",
        SENTINEL,
        &format!(
            "{SENTINEL}sentinel auth-pass m 'a b'\nsentinel rename-command m config c\nsentinel current-epoch 3"
        ),
    ];
    let seeds = lines
        .chunks(3)
        .map(<[String]>::concat)
        .chain(others.map(String::from));
    seeds.map(String::into_bytes).collect()
}

fn check_config(input: &[u8]) {
    if names_other_files(input) {
        return;
    }
    let folder = Folder::new();
    let path = folder.file("given.conf", input);
    if let Ok(mut config) = read(&path, &[]) {
        // A running server is in its folder. The new text is read back before it is kept.
        config.dir = folder.path();
        rewrite(&config, &config.users(), &folder.file("new.conf", b"")).unwrap();
    } else if let Ok(config) = read_sentinel(&path) {
        let mut state = config.sentinel.clone().unwrap();
        state.id = "c".repeat(40);
        assert_state_is_kept(&config, &state);
    }
}

pub fn assert_state_is_kept(config: &Config, state: &SentinelState) {
    save_sentinel(config, &config.users(), state).unwrap();
    let read_back = read_sentinel(config.file.as_ref().unwrap()).unwrap();
    let in_order = |mut state: SentinelState| {
        state
            .groups
            .values_mut()
            .for_each(|group| group.replicas.sort());
        state
    };
    assert_eq!(
        in_order(read_back.sentinel.unwrap()),
        in_order(state.clone())
    );
}

#[test]
fn acl_file() {
    let target = Target {
        name: "acl_file",
        seeds: || USERS.lines().chain([USERS]).map(Vec::from).collect(),
        check: check_users,
        megabytes: 8,
        mutations: 300,
    };
    target.run();
}

fn check_users(input: &[u8]) {
    shardine::commands::install();
    let folder = Folder::new();
    let config = Config::new(MACHINE);
    let path = folder.file("users.acl", input);
    if let Ok(users) = load_users(&config, &path) {
        save_file(&users, &path).unwrap();
        assert!(load_users(&config, &path).unwrap() == users);
    }
}

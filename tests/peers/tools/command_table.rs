//! shardine has the commands and options of its peers, apart from those listed here. Each has the peer's arity,
//! flags, ACL categories and rights to its keys, so that an ACL rule grants here exactly what it grants there.

use std::collections::{BTreeMap, BTreeSet};

use support::{Launch, Peer, Protocol, Server, Value};

use crate::differential::coverage::FROM_A_LATER_REDIS;

/// The loading of modules, and a test of Redis's own code.
const LEFT_OUT: &[&str] = &[
    "module|load",
    "module|loadex",
    "module|unload",
    "pfselftest",
];

/// What Valkey has besides: its own tools for a cluster, and a mode for importing data.
const LEFT_OUT_OF_VALKEYS: &[&str] = &[
    "client|import-source",
    "clusterscan",
    "cluster|cancelslotmigrations",
    "cluster|flushslot",
    "cluster|getslotmigrations",
    "cluster|migrateslots",
    "cluster|replicate NO",
    "cluster|replicate ONE",
    "cluster|setslot TIMEOUT",
];

fn start(peer: Peer) -> Server {
    Launch::new(peer.locate().unwrap()).start().unwrap()
}

/// The names of the commands and subcommands, and each name followed by each of its keywords.
fn vocabulary(server: &Server) -> BTreeSet<String> {
    let mut client = server.client().speaking(Protocol::Resp3);
    let listing = client.run("COMMAND LIST");
    let mut words = BTreeSet::new();
    for name in listing.as_items().unwrap() {
        let name = name.as_str().unwrap().to_lowercase();
        let Value::Map(docs) = client.call(&["COMMAND", "DOCS", &name]) else {
            panic!("{name} has no documentation");
        };
        let mut unvisited = vec![&docs[0].1];
        while let Some(part) = unvisited.pop() {
            let token = part.field("token").and_then(Value::as_str);
            words.extend(token.map(|token| format!("{name} {}", token.to_uppercase())));
            let arguments = part.field("arguments").and_then(Value::as_items);
            unvisited.extend(arguments.unwrap_or_default());
        }
        words.insert(name);
    }
    words
}

/// The peer's commands that shardine lacks, and the keywords that it lacks of the others.
fn missing_from(peer: Peer) -> Vec<String> {
    let ours = vocabulary(&Server::start(&[]));
    let is_worth_naming =
        |word: &&String| (word.split_once(' ')).is_none_or(|(command, _)| ours.contains(command));
    let theirs = vocabulary(&start(peer));
    assert!(theirs.len() > 700);
    theirs
        .difference(&ours)
        .filter(is_worth_naming)
        .cloned()
        .collect()
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_command_and_option_of_redis_is_here() {
    assert_eq!(missing_from(Peer::Redis), LEFT_OUT);
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_command_and_option_of_valkey_is_here() {
    let mut missing = missing_from(Peer::Valkey);
    missing.retain(|word| !LEFT_OUT.contains(&word.as_str()));
    assert_eq!(missing, LEFT_OUT_OF_VALKEYS);
}

/// Each command and subcommand, with its arity, its flags, its categories and the uses of its keys.
fn table(server: &Server) -> BTreeMap<String, BTreeSet<String>> {
    let reply = server.client().run("COMMAND");
    let mut unvisited = reply.as_items().unwrap().to_vec();
    let mut table = BTreeMap::new();
    let texts = |list: &Value| -> Vec<String> {
        let items = list.as_items().unwrap().iter();
        items
            .map(|item| item.as_str().unwrap().to_owned())
            .collect()
    };
    while let Some(command) = unvisited.pop() {
        let parts = command.as_items().unwrap();
        let name = parts[0].as_str().unwrap().to_lowercase();
        let mut traits: BTreeSet<_> = [texts(&parts[2]), texts(&parts[6])]
            .concat()
            .into_iter()
            .collect();
        traits.insert(format!("arity {:?}", parts[1]));
        // Redis lists the keys in SORT's options as being at unknown places. Other tests cover them.
        let specs = parts[8].as_items().unwrap().iter();
        let placed = specs.filter(|spec| !format!("{spec:?}").contains("unknown"));
        for (number, spec) in placed.enumerate() {
            let uses = texts(spec.field("flags").unwrap());
            traits.extend(uses.iter().map(|usage| format!("key {number}: {usage}")));
        }
        table.insert(name, traits);
        unvisited.extend_from_slice(parts[9].as_items().unwrap());
    }
    table
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_command_has_the_flags_and_categories_that_it_has_in_a_peer() {
    let ours = table(&Server::start(&[]));
    // Where both peers have a command, Redis decides.
    let mut theirs = table(&start(Peer::Valkey));
    theirs.extend(table(&start(Peer::Redis)));
    let mut differences = Vec::new();
    let is_later = |name: &str| FROM_A_LATER_REDIS.split(' ').any(|it| it == name);
    // Redis itself has no command with a dot in its name.
    let is_compared = |name: &str| !name.contains('.') && !is_later(name);
    for (name, own) in ours.iter().filter(|(name, _)| is_compared(name)) {
        let other = &theirs[name];
        // Its vector sets are a module, whose commands have no categories.
        if other.contains("module") {
            continue;
        }
        differences.extend(
            own.difference(other)
                .map(|extra| format!("{name} has {extra}")),
        );
        differences.extend(
            other
                .difference(own)
                .map(|missing| format!("{name} lacks {missing}")),
        );
    }
    assert!(ours.len() > 300);
    assert!(differences.is_empty(), "{differences:#?}");
}

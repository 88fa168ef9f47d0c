//! Files that a released version stored still open, with all that they held.
//!
//! Each folder under `tests/stored` is named for a commit or for a new format. It is that version's own output, and
//! must never be changed.
//! Its `replies.json` lists commands with what that version replied. All deadlines are in the year 2100.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use serde_json::Value as Json;
use support::{Client, Launch, Server, Value, free_port, wait_until};

use super::folder::{Folder, check};

/// A copy of one of the stored folders.
struct Stored {
    folder: Folder,
    /// They stand in for the other servers that the files name, and never answer.
    _peers: Vec<TcpListener>,
}

impl Stored {
    fn copy(name: &str) -> Self {
        Self::copy_from("7875e61", name)
    }

    fn copy_from(source: &str, name: &str) -> Self {
        let folder = Folder::new();
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored");
        copy_folder(&stored.join(source).join(name), &folder.path(""));
        Self {
            folder,
            _peers: Vec::new(),
        }
    }

    /// Replaces the ports of other servers, which may be anybody's on this machine, with the test's own.
    fn with_own_peers(mut self, file: &str, ports: &[&str]) -> Self {
        for port in ports {
            let peer = TcpListener::bind("127.0.0.1:0").unwrap();
            let own = peer.local_addr().unwrap().port().to_string();
            for path in [file, "replies.json"].map(|name| self.folder.path(name)) {
                let text = fs::read_to_string(&path).unwrap();
                fs::write(&path, text.replace(port, &own)).unwrap();
            }
            self._peers.push(peer);
        }
        self
    }

    /// Starts a server in the folder, and checks each recorded reply.
    #[track_caller]
    fn open(&self, launch: Launch) -> (Server, Client) {
        let server = launch.dir(&self.folder.path("")).start().unwrap();
        let mut client = server.client();
        let replies = fs::read(self.folder.path("replies.json")).unwrap();
        let replies: Vec<(Vec<String>, Json)> = serde_json::from_slice(&replies).unwrap();
        assert!(!replies.is_empty());
        for (command, expected) in replies {
            let reply = client.call_once_loaded(&command).unwrap();
            assert_eq!(as_json(&reply), expected, "{command:?}");
        }
        (server, client)
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => {
                fs::write(to.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap()
            }
        }
    }
}

fn as_json(reply: &Value) -> Json {
    match reply {
        Value::Int(number) => (*number).into(),
        Value::Array(items) => items.iter().map(as_json).collect(),
        Value::Error(text) => panic!("{text}"),
        _ => reply.as_str().into(),
    }
}

#[test]
fn snapshots_of_every_version_open_whole() {
    for version in 11..=14 {
        let stored = Stored::copy(&format!("rdb-{version}"));
        let bytes = fs::read(stored.folder.rdb()).unwrap();
        assert!(bytes.starts_with(format!("REDIS00{version}").as_bytes()));
        check(&["check-rdb"], &stored.folder.rdb()).unwrap();
        stored.open(Launch::shardine());
    }
}

#[test]
fn an_aof_with_checksum_lines_opens_whole_and_can_be_added_to() {
    let stored = Stored::copy("aof");
    let launch = || Launch::shardine().args(&["--appendonly", "yes", "--aof-load-truncated", "no"]);
    check(&["check-aof"], &stored.folder.manifest()).unwrap();
    let (server, mut client) = stored.open(launch());
    client.run("SELECT 9");
    assert_eq!(client.run("SET new 1"), Value::ok());
    drop(server);

    let (_server, mut client) = stored.open(launch());
    client.run("SELECT 9");
    assert_eq!(client.run("GET new"), Value::bulk("1"));
}

#[test]
fn tags_grace_periods_and_invalidations_open_whole() {
    for (name, appendonly) in [("rdb", "no"), ("aof", "yes")] {
        let stored = Stored::copy_from("tags-1", name);
        let (_server, mut client) =
            stored.open(Launch::shardine().args(&["--appendonly", appendonly]));
        client.run("PEXPIRE page:1 1");
        wait_until("it is stale", || {
            client.run("CACHE.GET page:1 STALE").as_items().unwrap()[0] == Value::simple("stale")
        });
    }
}

#[test]
fn documents_sketches_indexes_arrays_blessings_and_expiring_members_open_whole() {
    for source in [
        "modules-1",
        "search-1",
        "arrays-1",
        "blessed-1",
        "members-1",
    ] {
        for (name, appendonly) in [("rdb", "no"), ("aof", "yes")] {
            Stored::copy_from(source, name)
                .open(Launch::shardine().args(&["--appendonly", appendonly]));
        }
    }
}

#[test]
fn a_payload_with_tags_or_a_blessing_opens_whole() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let tagged = include_bytes!("../../stored/tags-1/payload");
    let blessed = include_bytes!("../../stored/blessed-1/payload");
    for payload in [&tagged[..], blessed] {
        assert_eq!(
            client.call(&[b"RESTORE", &b"k"[..], b"0", payload, b"REPLACE"]),
            Value::ok()
        );
        assert_eq!(client.run("CACHE.TAGS k"), Value::bulks(&["a", "b"]));
    }
    assert_eq!(client.run("BLESS GET k"), Value::bulks(&["NO-EVICT"]));
}

#[test]
fn a_rewritten_configuration_and_an_acl_file_open_whole() {
    let stored = Stored::copy("config");
    stored.open(Launch::shardine().file(&stored.folder.path("shardine.conf")));
    Stored::copy("acl").open(Launch::shardine().args(&["--aclfile", "users.acl"]));
}

#[test]
fn a_cluster_nodes_file_opens_whole() {
    let stored =
        Stored::copy("cluster").with_own_peers("nodes.conf", &["12502", "15551", "14042", "18526"]);
    // Of each node: its id, flags, primary, epoch and slots. The rest is addresses and the links' state.
    let nodes = |text: &str| {
        let lines = text.lines().filter(|line| !line.starts_with("vars"));
        let mut nodes: Vec<_> = lines
            .map(|line| line.split(' ').collect::<Vec<_>>())
            .map(|words| {
                [&words[..1], &words[2..4], &words[6..7], &words[8..]]
                    .concat()
                    .join(" ")
            })
            .collect();
        nodes.sort();
        nodes
    };
    let expected = nodes(&fs::read_to_string(stored.folder.path("nodes.conf")).unwrap());
    let bus_port = free_port().unwrap().to_string();
    let args = [
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &bus_port,
        "--cluster-node-timeout",
        "600000",
    ];
    let (_server, mut client) = stored.open(Launch::shardine().args(&args));
    assert_eq!(
        nodes(client.run("CLUSTER NODES").as_str().unwrap()),
        expected
    );
    assert_eq!(
        client
            .run("CLUSTER INFO")
            .info_number("cluster_current_epoch"),
        Some(1)
    );
}

#[test]
fn a_nodes_record_of_moved_slots_keeps_their_old_keys_out() {
    let stored =
        Stored::copy_from("slots-1", "cluster").with_own_peers("nodes.conf", &["14042", "18526"]);
    let bus_port = free_port().unwrap().to_string();
    stored.open(Launch::shardine().args(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &bus_port,
    ]));
}

#[test]
fn a_sentinels_file_opens_whole() {
    let stored =
        Stored::copy("sentinel").with_own_peers("sentinel.conf", &["17225", "16704", "19416"]);
    let launch = Launch::shardine().file(&stored.folder.path("sentinel.conf"));
    let (_server, mut client) = stored.open(launch.args(&["--sentinel"]));
    let primary = client.run("SENTINEL MASTER main");
    for (name, value) in [
        ("quorum", "2"),
        ("down-after-milliseconds", "45000"),
        ("failover-timeout", "77000"),
        ("parallel-syncs", "2"),
        ("num-slaves", "1"),
        ("num-other-sentinels", "1"),
    ] {
        assert_eq!(primary.field(name), Some(&Value::bulk(value)), "{name}");
    }
    // It has voted in epoch 5, so it gives no second vote there.
    let port = primary.field("port").unwrap().as_str().unwrap();
    let candidate = "c".repeat(40);
    let vote = client.run(&format!(
        "SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {port} 5 {candidate}"
    ));
    assert_eq!(
        vote.as_items().unwrap()[1..],
        [Value::bulk("*"), Value::Int(5)]
    );
}

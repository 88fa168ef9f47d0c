//! Replication between shardine, Redis and Valkey.

mod guide;
mod invalidation;
mod pairs;
mod unlike;
mod valkey;

use support::{Client, Launch, Peer, Server, Value, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Shardine,
    Redis,
    Valkey,
}

impl Kind {
    /// No two shardines of a test have the same number of `shards`.
    fn start(self, shards: &str, args: &[&str]) -> Server {
        let peer =
            |peer: Peer| Launch::new(peer.locate().unwrap_or_else(|error| panic!("{error}")));
        let launch = match self {
            Self::Shardine => Launch::shardine().args(&["--shards", shards, "--spread", "always"]),
            Self::Redis => peer(Peer::Redis),
            Self::Valkey => peer(Peer::Valkey),
        };
        let launch = launch.args(&[
            "--repl-diskless-sync-delay",
            "0",
            "--enable-debug-command",
            "yes",
        ]);
        let server = launch
            .args(args)
            .start()
            .unwrap_or_else(|error| panic!("{error}"));
        server.client().call_once_loaded(&["DBSIZE"]).unwrap();
        server
    }
}

fn field(server: &Server, name: &str) -> String {
    let info = server.client().run("INFO");
    info.info_field(name).unwrap_or_default().into()
}

#[track_caller]
fn until_field(server: &Server, name: &str, part: &str) {
    wait_until(&format!("{name} has `{part}`"), || {
        field(server, name).contains(part)
    });
}

pub fn follow(replica: &Server, port: u16) {
    assert_eq!(
        replica.client().run(&format!("REPLICAOF 127.0.0.1 {port}")),
        Value::ok()
    );
    until_field(replica, "master_link_status", "up");
}

#[track_caller]
pub fn until_caught_up(primary: &Server, replica: &Server) {
    let mut primary = primary.client();
    let mut replica = replica.client();
    wait_until("the replica has caught up", || {
        let [theirs, own] =
            [&mut primary, &mut replica].map(|client| client.run("INFO replication"));
        ["master_replid", "master_repl_offset"]
            .iter()
            .all(|name| theirs.info_field(name) == own.info_field(name))
    });
}

/// How many full syncs and how many partial ones a primary has served.
pub fn syncs(primary: &Server) -> [u64; 2] {
    ["sync_full", "sync_partial_ok"].map(|name| field(primary, name).parse().unwrap())
}

fn run_all(client: &mut Client, lines: &[&str]) -> Value {
    let replies = lines.iter().map(|line| client.run(line));
    let sound = replies.inspect(|reply| assert!(!reply.is_error(), "{reply:?}"));
    sound.last().unwrap()
}

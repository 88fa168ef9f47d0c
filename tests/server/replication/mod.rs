//! Replication between shardine's own servers. `tests/differential` pairs them with Redis's.

mod blocked;
mod faults;
mod files;
mod mock;
mod newer_primaries;
mod pausing;
mod peer_replicas;
mod redirects;
mod renames;
mod replicas;
mod roles;
mod stuck;
mod syncing;
mod threads;

pub use self::blocked::{assert_dismissed, block};
use support::{Client, Launch, Server, Value, wait_until};

const QUICK: [&str; 4] = [
    "--repl-diskless-sync-delay",
    "0",
    "--enable-debug-command",
    "yes",
];

fn start(args: &[&str]) -> (Server, Client) {
    launch(Launch::shardine(), args)
}

/// It has loaded its files.
fn launch(launch: Launch, args: &[&str]) -> (Server, Client) {
    let server = launch.args(&QUICK).args(args).start().unwrap();
    let mut client = server.client();
    client.call_once_loaded(&["DBSIZE"]).unwrap();
    (server, client)
}

/// It has finished its first sync.
fn replica_of(primary: &Server, args: &[&str]) -> (Server, Client) {
    let (server, mut client) = start(args);
    follow(&mut client, primary);
    (server, client)
}

fn name_primary(replica: &mut Client, primary: &Server) {
    assert_eq!(
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port())),
        Value::ok()
    );
}

fn follow(replica: &mut Client, primary: &Server) {
    name_primary(replica, primary);
    until_field(replica, "master_link_status", "up");
}

#[track_caller]
fn until_logged(server: &Server, part: &str) {
    wait_until(&format!("the log has `{part}`"), || {
        server.log().contains(part)
    });
}

fn field(client: &mut Client, name: &str) -> String {
    client
        .run("INFO")
        .info_field(name)
        .unwrap_or_default()
        .into()
}

#[track_caller]
fn until_field(client: &mut Client, name: &str, part: &str) {
    wait_until(&format!("{name} has `{part}`"), || {
        field(client, name).contains(part)
    });
}

#[track_caller]
fn until_caught_up(primary: &mut Client, replica: &mut Client) {
    let place = |client: &mut Client| {
        ["master_replid", "master_repl_offset"].map(|name| field(client, name))
    };
    wait_until("the replica has caught up", || {
        place(primary) == place(replica)
    });
}

/// How many full syncs and how many partial ones a primary has served.
fn syncs(primary: &mut Client) -> [u64; 2] {
    ["sync_full", "sync_partial_ok"].map(|name| field(primary, name).parse().unwrap())
}

#[track_caller]
fn assert_fails(reply: Value, start: &str) {
    assert!(
        matches!(&reply, Value::Error(text) if text.starts_with(start)),
        "wanted `{start}`, got {reply:?}"
    );
}

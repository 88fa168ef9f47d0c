//! Replication between shardine's own servers. `tests/differential` pairs them with Redis's.

mod faults;
mod mock;
mod replicas;
mod roles;
mod syncing;

use crate::support::{Client, Server, Value, wait_until};

const QUICK: [&str; 4] = [
    "--repl-diskless-sync-delay",
    "0",
    "--enable-debug-command",
    "yes",
];

fn start(args: &[&str]) -> (Server, Client) {
    let server = Server::start(&[&QUICK, args].concat());
    let client = server.client();
    (server, client)
}

/// It has finished its first sync.
fn replica_of(primary: &Server, args: &[&str]) -> (Server, Client) {
    let (server, mut client) = start(args);
    follow(&mut client, primary);
    (server, client)
}

fn follow(replica: &mut Client, primary: &Server) {
    assert_eq!(
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port())),
        Value::ok()
    );
    until_field(replica, "master_link_status", "up");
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

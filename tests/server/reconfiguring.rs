//! CONFIG SET of the directives that move the server's files and sockets, and directives that act on the process.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;

use support::{Client, Launch, Server, Value, make_renaming_busy, wait_until};
use tempfile::TempDir;

use crate::server::{assert_error, assert_serves, info_number};

#[test]
fn the_data_files_move_only_if_protected_configs_are_enabled() {
    let elsewhere = TempDir::new().unwrap();
    let dir = elsewhere.path().to_str().unwrap();
    let moving = ["CONFIG", "SET", "dir", dir, "dbfilename", "moved.rdb"];
    assert_error(
        Server::start(&[]).client().call(&moving),
        "ERR CONFIG SET failed",
    );

    let mut server = Server::start(&["--enable-protected-configs", "local", "--appendonly", "yes"]);
    let mut client = server.client();
    client.run("SET before 1");
    assert_error(client.run("CONFIG SET dir absent"), "ERR CONFIG SET failed");
    assert_eq!(client.call(&moving), Value::ok());
    client.run("SET after 1");
    wait_until("the new AOF is whole", || {
        info_number(&mut client, "aof_rewrite_in_progress") == 0
    });
    assert_eq!(client.run("SAVE"), Value::ok());
    client.send(&["SHUTDOWN", "NOSAVE"]);
    assert!(server.wait_for_exit().success());
    for source in [["--dbfilename", "moved.rdb"], ["--appendonly", "yes"]] {
        let launch = Launch::shardine().dir(elsewhere.path()).args(&source);
        assert_eq!(
            launch.start().unwrap().client().run("EXISTS before after"),
            Value::Int(2)
        );
    }
}

#[test]
fn the_data_files_do_not_move_onto_those_of_another_server() {
    let other = Server::start(&["--appendonly", "yes"]);
    assert_serves(&mut other.client());
    let server = Server::start(&["--enable-protected-configs", "yes", "--appendonly", "yes"]);
    let reply = server
        .client()
        .call(&["CONFIG", "SET", "dir", other.dir().to_str().unwrap()]);
    assert!(matches!(reply, Value::Error(text) if text.contains("another server")));
}

#[test]
fn the_addresses_change_whole_or_not_at_all() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let at = |last| SocketAddr::from((Ipv4Addr::new(127, 0, 0, last), server.port()));
    let _taken = TcpListener::bind(at(3)).unwrap();
    let refusal = client.call(&["CONFIG", "SET", "bind", "127.0.0.2 127.0.0.3"]);
    assert!(matches!(refusal, Value::Error(text) if text.contains("Failed to bind")));
    assert_eq!(server.listening_on(), [at(1)]);
    assert_serves(&mut server.client());
    // The same socket under another name can be opened only after the old one is closed.
    for (name, address) in [("localhost", at(1)), ("127.0.0.2", at(2))] {
        assert_eq!(client.call(&["CONFIG", "SET", "bind", name]), Value::ok());
        assert_eq!(server.listening_on(), [address]);
        assert_serves(&mut Client::connect(address).unwrap());
    }
}

#[test]
fn a_sentinel_keeps_its_state_in_a_file_that_cannot_be_replaced() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("sentinel.conf");
    fs::write(&file, "# mounted\n").unwrap();
    let inode = file.metadata().unwrap().ino();
    let watched = Server::start(&[]);
    let launch = Launch::shardine().file(&file).args(&["--sentinel"]);
    let sentinel = launch.prepare(make_renaming_busy).start().unwrap();
    let mut client = sentinel.client();
    let monitor = format!("SENTINEL MONITOR cache 127.0.0.1 {} 1", watched.port());
    assert_eq!(client.run(&monitor), Value::ok());
    assert!(fs::read_to_string(&file).unwrap().contains("monitor cache"));
    assert_eq!(client.run("SENTINEL REMOVE cache"), Value::ok());
    let text = fs::read_to_string(&file).unwrap();
    assert!(
        text.starts_with("# mounted\n") && !text.contains("cache"),
        "{text}"
    );
    assert_eq!(file.metadata().unwrap().ino(), inode);
}

#[test]
fn a_sentinel_with_a_wrong_password_is_disconnected() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("sentinel.conf");
    let watched = Server::start(&["--requirepass", "right"]);
    let port = watched.port();
    fs::write(
        &file,
        format!("sentinel monitor cache 127.0.0.1 {port} 1\nsentinel auth-pass cache wrong\n"),
    )
    .unwrap();
    let sentinel = Launch::shardine()
        .file(&file)
        .args(&["--sentinel"])
        .start()
        .unwrap();
    let is_disconnected = || {
        let primary = sentinel.client().run("SENTINEL MASTER cache");
        primary
            .field("flags")
            .unwrap()
            .as_str()
            .unwrap()
            .contains("disconnected")
    };
    wait_until("it has been refused", || {
        sentinel.log().contains("SUBSCRIBE is refused")
    });
    assert!(is_disconnected());
    sentinel.client().run("SENTINEL SET cache auth-pass right");
    wait_until("it is connected", || !is_disconnected());
}

#[test]
fn the_oom_score_follows_its_directives() {
    let server = Server::start(&[
        "--oom-score-adj",
        "absolute",
        "--oom-score-adj-values",
        "900 950 0",
    ]);
    let score = || fs::read_to_string(format!("/proc/{}/oom_score_adj", server.pid())).unwrap();
    let mut client = server.client();
    assert_serves(&mut client);
    assert_eq!(score(), "900\n");
    let primary = Server::start(&[]);
    client.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_until("it has a replica's score", || score() == "950\n");
}

#[test]
fn the_unix_socket_is_given_to_a_group() {
    let group = uzers::get_effective_groupname().unwrap();
    let with =
        |group| Launch::shardine().args(&["--unixsocket", "socket", "--unixsocketgroup", group]);
    let server = with(group.to_str().unwrap()).start().unwrap();
    assert_serves(&mut server.client());
    assert_eq!(
        server.dir().join("socket").metadata().unwrap().gid(),
        uzers::get_effective_gid()
    );
    assert!(with("no-such-group").refusal().contains("names no group"));
}

#[test]
fn servers_with_one_hash_seed_scan_in_the_same_order() {
    let page = |seed| {
        let server = Server::start(&["--hash-seed", seed, "--shards", "2"]);
        let mut client = server.client();
        crate::server::fill(&mut client, "key", 0..500, "");
        client.run("SCAN 0 COUNT 50")
    };
    assert_eq!(page("shared"), page("shared"));
    assert_ne!(page("shared"), page(""));
}

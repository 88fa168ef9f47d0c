//! The Unix socket, and what becomes of silent connections.

use std::fs;
use std::io::{BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use support::{Client, HANG_TIMEOUT, Launch, Server, Value, poll, wait_until};
use tempfile::TempDir;

use crate::server::{assert_serves, info_number, spread_server};

/// Sends one inline command on a new connection.
pub fn ask_over(socket: &Path, line: &str) -> Value {
    let mut stream = UnixStream::connect(socket).unwrap();
    stream.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
    write!(stream, "{line}\r\n").unwrap();
    Value::read_from(&mut BufReader::new(stream)).unwrap()
}

#[test]
fn a_unix_socket_replaces_a_stale_one_and_serves_beside_tcp() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("socket");
    drop(UnixListener::bind(&path).unwrap());
    let name = path.to_str().unwrap();
    let server = Server::start(&[
        "--unixsocket",
        name,
        "--unixsocketperm",
        "660",
        "--spread",
        "always",
    ]);
    let value = "x".repeat(1 << 20);
    assert_eq!(server.client().call(&["SET", "key", &value]), Value::ok());
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o660
    );
    assert_eq!(ask_over(&path, "GET key"), Value::bulk(value));
    let info = ask_over(&path, "CLIENT INFO");
    let info = info.as_str().unwrap();
    assert!(
        info.contains(&format!(" addr={name}:0 laddr={name}:0 ")),
        "{info}"
    );
    assert!(info.contains(" flags=U "), "{info}");
}

#[test]
fn a_file_that_is_not_a_socket_is_not_replaced() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("notes"), "mine").unwrap();
    let log = Launch::shardine()
        .dir(dir.path())
        .args(&["--unixsocket", "notes"])
        .refusal();
    assert!(log.contains("notes"), "{log}");
    assert_eq!(
        fs::read_to_string(dir.path().join("notes")).unwrap(),
        "mine"
    );
}

#[test]
fn timeout_closes_idle_clients_but_not_those_that_wait() {
    let server = spread_server(2);
    let [mut admin, mut blocked, mut subscriber] = [(); 3].map(|()| server.client());
    blocked.send(&["BLPOP", "list", "0"]);
    subscriber.run("SUBSCRIBE news");
    wait_until("it is blocked", || {
        info_number(&mut admin, "blocked_clients") == 1
    });
    let mut idle = server.client();
    assert_serves(&mut idle);
    assert_eq!(admin.run("CONFIG SET timeout 1"), Value::ok());
    wait_until("one is closed", || {
        info_number(&mut admin, "connected_clients") < 4
    });
    assert_eq!(idle.read_until_closed(), b"");
    assert_eq!(admin.run("PUBLISH news item"), Value::Int(1));
    assert_eq!(admin.run("RPUSH list item"), Value::Int(1));
    assert_eq!(blocked.read(), Value::bulks(&["list", "item"]));
    assert_serves(&mut blocked);
}

/// Seconds until the kernel probes the server's end of a connection, or 0 if it never will.
fn keepalive_timer(server: &Server, client: &mut Client) -> u64 {
    assert_serves(client);
    let ports = [server.port(), client.stream().local_addr().unwrap().port()];
    let ends = format!("0100007F:{:04X} 0100007F:{:04X}", ports[0], ports[1]);
    let timer = poll(|| {
        let table = fs::read_to_string("/proc/net/tcp").unwrap();
        let timer = table.split_once(&ends)?.1.split_whitespace().nth(2)?;
        // Any other timer is that of a retransmission.
        let ticks = timer.strip_prefix("02:").or(timer.strip_prefix("00:"))?;
        u64::from_str_radix(ticks, 16).ok()
    });
    timer.unwrap() / 100
}

#[test]
fn new_connections_follow_tcp_keepalive() {
    let server = Server::start(&["--tcp-keepalive", "1000"]);
    let mut admin = server.client();
    assert!((900..=1000).contains(&keepalive_timer(&server, &mut admin)));
    for (seconds, expected) in [(5000, 4900..=5000), (0, 0..=0)] {
        assert_eq!(
            admin.run(&format!("CONFIG SET tcp-keepalive {seconds}")),
            Value::ok()
        );
        let timer = keepalive_timer(&server, &mut server.client());
        assert!(expected.contains(&timer), "{timer}");
    }
}

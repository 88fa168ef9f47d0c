//! A bad frame costs its sender the connection, and nobody else anything.

use std::io::Write;

use support::{Server, Value};

use crate::server::{assert_error, assert_serves, spread_server};

/// Sends `input` on a new connection, which must get one protocol error and be closed.
#[track_caller]
fn assert_refused(server: &Server, input: &[u8], reason: &str) {
    let mut client = server.client();
    // The server may close before it has been sent everything.
    _ = client.stream().write_all(input);
    assert_error(client.read(), &format!("ERR Protocol error: {reason}"));
    assert_eq!(client.read_until_closed(), b"");
}

#[test]
fn a_malformed_frame_closes_only_its_own_connection() {
    let server = spread_server(2);
    let mut bystander = server.client();
    bystander.send_raw(b"*2\r\n$4\r\nECHO\r\n$5\r\nhel");
    for (input, reason) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*99999999999\r\n", "invalid multibulk length"),
        ("*1\r\n:1\r\n", "expected '$', got ':'"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$x\r\n", "invalid bulk length"),
        ("*1\r\n$4\r\nPINGPONG\r\n", "expected CRLF"),
        ("SET a \"b\r\n", "unbalanced quotes in request"),
    ] {
        assert_refused(&server, input.as_bytes(), reason);
    }
    bystander.send_raw(b"lo\r\n");
    assert_eq!(bystander.read(), Value::bulk("hello"));
}

#[test]
fn commands_before_a_bad_frame_run_and_those_after_it_do_not() {
    let server = spread_server(5);
    let mut client = server.client();
    client.send_raw(b"SET before 1\r\n*x\r\nSET after 1\r\n");
    assert_eq!(client.read(), Value::ok());
    assert_error(client.read(), "ERR Protocol error");
    assert_eq!(client.read_until_closed(), b"");
    assert_eq!(server.client().run("KEYS *"), Value::bulks(&["before"]));
}

#[test]
fn a_frame_past_a_limit_is_refused_before_its_end() {
    let server = spread_server(2);
    let endless = |start: &str| start.to_owned() + &"1".repeat(65 << 10);
    for (input, reason) in [
        ("*1\r\n$536870913\r\n".to_owned(), "invalid bulk length"),
        (endless("ECHO "), "too big inline request"),
        (endless("*"), "too big mbulk count string"),
        (endless("*1\r\n$"), "too big bulk count string"),
    ] {
        assert_refused(&server, input.as_bytes(), reason);
    }
    assert_serves(&mut server.client());
}

#[test]
fn pending_input_is_limited() {
    let server = Server::start(&["--client-query-buffer-limit", "1mb"]);
    let input = "*2\r\n$4\r\nECHO\r\n$4000000\r\n".to_owned() + &"x".repeat(2 << 20);
    assert_refused(&server, input.as_bytes(), "pending input exceeds");
    assert_serves(&mut server.client());
}

#[test]
fn a_client_without_the_password_may_send_only_small_frames() {
    let server = Server::start(&["--requirepass", "secret"]);
    assert_refused(&server, b"*11\r\n", "unauthenticated multibulk length");
    assert_refused(&server, b"*1\r\n$20000\r\n", "unauthenticated bulk length");
}

#[test]
fn a_client_that_has_yet_to_read_can_finish_writing() {
    let server = spread_server(2);
    let mut client = server.client();
    client.run("SETRANGE large 6000000 x");
    client.run("CONFIG SET client-query-buffer-limit 8mb");
    let mut pipeline = b"GET large\r\n".to_vec();
    pipeline.extend(
        format!("SET key {}\r\n", "v".repeat(1000))
            .repeat(30_000)
            .bytes(),
    );
    pipeline.extend(b"GET large\r\n*x\r\n");
    pipeline.resize(pipeline.len() + (20 << 20), b'x');
    client.send_raw(&pipeline);
    let replies: Vec<_> = (0..30_002).map(|_| client.read()).collect();
    assert!(!replies.iter().any(Value::is_error));
    assert_error(client.read(), "ERR Protocol error");
}

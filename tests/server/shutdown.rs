//! The ways to stop the server.

use rustix::process::Signal;

use crate::server::{assert_serves, spread_server};

#[test]
fn shutdown_answers_earlier_commands_and_ends_the_process() {
    let mut server = spread_server(2);
    let mut client = server.client();
    let mut other = server.client();
    assert_serves(&mut other);
    client.send_raw(b"SET a 1\r\nSHUTDOWN NOSAVE\r\nPING\r\n");
    assert_eq!(client.read_until_closed(), b"+OK\r\n");
    assert_eq!(other.read_until_closed(), b"");
    assert!(server.wait_for_exit().success());
}

#[test]
fn sigterm_and_sigint_end_the_process_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = spread_server(2);
        let mut client = server.client();
        assert_serves(&mut client);
        server.signal(signal);
        assert!(server.wait_for_exit().success());
        assert_eq!(client.read_until_closed(), b"");
    }
}

//! Clients that have yet to log in.

use std::io::Write;

use support::{Metered, Server, Value, wait_until};

use super::{logged_in, set_user};
use crate::server::{assert_error, assert_serves, info_number};

#[test]
fn requirepass_is_the_default_users_password() {
    let server = Server::start(&["--requirepass", "one"]);
    let mut operator = logged_in(&server, "default one");
    let mut stranger = server.client();
    assert_error(stranger.run("GET k"), "NOAUTH");
    set_user(&mut operator, "default >two");
    logged_in(&server, "two");
    assert_eq!(operator.run("CONFIG SET requirepass three"), Value::ok());
    assert_error(stranger.run("AUTH two"), "WRONGPASS");
    logged_in(&server, "three");
    set_user(&mut operator, "default nopass");
    assert_serves(&mut stranger);
    set_user(&mut operator, "default off");
    assert_error(stranger.run("GET k"), "NOAUTH");
    assert_error(stranger.run("AUTH default any"), "WRONGPASS");
    assert_serves(&mut operator);
}

#[test]
fn a_large_request_is_refused_whether_or_not_it_is_whole() {
    let server = Server::start(&["--requirepass", "secret"]);
    let long = "x".repeat(9000);
    for request in [
        format!("*2\r\n$4\r\nAUTH\r\n$9000\r\n{long}\r\n"),
        format!("*3\r\n$4\r\nAUTH\r\n$9000\r\n{long}\r\n"),
        long.clone(),
    ] {
        let mut client = server.client();
        client.send_raw(request.as_bytes());
        let expected = b"-ERR Protocol error: unauthenticated request size\r\n";
        assert_eq!(client.read_until_closed(), expected);
    }
}

#[test]
fn large_commands_may_follow_auth_in_one_write() {
    let server = Server::start(&["--requirepass", "secret"]);
    let value = "x".repeat(3 << 20);
    for login in [
        vec!["AUTH", "secret"],
        vec!["HELLO", "2", "AUTH", "default", "secret"],
    ] {
        let commands = [
            login,
            vec!["SET", "k", &value],
            vec!["GET", "k"],
            vec!["RESET"],
        ];
        assert_eq!(server.client().pipeline(&commands)[2], Value::bulk(&value));
    }
}

#[test]
fn one_that_never_reads_its_errors_is_closed() {
    let server = Server::start(&["--requirepass", "secret"]);
    let mut operator = logged_in(&server, "secret");
    let stranger = server.client();
    let requests = "GET k\r\n".repeat(20_000);
    wait_until("the connection is closed", || {
        stranger.stream().write_all(requests.as_bytes()).is_err()
    });
    wait_until("it is counted", || {
        info_number(&mut operator, "client_output_buffer_limit_disconnections") == 1
    });
}

#[test]
fn a_failed_login_is_on_the_metrics_page() {
    let metered = Metered::start(&[]);
    assert_error(
        metered.server.client().run("AUTH nobody guess"),
        "WRONGPASS",
    );
    let series = "shardine_acl_access_denied_total{reason=\"auth\"}";
    assert_eq!(metered.scrape().value(series), 1.0);
}

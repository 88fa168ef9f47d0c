//! What the program says when it does not go on to serve.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Output};

use support::{die_with_this_thread, shardine_binary};

fn run(args: &[&str]) -> Output {
    let mut command = Command::new(shardine_binary());
    die_with_this_thread(command.args(["--bind", "127.0.0.1"]).args(args));
    command.output().unwrap()
}

#[track_caller]
fn assert_fails_in_one_line(args: &[&str], naming: &str) {
    let output = run(args);
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{printed}");
    assert_eq!(printed.lines().count(), 1, "{printed}");
    assert!(printed.contains(naming), "{printed}");
}

#[test]
fn a_taken_port_is_one_line_and_a_failure() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    assert_fails_in_one_line(&["--port", &port], &port);
}

#[test]
fn a_bad_flag_is_one_line_and_a_failure() {
    assert_fails_in_one_line(&["--no-such-flag", "1"], "no-such-flag");
    assert_fails_in_one_line(&["--port", "70000"], "port");
    assert_fails_in_one_line(&["--shards", "0"], "shards");
    assert_fails_in_one_line(&["--spread", "sometimes"], "spread");
    assert_fails_in_one_line(&["--save", "60"], "save");
    assert_fails_in_one_line(&["--port", "0"], "nothing to listen on");
    assert_fails_in_one_line(&["--logfile", "/no/such/file"], "/no/such/file");
    assert_fails_in_one_line(&["--dir", "/no/such/folder"], "/no/such/folder");
}

#[test]
fn help_names_every_directive() {
    let output = run(&["--help"]);
    assert!(output.status.success());
    let help = String::from_utf8(output.stdout).unwrap();
    for directive in shardine::config::Directive::all() {
        assert!(help.contains(&format!("--{}", directive.name)), "{help}");
    }
}

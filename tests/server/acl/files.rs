//! Users in the ACL file, and in the configuration file.

use std::fs;

use support::{Launch, Value};
use tempfile::TempDir;

use super::{logged_in, set_user};
use crate::server::{assert_error, assert_serves};

const USERS: &str =
    "user alice on >one ~a* resetchannels &news +@all (+get %R~b*)\nuser bob on nopass +@all\n";

fn with_acl_file(dir: &TempDir, text: &str) -> Launch {
    fs::write(dir.path().join("users.acl"), text).unwrap();
    Launch::shardine()
        .dir(dir.path())
        .args(&["--aclfile", "users.acl"])
}

fn with_configuration(dir: &TempDir, text: &str) -> Launch {
    let file = dir.path().join("redis.conf");
    fs::write(&file, text).unwrap();
    Launch::shardine().dir(dir.path()).file(&file)
}

#[test]
fn saved_users_are_there_after_a_restart() {
    let dir = TempDir::new().unwrap();
    let launch = with_acl_file(&dir, USERS);
    let server = launch.start().unwrap();
    let mut operator = server.client();
    set_user(&mut operator, "carol on >two ~\"c'* +select|0");
    assert_eq!(
        operator.call(&["ACL", "SETUSER", "dave", "(~d) +get)"]),
        Value::ok()
    );
    assert_eq!(operator.run("ACL DELUSER bob"), Value::Int(1));
    assert_eq!(operator.run("ACL SAVE"), Value::ok());
    let saved = operator.run("ACL LIST");

    assert_eq!(operator.call(&["ACL", "SETUSER", "", "on"]), Value::ok());
    assert_error(
        operator.run("ACL SAVE"),
        "ERR There was an error trying to save the ACLs: user ''",
    );
    drop(server);
    assert_eq!(launch.start().unwrap().client().run("ACL LIST"), saved);
}

#[test]
fn an_untidy_file_reads_as_a_clean_one() {
    let dir = TempDir::new().unwrap();
    let server = with_acl_file(&dir, USERS).start().unwrap();
    let mut operator = server.client();
    let clean = operator.run("ACL LIST");
    for text in [
        format!("\u{feff}{}", USERS.replace('\n', "\r\n")),
        format!("\n# Users\n \t\n{}", USERS.replace(' ', " \t").trim_end()),
    ] {
        assert_eq!(operator.run("ACL DELUSER alice bob"), Value::Int(2));
        fs::write(dir.path().join("users.acl"), text).unwrap();
        assert_eq!(operator.run("ACL LOAD"), Value::ok());
        assert_eq!(operator.run("ACL LIST"), clean);
    }
}

#[test]
fn a_bad_file_names_its_line_and_changes_nothing() {
    let dir = TempDir::new().unwrap();
    let server = with_acl_file(&dir, USERS).start().unwrap();
    let mut operator = server.client();
    let before = operator.run("ACL LIST");
    for line in [
        "user x on hunter2",
        "user x (+get >hunter2",
        "user new",
        "hunter2",
        "user",
    ] {
        let launch = with_acl_file(&dir, &format!("user new on\n\n{line}\n"));
        for error in [format!("{:?}", operator.run("ACL LOAD")), launch.refusal()] {
            assert!(
                error.contains("users.acl, line 3: ") && !error.contains("hunter2"),
                "{error}"
            );
        }
        assert_eq!(operator.run("ACL LIST"), before);
    }
}

#[test]
fn a_load_closes_only_the_clients_of_users_that_are_gone() {
    let dir = TempDir::new().unwrap();
    let server = with_acl_file(&dir, USERS).start().unwrap();
    let mut alice = logged_in(&server, "alice one");
    let mut operator = server.client();
    fs::write(dir.path().join("users.acl"), "user alice on +ping").unwrap();
    for _ in 0..30 {
        set_user(&mut operator, "bob on nopass +@all");
        let mut bob = logged_in(&server, "bob any");
        bob.send(&["ACL", "LOAD"]);
        assert_eq!(bob.read_until_closed(), b"+OK\r\n");
    }
    assert_serves(&mut alice);
    assert_error(alice.run("GET a"), "NOPERM");
}

#[test]
fn requirepass_holds_or_is_said_not_to() {
    let dir = TempDir::new().unwrap();
    let protected = |launch: Launch| launch.args(&["--requirepass", "secret"]);
    let server = protected(with_acl_file(&dir, USERS)).start().unwrap();
    assert_eq!(logged_in(&server, "secret").run("ACL LOAD"), Value::ok());
    assert_error(server.client().run("PING"), "NOAUTH");
    drop(server);

    let open = "user default on nopass ~* &* +@all";
    let server = protected(with_acl_file(&dir, open)).start().unwrap();
    assert_serves(&mut server.client());
    assert!(server.log().contains("requirepass has no effect"));
    let refusal = protected(with_configuration(&dir, open)).refusal();
    assert!(refusal.contains("line 1: user: with nopass"), "{refusal}");
}

#[test]
fn users_cannot_be_in_both_files() {
    let dir = TempDir::new().unwrap();
    let refusal = with_acl_file(&dir, USERS)
        .args(&["--user", "carol", "on"])
        .refusal();
    assert!(refusal.contains("users belong in that file"), "{refusal}");
}

#[test]
fn a_rewrite_touches_only_the_users_that_have_changed() {
    let dir = TempDir::new().unwrap();
    let launch = with_configuration(
        &dir,
        &format!("{USERS}user carol on\nacl-pubsub-default allchannels\n"),
    );
    let server = launch.start().unwrap();
    let mut operator = server.client();
    assert_eq!(operator.run("ACL DRYRUN bob PUBLISH any x"), Value::ok());
    assert_eq!(operator.run("ACL DELUSER bob"), Value::Int(1));
    set_user(&mut operator, "carol >hunter2 ~\"é\\* (+get ~c*)");
    set_user(&mut operator, "dave resetchannels");
    set_user(&mut operator, "default -flushall");
    assert_eq!(operator.run("CONFIG REWRITE"), Value::ok());
    let text = fs::read_to_string(dir.path().join("redis.conf")).unwrap();
    assert_eq!(text.lines().next(), USERS.lines().next());
    assert!(!text.contains("bob") && !text.contains("hunter2"), "{text}");
    let users = operator.run("ACL LIST");
    drop(server);
    assert_eq!(launch.start().unwrap().client().run("ACL LIST"), users);
}

#[test]
fn users_are_saved_and_loaded_within_a_transaction() {
    let dir = TempDir::new().unwrap();
    let server = with_acl_file(&dir, USERS).start().unwrap();
    let mut operator = server.client();
    for line in [
        "MULTI",
        "ACL SETUSER carol",
        "ACL SAVE",
        "ACL DELUSER bob",
        "ACL LOAD",
    ] {
        assert!(!operator.run(line).is_error(), "{line}");
    }
    let replies = vec![Value::ok(), Value::ok(), Value::Int(1), Value::ok()];
    assert_eq!(operator.run("EXEC"), Value::Array(replies));
    assert_eq!(
        operator.run("ACL USERS"),
        Value::bulks(&["alice", "bob", "carol", "default"])
    );
}

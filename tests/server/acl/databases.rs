//! Valkey's rules that confine a user to some databases.

use support::{Client, Server, Value};

use crate::server::{assert_error, info_number, words};

const DENIED: &str = "NOPERM No permissions to access database";

fn confined(server: &Server, rules: &str) -> Client {
    let mut client = server.client();
    assert_eq!(
        client.run(&format!("ACL SETUSER tenant on nopass {rules}")),
        Value::ok()
    );
    assert_eq!(client.run("AUTH tenant any"), Value::ok());
    client
}

#[test]
fn no_command_reaches_a_forbidden_database() {
    let server = Server::start(&[]);
    let mut client = confined(&server, "~* &* +@all db=1,2");
    for line in [
        "GET a",
        "MGET a b",
        "DBSIZE",
        "KEYS *",
        "SCAN 0",
        "FLUSHDB",
        "WATCH a",
        "BLPOP a 1",
        "MOVE a 1",
    ] {
        assert_error(client.run(line), DENIED);
    }
    for line in [
        "PING",
        "PUBLISH a b",
        "SWAPDB 1 2",
        "SELECT 1",
        "SET a 1",
        "COPY a b DB 2",
        "MOVE a 2",
    ] {
        assert!(!client.run(line).is_error(), "{line}");
    }
    for line in [
        "SELECT 0",
        "MOVE a 3",
        "COPY a b REPLACE DB 3",
        "SWAPDB 1 3",
        "SWAPDB 3 1",
        "FLUSHALL",
    ] {
        assert_error(client.run(line), DENIED);
    }
    let escape = client.call(&["EVAL", "return redis.call('select', 3)", "0"]);
    assert_error(
        escape,
        "ERR ACL failure in script: No permissions to access database",
    );
    assert_eq!(info_number(&mut client, "acl_access_denied_db"), 16);
    let entry = client.run("ACL LOG 1").as_items().unwrap()[0].clone();
    assert_eq!(entry.field("reason"), Some(&Value::bulk("database")));
    assert_eq!(entry.field("object"), Some(&Value::bulk("3")));
}

#[test]
fn a_select_in_a_transaction_or_a_script_decides_which_selector_applies() {
    let server = Server::start(&[]);
    let mut client = confined(&server, "+@all ~* db=0 (+select +get ~* db=1)");
    let mut run = |lines: &[&str]| {
        let lines: Vec<_> = lines.iter().map(|line| words(line)).collect();
        client.pipeline(&lines).pop().unwrap()
    };
    assert_error(run(&["MULTI", "SELECT 1", "SET a 1", "EXEC"]), "EXECABORT");
    let allowed = run(&["MULTI", "SELECT 1", "GET a", "SELECT 0", "SET a 1", "EXEC"]);
    assert!(!allowed.as_items().unwrap().iter().any(Value::is_error));
    let script = "redis.call('select', 1) return redis.call('set', 'a', 1)";
    assert_error(client.call(&["EVAL", script, "0"]), "ERR ACL failure");

    client.run("MULTI");
    client.run("SELECT 1");
    client.run("GET a");
    (server.client()).run("ACL SETUSER tenant clearselectors (+select db=1)");
    let replies = client.run("EXEC");
    assert_error(
        replies.as_items().unwrap()[1].clone(),
        "NOPERM ACLs rules changed",
    );
}

#[test]
fn the_rules_are_listed_only_where_they_limit_something() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let flags = "user tenant off sanitize-payload resetchannels";
    for (rule, shown) in [
        ("DB=3,01,1", " db=1,3"),
        ("resetdbs", " resetdbs"),
        ("alldbs", ""),
    ] {
        assert_eq!(
            client.run(&format!("ACL SETUSER tenant {rule}")),
            Value::ok()
        );
        let line = Value::bulk(format!("{flags}{shown} -@all"));
        assert_eq!(client.run("ACL LIST").as_items().unwrap()[1], line);
    }
    for rule in ["db=", "db=a", "db=1,", "db=-1", "db=99999999999"] {
        assert!(
            client.run(&format!("ACL SETUSER tenant {rule}")).is_error(),
            "{rule}"
        );
    }
}

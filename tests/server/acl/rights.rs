//! What a user may do, wherever its commands run and whenever its rights change.

use support::{Client, Server, Value};

use super::{logged_in, set_user};
use crate::server::blocking::wait_for_blocked;
use crate::server::{assert_error, assert_serves, info_number, spread_server, words};

const NO_KEY: &str = "NOPERM No permissions to access a key";

/// A server, its operator, and a client of the user `u`, who has these rules.
fn with_user(rules: &str) -> (Server, Client, Client) {
    let server = spread_server(5);
    let mut operator = server.client();
    set_user(&mut operator, &format!("u on >secret {rules}"));
    let client = logged_in(&server, "u secret");
    (server, operator, client)
}

/// Each entry's count, reason, context and object, newest first.
fn log_of(operator: &mut Client) -> Vec<String> {
    let log = operator.run("ACL LOG 100");
    let summary = |entry: &Value| {
        let count = entry.field("count").unwrap().as_int().unwrap();
        let texts = ["reason", "context", "object"]
            .map(|name| entry.field(name).unwrap().as_str().unwrap());
        format!("{count} {}", texts.join(" "))
    };
    log.as_items().unwrap().iter().map(summary).collect()
}

#[test]
fn a_denial_is_answered_logged_and_counted() {
    let (_server, mut operator, mut client) = with_user("+@read +set +publish %R~r* %W~w* &news");
    assert_eq!(client.run("SET w value"), Value::ok());
    assert!(client.run("GET r").is_null());
    for line in ["GET w", "SET w value GET", "MGET r w", "SET r value"] {
        assert_error(client.run(line), NO_KEY);
    }
    assert_error(
        client.run("DEL w"),
        "NOPERM User u has no permissions to run the 'del' command",
    );
    assert_error(
        client.run("PUBLISH other x"),
        "NOPERM No permissions to access a channel",
    );
    assert_error(client.run("AUTH u wrong"), "WRONGPASS");
    let expected = [
        "1 auth toplevel AUTH",
        "1 channel toplevel other",
        "1 command toplevel del",
        "1 key toplevel r",
        "3 key toplevel w",
    ];
    assert_eq!(log_of(&mut operator), expected);
    let counts = ["auth", "cmd", "key", "channel"]
        .map(|reason| info_number(&mut operator, &format!("acl_access_denied_{reason}")));
    assert_eq!(counts, [1, 1, 4, 1]);
}

#[test]
fn the_log_is_bounded_in_entries_and_in_bytes() {
    let (_server, mut operator, mut client) = with_user("+get");
    assert_eq!(operator.run("CONFIG SET acllog-max-len 3"), Value::ok());
    for number in 0..10 {
        assert_error(
            client.call(&["GET", &number.to_string().repeat(100_000)]),
            NO_KEY,
        );
    }
    let expected = ["9", "8", "7"].map(|digit| format!("1 key toplevel {}", digit.repeat(1024)));
    assert_eq!(log_of(&mut operator), expected);
}

#[test]
fn a_change_holds_from_its_reply_on() {
    let (_server, mut operator, mut client) = with_user("+@all &*");
    for _ in 0..200 {
        set_user(&mut operator, "u allkeys");
        assert!(client.run("GET k").is_null());
        set_user(&mut operator, "u resetkeys");
        assert_error(client.run("GET k"), NO_KEY);
    }
    assert_error(
        operator.run("ACL SETUSER u allkeys +nosuch"),
        "ERR Error in ACL SETUSER",
    );
    assert_error(client.run("GET k"), NO_KEY);
}

#[test]
fn each_command_of_a_pipeline_runs_as_the_user_before_it() {
    let (_server, _, mut client) = with_user("+acl|whoami");
    let lines = "GET k,RESET,GET k,ACL WHOAMI,HELLO 2 AUTH u secret,GET k,ACL WHOAMI";
    let replies = client.pipeline(&lines.split(',').map(words).collect::<Vec<_>>());
    assert!(replies[0].is_error() && replies[2].is_null() && replies[5].is_error());
    assert_eq!(
        [&replies[3], &replies[6]],
        [&Value::bulk("default"), &Value::bulk("u")]
    );
}

#[test]
fn exec_refuses_only_the_commands_whose_rights_have_gone() {
    let (_server, mut operator, mut client) = with_user("+@all ~a ~b");
    client.pipeline(&["MULTI", "INCR b", "INCR a", "MSET a 7 b 7"].map(words));
    set_user(&mut operator, "u resetkeys ~a");
    let replies = client.run("EXEC").as_items().unwrap().to_vec();
    assert_eq!((replies.len(), &replies[1]), (3, &Value::Int(1)));
    for refused in [0, 2] {
        assert_error(replies[refused].clone(), "NOPERM ACLs rules changed");
    }
    assert_eq!(log_of(&mut operator), ["2 key multi b"]);

    client.pipeline(&["WATCH a", "MULTI", "INCR a"].map(words));
    set_user(&mut operator, "u -incr");
    assert_eq!(operator.run("INCR a"), Value::Int(2));
    assert_eq!(client.run("EXEC"), Value::NullArray);
    assert_eq!(client.run("GET a"), Value::bulk("2"));
    assert!(operator.run("GET b").is_null());
}

#[test]
fn sort_reads_other_keys_only_for_a_user_who_may_read_all() {
    let (_server, mut operator, mut client) = with_user("+@all ~list");
    operator.pipeline(&["RPUSH list 1", "SET hidden:1 x"].map(words));
    assert_eq!(client.run("SORT list"), Value::bulks(&["1"]));
    assert_error(client.run("SORT list STORE other"), NO_KEY);
    assert_error(
        client.run("SORT_RO list BY hidden:*"),
        "ERR BY option of SORT denied",
    );
    let replies = client.pipeline(&["MULTI", "SORT list GET hidden:*", "EXEC"].map(words));
    assert_error(
        replies[2].as_items().unwrap()[0].clone(),
        "ERR GET option of SORT denied",
    );
    set_user(&mut operator, "u %R~*");
    assert_eq!(client.run("SORT list GET hidden:*"), Value::bulks(&["x"]));
}

#[test]
fn a_waiter_that_has_lost_its_key_takes_nothing() {
    let (server, mut operator, mut client) = with_user("+@all ~jobs");
    client.send(&words("BLPOP jobs 0"));
    wait_for_blocked(&mut operator, 1);
    let mut next = crate::server::blocking::blocked_in(&server, &mut operator, "BLPOP jobs 0");
    set_user(&mut operator, "u resetkeys");
    operator.run("RPUSH jobs job");
    assert_error(client.read(), NO_KEY);
    assert_eq!(next.read(), Value::bulks(&["jobs", "job"]));
    assert_serves(&mut client);
}

#[test]
fn only_a_subscriber_that_has_lost_a_channel_is_closed() {
    let (server, mut operator, mut losing) = with_user("+@all &a* &b*");
    assert_error(losing.run("PSUBSCRIBE ab*"), "NOPERM");
    let mut keeping = logged_in(&server, "u secret");
    assert!(!losing.run("PSUBSCRIBE a*").is_error() && !keeping.run("SUBSCRIBE b1").is_error());
    set_user(&mut operator, "u resetchannels &a? (&b*)");
    operator.pipeline(&["PUBLISH a1 x", "PUBLISH b1 x"].map(words));
    assert_eq!(losing.read_until_closed(), b"");
    assert_eq!(keeping.read(), Value::bulks(&["message", "b1", "x"]));
}

#[test]
fn a_users_connections_are_listed_killed_and_closed_with_it() {
    let (server, mut operator, mut client) = with_user("+@all");
    assert!(
        operator
            .run("CLIENT LIST")
            .as_str()
            .unwrap()
            .contains(" user=u ")
    );
    assert_eq!(operator.run("CLIENT KILL USER u"), Value::Int(1));
    assert_eq!(client.read_until_closed(), b"");

    let [mut deleting, mut other] = [(); 2].map(|()| logged_in(&server, "u secret"));
    deleting.send_raw(b"ACL DELUSER u\r\nPING\r\n");
    assert_eq!(deleting.read_until_closed(), b":1\r\n");
    assert_eq!(other.read_until_closed(), b"");
    assert_error(server.client().run("AUTH u secret"), "WRONGPASS");
}

#[test]
fn rules_use_the_real_names_of_renamed_commands() {
    let server = Server::start(&[
        "--rename-command",
        "get",
        "fetch",
        "--rename-command",
        "set",
        "get",
    ]);
    let mut operator = server.client();
    set_user(&mut operator, "u on nopass ~* +get");
    let mut client = logged_in(&server, "u any");
    assert!(client.run("FETCH k").is_null());
    assert_error(
        client.run("GET k v"),
        "NOPERM User u has no permissions to run the 'set'",
    );
    assert_eq!(operator.run("ACL DRYRUN u FETCH k"), Value::ok());
}

#[test]
fn no_password_reaches_the_slow_log_a_monitor_or_the_log() {
    let server = Server::start(&["--slowlog-log-slower-than", "0", "--loglevel", "debug"]);
    let mut operator = server.client();
    let mut monitor = server.client();
    assert_eq!(monitor.run("MONITOR"), Value::ok());
    set_user(&mut operator, "u on >hunter2 +@all");
    operator.pipeline(
        &[
            "ACL DRYRUN u AUTH hunter2",
            "AUTH u hunter22",
            "HELLO 2 AUTH u hunter2",
            "ECHO end",
        ]
        .map(words),
    );
    let mut seen = ["SLOWLOG GET 100", "ACL LOG", "ACL LIST"]
        .map(|line| format!("{:?}", operator.run(line)))
        .concat();
    assert!(seen.contains("SETUSER"), "{seen}");
    while !seen.contains("\"ECHO\" \"end\"") {
        seen += monitor.read().as_str().unwrap();
    }
    assert!(!(seen + &server.log()).contains("hunter2"));
}

#[test]
fn the_right_to_read_does_not_include_read_only_scripts() {
    let server = Server::start(&[]);
    set_user(&mut server.client(), "reader on >secret ~* +@read");
    let mut reader = logged_in(&server, "reader secret");
    for command in ["EVAL_RO", "EVALSHA_RO", "FCALL_RO"] {
        assert_error(reader.call(&[command, "return 1", "0"]), "NOPERM");
    }
}

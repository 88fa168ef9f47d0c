//! What a Sentinel answers.

use support::{Launch, Page, Protocol, Value, free_port, shardine_binary, wait_until};

use super::fleet::{Node, field};
use super::watched;
use crate::server::assert_error;

#[test]
fn it_says_what_it_is_and_serves_no_data() {
    let (server, sentinel) = watched("");
    let mut client = sentinel.client();
    let info = client.run("INFO");
    assert_eq!(info.info_field("redis_mode"), Some("sentinel"));
    let group = format!(
        "name=m,status=ok,address=127.0.0.1:{},slaves=0,sentinels=1",
        server.port
    );
    assert_eq!(info.info_field("master0"), Some(&*group));
    assert_eq!(info.info_field("role"), None);
    assert_eq!(field(&client.run("HELLO"), "mode"), "sentinel");
    let role = vec![Value::bulk("sentinel"), Value::bulks(&["m"])];
    assert_eq!(client.run("ROLE"), Value::Array(role));
    assert_eq!(
        client.run("SENTINEL HELP").as_items().map(<[_]>::len),
        Some(43)
    );
    for line in ["GET key", "CONFIG GET port", "MULTI", "EVAL return 0"] {
        assert_error(client.run(line), "ERR unknown command");
    }
    assert_error(client.run("PUBLISH news today"), "ERR Only HELLO messages");
    assert_error(server.ask("SENTINEL MASTERS"), "ERR unknown command");
    assert_eq!(server.ask("INFO all").info_field("sentinel_masters"), None);
}

#[test]
fn a_primary_is_described_in_either_protocol() {
    let (server, sentinel) = watched("");
    let run_id = server.ask("INFO").info_field("run_id").unwrap().to_owned();
    wait_until("it has been asked", || {
        field(&sentinel.ask("SENTINEL MASTER m"), "runid") == run_id
    });
    let mut client = sentinel.client().speaking(Protocol::Resp3);
    let masters = client.run("SENTINEL MASTERS");
    assert!(matches!(masters.as_items(), Some([Value::Map(fields)]) if fields.len() == 20));
    let cache = client.run("SENTINEL INFO-CACHE m");
    let reports = cache.as_items().unwrap()[1].as_items().unwrap();
    assert_eq!(
        reports[0].as_items().unwrap()[1].info_field("run_id"),
        Some(&*run_id)
    );
    assert_eq!(
        client.run("SENTINEL GET-MASTER-ADDR-BY-NAME other"),
        Value::Null
    );
    assert_eq!(
        sentinel.ask("SENTINEL GET-MASTER-ADDR-BY-NAME other"),
        Value::NullArray
    );
}

#[test]
fn a_refused_command_changes_nothing() {
    let (_server, sentinel) = watched("");
    let mut client = sentinel.client();
    let before = sentinel.text();
    for (line, error) in [
        ("MASTER other", "ERR No such master with that name"),
        ("MONITOR m 127.0.0.1 0 1", "ERR Duplicate master name."),
        (
            "MONITOR n 127.0.0.1 0 0",
            "ERR Quorum must be 1 or greater.",
        ),
        ("MONITOR n 127.0.0.1 70000 1", "ERR Invalid port number."),
        (
            "MONITOR n localhost 0 1",
            "ERR Invalid IP address or hostname",
        ),
        (
            "SET m quorum 5 parallel-syncs",
            "ERR Unknown option or number of arguments",
        ),
        (
            "SET m quorum 5 failover-timeout 0",
            "ERR Invalid argument '0' for SENTINEL SET 'failover-timeout'",
        ),
        (
            "SET m notification-script script",
            "ERR Reconfiguration of scripts path is denied",
        ),
        (
            "CONFIG SET deny-scripts-reconfig no",
            "ERR Invalid argument",
        ),
        (
            "CONFIG SET announce-port 1 announce-port 2",
            "ERR Duplicate argument",
        ),
        (
            "CONFIG SET announce-port 1 loglevel loud",
            "ERR Invalid value 'loud'",
        ),
        (
            "CONFIG SET announce-port 1 announce-ip",
            "ERR Missing argument",
        ),
        ("DEBUG ping-period 0", "ERR Invalid argument"),
        ("FAILOVER m", "NOGOODSLAVE"),
        ("SIMULATE-FAILURE crash-at-once", "ERR Unknown failure"),
    ] {
        assert_error(client.run(&format!("SENTINEL {line}")), error);
    }
    assert_eq!(client.run("SENTINEL FLUSHCONFIG"), Value::ok());
    assert_eq!(sentinel.text(), before);
}

#[test]
fn changes_are_published_without_their_passwords() {
    let (server, sentinel) = watched("");
    let mut subscriber = sentinel.client();
    subscriber.run("PSUBSCRIBE *");
    let place = format!("127.0.0.1 {}", server.port);
    for (line, event, rest) in [
        (&*format!("MONITOR n {place} 2"), "+monitor", " quorum 2"),
        ("SET n auth-pass hidden", "+set", " auth-pass ******"),
        ("RESET n*", "+reset-master", ""),
        ("REMOVE n", "-monitor", ""),
    ] {
        assert!(!sentinel.ask(&format!("SENTINEL {line}")).is_error());
        let text = format!("master n {place}{rest}");
        assert_eq!(
            subscriber.read(),
            Value::bulks(&["pmessage", "*", event, &text])
        );
    }
    assert!(!sentinel.process.unwrap().log().contains("hidden"));
}

#[test]
fn hello_messages_give_the_announced_address_and_names() {
    let server = Node::server(&shardine_binary(), "");
    let mut subscriber = server.client();
    subscriber.run("SUBSCRIBE __sentinel__:hello");
    let text = format!(
        "sentinel monitor m localhost {} 1\nsentinel resolve-hostnames yes\n\
         sentinel announce-hostnames yes\nsentinel announce-ip localhost\nsentinel announce-port 7",
        server.port
    );
    let sentinel = Node::sentinel(&shardine_binary(), &text);
    let id = sentinel.ask("SENTINEL MYID");
    let hello = format!(
        "localhost,7,{},0,m,localhost,{},0",
        id.as_str().unwrap(),
        server.port
    );
    assert_eq!(subscriber.read().as_items().unwrap()[2], Value::bulk(hello));
    assert_eq!(
        sentinel.ask("SENTINEL CONFIG SET announce-hostnames no"),
        Value::ok()
    );
    wait_until("it is resolved", || {
        field(&sentinel.ask("SENTINEL MASTER m"), "ip") == "127.0.0.1"
    });
}

#[test]
fn a_user_may_be_limited_to_some_subcommands() {
    let (_server, sentinel) = watched("user app on >word +sentinel|get-master-addr-by-name");
    let mut client = sentinel.client();
    assert_eq!(client.run("AUTH app word"), Value::ok());
    assert!(
        client
            .run("SENTINEL GET-MASTER-ADDR-BY-NAME m")
            .as_items()
            .is_some()
    );
    assert_error(client.run("SENTINEL FAILOVER m"), "NOPERM");
}

#[test]
fn the_metrics_page_shows_a_primary_going_down() {
    let port = free_port().unwrap();
    let (mut server, sentinel) = watched(&format!("metrics-port {port}"));
    let status = |status: &str| {
        let labels = format!(
            "master_address=\"127.0.0.1:{}\",master_name=\"m\"",
            server.port
        );
        format!("redis_sentinel_master_status{{{labels},master_status=\"{status}\"}}")
    };
    let well = status("ok");
    let down = status("odown");
    assert_eq!(sentinel.answer(), Some(server.port));
    assert_eq!(Page::from_port(port).value(&well), 1.0);
    server.kill();
    sentinel.hurry();
    sentinel.ask("SENTINEL SET m down-after-milliseconds 1");
    wait_until("it is down", || {
        Page::from_port(port)
            .samples()
            .any(|sample| sample == (&down, 0.0))
    });
}

#[test]
fn a_program_named_redis_sentinel_is_one() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("redis-sentinel");
    std::os::unix::fs::symlink(shardine_binary(), &program).unwrap();
    let sentinel = Node::new(Launch::new(program), "").started();
    assert_eq!(sentinel.ask("SENTINEL MASTERS"), Value::Array(Vec::new()));
}

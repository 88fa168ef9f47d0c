//! What a script's writes send to the AOF and to replicas, and what a script that cannot write gets.

use support::{Client, Server, Value, aof_records, wait_until};

use super::eval;

/// A primary with an AOF, and its replica.
fn pair() -> [Server; 2] {
    let primary = Server::start(&["--appendonly", "yes", "--repl-diskless-sync-delay", "0"]);
    let replica = Server::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    wait_until("the replica is in sync", || {
        replica
            .client()
            .run("INFO")
            .info_field("master_link_status")
            == Some("up")
    });
    [primary, replica]
}

#[track_caller]
fn replicate(client: &mut Client) {
    assert_eq!(client.run("WAIT 1 0").as_int(), Some(1));
}

fn logged(server: &Server, command: &str) -> Vec<String> {
    let records = aof_records(server).into_iter();
    let chosen = records.filter(|words| words[0] == command.as_bytes());
    chosen
        .map(|words| String::from_utf8_lossy(&words[1]).into())
        .collect()
}

#[test]
fn set_repl_chooses_between_the_aof_and_replicas_until_the_script_ends() {
    let [primary, replica] = pair();
    let mut client = primary.client();
    let script = "for _, name in ipairs({'ALL', 'AOF', 'REPLICA', 'NONE'}) do
            redis.set_repl(redis['REPL_' .. name])
            redis.call('SET', name, name)
        end";
    assert!(eval(&mut client, script).is_null());
    client.run("SET after after");
    replicate(&mut client);
    assert_eq!(logged(&primary, "SET"), ["ALL", "AOF", "after"]);
    assert_eq!(
        format!(
            "{:?}",
            replica.client().run("MGET ALL AOF REPLICA NONE after")
        ),
        r#"["ALL", $-1, "REPLICA", $-1, "after"]"#
    );
}

#[test]
fn a_key_that_expires_within_a_script_is_deleted_everywhere_whatever_set_repl_says() {
    let [primary, replica] = pair();
    let mut client = primary.client();
    let keys = ["NONE", "AOF", "REPLICA"];
    for key in keys {
        let script =
            format!("redis.set_repl(redis.REPL_{key}) return redis.call('EXISTS', '{key}')");
        client.run(&format!("SET {key} 7 PX 5"));
        // No pause is made, so that it is a script that finds the key expired.
        while eval(&mut client, &script).as_int() == Some(1) {}
        assert_eq!(client.run(&format!("INCR {key}")).as_int(), Some(1));
    }
    replicate(&mut client);
    assert_eq!(logged(&primary, "DEL"), keys);
    assert_eq!(
        replica.client().run("MGET NONE AOF REPLICA"),
        Value::bulks(&["1"; 3])
    );
}

#[test]
fn a_script_gets_a_lease_only_if_it_could_fill_the_key() {
    let [primary, replica] = pair();
    let mut writer = primary.client();
    let mut reader = primary.client();
    writer.run("ACL SETUSER reader on nopass +@all %R~*");
    reader.run("AUTH reader any");
    let gets_lease = |client: &mut Client, command: &str, first_line: &str| {
        let script = format!("{first_line}return redis.call('CACHE.GET', 'k')");
        let reply = client.call(&[command, &script, "0"]);
        !reply.as_items().unwrap()[2].is_null()
    };
    assert!(!gets_lease(&mut writer, "EVAL_RO", ""));
    assert!(!gets_lease(&mut writer, "EVAL", "#!lua flags=no-writes\n"));
    assert!(!gets_lease(&mut reader, "EVAL", ""));
    assert!(!gets_lease(&mut replica.client(), "EVAL", ""));
    assert!(gets_lease(&mut writer, "EVAL", ""));
}

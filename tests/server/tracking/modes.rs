//! Which changes each mode reports, and to whom.

use support::{Protocol, Value, poll};

use super::{exchange, invalidated, invalidation, tracker};
use crate::server::{fill, info_number, spread_server};

const NONE: [&str; 0] = [];

#[test]
fn a_key_that_was_read_is_invalidated_once_from_any_database() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "");
    let mut writer = server.client();
    let reads = "GET a; MGET b c; EXISTS d e; SINTER f g; OBJECT ENCODING h; GETEX i; SET j 1";
    exchange(&mut reader, reads);
    assert_eq!(info_number(&mut writer, "tracking_total_keys"), 8);

    exchange(&mut writer, "DEL a b; SELECT 3");
    assert_eq!(invalidated(&mut reader), NONE);
    let all = "MSET a 1 b 1 c 1 d 1 e 1 f 1 g 1 h 1 i 1 j 1";
    writer.run(all);
    let expected = ["a", "b", "c", "d", "e", "f", "g", "h"];
    assert_eq!(invalidated(&mut reader), expected);
    writer.run(all);
    assert_eq!(invalidated(&mut reader), NONE);
}

#[test]
fn caching_applies_to_the_next_command_or_transaction() {
    let server = spread_server(5);
    let mut writer = server.client();
    let modes = [
        ("OPTIN", "YES", &["b", "d", "e", "h"][..]),
        ("OPTOUT", "NO", &["a", "c", "f", "g", "i"]),
    ];
    for (mode, word, expected) in modes {
        let mut reader = tracker(&server, mode);
        let reads = "GET a; CLIENT CACHING ?; CLIENT ID; GET b; GET c;
            CLIENT CACHING ?; MULTI; GET d; GET e; EXEC; GET f;
            MULTI; GET g; CLIENT CACHING ?; GET h; EXEC; GET i";
        exchange(&mut reader, &reads.replace('?', word));
        writer.run("MSET a 1 b 1 c 1 d 1 e 1 f 1 g 1 h 1 i 1");
        assert_eq!(invalidated(&mut reader), expected);
    }
}

#[test]
fn tracking_starts_and_stops_at_its_place_in_a_transaction_or_pipeline() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "");
    let mut writer = server.client();
    let reads = "CLIENT TRACKING OFF; GET a; MULTI; GET b; CLIENT TRACKING ON; GET c; EXEC; GET d";
    exchange(&mut reader, reads);
    writer.run("MSET a 1 b 1 c 1 d 1");
    assert_eq!(invalidated(&mut reader), ["c", "d"]);

    exchange(&mut reader, "GET a; CLIENT REPLY OFF; RESET; HELLO 3");
    writer.run("SET a 2");
    assert_eq!(invalidated(&mut reader), NONE);
    assert_eq!(info_number(&mut writer, "tracking_clients"), 0);
}

#[test]
fn broadcasts_list_each_changed_key_once_under_its_prefix() {
    let server = spread_server(5);
    let mut some = tracker(&server, "BCAST PREFIX a: PREFIX bb");
    let mut all = tracker(&server, "BCAST");
    let mut writer = server.client();
    exchange(&mut some, "GET c");
    let writes = "MULTI; INCR a:2; INCR a:1; INCR a:2; INCR bb; INCR b; INCR c; EXEC";
    exchange(&mut writer, writes);
    let expected = [invalidation(&["a:1", "a:2"]), invalidation(&["bb"])];
    assert_eq!(exchange(&mut some, ""), expected);
    assert_eq!(invalidated(&mut all), ["a:1", "a:2", "b", "bb", "c"]);
    assert_eq!(info_number(&mut writer, "tracking_total_prefixes"), 3);

    drop(some);
    poll(|| (info_number(&mut writer, "tracking_total_prefixes") == 1).then_some(())).unwrap();
}

#[test]
fn noloop_hides_a_clients_own_writes_from_it_alone() {
    let server = spread_server(5);
    for mode in ["", "BCAST"] {
        let mut own = tracker(&server, &format!("{mode} NOLOOP"));
        let mut other = tracker(&server, mode);
        other.run("GET a");
        assert_eq!(exchange(&mut own, "MGET a b; SET a 1").len(), 2);
        assert_eq!(invalidated(&mut own), NONE);
        assert_eq!(invalidated(&mut other), ["a"]);
        other.run("SET b 1");
        assert_eq!(invalidated(&mut own), ["b"]);
    }
}

#[test]
fn expiry_of_keys_and_fields_and_eviction_invalidate() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "NOLOOP");
    let mut writer = server.client();
    let expiring = [
        ("key", "SET key 1 PX 20; GET key"),
        (
            "hash",
            "HSET hash a 1 b 1; HPEXPIRE hash 20 FIELDS 1 a; HLEN hash",
        ),
    ];
    for (key, commands) in expiring {
        let commands = format!("MULTI; {commands}; EXEC");
        let lines: Vec<_> = commands.split(';').map(crate::server::words).collect();
        reader.pipeline(&lines);
        assert_eq!(reader.read(), invalidation(&[key]));
    }

    writer.run("SET victim 1 EX 1000");
    reader.run("GET victim");
    fill(&mut writer, "kept", 0..20_000, "");
    let limit = info_number(&mut writer, "used_memory") / 2;
    writer.run(&format!(
        "CONFIG SET maxmemory-policy volatile-lru maxmemory {limit}"
    ));
    assert_eq!(reader.read(), invalidation(&["victim"]));
    assert_eq!(info_number(&mut writer, "evicted_keys"), 1);
}

#[test]
fn a_flush_or_a_swap_invalidates_everything_in_one_message() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "");
    let mut follower = tracker(&server, "BCAST PREFIX x");
    let mut writer = server.client();
    for command in ["FLUSHDB", "FLUSHALL ASYNC", "SWAPDB 0 1"] {
        reader.run("MGET a b c");
        assert_eq!(writer.run(command), Value::ok());
        assert_eq!(invalidated(&mut reader), ["*"]);
        assert_eq!(invalidated(&mut follower), ["*"]);
        assert_eq!(info_number(&mut writer, "tracking_total_items"), 0);
    }
}

#[test]
fn a_redirect_reaches_a_resp2_subscriber_until_it_leaves() {
    let server = spread_server(5);
    let mut target = server.client();
    let mut writer = server.client();
    let id = target.run("CLIENT ID").as_int().unwrap();
    let mut reader = tracker(&server, &format!("REDIRECT {id}"));
    reader.run("MGET a b");
    writer.run("SET a 1");
    assert_eq!(exchange(&mut target, ""), []);

    target.run("SUBSCRIBE __redis__:invalidate");
    for (command, keys) in [
        ("SET b 1", Value::bulks(&["b"])),
        ("FLUSHDB", Value::NullBulk),
    ] {
        writer.run(command);
        let channel = Value::bulk("__redis__:invalidate");
        let message = Value::Array(vec![Value::bulk("message"), channel, keys]);
        assert_eq!(target.read(), message);
    }

    assert_eq!(reader.run("GET a"), Value::Null);
    target.run("QUIT");
    writer.run("SET a 1");
    let broken = Value::Push(vec![Value::bulk("tracking-redir-broken"), Value::Int(id)]);
    assert_eq!(exchange(&mut reader, ""), [broken]);
    let line = reader.run("CLIENT INFO").as_str().unwrap().to_owned();
    assert!(line.contains(" flags=tR ") && line.contains(&format!(" redir={id} ")));

    reader.run("GET a");
    let mut reader = reader.speaking(Protocol::Resp2);
    writer.run("SET a 2");
    assert_eq!(exchange(&mut reader, ""), []);
}

#[test]
fn a_script_tracks_the_keys_that_it_reads_and_not_those_that_it_declares() {
    let server = spread_server(5);
    let mut reader = tracker(&server, "NOLOOP");
    let mut writer = server.client();
    let reads = "redis.call('GET', 'a'); redis.call('MGET', 'b', 'c'); redis.call('GET', 'own')";
    assert_eq!(
        reader.call(&["EVAL_RO", reads, "1", "declared"]),
        Value::Null
    );
    let writes = "redis.call('SET', 'own', 1); redis.call('SET', 'written', 1)";
    assert_eq!(reader.call(&["EVAL", writes, "0"]), Value::Null);
    assert_eq!(invalidated(&mut reader), NONE);

    let all = "redis.call('MSET', 'a', 1, 'b', 1, 'c', 1, 'declared', 1, 'written', 2)";
    writer.call(&["EVAL", all, "0"]);
    assert_eq!(invalidated(&mut reader), ["a", "b", "c"]);
}

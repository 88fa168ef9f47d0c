//! What `tests/modules` cannot show of JSON: limits, files, replicas, and where shardine differs from RedisJSON.

use support::{Client, Server, Value, wait_until};

use super::persistence::folder::Folder;
use super::{assert_error, info_number, words};

/// A payload of RedisJSON's format 4, with no checksum.
pub fn cbor_payload(cbor: &[u8]) -> Vec<u8> {
    let head = b"\x07\x81\x45\xe2\x52\x38\xdf\x91\x2c\x04\x05\x80";
    [
        head,
        &(cbor.len() as u32).to_be_bytes()[..],
        cbor,
        b"\0\x0b\0",
        &[0; 8],
    ]
    .concat()
}

#[track_caller]
fn text(client: &mut Client, line: &str) -> String {
    let reply = client.run(line);
    reply
        .as_str()
        .unwrap_or_else(|| panic!("{line}: {reply:?}"))
        .into()
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// An object of this many members, each of about 50 bytes.
fn users(count: usize) -> String {
    let user = |id| format!(r#""user{id}":{{"name":"number-{id}","visits":{id},"tags":["a"]}}"#);
    format!("{{{}}}", Vec::from_iter((0..count).map(user)).join(","))
}

#[test]
fn a_command_that_fails_at_one_match_changes_none() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let document = r#"{"a":1,"b":9223372036854775807,"c":[0,0],"d":[]}"#;
    client.call(&["JSON.SET", "k", "$", document]);
    for (line, error) in [
        ("JSON.NUMINCRBY k $.* 1", "ERR numeric overflow"),
        ("JSON.ARRINSERT k $.* 2 1", "ERR index out of bounds"),
        (
            "JSON.MSET k $.a 2 k $.b [1,",
            "EOF while parsing a value at line 1 column 3",
        ),
        (
            "JSON.SET k $.a[ 1",
            "ERR Error occurred at position 4, expected an index",
        ),
        (
            &format!("JSON.MSET k $.a 2 k $.c[0] {}", nested(126)),
            "ERR recursion limit exceeded",
        ),
        (
            &format!("JSON.ARRAPPEND k $.d {}", nested(126)),
            "ERR recursion limit exceeded",
        ),
        (
            &format!("JSON.MERGE k $.new {}", nested(127)),
            "ERR recursion limit exceeded",
        ),
        (
            &format!("JSON.SET k $ {}", nested(128)),
            "recursion limit exceeded",
        ),
        (
            "JSON.SET k $ 1 FORMAT BSON",
            "ERR FORMAT BSON is not supported",
        ),
    ] {
        assert_error(client.run(line), error);
        assert_eq!(text(&mut client, "JSON.GET k"), document);
    }
    assert_eq!(
        client.run(&format!("JSON.SET k $.a {}", nested(126))),
        Value::ok()
    );
}

#[test]
fn a_path_cannot_take_unbounded_time_or_memory() {
    let server = Server::start(&["--maxmemory", "20mb"]);
    let mut client = server.client();
    client.call(&["JSON.SET", "deep", "$", &nested(127)]);
    for command in ["JSON.GET", "JSON.DEL"] {
        let reply = client.run(&format!("{command} deep ${}", "..*".repeat(20)));
        assert_error(reply, "ERR the path takes too many steps");
    }
    for path in [
        format!("$[?{}@]", "(".repeat(50_000)),
        format!("${}", "[0]".repeat(600)),
    ] {
        assert_error(
            client.call(&["JSON.GET", "deep", &path]),
            "ERR Error occurred",
        );
    }
    client.call(&["JSON.SET", "wide", "$", &users(1000)]);
    let large = format!("\"{}\"", "x".repeat(100_000));
    for command in ["JSON.SET", "JSON.STRAPPEND"] {
        assert_error(client.call(&[command, "wide", "$..name", &large]), "OOM");
    }
    assert_eq!(text(&mut client, "JSON.GET wide"), users(1000));
}

#[test]
fn numbers_in_arrays_are_kept_exactly_unless_a_precision_is_asked_for() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.run("JSON.SET k $ [3.140625,1.5,0.30000000000000004]");
    assert_eq!(text(&mut client, "JSON.NUMINCRBY k $[1] 0.1"), "[1.6]");
    assert_eq!(
        text(&mut client, "JSON.GET k"),
        "[3.140625,1.6,0.30000000000000004]"
    );
    for (precision, expected) in [
        ("FP64", "[3.14159265358979,2.0]"),
        ("fp32", "[3.1415927,2.0]"),
        ("FP16", "[3.14,2.0]"),
        ("BF16", "[3.14,2.0]"),
    ] {
        client.run(&format!(
            "JSON.SET k $ [3.14159265358979,2] FPHA {precision}"
        ));
        assert_eq!(text(&mut client, "JSON.GET k"), expected);
    }
    assert_error(
        client.run("JSON.SET k $ [1e6] FPHA FP16"),
        "value out of range for F16",
    );
}

#[test]
fn a_payload_in_cbor_is_read_and_one_in_text_is_written() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let cbor = b"\xa2\x61a\x83\x38\x63\xf9\x3e\x00\xf6\x61b\x82\xd8\x48\x42\x01\xff\xd8\x55\x44\xcd\xcc\xcc\x3d";
    assert_eq!(
        client.call(&[b"RESTORE", &b"k"[..], b"0", &cbor_payload(cbor)]),
        Value::ok()
    );
    let expected = r#"{"a":[-100,1.5,null],"b":[[1,-1],[0.1]]}"#;
    assert_eq!(text(&mut client, "JSON.GET k"), expected);
    assert!(
        client
            .run("DUMP k")
            .as_bytes()
            .unwrap()
            .starts_with(b"\x07\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03")
    );
    let cut = cbor_payload(&cbor[..cbor.len() - 1]);
    assert_error(
        client.call(&[b"RESTORE", &b"cut"[..], b"0", &cut]),
        "ERR Bad data format",
    );
}

#[test]
fn documents_are_the_same_when_compressed_replicated_and_reloaded() {
    let folder = Folder::new();
    let args = [
        "--appendonly",
        "yes",
        "--compression",
        "always",
        "--repl-diskless-sync-delay",
        "0",
    ];
    let (primary, mut client) = folder.start(&args);
    let sizes = [15, 40, 1000, 20_000];
    for size in sizes {
        client.call(&["JSON.SET", &format!("k{size}"), "$", &users(size)]);
    }
    wait_until("all but the largest are compressed", || {
        info_number(&mut client, "compressed_values") == 3
    });
    assert_eq!(client.run("TYPE k40"), Value::simple("ReJSON-RL"));
    let replica = Server::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    client.run("EXPIRE k15 1000");
    client.run("WAIT 1 0");
    for size in sizes {
        assert_eq!(text(&mut client, &format!("JSON.GET k{size}")), users(size));
        for line in [
            "NUMINCRBY KEY $.user3.visits 0.5",
            "DEL KEY $[?(@.visits<2)]",
            "ARRAPPEND KEY $.user9.tags {}",
        ] {
            assert!(
                !client
                    .run(&format!("JSON.{line}").replace("KEY", &format!("k{size}")))
                    .is_error()
            );
        }
    }
    client.run("JSON.SET k15 $ [1]");
    assert!(client.run("TTL k15").as_int() > Some(0));
    client.run("WAIT 1 0");
    let reads = sizes.map(|size| words(&format!("JSON.GET k{size}")));
    let expected = client.pipeline(&reads);
    assert!(replica.client().pipeline(&reads) == expected);
    client.run("SAVE");
    drop(primary);
    for appendonly in ["yes", "no"] {
        let (_server, mut client) = folder.start(&["--appendonly", appendonly]);
        assert!(client.pipeline(&reads) == expected);
    }
}

#[test]
fn only_a_change_is_announced_and_trips_watch() {
    let server = Server::start(&["--notify-keyspace-events", "Kd"]);
    let [mut client, mut listener] = [(); 2].map(|()| server.client());
    listener.run("SUBSCRIBE __keyspace@0__:k");
    client.run(r#"JSON.SET k $ {"a":[],"n":0}"#);
    client.run("WATCH k");
    for line in [
        "SET k $.a 1 NX",
        "ARRPOP k $.a",
        "CLEAR k $.n",
        "DEL k $.x",
        "TOGGLE k $.n",
    ] {
        assert!(!client.run(&format!("JSON.{line}")).is_error());
    }
    client.pipeline(
        &[
            "MULTI",
            "JSON.NUMINCRBY k $.n 1",
            "JSON.MERGE k $ {}",
            "JSON.FORGET k $.*",
            "EXEC",
        ]
        .map(words),
    );
    for event in ["json.set", "json.numincrby", "json.merge", "json.del"] {
        assert_eq!(listener.read().as_items().unwrap()[2], Value::bulk(event));
    }
    assert_eq!(client.run("EXISTS k"), Value::Int(0));
}

#[test]
fn mset_adds_a_member_to_an_object_that_it_has_just_stored() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.run("JSON.SET k $ []");
    assert_eq!(client.run("JSON.SET k $.a 1"), Value::NullBulk);
    assert_eq!(client.run("JSON.MSET k $ {} k $.a 1"), Value::ok());
    assert_eq!(text(&mut client, "JSON.GET k"), r#"{"a":1}"#);
}

#[test]
fn debug_needs_no_key_to_give_its_help() {
    let server = Server::start(&["--shards", "3"]);
    let mut client = server.client();
    assert!(client.run("JSON.DEBUG HELP").as_items().is_some());
    assert_error(
        client.run("JSON.DEBUG MEMORY"),
        "ERR wrong number of arguments",
    );
}

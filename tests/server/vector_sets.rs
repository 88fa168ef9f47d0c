//! What the differential test cannot show of vector sets: large ones, and their files.

use fastrand::Rng;
use support::{Client, Launch, Peer, Server, Value};

use super::{assert_error, words};

const COUNT: usize = 600;

fn fill(client: &mut Client, options: &str) {
    let mut rng = Rng::with_seed(1);
    let add = |number| {
        let values = Vec::from_iter((0..8).map(|_| rng.i32(-99..99).to_string())).join(" ");
        let reduction = if options.contains("NOQUANT") {
            "REDUCE 6"
        } else {
            ""
        };
        words(&format!(
            r#"VADD v {reduction} VALUES 8 {values} e{number} EF 30 SETATTR {{"n":{number}}} {options}"#
        ))
    };
    assert!(
        client
            .pipeline(&Vec::from_iter((0..COUNT + 100).map(add)))
            .iter()
            .all(|it| !it.is_error())
    );
    (COUNT..COUNT + 100).for_each(|it| _ = client.run(&format!("VREM v e{it}")));
}

/// The set is whole, and its graph leads to every element.
fn check(client: &mut Client) {
    let reached = client.run("VSIM v ELE e0 COUNT 9999");
    assert_eq!(reached.as_items().map(<[_]>::len), Some(COUNT));
    assert_eq!(
        client.run("VSIM v ELE e0 FILTER .n==77 FILTER-EF 9999"),
        Value::bulks(&["e77"])
    );
}

fn copy(from: &mut Client, to: &mut Client) {
    let payload = from.run("DUMP v");
    assert_eq!(
        to.call(&[
            b"RESTORE",
            &b"v"[..],
            b"0",
            payload.as_bytes().unwrap(),
            b"REPLACE"
        ]),
        Value::ok()
    );
}

#[test]
fn a_search_in_slices_gives_the_same_as_one_in_a_single_step() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    let mut rng = Rng::with_seed(2);
    let add = |number| {
        let (x, y) = (rng.i32(1..999), rng.i32(-999..999));
        words(&format!(
            r#"VADD v VALUES 2 {x} {y} e{number} M 4 EF 4 SETATTR {{"n":{number}}}"#
        ))
    };
    // Only a search that may visit 16,384 elements is sliced.
    client.pipeline(&Vec::from_iter((0..17_000).map(add)));
    for options in [
        "TRUTH WITHSCORES",
        "EF 5000 WITHATTRIBS",
        "FILTER .n%50==0 FILTER-EF 9999",
    ] {
        let sliced = client.run(&format!("VSIM v ELE e1 {options}"));
        assert!(
            sliced.as_items().is_some_and(|it| it.len() >= 10),
            "{sliced:?}"
        );
        assert_eq!(
            sliced,
            client.run(&format!("VSIM v ELE e1 {options} NOTHREAD"))
        );
    }
}

#[test]
fn a_search_that_shares_a_set_sees_the_writes_before_it_and_none_after() {
    let server = Server::start(&["--shards", "2"]);
    let mut rng = Rng::with_seed(3);
    let mut add = |name: &str| {
        let values = Vec::from_iter((0..512).map(|_| rng.i32(-99..99).to_string())).join(" ");
        words(&format!("VADD v VALUES 512 {values} {name} EF 4"))
    };
    let mut commands = Vec::from_iter((0..64).map(|it| add(&format!("e{it}"))));
    let search = words("VSIM v ELE e0 COUNT 999 TRUTH");
    let mut expected = Vec::new();
    for (write, len) in [
        (add("new"), 65),
        (words("VREM v e1"), 64),
        (words("DEL v"), 0),
    ] {
        commands.push(write);
        commands.extend(vec![search.clone(); 300]);
        expected.extend([len; 300]);
    }
    let replies = server.client().pipeline(&commands);
    let lengths = replies
        .iter()
        .filter_map(|it| it.as_items())
        .map(<[_]>::len);
    assert!(lengths.eq(expected));
}

#[test]
fn a_replica_builds_the_same_graph() {
    let primary = Server::start(&["--repl-diskless-sync-delay", "0"]);
    let replica = Server::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    let client = &mut primary.client();
    client.pipeline(&[words("SET x 1"), words("WAIT 1 0")]);
    fill(client, "BIN");
    client.run("WAIT 1 0");
    assert!(client.run("DUMP v") == replica.client().run("DUMP v"));
}

#[test]
fn sizes_are_checked_before_memory_is_taken() {
    let server = Server::start(&["--maxmemory", "50mb"]);
    let client = &mut server.client();
    let reduce = |client: &mut Client, outputs: &str| {
        client.call(&[
            b"VADD",
            &b"v"[..],
            b"REDUCE",
            outputs.as_bytes(),
            b"FP32",
            &vec![0; 4 << 16],
            b"e",
        ])
    };
    assert_error(reduce(client, "1000"), "OOM");
    assert_error(reduce(client, "60000"), "ERR the matrix for REDUCE");
    assert_error(
        client.run("VADD v VALUES 99999999999 1 e"),
        "ERR invalid vector",
    );
}

#[test]
#[ignore = "needs Redis"]
fn sets_go_to_redis_and_come_from_it() {
    let redis = Launch::new(Peer::Redis.locate().unwrap()).start().unwrap();
    let server = Server::start(&[]);
    let clients = &mut [server.client(), redis.client()];
    for options in ["", "NOQUANT M 4", "Q8 M 32"] {
        for _ in 0..2 {
            let [from, to] = clients;
            from.run("DEL v");
            fill(from, options);
            copy(from, to);
            check(to);
            assert_eq!(from.run("VEMB v e5 RAW"), to.run("VEMB v e5 RAW"));
            assert_eq!(to.run("VREM v e5"), Value::Int(1));
            clients.reverse();
        }
    }
}

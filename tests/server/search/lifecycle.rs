//! Indexes as they are made, saved, replicated, guarded and dropped.

use support::{Client, Server, Value, wait_until};

use super::{found, run_all, search};
use crate::server::persistence::folder::Folder;
use crate::server::{assert_error, info_number, spread_server, words};

fn write_docs(client: &mut Client, count: usize) {
    let write = |it| {
        words(&format!(
            "HSET doc:{it} t word{it},common g tag{} n {it}",
            it % 10
        ))
    };
    client.pipeline(&Vec::from_iter((0..count).map(write)));
}

fn figure(client: &mut Client, name: &str) -> i64 {
    client
        .run("FT.INFO i")
        .field(name)
        .unwrap()
        .as_int()
        .unwrap()
}

#[test]
fn definitions_outlast_a_restart_and_reach_replicas() {
    let folder = Folder::new();
    let (primary, mut client) =
        folder.start(&["--appendonly", "yes", "--repl-diskless-sync-delay", "0"]);
    let replicate = || {
        Server::start(&[
            "--shards",
            "3",
            "--replicaof",
            "127.0.0.1",
            &primary.port().to_string(),
        ])
    };
    let early = replicate();
    run_all(
        &mut client,
        &[
            "SET x 1",
            "WAIT 1 0",
            "FT.CREATE i PREFIX 1 doc: SCHEMA t TEXT",
        ],
    );
    write_docs(&mut client, 20);
    run_all(
        &mut client,
        &[
            "FT.ALTER i SCHEMA ADD n NUMERIC",
            "FT.ALIASADD other i",
            "FT.CREATE gone PREFIX 1 doc:1 SCHEMA t TEXT",
            "FT.DROPINDEX gone DD",
        ],
    );
    let late = replicate();
    run_all(&mut client, &["WAIT 2 0", "SAVE"]);
    let check = |client: &mut Client| {
        wait_until("indexing has ended", || figure(client, "indexing") == 0);
        assert_eq!(found(client, "common @n:[0 2]"), ["doc:0", "doc:2"]);
        assert_eq!(
            client.run("FT.SEARCH other * LIMIT 0 0"),
            Value::Array(vec![Value::Int(9)])
        );
        assert_eq!(
            client.run("FT._LIST"),
            Value::Array(vec![Value::simple("i")])
        );
    };
    [&primary, &early, &late]
        .into_iter()
        .for_each(|it| check(&mut it.client()));
    drop(primary);
    for appendonly in ["yes", "no"] {
        check(
            &mut folder
                .start(&["--appendonly", appendonly, "--shards", "5"])
                .1,
        );
    }
}

#[test]
fn older_keys_are_indexed_in_the_background_and_the_index_counts_as_memory() {
    let server = spread_server(3);
    let client = &mut server.client();
    write_docs(client, 20_000);
    let before = info_number(client, "used_memory");
    let create = words("FT.CREATE i SCHEMA t TEXT g TAG n NUMERIC");
    let replies = client.pipeline(&[words("MULTI"), create, words("FT.INFO i"), words("EXEC")]);
    assert_eq!(
        replies[3].as_items().unwrap()[1].field("indexing"),
        Some(&Value::Int(1))
    );
    run_all(client, &["HSET doc:5 g new", "DEL doc:15"]);
    assert_eq!(found(client, "@g:{new}"), ["doc:5"]);
    wait_until("indexing has ended", || figure(client, "indexing") == 0);
    assert_eq!(found(client, "@g:{tag5}").len(), 1998);
    assert!(info_number(client, "used_memory") > before + 2_000_000);
    run_all(client, &["FT.DROPINDEX i"]);
    wait_until("the index is freed", || {
        info_number(client, "used_memory") < before + 100_000
    });
    assert_eq!(client.run("DBSIZE"), Value::Int(19_999));
}

#[test]
fn an_index_follows_database_0_through_moves_swaps_and_flushes() {
    let server = spread_server(3);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i SCHEMA n NUMERIC",
            "HSET a n 1",
            "HSET b n 2",
            "MOVE b 1",
            "SELECT 1",
        ],
    );
    assert_error(
        client.run("FT.CREATE j SCHEMA n NUMERIC"),
        "Cannot create index on db != 0",
    );
    assert_eq!(found(client, "*"), ["a"]);
    run_all(client, &["SWAPDB 0 1"]);
    wait_until("the other keys are indexed", || found(client, "*") == ["b"]);
    run_all(client, &["FLUSHDB", "SELECT 0"]);
    assert_eq!(found(client, "*"), ["b"]);
    run_all(client, &["FLUSHDB"]);
    assert_error(search(client, "*", ""), "Unknown index name");
}

#[test]
fn a_key_with_a_field_of_the_wrong_kind_is_left_out_and_reported() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i FILTER @n!=0 SCHEMA n NUMERIC",
            "HSET a n 1",
            "HSET b n 2",
            "HSET c n 0",
            "HSET b n x",
        ],
    );
    assert_eq!(found(client, "*"), ["a"]);
    let info = client.run("FT.INFO i");
    assert_eq!(
        info.field("Index Errors")
            .unwrap()
            .field("last indexing error key"),
        Some(&Value::bulk("b"))
    );
}

#[test]
fn a_user_needs_the_right_to_every_key_that_an_index_could_have() {
    let server = spread_server(3);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i PREFIX 1 public: SCHEMA t TEXT",
            "FT.CREATE secrets PREFIX 2 public: secret: SCHEMA t TEXT g TAG",
            "HSET public:1 t hello",
            "ACL SETUSER reader on nopass %R~public:* +@search",
            "AUTH reader x",
        ],
    );
    assert_eq!(found(client, "hello"), ["public:1"]);
    for line in [
        "FT.SEARCH secrets hello",
        "FT.SEARCH secrets (",
        "FT.AGGREGATE secrets *",
        "FT.TAGVALS secrets g",
        "FT.INFO secrets",
        "FT.CURSOR READ secrets 1",
        "FT.CREATE all SCHEMA t TEXT",
        "FT.DROPINDEX secrets",
        "FT.DROPINDEX i DD",
    ] {
        assert_error(client.run(line), "NOPERM");
    }
}

#[test]
fn a_cluster_node_refuses_rather_than_give_only_its_own_part() {
    let server = Server::start(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &support::free_port().unwrap().to_string(),
    ]);
    for line in [
        "FT.CREATE i SCHEMA t TEXT",
        "FT.SEARCH i *",
        "FT.AGGREGATE i *",
    ] {
        let reply = server.client().run(line);
        assert!(
            matches!(&reply, Value::Error(it) if it.contains("cluster")),
            "{reply:?}"
        );
    }
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    run_all(client, &["FT.CREATE i SCHEMA t TEXT"]);
    for (line, name) in [
        ("FT.SUGADD s word 1", "FT.SUGADD"),
        ("FT.SEARCH i x HIGHLIGHT", "HIGHLIGHT"),
        ("FT.SEARCH i x SCORER DISMAX", "DISMAX"),
        ("FT.CREATE j SCHEMA s GEOSHAPE", "GEOSHAPE"),
        ("FT.CREATE j TEMPORARY 5 SCHEMA t TEXT", "TEMPORARY"),
        ("FT.CREATE j SCHEMA t TEXT PHONETIC dm:en", "PHONETIC"),
    ] {
        assert_eq!(
            client.run(line),
            Value::error(&format!("ERR {name} is not supported"))
        );
    }
}

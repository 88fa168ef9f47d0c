//! What a comparison with RedisBloom cannot show about the sketches: memory, logs, and the intended differences.

use std::path::Path;

use support::{Client, Launch, Server, Value};

use crate::server::transcripts::replay;
use crate::server::{assert_error, words};

fn start_logged(dir: &Path, args: &[&str]) -> (Server, Client) {
    let launch =
        Launch::shardine()
            .dir(dir)
            .args(&["--appendonly", "yes", "--appendfsync", "always"]);
    let server = launch.args(args).start().unwrap();
    let mut client = server.client();
    client.call_once_loaded(&["DBSIZE"]).unwrap();
    (server, client)
}

fn add_items(client: &mut Client, command: &str, items: std::ops::Range<u32>) -> Value {
    let items = items.map(|number| format!(" {}", number * number % 997));
    client.run(&format!("{command}{}", items.collect::<String>()))
}

#[test]
fn a_replay_of_the_log_gives_the_same_sketches_even_where_chance_decides() {
    let dir = tempfile::tempdir().unwrap();
    let (server, mut client) = start_logged(dir.path(), &[]);
    let creations = [
        "TOPK.RESERVE first 5",
        "CMS.INITBYPROB cms 0.00001 0.1",
        "TDIGEST.CREATE digest",
    ];
    client.pipeline(&creations.map(words));
    add_items(&mut client, "TOPK.ADD first", 0..500);
    let payload = client.run("DUMP first");
    client.call(&[
        b"RESTORE",
        &b"second"[..],
        b"0",
        payload.as_bytes().unwrap(),
    ]);
    for command in [
        "TOPK.INCRBY first",
        "TOPK.INCRBY second",
        "CMS.INCRBY cms",
        "TDIGEST.ADD digest",
        "BF.MADD bloom",
        "CF.INSERT cuckoo CAPACITY 64 ITEMS",
    ] {
        assert!(!add_items(&mut client, command, 0..1000).is_error());
    }
    let dumps = ["first", "second", "cms", "digest", "bloom", "cuckoo"].map(|key| ["DUMP", key]);
    let before = client.pipeline(&dumps);
    assert_eq!(before[0], before[1]);
    drop(server);
    let (_server, mut client) = start_logged(dir.path(), &[]);
    assert_eq!(client.pipeline(&dumps), before);
}

#[test]
fn a_cuckoo_filter_that_has_no_memory_to_grow_logs_only_the_items_that_it_took() {
    let dir = tempfile::tempdir().unwrap();
    let (server, mut client) = start_logged(dir.path(), &["--maxmemory", "20mb"]);
    client.run("CF.RESERVE f 4096 EXPANSION 32768");
    let reply = client.run("CF.INSERT f ITEMS a a a a a b");
    assert_eq!(
        reply,
        Value::Array([1, 1, 1, 1, -1, -1].map(Value::Int).into())
    );
    assert_error(client.run("CF.ADD f a"), "OOM");
    let before = client.run("DUMP f");
    drop(server);
    assert_eq!(start_logged(dir.path(), &[]).1.run("DUMP f"), before);
}

/// The old version did not log an item that seemed to be present, so only its own layout is sure to have them all.
#[test]
fn a_bloom_filter_from_an_old_log_is_rebuilt_in_the_old_format_and_a_new_one_is_not() {
    let dir = tempfile::tempdir().unwrap();
    let stored =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/7875e61/aof/appendonlydir");
    let copy = dir.path().join("appendonlydir");
    std::fs::create_dir(&copy).unwrap();
    for file in stored.read_dir().unwrap().map(Result::unwrap) {
        std::fs::write(
            copy.join(file.file_name()),
            std::fs::read(file.path()).unwrap(),
        )
        .unwrap();
    }
    let (server, mut client) = start_logged(dir.path(), &[]);
    client.pipeline(&["BF.ADD incr:filter later", "BF.ADD new later"].map(words));
    drop(server);
    let (_server, mut client) = start_logged(dir.path(), &[]);
    assert_error(
        client.run("BF.SCANDUMP incr:filter 0"),
        "ERR the filter has shardine's old format",
    );
    assert!(!client.run("BF.SCANDUMP new 0").is_error());
    for key in ["incr:filter", "new"] {
        assert_eq!(client.call(&["BF.EXISTS", key, "later"]), Value::Int(1));
    }
}

#[test]
fn clients_find_the_module_where_they_look_for_it() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let info = client.run("INFO modules");
    assert!(info.as_str().unwrap().contains("module:name=bf,ver=80800,"));
    let modules = client.run("MODULE LIST");
    let mut entries = modules.as_items().unwrap().iter();
    assert!(entries.any(|entry| entry.as_items().unwrap()[1] == Value::bulk("bf")));
}

#[test]
fn a_digest_of_extreme_values_and_weights_can_be_restored() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.run("TDIGEST.CREATE d COMPRESSION 1");
    client.run(&format!(
        "TDIGEST.ADD d{}",
        " 1.7e308 -1.7e308 1e-300".repeat(1000)
    ));
    assert!((0..64).any(|_| client.run("TDIGEST.MERGE d 1 d").is_error()));
    let payload = client.run("DUMP d");
    let restore = [b"RESTORE", &b"copy"[..], b"0", payload.as_bytes().unwrap()];
    assert_eq!(client.call(&restore), Value::ok());
}

#[test]
fn a_size_past_maxmemory_or_the_limits_is_refused() {
    replay(
        "
        CMS.INITBYDIM k 1000000000 5 => -CMS: Insufficient memory to create the key
        CMS.INITBYDIM k 5 4097 => -CMS: Insufficient memory to create the key
        CMS.INITBYPROB k 1e-300 1e-300 => -CMS: invalid init arguments
        TOPK.RESERVE k 4294967295 => -ERR Insufficient memory...
        TDIGEST.CREATE k COMPRESSION 9223372036854775807 => -ERR T-Digest: allocation failed
        CONFIG SET maxmemory 20mb => +OK
        CMS.INITBYDIM k 10000000 5 => -OOM...
        TOPK.RESERVE k 10000000 => -OOM...
        CF.RESERVE k 100000000 => -OOM...
        CF.INSERT k CAPACITY 100000000 ITEMS a => -OOM...
        TDIGEST.CREATE k COMPRESSION 1000000 => -OOM...
        EXISTS k => :0
        ",
    );
}

#[test]
fn a_filter_is_copied_by_its_chunks() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for kind in ["BF", "CF"] {
        client.run("FLUSHALL");
        add_items(
            &mut client,
            &format!("{kind}.INSERT from CAPACITY 200000 ITEMS"),
            0..100,
        );
        let mut cursor = "0".to_owned();
        loop {
            let reply = client.run(&format!("{kind}.SCANDUMP from {cursor}"));
            let [Value::Int(next @ 1..), chunk] = reply.as_items().unwrap() else {
                break;
            };
            cursor = next.to_string();
            let mut load = [format!("{kind}.LOADCHUNK"), "to".into(), cursor.clone()]
                .map(Vec::from)
                .to_vec();
            load.push(chunk.as_bytes().unwrap().into());
            assert_eq!(client.call(&load), Value::ok());
        }
        assert_eq!(client.run("DUMP to"), client.run("DUMP from"));
    }
}

#[test]
fn the_differences_from_the_module_are_as_documented() {
    replay(
        r#"
        TDIGEST.CREATE one => +OK
        TDIGEST.ADD one 7 => +OK
        TDIGEST.QUANTILE one 0.5 => ["7"]
        TDIGEST.RANK one 7 => [:0]
        TDIGEST.MERGE one 1 one OVERRIDE what => -ERR T-Digest: wrong keyword
        CF.RESERVE f 100 what 1 => -ERR syntax error
        TOPK.RESERVE top 3 => +OK
        TOPK.INCRBY top a 1 b x c 1 => [$-1, -TopK: increment must be...
        TOPK.LIST top => ["a"]
        "#,
    );
}

#[test]
fn a_merge_adds_to_the_values_of_its_destination() {
    replay(
        r#"
        TDIGEST.CREATE a COMPRESSION 50 => +OK
        TDIGEST.CREATE b COMPRESSION 200 => +OK
        TDIGEST.ADD a 1 2 => +OK
        TDIGEST.ADD b 3 4 => +OK
        TDIGEST.MERGE a 1 b => +OK
        TDIGEST.BYRANK a 0 1 2 3 4 => ["1", "2", "3", "4", "inf"]
        TDIGEST.INFO a => [+Compression, :50, ...
        "#,
    );
}

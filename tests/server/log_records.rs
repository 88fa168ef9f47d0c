//! The records that commands leave in the AOF, and the forms that only other servers' logs hold.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use support::{Launch, Server, Value, aof_records, encode_command, wait_until};

use crate::server::words;

/// A command, and its records. `=` is the command itself. In a record, `+N` is a time N seconds
/// after the command ran, and `?` is any word.
type Row = (&'static str, &'static str);

fn logging_server(launch: Launch) -> Server {
    let launch = launch.args(&["--appendonly", "yes", "--shards", "3"]);
    let server = launch.start().unwrap();
    server.client().call_once_loaded(&["DBSIZE"]).unwrap();
    server
}

/// Without those that only frame others.
fn records(server: &Server) -> Vec<String> {
    let lines = aof_records(server).into_iter();
    let lines = lines.map(|words| String::from_utf8_lossy(&words.join(&b' ')).into_owned());
    let frames = ["SELECT 0", "MULTI", "EXEC"];
    lines.filter(|line| !frames.contains(&&**line)).collect()
}

fn now() -> u128 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis()
}

#[track_caller]
fn assert_records(rows: &[Row]) {
    let server = logging_server(Launch::shardine());
    let mut client = server.client();
    let mut seen = 0;
    for &(command, expected) in rows {
        let start = now();
        client.run(command);
        let span = start..=now();
        let found = records(&server).split_off(seen);
        seen += found.len();
        let found = words(&found.join(" ; "));
        let wanted = words(if expected == "=" { command } else { expected });
        let fits = |(found, wanted): (&String, &String)| match wanted.strip_prefix('+') {
            Some(seconds) => {
                let ran = found.parse::<u128>().unwrap_or(0);
                span.contains(&ran.saturating_sub(seconds.parse::<u128>().unwrap() * 1000))
            }
            None => wanted == "?" || found == wanted,
        };
        let agrees = found.len() == wanted.len() && found.iter().zip(&wanted).all(fits);
        assert!(agrees, "`{command}` logged `{}`", found.join(" "));
    }
}

#[test]
#[rustfmt::skip]
fn strings_and_keys_are_logged_with_absolute_deadlines() {
    assert_records(&[
        ("SET a 1", "="),
        ("SET a 2 NX", ""),
        ("SET a 2 IFEQ 1 GET EX 100", "SET a 2 PXAT +100"),
        ("SETEX a 200 3", "SET a 3 PXAT +200"),
        ("GETEX a EX 300", "PEXPIREAT a +300"),
        ("EXPIRE a 100 GT", ""),
        ("EXPIREAT a 7000000000 GT", "PEXPIREAT a 7000000000000"),
        ("INCRBYFLOAT a 0.5", "SET a 3.5 PXAT 7000000000000"),
        ("GETEX a PERSIST", "PERSIST a"),
        ("GETSET a 4", "SET a 4"),
        ("DELEX a IFEQ 4", "DEL a"),
        ("SET a 1 PXAT 1", ""),
        ("SET a 5", "="),
        ("DELIFEQ a 4", ""),
        ("DELIFEQ a 5", "DEL a"),
        ("INCREX a BYINT 5 UBOUND 3 EX 100", ""),
        ("INCREX a BYINT 5 UBOUND 3 SATURATE EXAT 7000000000", "SET a 3 PXAT 7000000000000"),
        ("INCREX a BYFLOAT 0.5 EX 100 ENX", "SET a 3.5 PXAT 7000000000000"),
        ("INCREX a BYFLOAT 0.5 PERSIST", "SET a 4"),
        ("INCREX a PXAT 1", "DEL a"),
        ("MSET a c b a", "SET a c ; SET b a"),
        ("BITOP OR c a b", "="),
        ("BITOP ANDOR c a b", "BITOP OR ? b ; BITOP AND c a ? ; DEL ?"),
        ("MSETEX 2 a 1 b 2 XX EX 100", "SET a 1 PXAT +100 ; SET b 2 PXAT +100"),
        ("EXPIRE a -1", "DEL a"),
        ("GETDEL c", "DEL c"),
        ("UNLINK a b", "DEL b"),
        ("PFADD p a", "="),
        ("PFCOUNT p", "="),
        ("PFCOUNT p", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn fields_are_logged_as_values_deadlines_and_deletions() {
    assert_records(&[
        ("HSETEX h EX 100 FIELDS 3 a 1 b 2 c 3", "HSET h a 1 b 2 c 3 ; HPEXPIREAT h +100 FIELDS 3 a b c"),
        ("HEXPIREAT h 7000000000 XX FIELDS 2 a z", "HPEXPIREAT h 7000000000000 FIELDS 1 a"),
        ("HINCRBY h a 1", "HSET h a 2 ; HPEXPIREAT h 7000000000000 FIELDS 1 a"),
        ("HSETEX h KEEPTTL FIELDS 2 a 1 d 4", "HSET h a 1 d 4 ; HPEXPIREAT h 7000000000000 FIELDS 1 a"),
        ("HINCRBY h d 1", "="),
        ("HINCRBYFLOAT h d 0.5", "HSET h d 5.5"),
        ("HPERSIST h FIELDS 2 a d", "HSET h a 1"),
        ("HGETEX h EX 200 FIELDS 1 a", "HPEXPIREAT h +200 FIELDS 1 a"),
        ("HEXPIRE h 0 FIELDS 2 a z", "HDEL h a"),
        ("HSETEX h PXAT 1 FIELDS 1 z 1", ""),
        ("HSETEX h NX FIELDS 1 e 5", ""),
        ("HSETEX h XX FIELDS 1 e 5", "HSET h e 5"),
        ("HGETDEL h FIELDS 2 b z", "HDEL h b"),
    ]);
}

#[test]
#[rustfmt::skip]
fn pops_and_stores_are_logged_in_forms_that_replay_alike() {
    assert_records(&[
        ("RPUSH l 1 2 3 4 5 6", "="),
        ("LTRIM l 0 -1", ""),
        ("BLPOP none l 0", "LPOP l"),
        ("BLMPOP 0 2 none l RIGHT COUNT 2", "RPOP l 2"),
        ("BLMOVE l m LEFT RIGHT 0", "LMOVE l m LEFT RIGHT"),
        ("BRPOPLPUSH l m 0", "RPOPLPUSH l m"),
        ("SORT m STORE l", "="),
        ("SORT m BY none_* ALPHA STORE l", "DEL l ; RPUSH l 4 2"),
        ("SADD s a b c", "="),
        ("SPOP s", "SREM s ?"),
        ("SPOP s 5", "DEL s"),
        ("ZADD z 1 a 2 b 3 c 4 d", "="),
        ("ZINCRBY z -0x10 a", "ZINCRBY z -16 a"),
        ("BZPOPMIN none z 0", "ZPOPMIN z"),
        ("ZREMRANGEBYLEX z [d +", "ZREMRANGEBYRANK z 2 2"),
        ("ZUNIONSTORE y 2 z z", "="),
        ("ZUNIONSTORE y 2 z z AGGREGATE COUNT", "DEL y ; ZADD y 2 b 2 c"),
        ("ZUNIONSTORE y 3 z z z", "="),
        ("ZINTERSTORE y 2 z z WEIGHTS 1 0", "="),
        ("ZINTERSTORE y 2 z z WEIGHTS 0x10 1 AGGREGATE MAX", "ZINTERSTORE y 2 z z WEIGHTS 16 1 AGGREGATE MAX"),
        ("ZINTERSTORE y 3 z z z WEIGHTS 1 1 0.5", "ZINTERSTORE y 3 z z z WEIGHTS 1 1 0.5 ; ZADD y 7.5 c"),
        ("ZRANGESTORE y z [c + BYLEX", "ZRANGESTORE y z 1 1"),
        ("ZMPOP 1 z MAX COUNT 9", "ZPOPMAX z 2"),
        ("GEOADD g 13 38 a", "="),
        ("GEOSEARCHSTORE near g BYPOLYGON 3 12 37 15 37 13 40", "ZADD near 3479065152021743 a"),
        ("GEOSEARCHSTORE n g FROMMEMBER a BYRADIUS 1 KM STOREDIST", "ZADD n 0 a"),
        ("GEOSEARCHSTORE n g FROMMEMBER a BYRADIUS 1 KM", "="),
    ]);
}

#[test]
#[rustfmt::skip]
fn streams_are_logged_with_their_ids_times_and_counts() {
    assert_records(&[
        ("XGROUP CREATE x g $ MKSTREAM", "XGROUP CREATE x g 0-0 MKSTREAM"),
        ("XADD x 1-* a b", "XADD x 1-0 a b"),
        ("XADD x MINID 2 2 a b", "XADD x MAXLEN 1 2-0 a b"),
        ("XADD x MAXLEN ~ 1 3 a b", "XADD x 3-0 a b"),
        ("XADD x 4 a b", "XADD x 4-0 a b"),
        ("XADD x 5 a b", "XADD x 5-0 a b"),
        ("XREADGROUP GROUP g c COUNT 3 STREAMS x >",
         "XCLAIM x g c 0 2-0 3-0 4-0 TIME +0 RETRYCOUNT 1 FORCE JUSTID ; XGROUP SETID x g 4-0 ENTRIESREAD 4"),
        ("XREADGROUP GROUP g c STREAMS x 3", "XCLAIM x g c 0 4-0 TIME +0 RETRYCOUNT 2 FORCE JUSTID"),
        ("XREADGROUP GROUP g d NOACK STREAMS x >",
         "XGROUP CREATECONSUMER x g d ; XGROUP SETID x g 5-0 ENTRIESREAD 5"),
        ("XREADGROUP GROUP g d STREAMS x >", ""),
        ("XTRIM x MAXLEN 0 ACKED", "XTRIM x MAXLEN 3 ACKED ; XDEL x 5-0 ; XTRIM x MAXLEN 3"),
        ("XDELEX x IDS 2 2 9", "XDEL x 2-0"),
        ("XAUTOCLAIM x g d 0 0 COUNT 2", "XCLAIM x g d 0 3-0 TIME +0 RETRYCOUNT 2 FORCE JUSTID ; XACK x g 2-0"),
        ("XNACK x g FAIL IDS 1 3", "="),
        ("XACKDEL x g IDS 1 3", "XACK x g 3-0 ; XDEL x 3-0"),
        ("XTRIM x MINID 9 DELREF", "XACK x g 4-0 ; XTRIM x MAXLEN 0"),
        ("XADD x IDMP p i * a b", "XADD x ? a b ; XIDMPRECORD x p i ?"),
        ("XADD x IDMP p i * a b", ""),
    ]);
}

#[test]
fn a_served_waiter_and_an_expired_field_are_logged_after_their_causes() {
    let server = logging_server(Launch::shardine());
    let mut waiter = server.client();
    let mut client = server.client();
    waiter.send(&words("BRPOP none l 0"));
    wait_until("it blocks", || {
        crate::server::info_number(&mut client, "blocked_clients") == 1
    });
    client.run("RPUSH l a");
    assert_eq!(waiter.read(), Value::bulks(&["l", "a"]));
    assert_eq!(records(&server), ["RPUSH l a", "RPOP l"]);

    client.run("HSETEX h PX 1 FIELDS 1 f v");
    wait_until("the field's end is logged", || {
        records(&server)
            .last()
            .is_some_and(|last| last == "HDEL h f")
    });
}

#[test]
fn replay_takes_what_no_client_may_send() {
    let mut log = Vec::new();
    for line in [
        "XADD x IDMP p i 1-0 a b",
        "XADD x IDMP p i 2-0 a b",
        "XADD x IDMP p lapsed * a b",
        "XADD x MAXLEN = 9 LIMIT 5 3-0 a b",
        "XIDMPRECORD x p i 3-0",
        "HSETEX h PXAT 1 FIELDS 1 f 1",
        "HSETEX h FXX FXX KEEPTTL KEEPTTL FIELDS 1 f 1",
        "HINCRBY h f 1",
        "HPEXPIREAT h 9000000000000000 XX GT FIELDS 1 f",
        "MSETEX 1 s 1 EX 100 PXAT 7000000000000",
        "RPUSH l a b",
        "LSET l 4294967297 c",
    ] {
        encode_command(&mut log, &words(line));
    }
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("appendonly.aof"), log).unwrap();
    let server = logging_server(Launch::shardine().dir(dir.path()));
    let mut client = server.client();
    let info = client.run("XINFO STREAM x");
    for field in ["length", "iids-added"] {
        assert_eq!(info.field(field), Some(&Value::Int(3)), "{field}");
    }
    assert_eq!(client.run("EXPIRETIME s"), Value::Int(7_000_000_000));
    assert_eq!(client.run("LRANGE l 0 -1"), Value::bulks(&["a", "c"]));
    assert_eq!(client.run("HGET h f"), Value::bulk("2"));
    let latest = Value::Array(vec![Value::Int((1 << 48) - 1)]);
    assert_eq!(client.run("HPEXPIRETIME h FIELDS 1 f"), latest);
}

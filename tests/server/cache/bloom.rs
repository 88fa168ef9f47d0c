//! Bloom filters. `tests/modules` compares their replies and bits with RedisBloom's.

use std::ops::Range;

use support::{Client, Server, Value};

use super::number;
use crate::server::assert_error;
use crate::server::transcripts::replay;

/// Runs a command on numbered items, and returns the answers.
pub fn ask(client: &mut Client, command: &str, items: Range<u32>) -> Vec<bool> {
    let start = command.split(' ').map(str::to_owned);
    let args: Vec<_> = start.chain(items.map(|n| format!("item:{n}"))).collect();
    let reply = client.call(&args);
    let answers = reply.as_items().unwrap().iter();
    answers
        .map(|answer| answer.as_int().unwrap() == 1)
        .collect()
}

fn count(answers: Vec<bool>) -> i64 {
    answers.into_iter().map(i64::from).sum()
}

#[test]
fn a_filter_that_has_grown_has_no_false_negatives_and_keeps_its_error_rate() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let new = count(ask(&mut client, "BF.MADD filter", 0..50_000));
    assert_eq!(number(&mut client, "BF.CARD filter"), new);
    assert_eq!(
        client.run("BF.INFO filter FILTERS"),
        Value::Array(vec![Value::Int(9)])
    );
    assert_eq!(
        count(ask(&mut client, "BF.MEXISTS filter", 0..50_000)),
        50_000
    );
    let errors = count(ask(&mut client, "BF.MEXISTS filter", 50_000..150_000));
    assert!((100..=1200).contains(&errors), "{errors}");
}

#[test]
fn replies_have_the_forms_that_clients_expect() {
    replay(
        r#"
        BF.EXISTS f a => :0
        BF.MEXISTS f a b => [:0, :0]
        BF.CARD f => :0
        BF.INFO f => -ERR not found
        BF.INSERT f NOCREATE ITEMS a => -ERR not found
        BF.ADD f a => :1
        BF.MADD f a b b '' => [:0, :1, :0, :1]
        BF.INSERT f CAPACITY 5 NOCREATE ITEMS items => [:1]
        TYPE f => +MBbloom--
        SCAN 0 TYPE MBbloom-- => ["0", ["f"]]
        BF.INFO f => [+Capacity, :100, +Size, :...
        BF.INFO f items => [:4]
        BF.RESERVE f 0.1 10 => -ERR item exists
        BF.RESERVE empty 0.1 10 EXPANSION 3 => +OK
        BF.INFO empty EXPANSION => [:3]
        BF.INSERT fixed CAPACITY 2 ERROR 0.001 NONSCALING ITEMS a b a c d
        => [:1, :1, :0, -ERR non scaling filter is full]
        BF.ADD fixed c => -ERR non scaling filter is full
        BF.INFO fixed EXPANSION => [$-1]
        MULTI => +OK
        COPY f copy => +QUEUED
        BF.ADD copy c => +QUEUED
        RENAME copy renamed => +QUEUED
        BF.MEXISTS renamed a c => +QUEUED
        BF.MEXISTS f a c => +QUEUED
        EXEC => [:1, :1, +OK, [:1, :1], [:1, :0]]
        HELLO 3 => {...
        BF.ADD f a => #false
        BF.MADD f a z => [#false, #true]
        BF.EXISTS f z => #true
        BF.MEXISTS none z => [#false]
        BF.INFO f => {+Capacity: :100, +Size: :...
        BF.INFO f FILTERS => {+Number of filters: :1}
        "#,
    );
}

#[test]
fn bad_arguments_and_huge_filters_are_refused_and_create_nothing() {
    replay(
        "
        BF.RESERVE f some 1 => -ERR bad error rate
        BF.RESERVE f nan 1 => -ERR bad error rate
        BF.RESERVE f 0 1 => -ERR error rate must be in the range (0.000000, 1.000000)
        BF.RESERVE f 1 1 => -ERR error rate must be in the range (0.000000, 1.000000)
        BF.RESERVE f 0.1 1.5 => -ERR bad capacity
        BF.RESERVE f 0.1 0 => -ERR capacity must be in the range [1, 1073741824]
        BF.RESERVE f 0.1 1 EXPANSION => -ERR no expansion
        BF.RESERVE f 0.1 1 EXPANSION -1 => -ERR expansion must be in the range [0, 32768]
        BF.RESERVE f 0.1 1 EXPANSION 32769 => -ERR expansion must be in the range [0, 32768]
        BF.RESERVE f 0.1 1 EXPANSION 2 NONSCALING => -Nonscaling filters cannot expand
        BF.RESERVE f 0.1 1 OTHER => -ERR syntax error
        BF.RESERVE f 1e-300 1073741824 => -ERR Insufficient memory to create filter
        BF.INSERT f CAPACITY 1000000000 ITEMS a => -ERR Insufficient memory to create filter
        BF.INSERT f CAPACITY 10 ITEMS => -ERR wrong number of arguments...
        BF.INSERT f NOCREATE CAPACITY => -ERR wrong number of arguments...
        BF.INSERT f a b => -Unknown argument received
        EXISTS f => :0
        SET string a => +OK
        BF.MADD string a => -WRONGTYPE...
        BF.MEXISTS string a => [:0]
        BF.RESERVE string 0.1 1 => -WRONGTYPE...
        BF.ADD f a => :1
        GET f => -WRONGTYPE...
        BF.INFO f COLOUR => -Invalid information value
        BF.INFO f SIZE SIZE => -ERR wrong number of arguments...
        ",
    );
}

#[test]
fn a_filter_in_the_old_format_keeps_its_bits_and_its_format() {
    let server = Server::start(&[]);
    let mut client = server.client();
    // If this changes, saved filters lose their items: give the format a new version.
    let stored = "0781b21add6e5a28980102813f1a36e2eb1c432d023202000201023202010202020305c33240c00000e07900\
        0082408200204004010008600502002002800701104040070020a0160510000080000940118003040400200000000b00\
        546ab8e098e45d49";
    let byte = |at| u8::from_str_radix(&stored[at..at + 2], 16).unwrap();
    let payload: Vec<_> = (0..stored.len()).step_by(2).map(byte).collect();
    assert_eq!(
        client.call(&[&b"RESTORE"[..], b"old", b"0", &payload]),
        Value::ok()
    );
    // The first ten bytes name the format and its version.
    assert_eq!(
        client.run("DUMP old").as_bytes().unwrap()[..10],
        payload[..10]
    );
    assert_eq!(number(&mut client, "BF.EXISTS old a"), 1);
    assert_eq!(count(ask(&mut client, "BF.MADD old", 0..49)), 49);
    assert_eq!(count(ask(&mut client, "BF.MEXISTS old", 0..100)), 49);
    assert_error(
        client.run("BF.SCANDUMP old 0"),
        "ERR the filter has shardine's old format",
    );
}

#[test]
fn a_filter_or_a_step_of_growth_that_passes_maxmemory_changes_nothing() {
    let server = Server::start(&["--maxmemory", "20mb"]);
    let mut client = server.client();
    assert_error(client.run("BF.RESERVE huge 0.01 100000000"), "OOM");
    assert_eq!(number(&mut client, "EXISTS huge"), 0);
    client.run("BF.RESERVE f 1e-9 1000 EXPANSION 32768");
    assert_eq!(count(ask(&mut client, "BF.MADD f", 0..999)), 999);
    assert_error(client.run("BF.MADD f a b"), "OOM");
    assert_eq!(number(&mut client, "BF.ADD f a"), 1);
    assert_error(client.run("BF.ADD f b"), "OOM");
    assert_eq!(number(&mut client, "BF.CARD f"), 1000);
}

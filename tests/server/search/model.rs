//! Generated queries against a model that looks at every document. The documents are read in the query's own
//! transaction, so the model need not know what has expired or been evicted.

use std::collections::BTreeMap;

use fastrand::Rng;
use support::{Client, Server, Value};

use super::{blob, keys_of, run_all};
use crate::server::{info_number, words};

const KEYS: usize = 60;
const DIMENSIONS: usize = 64;
const WORDS: [&str; 6] = ["red", "road", "rod", "wool", "woollen", "boot"];
const TAGS: [&str; 4] = ["a", "b", "ab", "c"];

type Doc = BTreeMap<String, Vec<u8>>;
type Test = Box<dyn Fn(&Doc) -> bool>;

fn parts(doc: &Doc, field: &str, separator: char) -> Vec<String> {
    let text = doc.get(field).map(|it| String::from_utf8_lossy(it));
    Vec::from_iter(
        text.iter()
            .flat_map(|it| it.split(separator))
            .map(String::from),
    )
}

/// A query, and the test that stands for it.
fn query(rng: &mut Rng, depth: usize) -> (String, Test) {
    let [word, next] = [(); 2].map(|()| rng.choice(WORDS).unwrap());
    let (tag, low) = (rng.choice(TAGS).unwrap(), rng.i64(0..20));
    let has_word = |test: Box<dyn Fn(&str) -> bool>| -> Test {
        Box::new(move |doc| parts(doc, "t", ' ').iter().any(|it| test(it)))
    };
    match rng.usize(..if depth == 0 { 7 } else { 12 }) {
        0 => (word.into(), has_word(Box::new(move |it| it == word))),
        1 => (
            format!("{}*", &word[..2]),
            has_word(Box::new(move |it| it.starts_with(&word[..2]))),
        ),
        2 => (
            format!("%{word}%"),
            has_word(Box::new(move |it| strsim::levenshtein(it, word) <= 1)),
        ),
        3 => (
            format!("\"{word} {next}\""),
            Box::new(move |doc| {
                // As in Redis, one word of the text can stand for both.
                let (text, phrase) = (parts(doc, "t", ' '), [word, next]);
                let len = 1 + usize::from(word != next);
                text.windows(len).any(|it| it == &phrase[..len])
            }),
        ),
        4 => (
            format!("@g:{{{tag}}}"),
            Box::new(move |doc| parts(doc, "g", ',').contains(&tag.into())),
        ),
        5 => (
            "ismissing(@g)".into(),
            Box::new(|doc| !doc.contains_key("g")),
        ),
        6 => (
            format!("@n:[({low} {}]", low + 8),
            Box::new(move |doc| {
                (parts(doc, "n", ' ').iter())
                    .any(|it| (low + 1..=low + 8).contains(&it.parse().unwrap()))
            }),
        ),
        7 => {
            let (text, test) = query(rng, depth - 1);
            (format!("-({text})"), Box::new(move |doc| !test(doc)))
        }
        kind => {
            let [(a, first), (b, second)] = [(); 2].map(|()| query(rng, depth - 1));
            match kind % 2 {
                0 => (
                    format!("({a} {b})"),
                    Box::new(move |doc| first(doc) && second(doc)),
                ),
                _ => (
                    format!("({a} | {b})"),
                    Box::new(move |doc| first(doc) || second(doc)),
                ),
            }
        }
    }
}

fn vector(rng: &mut Rng) -> Vec<u8> {
    blob(&Vec::from_iter((0..DIMENSIONS).map(|_| rng.f32())))
}

fn distance(a: &[u8], b: &[u8]) -> f64 {
    let floats = |bytes: &[u8]| {
        Vec::from_iter(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&it| f64::from(f32::from_le_bytes(it))),
        )
    };
    floats(a)
        .iter()
        .zip(floats(b))
        .map(|(a, b)| (a - b).powi(2))
        .sum()
}

fn write(client: &mut Client, rng: &mut Rng) {
    let [key, other] = [(); 2].map(|()| format!("doc:{}", rng.usize(..KEYS)));
    let mut some = |all: &[&str], separator| {
        Vec::from_iter((0..rng.usize(1..4)).map(|_| *rng.choice(all).unwrap())).join(separator)
    };
    let (text, tags) = (some(&WORDS, " "), some(&TAGS, ","));
    let line = match rng.usize(..30) {
        0 => format!("DEL {key}"),
        1 => format!("RENAME {key} {other}"),
        2 => format!("COPY {key} {other} REPLACE"),
        3 => format!("PEXPIRE {key} {}", rng.usize(1..20)),
        4 => format!(
            "HPEXPIRE {key} {} FIELDS 1 {}",
            rng.usize(1..20),
            rng.choice(["t", "g", "n"]).unwrap()
        ),
        5 => format!("HDEL {key} {}", rng.choice(["t", "g", "v"]).unwrap()),
        6 => format!("HINCRBY {key} n 3"),
        7 => format!("SET {key} text PX 5"),
        8 => format!("CACHE.INVALIDATE PREFIX {key}"),
        9 => format!("SET filler:{} {}", rng.usize(..), "x".repeat(5000)),
        _ => {
            let number = rng.usize(..25).to_string();
            let fields = ["HSET", &key, "t", &text, "g", &tags, "n", &number, "v"].map(Vec::from);
            client.call(&[&fields[..], &[vector(rng)]].concat());
            return;
        }
    };
    client.run(&line);
}

fn check(client: &mut Client, rng: &mut Rng) {
    let ((text, test), target, k) = (query(rng, 2), vector(rng), rng.usize(1..6));
    let line = |text: &str| words(text).into_iter().map(Vec::from).collect::<Vec<_>>();
    let search = |query: String| {
        let options = line("NOCONTENT VERBATIM LIMIT 0 99 DIALECT 2 PARAMS 2 v");
        [
            line("FT.SEARCH i"),
            vec![query.into()],
            options,
            vec![target.clone()],
        ]
        .concat()
    };
    // The queries come first, since reading a key that has expired would remove it.
    let mut commands = vec![
        line("MULTI"),
        search(text.clone()),
        search(format!("({text})=>[KNN {k} @v $v]")),
    ];
    commands.extend((0..KEYS).map(|number| line(&format!("HGETALL doc:{number}"))));
    commands.push(line("EXEC"));
    let replies = client.pipeline(&commands).pop().unwrap();
    let replies = replies.as_items().unwrap();
    let doc_of = |reply: &Value| {
        let pairs = reply.as_items().unwrap_or_default().chunks(2);
        Doc::from_iter(pairs.map(|it| {
            (
                it[0].as_str().unwrap().into(),
                it[1].as_bytes().unwrap().into(),
            )
        }))
    };
    let docs = replies[2..]
        .iter()
        .map(doc_of)
        .zip((0..).map(|it| format!("doc:{it}")));
    let matching = BTreeMap::from_iter(
        docs.filter(|it| !it.0.is_empty() && test(&it.0))
            .map(|(doc, key)| (key, doc)),
    );
    let mut keys = keys_of(&replies[0]);
    keys.sort();
    assert_eq!(keys, Vec::from_iter(matching.keys().cloned()), "{text}");
    assert_eq!(
        replies[0].as_items().unwrap()[0],
        Value::Int(keys.len() as i64)
    );
    let distance_of = |doc: &Doc| doc.get("v").map(|it| distance(it, &target));
    let mut nearest = Vec::from_iter(matching.values().filter_map(distance_of));
    nearest.sort_by(f64::total_cmp);
    nearest.truncate(k);
    let mut given = Vec::from_iter(
        keys_of(&replies[1])
            .iter()
            .filter_map(|it| distance_of(&matching[it])),
    );
    given.sort_by(f64::total_cmp);
    assert_eq!(given, nearest, "{text}");
}

#[test]
fn queries_match_what_a_scan_finds_under_writes_expiry_and_eviction() {
    for (shards, compression) in [(1, "no"), (7, "always")] {
        let count = shards.to_string();
        let server = Server::start(&[
            "--spread",
            "always",
            "--shards",
            &count,
            "--enable-debug-command",
            "yes",
        ]);
        let (client, rng) = (&mut server.client(), &mut Rng::with_seed(shards as u64));
        let create = format!(
            "FT.CREATE i PREFIX 1 doc: SCHEMA t TEXT g TAG INDEXMISSING n NUMERIC \
             v VECTOR FLAT 6 TYPE FLOAT32 DIM {DIMENSIONS} DISTANCE_METRIC L2"
        );
        let settings = format!(
            "CONFIG SET maxmemory-policy allkeys-random compression {compression} search-timeout 0"
        );
        // Expired keys then stay until a command meets them, as on a replica.
        run_all(client, &[&create, &settings, "DEBUG SET-ACTIVE-EXPIRE 0"]);
        for step in 0..500 {
            if step % 100 == 50 {
                let limit = info_number(client, "used_memory") - 20_000;
                run_all(client, &[&format!("CONFIG SET maxmemory {limit}")]);
                (0..20).for_each(|_| write(client, rng));
                run_all(client, &["CONFIG SET maxmemory 0"]);
            }
            (0..4).for_each(|_| write(client, rng));
            check(client, rng);
        }
        assert!(
            ["evicted_keys", "expired_keys"]
                .iter()
                .all(|it| info_number(client, it) > 0)
        );
    }
}

//! Runs the examples of `docs/caching.md` and `docs/invalidation.md`.

use std::collections::HashMap;

use support::{Server, Value, wait_until};

use super::number;
use crate::server::blocking::wait_for_blocked;
use crate::server::persistence::folder::Folder;

fn examples(kind: &str) -> Vec<&'static str> {
    let pages = [
        include_str!("../../../docs/caching.md"),
        include_str!("../../../docs/invalidation.md"),
    ];
    let blocks = pages.into_iter().flat_map(|page| page.split("```"));
    let of_kind = blocks.filter_map(|block| block.strip_prefix(kind)?.strip_prefix('\n'));
    let found: Vec<_> = of_kind.collect();
    assert!(!found.is_empty(), "the page has no {kind}");
    found
}

fn words_of(reply: &Value) -> Vec<String> {
    match reply {
        Value::Array(items) => items.iter().flat_map(words_of).collect(),
        Value::Int(number) => vec![number.to_string()],
        Value::Error(text) => panic!("{text}"),
        other => vec![other.as_str().unwrap_or("nil").to_owned()],
    }
}

fn is_within(word: &str, range: &str) -> Option<bool> {
    let (least, most) = range.split_once("..")?;
    let number: i64 = word.parse().ok()?;
    Some((least.parse().ok()?..=most.parse().ok()?).contains(&number))
}

/// Each line is `client: command => reply`, and one without a command reads a reply that was awaited.
fn converse(server: &Server, lines: &str) {
    let (mut clients, mut tokens) = (HashMap::new(), HashMap::<&str, String>::new());
    for line in lines.trim().lines() {
        if line == "(the key expires)" {
            wait_until(line, || number(&mut server.client(), "DBSIZE") == 0);
            continue;
        }
        let (name, step) = line.split_once(':').unwrap();
        let (command, expected) = step.split_once("=> ").unwrap();
        let client = clients.entry(name).or_insert_with(|| server.client());
        let fill_in = |text: String, (name, token): (&&str, &String)| text.replace(name, token);
        let command = tokens.iter().fold(command.to_owned(), fill_in);
        client.send_raw(format!("{command}\r\n").as_bytes());
        if expected == "(waits)" {
            wait_for_blocked(&mut server.client(), 1);
            continue;
        }
        let reply = words_of(&client.read());
        assert_eq!(
            reply.len(),
            expected.split(' ').count(),
            "{line}: {reply:?}"
        );
        for (word, expected) in reply.iter().zip(expected.split(' ')) {
            if expected.starts_with('<') && word != "nil" {
                tokens.insert(expected, word.clone());
            } else {
                let agrees = is_within(word, expected).unwrap_or(word == expected);
                assert!(agrees, "{line}: {reply:?}");
            }
        }
    }
}

#[test]
fn each_dialogue_gets_the_replies_that_it_shows() {
    for dialogue in examples("dialogue") {
        let folder = Folder::new();
        for part in dialogue.split("(the server restarts)") {
            converse(&folder.start(&[]).0, part);
        }
    }
}

#[test]
fn the_file_for_a_pipe_warms_a_server() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let file = examples("pipe")[0];
    client.send_raw(file.as_bytes());
    assert!(file.lines().all(|_| !client.read().is_error()));
    assert_eq!(client.run("GET user:8"), Value::bulk("Grace Hopper"));
    assert_eq!(number(&mut client, "BF.EXISTS users 8"), 1);
}

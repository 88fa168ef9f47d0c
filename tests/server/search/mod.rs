//! What `tests/modules` cannot show of search.

mod lifecycle;
mod model;
mod queries;
mod vectors;

use support::{Client, Value};

fn blob(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|it| it.to_le_bytes()).collect()
}

/// Runs FT.SEARCH on the index `i`.
fn search(client: &mut Client, query: &str, options: &str) -> Value {
    let words = ["FT.SEARCH", "i", query].into_iter();
    client.call(&Vec::from_iter(words.chain(options.split_whitespace())))
}

/// The keys in a reply that has no content.
#[track_caller]
fn keys_of(reply: &Value) -> Vec<String> {
    let items = reply.as_items().unwrap_or_else(|| panic!("{reply:?}"));
    Vec::from_iter(items[1..].iter().map(|it| it.as_str().unwrap().into()))
}

/// The keys that match, in the order of their names.
#[track_caller]
fn found(client: &mut Client, query: &str) -> Vec<String> {
    let mut keys = keys_of(&search(client, query, "NOCONTENT LIMIT 0 100000 DIALECT 2"));
    keys.sort();
    keys
}

#[track_caller]
fn run_all(client: &mut Client, lines: &[&str]) {
    for line in lines {
        let reply = client.run(line);
        assert!(!reply.is_error(), "{line}: {reply:?}");
    }
}

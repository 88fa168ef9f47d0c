//! CLIENT TRACKING: who hears of which change, in what order, and how large the table grows.

mod bounds;
mod modes;
mod order;

use support::{Client, Protocol, Server, Value};

use crate::server::words;

/// A RESP3 client that has turned tracking on.
fn tracker(server: &Server, options: &str) -> Client {
    let mut client = server.client().speaking(Protocol::Resp3);
    let reply = client.run(&format!("CLIENT TRACKING ON {options}"));
    assert_eq!(reply, Value::ok());
    client
}

fn invalidation(keys: &[&str]) -> Value {
    Value::Push(vec![Value::bulk("invalidate"), Value::bulks(keys)])
}

/// Sends the commands between semicolons in one write. Returns all that comes before the reply to
/// one more command, which has every invalidation of a write that was acknowledged before.
fn exchange(client: &mut Client, commands: &str) -> Vec<Value> {
    let lines = commands.split(';').chain(["ECHO end"]).map(words);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    client.try_send_all(&lines).unwrap();
    let replies = std::iter::repeat_with(|| client.read());
    replies
        .take_while(|reply| *reply != Value::bulk("end"))
        .collect()
}

/// The keys of the invalidations that are waiting, sorted, with `*` for everything.
fn invalidated(client: &mut Client) -> Vec<String> {
    let mut keys: Vec<_> = exchange(client, "").iter().flat_map(keys_of).collect();
    keys.sort();
    keys
}

#[track_caller]
fn keys_of(message: &Value) -> Vec<String> {
    let name = |key: &Value| key.as_str().unwrap().to_owned();
    match message {
        Value::Push(parts) if parts[1] == Value::Null => vec!["*".to_owned()],
        Value::Push(parts) => parts[1].as_items().unwrap().iter().map(name).collect(),
        _ => panic!("expected an invalidation, got {message:?}"),
    }
}

//! Scripts and functions. `tests/differential` compares their replies with Redis's.

mod busy;
mod dialect;
mod effects;
mod libraries;
mod replicas;
mod sandbox;

use support::{Client, Value};

fn eval(client: &mut Client, script: &str) -> Value {
    client.call(&["EVAL", script, "0"])
}

#[track_caller]
fn assert_fails(reply: Value, part: &str) {
    assert!(
        matches!(&reply, Value::Error(text) if text.contains(part)),
        "wanted `{part}`, got {reply:?}"
    );
}

/// A library of one function, both called `name`.
fn library(name: &str, body: &str) -> String {
    format!("#!lua name={name}\nredis.register_function('{name}', function(KEYS, ARGV) {body} end)")
}

//! The curve, groups of keys and their budgets, and what each user has used.

mod budgets;
mod curve;
mod groups;
mod users;

use std::ops::Range;

use support::{Client, Value};

use crate::server::words;

#[track_caller]
fn declare(client: &mut Client, groups: &str) {
    let reply = client.call(&["CONFIG", "SET", "cache-group", groups]);
    assert_eq!(reply, Value::ok());
}

/// Runs the command once for each number, which takes the place of `#`.
fn for_each(client: &mut Client, command: &str, numbers: Range<usize>) -> Vec<Value> {
    let line = |number: usize| words(&command.replace('#', &number.to_string()));
    client.pipeline(&numbers.map(line).collect::<Vec<_>>())
}

/// Sets `prefixN` to a value of this size, with SET's `options`.
#[track_caller]
fn write(client: &mut Client, prefix: &str, numbers: Range<usize>, size: usize, options: &str) {
    let command = format!("SET {prefix}# {} {options}", "v".repeat(size));
    let failure = for_each(client, &command, numbers)
        .into_iter()
        .find(Value::is_error);
    assert_eq!(failure, None);
}

fn existing(client: &mut Client, prefix: &str, numbers: Range<usize>) -> usize {
    let replies = for_each(client, &format!("EXISTS {prefix}#"), numbers);
    replies.iter().filter(|it| **it == Value::Int(1)).count()
}

fn rows(client: &mut Client) -> Vec<Value> {
    client.run("CACHE.GROUPS").as_items().unwrap().to_vec()
}

fn name_of(row: &Value) -> &str {
    row.field("name").unwrap().as_str().unwrap()
}

#[track_caller]
fn row(client: &mut Client, name: &str) -> Value {
    let rows = rows(client);
    let found = rows.iter().find(|row| name_of(row) == name);
    found
        .unwrap_or_else(|| panic!("no `{name}` in {rows:?}"))
        .clone()
}

#[track_caller]
fn figure(client: &mut Client, name: &str, field: &str) -> usize {
    row(client, name).field(field).unwrap().as_int().unwrap() as usize
}

//! What is done after a command that chance, the clock or a cursor has a part in. A follow-up checks
//! what the replies alone could not show, and leaves both servers with the same contents.

use std::collections::BTreeSet;
use std::time::Duration;

use support::Value;

use crate::differential::command::{Command, Exchange};
use crate::differential::compare::Compare;
use crate::differential::pair::{Failure, Outcome, Pair};

pub type FollowUp = fn(&mut Pair, &Exchange) -> Outcome;

/// Far more calls than any scan of these small data sets needs.
const SCAN_CALL_LIMIT: usize = 100_000;

fn rejected(exchange: &Exchange) -> Failure {
    Failure::Differs(Box::new(exchange.clone()))
}

/// After SPOP: has Redis take back its own choice and remove shardine's, which also shows that
/// shardine popped distinct members of the set.
pub fn pop_the_same_members(pair: &mut Pair, exchange: &Exchange) -> Outcome {
    let [ours, theirs] = [&exchange.ours, &exchange.theirs].map(|reply| {
        let members = reply.as_items().unwrap_or(std::slice::from_ref(reply));
        members
            .iter()
            .filter_map(Value::as_bytes)
            .collect::<BTreeSet<_>>()
    });
    if ours.len() != theirs.len() {
        return Err(rejected(exchange));
    }
    // Adding comes first, so that the key never empties and loses its deadline.
    for (line, members) in [("SADD key", &theirs - &ours), ("SREM key", &ours - &theirs)] {
        let mut repair = Command::on_key(line, &exchange.command.args[1]);
        repair
            .args
            .extend(members.iter().map(|member| member.to_vec()));
        if !members.is_empty() && pair.ask_theirs(&repair)? != Value::Int(members.len() as i64) {
            return Err(rejected(exchange));
        }
    }
    // Popping most of a set repacks the rest, so its encoding depends on which members stayed.
    if ours.len() >= 5 {
        let rebuild = Command::on_key("SUNIONSTORE key key", &exchange.command.args[1]);
        pair.check(rebuild, Compare::Exact)?;
    }
    Ok(())
}

/// After RANDOMKEY: shardine's choice must exist in Redis.
pub fn key_exists(pair: &mut Pair, exchange: &Exchange) -> Outcome {
    let Some(key) = exchange.ours.as_bytes() else {
        return Ok(());
    };
    match pair.ask_theirs(&Command::on_key("EXISTS key", key))? {
        Value::Int(1) => Ok(()),
        _ => Err(rejected(exchange)),
    }
}

/// After a command that may have set a deadline of up to a millisecond: lets it pass, then touches
/// the keys, so that it does not matter which server would have noticed first.
pub fn let_keys_expire(pair: &mut Pair, exchange: &Exchange) -> Outcome {
    std::thread::sleep(Duration::from_millis(3));
    for key in &exchange.command.keys {
        pair.check(Command::on_key("EXISTS key", key), Compare::Exact)?;
    }
    Ok(())
}

/// After the first call of SCAN or one of its kin: follows each server's own cursor to the end, and
/// compares all that they returned.
pub fn finish_scan(pair: &mut Pair, exchange: &Exchange) -> Outcome {
    let command = &exchange.command;
    let ours = scan_to_end(command, &exchange.ours, |next| pair.ask_ours(next))?;
    let theirs = scan_to_end(command, &exchange.theirs, |next| pair.ask_theirs(next))?;
    if ours != theirs {
        return Err(Failure::differs(command.clone(), ours, theirs));
    }
    Ok(())
}

/// Everything that a scan returns, sorted and without repeats; or the reply that was not a page.
fn scan_to_end(
    command: &Command,
    first_reply: &Value,
    mut ask: impl FnMut(&Command) -> Outcome<Value>,
) -> Outcome<Value> {
    let cursor_position = if command.is("SCAN") { 1 } else { 2 };
    let mut next = command.clone();
    let mut reply = first_reply.clone();
    let mut found = BTreeSet::new();
    for _ in 0..SCAN_CALL_LIMIT {
        let Some([Value::Bulk(cursor), Value::Array(page)]) = reply.as_items() else {
            return Ok(reply);
        };
        found.extend(page.iter().cloned());
        if cursor == b"0" {
            return Ok(Value::Array(found.into_iter().collect()));
        }
        next.args[cursor_position] = cursor.clone();
        reply = ask(&next)?;
    }
    Err(Failure::Broken(format!("a scan does not end: {command}")))
}

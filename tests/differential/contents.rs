//! Compares all that the two servers hold: every key of every database, with its type, deadlines
//! and value. This catches a command that replied rightly and wrote wrongly.

use support::{Client, Value};

use crate::differential::command::Command;
use crate::differential::compare::{Compare, NEAR_MILLIS};
use crate::differential::pair::{Outcome, Pair};

const DATABASES: usize = 16;

/// How to read the whole of a value of one type.
pub struct Reader {
    type_name: &'static str,
    line: &'static str,
    compare: Compare,
}

pub const fn reader(type_name: &'static str, line: &'static str, compare: Compare) -> Reader {
    Reader {
        type_name,
        line,
        compare,
    }
}

pub const READERS: &[Reader] = &[
    reader("string", "GET key", Compare::Exact),
    reader("list", "LRANGE key 0 -1", Compare::Exact),
    reader("hash", "HGETALL key", Compare::UnorderedPairs),
    reader("set", "SMEMBERS key", Compare::Unordered),
    reader("zset", "ZRANGE key 0 -1 WITHSCORES", Compare::Exact),
    reader("array", "ARSCAN key 0 18446744073709551614", Compare::Exact),
    reader("vectorset", "VRANGE key - +", Compare::Exact),
    reader("stream", "XRANGE key - +", Compare::Exact),
];

/// The readers whose commands the server has. Any other is named in the output.
pub fn usable_readers(server: &mut Client) -> Vec<&'static Reader> {
    let is_usable = |reader: &&Reader| {
        let Reader {
            type_name, line, ..
        } = reader;
        let reply = server.run(line);
        let unknown =
            matches!(reply, Value::Error(text) if text.starts_with("ERR unknown command"));
        if unknown {
            eprintln!(
                "the server lacks `{line}`: a {type_name} is compared only by type and deadline"
            );
        }
        !unknown
    };
    READERS.iter().filter(is_usable).collect()
}

/// Leaves the connections in the last database. The first reader that fits a key is used.
pub fn compare(pair: &mut Pair, readers: &[&Reader], deadlines: Compare) -> Outcome {
    for db in 0..DATABASES {
        pair.check(Command::plain(&format!("SELECT {db}")), Compare::Exact)?;
        let listings = pair.check(Command::plain("KEYS *"), Compare::Type)?;
        // Keys come first, from both lists: a difference in one key has a history to show.
        let lists = [&listings.ours, &listings.theirs].map(Value::as_items);
        let mut keys: Vec<&Value> = lists.into_iter().flatten().flatten().collect();
        keys.sort();
        keys.dedup();
        for key in keys.into_iter().filter_map(Value::as_bytes) {
            compare_one(pair, key, readers, deadlines)?;
        }
        pair.check(Command::plain("KEYS *"), Compare::Unordered)?;
        pair.check(Command::plain("DBSIZE"), Compare::Exact)?;
    }
    Ok(())
}

pub fn compare_key(pair: &mut Pair, key: &[u8], readers: &[&Reader]) -> Outcome {
    compare_one(pair, key, readers, NEAR_MILLIS)
}

fn compare_one(pair: &mut Pair, key: &[u8], readers: &[&Reader], deadlines: Compare) -> Outcome {
    let types = pair.check(Command::on_key("TYPE key", key), Compare::Exact)?;
    pair.check(Command::on_key("PEXPIRETIME key", key), deadlines)?;
    let fits = |reader: &&&Reader| types.theirs.as_str() == Some(reader.type_name);
    if let Some(reader) = readers.iter().find(fits) {
        pair.check(Command::on_key(reader.line, key), reader.compare)?;
    }
    if types.theirs.as_str() == Some("hash") {
        let fields = pair.ask_theirs(&Command::on_key("HKEYS key", key))?;
        let fields = fields.as_items().unwrap_or_default();
        let line = format!("HPEXPIRETIME key FIELDS {}", fields.len());
        let mut query = Command::on_key(&line, key);
        let names = fields.iter().filter_map(Value::as_bytes);
        query.args.extend(names.map(<[u8]>::to_vec));
        pair.check(query, deadlines)?;
    }
    Ok(())
}

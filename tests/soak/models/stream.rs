//! Streams with one group, `g`, whose consumers come and go. An entry's ID is a command's serial.

use std::collections::BTreeMap;

use support::Value;

use super::{Draw, Kind, Model, array, int, parse};

pub const STREAM: Kind = Kind::of::<Stream>("stream", draw, |_| {
    let reads = ["XRANGE @ 0 +", "XPENDING @ g - + 1000000", "XINFO GROUPS @"];
    reads.map(String::from).into()
});

fn draw(draw: &mut Draw) -> String {
    let recent = |draw: &mut Draw| draw.serial.saturating_sub(draw.rng.usize(..30)).to_string();
    let serial = draw.serial;
    let size = draw.size;
    let consumer = serial.saturating_sub(draw.rng.usize(..100)) / 40;
    match draw.rng.usize(..16) {
        0..7 => format!("XADD @ MAXLEN {size} {serial} f {}", draw.text(300)),
        7 => "XGROUP CREATE @ g 0 MKSTREAM".into(),
        8 | 9 => format!("XREADGROUP GROUP g c{consumer} COUNT 5 STREAMS @ >"),
        10 | 11 => format!("XACK @ g {}", draw.several(recent)),
        12 => format!("XDEL @ {}", recent(draw)),
        13 => format!("XGROUP DELCONSUMER @ g c{consumer}"),
        14 => format!("XRANGE @ {} +", recent(draw)),
        _ => "XLEN @".into(),
    }
}

/// Of a row of XPENDING.
pub fn without_idle_time(row: &Value) -> Value {
    let row = row.as_items().unwrap();
    array([0, 1, 3].map(|column| row[column].clone()))
}

/// Of a group in XINFO GROUPS.
pub fn last_delivered(group: &Value) -> Value {
    group.field("last-delivered-id").unwrap().clone()
}

#[derive(Default)]
struct Stream {
    exists: bool,
    entries: BTreeMap<u64, String>,
    group: Option<Group>,
}

#[derive(Default)]
struct Group {
    last_delivered: u64,
    /// Each entry's consumer.
    pending: BTreeMap<u64, String>,
}

fn id(number: u64) -> Value {
    Value::bulk(format!("{number}-0"))
}

fn entry((number, text): (&u64, &String)) -> Value {
    array([id(*number), Value::bulks(&["f", text])])
}

/// Such errors quote the key, which a model does not know.
fn error_starting(start: &str, reply: &Value) -> Value {
    match reply {
        Value::Error(text) if text.starts_with(start) => reply.clone(),
        _ => Value::error(start),
    }
}

impl Stream {
    fn apply_to_group(&mut self, words: &[&str], reply: &Value) -> Value {
        let Some(group) = &mut self.group else {
            return match words[0] {
                "XACK" => int(0),
                "XINFO" | "XGROUP" if !self.exists => error_starting("ERR", reply),
                "XINFO" => array([]),
                _ => error_starting("NOGROUP", reply),
            };
        };
        let pending = &mut group.pending;
        match *words {
            ["XREADGROUP", "GROUP", "g", consumer, "COUNT", count, ..] => {
                let unread = self.entries.range(group.last_delivered + 1..);
                let delivered: Vec<_> = unread.take(parse(count)).collect();
                let Some((last, _)) = delivered.last() else {
                    return Value::Null;
                };
                group.last_delivered = **last;
                pending.extend(delivered.iter().map(|(id, _)| (**id, consumer.into())));
                let key = reply
                    .as_items()
                    .and_then(|it| it.first()?.as_items()?.first());
                let key = key.cloned().unwrap_or(Value::Null);
                array([array([key, array(delivered.into_iter().map(entry))])])
            }
            ["XACK", "g", ref ids @ ..] => int(ids
                .iter()
                .filter_map(|id| pending.remove(&parse(id)))
                .count()),
            ["XGROUP", "DELCONSUMER", "g", consumer] => {
                int(pending.extract_if(.., |_, owner| owner == consumer).count())
            }
            ["XPENDING", ..] => {
                let rows = pending.iter();
                array(rows.map(|(number, owner)| array([id(*number), Value::bulk(owner), int(1)])))
            }
            ["XINFO", "GROUPS"] => array([id(group.last_delivered)]),
            _ => unreachable!("{words:?}"),
        }
    }
}

impl Model for Stream {
    fn apply(&mut self, words: &[&str], reply: &Value) -> Value {
        match *words {
            ["XADD", "MAXLEN", most, number, "f", text] => {
                self.exists = true;
                self.entries.insert(parse(number), text.into());
                if self.entries.len() > parse(most) {
                    self.entries.pop_first();
                }
                id(parse(number))
            }
            ["XDEL", number] => int(self.entries.remove(&parse(number)).is_some()),
            ["XLEN"] => int(self.entries.len()),
            ["XRANGE", first, "+"] => array(self.entries.range(parse::<u64>(first)..).map(entry)),
            ["XGROUP", "CREATE", ..] if self.group.is_some() => error_starting("BUSYGROUP", reply),
            ["XGROUP", "CREATE", ..] => {
                self.exists = true;
                self.group = Some(Group::default());
                Value::ok()
            }
            _ => self.apply_to_group(words, reply),
        }
    }

    fn exists(&self) -> bool {
        self.exists
    }
}

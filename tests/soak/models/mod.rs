//! A plain model of each type, and the kinds of key that the load is drawn from.
//!
//! Commands are drawn with no knowledge of what a key holds, so that they can be pipelined, and so that
//! it may be evicted at any time. A model must therefore answer its commands in every state.

mod hash;
mod list;
mod set;
mod sketches;
mod sorted_set;
mod stream;
mod string;

use std::fmt::Display;
use std::str::FromStr;

use fastrand::Rng;
use support::Value;

pub trait Model: Send {
    /// Performs a command, given without its key, and gives the right reply. Where several would be
    /// right, `reply` chooses among them. Every null is `Value::Null`.
    fn apply(&mut self, words: &[&str], reply: &Value) -> Value;

    fn exists(&self) -> bool;

    /// Is told the server's time before each command.
    fn advance(&mut self, _now: u64) {}
}

pub struct Kind {
    /// Begins the names of its keys.
    pub name: &'static str,
    /// Its share of the load.
    pub weight: usize,
    /// Whether its replies depend on the time even when the key has no deadline.
    pub needs_clock: bool,
    pub model: fn() -> Box<dyn Model>,
    /// One command, with `@` for the key.
    pub draw: fn(&mut Draw) -> String,
    /// Commands that read all of a key of a given size.
    pub reads: fn(usize) -> Vec<String>,
}

impl Kind {
    const fn of<M: Model + Default + 'static>(
        name: &'static str,
        draw: fn(&mut Draw) -> String,
        reads: fn(usize) -> Vec<String>,
    ) -> Self {
        Self {
            name,
            weight: 1,
            needs_clock: false,
            model: || Box::new(M::default()),
            draw,
            reads,
        }
    }
}

pub const KINDS: &[Kind] = &[
    string::TEXT,
    string::COUNTER,
    string::BITMAP,
    list::LIST,
    hash::HASH,
    hash::TIMED_HASH,
    set::SET,
    set::INTEGERS,
    sorted_set::SORTED_SET,
    sorted_set::GEO,
    stream::STREAM,
    sketches::HYPERLOGLOG,
    sketches::BLOOM,
];

pub use string::CACHE;

/// A key is named `kind:size:anything`.
pub fn kind_and_size(key: &str) -> (&'static Kind, usize) {
    let parts: Vec<&str> = key.split(':').collect();
    let mut kinds = KINDS.iter().chain([&CACHE]);
    let kind = kinds.find(|kind| kind.name == parts[0]);
    let kind = kind.unwrap_or_else(|| panic!("`{key}` should not exist"));
    (kind, parse(parts[1]))
}

/// What a command is drawn from.
pub struct Draw<'a> {
    pub rng: &'a mut Rng,
    /// How many members the key may have, which decides its encodings.
    pub size: usize,
    /// Is higher for each command on a key.
    pub serial: usize,
    /// A time in the near future, in Unix milliseconds.
    pub deadline: u64,
}

impl Draw<'_> {
    fn index(&mut self) -> usize {
        self.rng.usize(..self.size)
    }

    fn member(&mut self) -> String {
        member(self.index())
    }

    /// Enough items that a few commands fill the key.
    fn several(&mut self, item: impl Fn(&mut Self) -> String) -> String {
        let most = self.rng.choice([1, 2, 2, self.size / 4]).unwrap();
        let items: Vec<_> = (0..self.rng.usize(1..=most)).map(|_| item(self)).collect();
        items.join(" ")
    }

    fn text(&mut self, longest: usize) -> String {
        text(self.rng, longest)
    }
}

/// Text of up to `longest` bytes, which compresses to about a third.
pub fn text(rng: &mut Rng, longest: usize) -> String {
    let length = rng.usize(1..=longest);
    let part = (0..length.div_ceil(3)).map(|_| rng.alphanumeric());
    part.collect::<String>().repeat(3)[..length].to_owned()
}

/// One in a hundred is too long for a packed collection.
fn member(index: usize) -> String {
    match index % 100 {
        77 => format!("m{index:_<80}"),
        _ => format!("m{index}"),
    }
}

/// Every member that a key of this size may have.
fn all_members(size: usize) -> String {
    (0..size).map(member).collect::<Vec<_>>().join(" ")
}

pub fn parse<T: FromStr>(word: &str) -> T {
    let parsed = word.parse();
    parsed.unwrap_or_else(|_| panic!("`{word}` should be a number"))
}

pub fn int(number: impl TryInto<i64>) -> Value {
    Value::Int(number.try_into().ok().unwrap())
}

fn bulk_or_null(text: Option<impl Display>) -> Value {
    text.map_or(Value::Null, |text| Value::bulk(text.to_string()))
}

fn array(items: impl IntoIterator<Item = Value>) -> Value {
    Value::Array(items.into_iter().collect())
}

/// Takes out of a reply what may differ between right ones: the order of an unordered collection, the
/// kind of null, idle times, and the last digits of coordinates.
pub fn normalise(line: &str, reply: Value) -> Value {
    let items = match reply {
        Value::Array(items) => items,
        reply if reply.is_null() => return Value::Null,
        reply => return reply,
    };
    let sorted = |width| {
        let mut members: Vec<_> = items.chunks(width).collect();
        members.sort();
        Value::Array(members.concat())
    };
    match line.split(' ').next().unwrap() {
        "SMEMBERS" | "GEOSEARCH" => sorted(1),
        "HGETALL" => sorted(2),
        "GEOPOS" => array(items.iter().map(sorted_set::rounded_position)),
        "XPENDING" => array(items.iter().map(stream::without_idle_time)),
        "XINFO" => array(items.iter().map(stream::last_delivered)),
        _ => Value::Array(items),
    }
}

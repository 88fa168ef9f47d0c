//! Comparing a string with a value or a digest, for compare-and-set and compare-and-delete.

use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Str, Value};

pub const COMMANDS: &[Command] = &[
    Command::read("digest", 2, digest)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc("key", "Returns the XXH3 hash of a string, in hexadecimal."),
    Command::write("delex", -2, delex)
        .fast()
        .keys(&[KeySpec::at(
            1,
            KeyUse::RW_DELETE.union(KeyUse::VARIABLE_FLAGS),
        )])
        .key_finder(delex_key)
        .doc(
            "key [IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest]",
            "Deletes a key, if its string or that string's digest compares as stated.",
        ),
    Command::write("delifeq", 3, delifeq)
        .fast()
        .keys(&[KeySpec::at(1, KeyUse::RM_DELETE)])
        .doc(
            "key value",
            "Deletes a key if it holds this string. This is Valkey's form of DELEX IFEQ.",
        ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Different,
    EqualDigest,
    DifferentDigest,
}

impl Comparison {
    pub fn named(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"IFEQ" => Some(Self::Equal),
            b"IFNE" => Some(Self::Different),
            b"IFDEQ" => Some(Self::EqualDigest),
            b"IFDNE" => Some(Self::DifferentDigest),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub comparison: Comparison,
    pub operand: &'a [u8],
}

impl Condition<'_> {
    /// A missing key differs from everything.
    pub fn holds_for(self, value: Option<Value>) -> Result<bool, Error> {
        use Comparison::{Different, Equal, EqualDigest};

        let equal = match (value, self.comparison) {
            (None, _) => false,
            (Some(Value::String(string)), Equal | Different) => string == self.operand,
            (Some(Value::String(_)), _) if self.operand.len() != 16 => {
                return Err(Error::new("ERR must be exactly 16 hexadecimal characters"));
            }
            (Some(Value::String(string)), _) => {
                digest_of(string).eq_ignore_ascii_case(self.operand)
            }
            (Some(_), _) => return Err(Error::WRONG_TYPE),
        };
        Ok(equal == matches!(self.comparison, Equal | EqualDigest))
    }
}

fn digest_of(string: &[u8]) -> [u8; 16] {
    let hash = xxh3_64(string);
    std::array::from_fn(|place| b"0123456789abcdef"[(hash >> (60 - 4 * place)) as usize % 16])
}

fn digest(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    match db.get::<Str>(args.key(1))? {
        Some(string) => reply.bulk(&digest_of(string)),
        None => reply.null(),
    }
}

fn delex(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !matches!(args.len(), 2 | 4) {
        return Err(Error::arity("delex"));
    }
    let mut key = db.edit::<Any>(args.key(1), Event::DEL)?;
    if args.len() > 2 {
        key = key.reading();
    }
    if let (Some(value), Some(operand)) = (key.get(), args.optional(3)) {
        if !matches!(value, Value::String(_)) {
            return Err(Error::new(
                "ERR Key should be of string type if conditions are specified",
            ));
        }
        let unknown = Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
        let comparison = Comparison::named(&Keyword::new(args.get(2))).ok_or(unknown)?;
        let condition = Condition {
            comparison,
            operand,
        };
        if !condition.holds_for(Some(value))? {
            return reply.flag(false);
        }
    }
    reply.flag(key.delete())
}

fn delifeq(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Str>(args.key(1), Event::DEL)?;
    let differs = key.get().is_some_and(|string| string != args.get(2));
    reply.flag(!differs && key.delete())
}

fn delex_key(args: &Args, found: &mut dyn FnMut(usize, KeyUse)) {
    let compares = |word| Comparison::named(&Keyword::new(word)).is_some();
    if args.from(2).any(compares) {
        found(1, KeyUse::RW_DELETE);
    } else {
        found(1, KeyUse::RM_DELETE);
    }
}

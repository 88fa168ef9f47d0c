//! Builds a tree from JSON text. serde_json reads the text, so the errors and their positions are RedisJSON's.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::precision::Precision;
use super::tree::names::{self, Name};
use super::tree::packed::{self, HEADER, MOST_BYTES, PackedItems};
use super::tree::{Branch, Node, Number, Packer, Value};
use crate::primitives::scratch::Scratch;
use crate::resp::Error;

pub const NOT_UTF8: Error = Error::new("Couldn't parse as UTF-8 string");
/// Up to this many names are compared with each other in turn.
const FEW_NAMES: usize = 24;

pub struct Parsed {
    pub node: Node,
    /// How many containers deep it nests.
    pub depth: usize,
}

#[derive(Default)]
struct Builder {
    /// The packed items of the containers that are open.
    out: Vec<u8>,
    /// The hashes of the names in the objects that are open.
    hashes: Vec<u64>,
    depth: usize,
    deepest: usize,
    precision: Option<Precision>,
}

/// With a precision, the numbers with which an array begins become floats, rounded to it.
pub fn parse(text: &[u8], precision: Option<Precision>) -> Result<Parsed, Error> {
    thread_local! {
        static BUILDER: RefCell<Builder> = RefCell::default();
    }
    let mut reader = serde_json::Deserializer::from_str(str::from_utf8(text).or(Err(NOT_UTF8))?);
    BUILDER.with_borrow_mut(|builder| {
        (builder.depth, builder.deepest, builder.precision) = (0, 0, precision);
        let large = builder.next(None).deserialize(&mut reader);
        let parsed = large.and_then(|large| {
            reader.end()?;
            Ok(Parsed {
                node: large.unwrap_or_else(|| Node::Packed(builder.out[..].into())),
                depth: builder.deepest,
            })
        });
        builder.out.reuse();
        builder.hashes.reuse();
        parsed.map_err(|error| error.to_string().into())
    })
}

/// A container that is being read. Its items stay in the builder's buffer for as long as it can be packed.
struct Open {
    start: usize,
    tag: u8,
    packer: Option<Packer>,
}

impl Builder {
    #[inline]
    fn next(&mut self, rounding: Option<Precision>) -> NextValue<'_> {
        NextValue {
            builder: self,
            rounding,
        }
    }

    #[inline]
    fn open(&mut self, tag: u8) -> Open {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let start = self.out.len();
        self.out.extend([0; HEADER]);
        Open {
            start,
            tag,
            packer: None,
        }
    }

    /// Ends the item that began at `item`. If it has a large value, the buffer has only its name.
    #[inline]
    fn end_item(&mut self, open: &mut Open, item: usize, large: Option<Node>) {
        if large.is_some() || open.packer.is_some() || self.out.len() - open.start > MOST_BYTES {
            self.move_to_packer(open, item, large);
        }
    }

    fn move_to_packer(&mut self, open: &mut Open, item: usize, large: Option<Node>) {
        let first = open.start + HEADER;
        let packer = open.packer.get_or_insert_default();
        packer.push_all(PackedItems::new(
            &self.out[first..item],
            open.tag == packed::OBJECT,
        ));
        match large {
            Some(node) => packer.push_single(Name(&self.out[item..]), node),
            None => packer.push_packed([&self.out[item..], &[]], 1),
        }
        self.out.truncate(first);
    }

    /// An object gives where its names' hashes begin.
    #[inline]
    fn close(&mut self, open: Open, first_hash: Option<usize>) -> Option<Node> {
        self.depth -= 1;
        let Some(packer) = open.packer else {
            let header = packed::header(open.tag, self.out.len() - open.start - HEADER);
            self.out[open.start..][..HEADER].copy_from_slice(&header);
            return None;
        };
        self.out.truncate(open.start);
        let hashes = first_hash.map(|first| &self.hashes[first..]);
        Some(Node::Branch(Arc::new(Branch::new(packer, hashes))))
    }

    /// Builds an object again. A repeated name keeps its first place, and gets its last value.
    #[cold]
    fn without_repeats(&mut self, start: usize, large: Option<Node>) -> Option<Node> {
        let mut object = Node::empty(true);
        let read = large
            .as_ref()
            .map_or(Value::Packed(&self.out[start..]), Node::value);
        (read.items()).for_each(|(name, value)| object.set_member(name.text(), &value.to_node()));
        self.out.truncate(start);
        let Node::Packed(bytes) = &object else {
            return Some(object);
        };
        self.out.extend_from_slice(bytes);
        None
    }
}

/// It may sort the hashes.
fn has_repeats(hashes: &mut [u64]) -> bool {
    if hashes.len() <= FEW_NAMES {
        let is_repeat = |at: usize| {
            hashes[..at]
                .iter()
                .fold(false, |any, &it| any | (it == hashes[at]))
        };
        return (1..hashes.len()).any(is_repeat);
    }
    hashes.sort_unstable();
    hashes.windows(2).any(|pair| pair[0] == pair[1])
}

/// Reads a value. A small one is packed into the builder's buffer, and a large one is returned.
struct NextValue<'b> {
    builder: &'b mut Builder,
    rounding: Option<Precision>,
}

impl NextValue<'_> {
    #[inline]
    fn tag<E>(self, tag: u8) -> Result<Option<Node>, E> {
        self.builder.out.push(tag);
        Ok(None)
    }

    #[inline]
    fn number<E: de::Error>(self, mut number: Number) -> Result<Option<Node>, E> {
        if let Some(precision) = self.rounding {
            let out_of_range = || E::custom(format_args!("value out of range for {precision:?}"));
            number = Number::Float(
                precision
                    .round(number.to_float())
                    .ok_or_else(out_of_range)?,
            );
        }
        packed::push_number(&mut self.builder.out, number);
        Ok(None)
    }

    #[inline]
    fn string<E>(self, text: &str, needs_escaping: bool) -> Result<Option<Node>, E> {
        if HEADER + text.len() > MOST_BYTES {
            return Ok(Some(Node::string(text.as_bytes())));
        }
        packed::push_string(&mut self.builder.out, text.as_bytes(), needs_escaping);
        Ok(None)
    }
}

impl<'de> DeserializeSeed<'de> for NextValue<'_> {
    type Value = Option<Node>;

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NextValue<'_> {
    type Value = Option<Node>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        self.tag(packed::NULL)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        self.tag(if value { packed::TRUE } else { packed::FALSE })
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        self.number(Number::Int(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        self.number(
            value
                .try_into()
                .map_or(Number::Unsigned(value), Number::Int),
        )
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        self.number(Number::Float(value))
    }

    /// A string is borrowed from the text only if it had no escapes there.
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        self.string(text, false)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        self.string(text, packed::needs_escaping(text.as_bytes()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let builder = self.builder;
        let mut open = builder.open(packed::ARRAY);
        let mut rounding = builder.precision;
        loop {
            let item = builder.out.len();
            let Some(large) = elements.next_element_seed(builder.next(rounding))? else {
                return Ok(builder.close(open, None));
            };
            rounding = rounding.filter(|_| large.is_none() && packed::is_number(builder.out[item]));
            builder.end_item(&mut open, item, large);
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let builder = self.builder;
        let mut open = builder.open(packed::OBJECT);
        let (start, first_hash) = (open.start, builder.hashes.len());
        while let Some(item) = members.next_key_seed(NextName(builder))? {
            let large = members.next_value_seed(builder.next(None))?;
            builder.end_item(&mut open, item, large);
        }
        let mut large = builder.close(open, Some(first_hash));
        if has_repeats(&mut builder.hashes[first_hash..]) {
            large = builder.without_repeats(start, large);
        }
        builder.hashes.truncate(first_hash);
        Ok(large)
    }
}

/// Reads a member's name into the builder's buffer, and gives where it begins there.
struct NextName<'b>(&'b mut Builder);

impl<'de> DeserializeSeed<'de> for NextName<'_> {
    type Value = usize;

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<usize, D::Error> {
        reader.deserialize_str(self)
    }
}

impl Visitor<'_> for NextName<'_> {
    type Value = usize;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a name")
    }

    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<usize, E> {
        let (start, hash) = (self.0.out.len(), names::hash(name.as_bytes()));
        names::push(&mut self.0.out, name.as_bytes(), hash);
        self.0.hashes.push(hash);
        Ok(start)
    }
}

//! The values that a filter works on, and how they are picked from an element's JSON text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;

use crate::primitives::number::parse_double;

/// True and false are the numbers 1 and 0.
#[derive(Clone)]
pub enum Operand<'a> {
    Null,
    Number(f64),
    Text(Cow<'a, [u8]>),
    List(Cow<'a, [Operand<'static>]>),
}

impl Operand<'_> {
    pub fn borrow(&self) -> Operand<'_> {
        match self {
            Self::Null => Operand::Null,
            Self::Number(number) => Operand::Number(*number),
            Self::Text(text) => Operand::Text(Cow::Borrowed(text)),
            Self::List(items) => Operand::List(Cow::Borrowed(items)),
        }
    }

    fn into_owned(self) -> Operand<'static> {
        match self {
            Self::Null => Operand::Null,
            Self::Number(number) => Operand::Number(number),
            Self::Text(text) => Operand::Text(text.into_owned().into()),
            Self::List(items) => Operand::List(items.into_owned().into()),
        }
    }

    /// Whatever is not a number, or the text of one, counts as 0.
    pub fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) => parse_double(text).unwrap_or(0.0),
            _ => 0.0,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Number(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(_) => true,
        }
    }

    pub fn equals(&self, other: &Operand) -> bool {
        match (self, other) {
            (Self::Text(a), Operand::Text(b)) => a == b,
            (Self::Null, Operand::Null) => true,
            (Self::Null, _) | (_, Operand::Null) => false,
            _ => self.number() == other.number(),
        }
    }

    pub fn contains(&self, part: &Operand) -> bool {
        match (self, part) {
            (Self::List(items), _) => items.iter().any(|item| item.equals(part)),
            (Self::Text(text), Operand::Text(part)) => memchr::memmem::find(text, part).is_some(),
            _ => false,
        }
    }
}

type Selected<'a> = SmallVec<[Operand<'a>; 4]>;

/// The values of `count` members of an object, each at the place that `place_of` gives for its name. Returns `None`
/// if one is missing or is an object. The text after the last of them is not read.
pub fn select<'a>(
    json: &'a [u8],
    count: usize,
    place_of: impl Fn(&[u8]) -> Option<usize>,
) -> Option<Selected<'a>> {
    let mut found = SmallVec::from_elem(None, count);
    let selector = Selector {
        found: &mut found,
        place_of,
    };
    // Stopping early is an error to the reader, and any other error leaves a value missing.
    _ = serde_json::Deserializer::from_slice(json).deserialize_map(selector);
    found.into_iter().collect()
}

struct Selector<'s, 'a, F> {
    found: &'s mut SmallVec<[Option<Operand<'a>>; 4]>,
    place_of: F,
}

impl<'a, F: Fn(&[u8]) -> Option<usize>> Visitor<'a> for Selector<'_, 'a, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        let mut missing = self.found.len();
        while missing > 0
            && let Some(Operand::Text(name)) = members.next_key()?
        {
            match (self.place_of)(&name).map(|place| &mut self.found[place]) {
                Some(slot @ None) => {
                    *slot = Some(members.next_value()?);
                    missing -= 1;
                }
                _ => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'a> Deserialize<'a> for Operand<'a> {
    fn deserialize<D: Deserializer<'a>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(OperandVisitor)
    }
}

struct OperandVisitor;

impl<'a> Visitor<'a> for OperandVisitor {
    type Value = Operand<'a>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("anything but an object")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Operand::Null)
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<Self::Value, E> {
        self.visit_f64(truth.into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_f64(number as f64)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Operand::Number(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Self::Value, E> {
        Ok(Operand::Text(text.as_bytes().into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Operand::Text(Vec::from(text).into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = elements.next_element::<Operand>()? {
            items.push(item.into_owned());
        }
        Ok(Operand::List(items.into()))
    }
}

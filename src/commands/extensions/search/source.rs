//! Reads the fields of a hash or a JSON document, for an index and for results.

use smallvec::SmallVec;

use super::schema::{Field, Kind, Schema, VectorField};
use super::value::{Fields, Text, Value, exact_text};
use crate::commands::extensions::json::{self, Content, Document};
use crate::primitives::number::parse_double;
use crate::primitives::simd::vectorized;
use crate::primitives::time::Millis;
use crate::store::keyspace::{self, Entry};
use crate::store::types::geo::Point;
use crate::store::types::hash::LiveFields;

/// What stands for a document's key in expressions.
pub const KEY_FIELD: &[u8] = b"__key";

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Hash(LiveFields<'a>),
    Json(&'a Document),
}

/// A field's values in the form that its index takes. A hash has one, and JSON may have several.
pub enum Extracted<'a> {
    Strings(SmallVec<[&'a [u8]; 2]>),
    /// A point is its longitude and its latitude, and a vector is its components.
    Numbers(SmallVec<[f64; 2]>),
}

/// Why a field cannot be indexed.
pub type Invalid = &'static str;

pub fn parse_point(text: &[u8]) -> Option<Point> {
    let (longitude, rest) = text.split_at(text.iter().position(|it| b", ".contains(it))?);
    let latitude = parse_double(rest[1..].trim_ascii())?;
    Point::new(parse_double(longitude)?, latitude)
}

/// Shows `read` an entry's value, if that is of the schema's type and has not wholly expired.
#[inline]
pub fn with_source<T>(
    entry: Entry,
    schema: &Schema,
    now: Millis,
    read: impl FnOnce(Source) -> T,
) -> Option<T> {
    entry.with_value(|value| match value {
        keyspace::Value::Hash(hash) if !schema.is_json => {
            hash.live_at(now).map(Source::Hash).map(read)
        }
        keyspace::Value::Added(added) if schema.is_json => {
            added.downcast().map(Source::Json).map(read)
        }
        _ => None,
    })
}

fn json_text(values: &[json::Value], is_list: bool) -> Value {
    let mut text = Vec::from_iter(is_list.then_some(b'['));
    for (at, &value) in values.iter().enumerate() {
        text.extend((at > 0).then_some(b','));
        json::compact(value, &mut text);
    }
    text.extend(is_list.then_some(b']'));
    Value::Text(Text::from_vec(text))
}

impl<'a> Source<'a> {
    /// The first deadline of a field that has not expired.
    pub fn next_deadline(self) -> Option<Millis> {
        let Self::Hash(fields) = self else {
            return None;
        };
        let first = fields.whole().next_deadline()?;
        match fields.has_hidden() {
            true => (fields.iter().filter_map(|(name, _)| fields.deadline(name))).min(),
            false => Some(first),
        }
    }

    /// The value at a path. From dialect 3 on, that of a JSON path is the text of a list of all its matches.
    pub fn get(self, path: &[u8], dialect: usize) -> Value {
        let matches = match self {
            Self::Hash(fields) => return fields.get(path).map_or(Value::Missing, Value::of_text),
            Self::Json(document) => document.select(path),
        };
        match matches.first().map(|first| first.content()) {
            None => Value::Missing,
            Some(_) if dialect >= 3 => json_text(&matches, true),
            Some(Content::Null) => Value::Null,
            Some(Content::Bool(truth)) => Value::of_truth(truth),
            Some(Content::Number(number)) => Value::Number(number.to_float()),
            Some(Content::String(text)) => Value::of_text(text),
            Some(_) => json_text(&matches[..1], false),
        }
    }

    /// As [`Self::get`], but a number is text with all its digits.
    pub fn get_text(self, path: &[u8], dialect: usize) -> Value {
        match (self.get(path, dialect), self) {
            (Value::Number(number), Self::Json(document)) => {
                exact_text(number).unwrap_or_else(|| json_text(&document.select(path)[..1], false))
            }
            (other, _) => other,
        }
    }

    /// Appends all of the document, but for the fields that are there already.
    pub fn load_all(self, out: &mut Fields, dialect: usize) {
        let fields = match self {
            Self::Hash(fields) => fields,
            Self::Json(document) => {
                let text = json_text(&document.select(b"$"), dialect >= 3);
                return out.push((Text::from_slice(b"$"), text));
            }
        };
        let known = out.len();
        for (name, value) in fields.iter() {
            if !out[..known].iter().any(|it| *it.0 == *name) {
                out.push((Text::from_slice(name), Value::of_text(value)));
            }
        }
    }

    /// Returns `None` if the document lacks the field.
    pub fn extract(self, field: &Field) -> Result<Option<Extracted<'a>>, Invalid> {
        let document = match self {
            Self::Hash(fields) => {
                let text = fields.get(&field.path);
                return text
                    .map(|it| Extracted::of_text(it, field.kind))
                    .transpose();
            }
            Self::Json(document) => document,
        };
        let matches = document.select(&field.path);
        let present = (matches.iter().copied()).filter(|it| it.content() != Content::Null);
        let extracted = match field.kind {
            Kind::Vector(vector) => Extracted::of_json_vectors(present, vector),
            kind => Extracted::of_json(present, kind),
        };
        extracted.map(|it| (!matches.is_empty()).then_some(it))
    }
}

impl<'a> Extracted<'a> {
    fn of_text(text: &'a [u8], kind: Kind) -> Result<Self, Invalid> {
        let mut extracted = Self::empty(kind);
        extracted.push_text(text, kind)?;
        Ok(extracted)
    }

    fn empty(kind: Kind) -> Self {
        match kind {
            Kind::Text { .. } | Kind::Tag { .. } => Self::Strings(SmallVec::new()),
            _ => Self::Numbers(SmallVec::new()),
        }
    }

    fn push_text(&mut self, text: &'a [u8], kind: Kind) -> Result<(), Invalid> {
        match (self, kind) {
            (Self::Strings(strings), _) => strings.push(text),
            (Self::Numbers(numbers), Kind::Geo) => {
                let point = parse_point(text).ok_or("Invalid geo coordinates")?;
                numbers.extend([point.longitude, point.latitude]);
            }
            (Self::Numbers(numbers), Kind::Vector(vector)) => {
                if text.len() != vector.blob_bytes() {
                    return Err(
                        "Could not add vector with blob size that differs from the index's",
                    );
                }
                let mut parts = Vec::new();
                vectorized(
                    #[inline(always)]
                    || vector.number_type.decode(text, &mut parts),
                );
                *numbers = SmallVec::from_vec(parts);
            }
            (Self::Numbers(numbers), _) => {
                numbers.push(parse_double(text).ok_or("Invalid numeric value")?);
            }
        }
        Ok(())
    }

    /// An array stands for its elements.
    fn of_json(values: impl Iterator<Item = json::Value<'a>>, kind: Kind) -> Result<Self, Invalid> {
        let mut extracted = Self::empty(kind);
        let mut push = |value: json::Value<'a>| match (value.content(), kind, &mut extracted) {
            (Content::Null, ..) => Ok(()),
            (Content::Number(number), Kind::Numeric, Self::Numbers(numbers)) => {
                numbers.push(number.to_float());
                Ok(())
            }
            (Content::Bool(truth), Kind::Tag { .. }, all) => {
                all.push_text(if truth { b"true" } else { b"false" }, kind)
            }
            (Content::String(text), Kind::Text { .. } | Kind::Tag { .. } | Kind::Geo, all) => {
                all.push_text(text, kind)
            }
            _ => Err("Invalid JSON type for the field"),
        };
        for value in values {
            match value.is_array() {
                true => value.items().try_for_each(|(_, item)| push(item))?,
                false => push(value)?,
            }
        }
        Ok(extracted)
    }

    fn of_json_vectors(
        values: impl Iterator<Item = json::Value<'a>>,
        vector: VectorField,
    ) -> Result<Self, Invalid> {
        let mut numbers = Vec::new();
        for array in values {
            if !array.is_array() || array.len() != vector.dimensions {
                return Err("Invalid vector length");
            }
            numbers.reserve(vector.dimensions);
            for (_, item) in array.items() {
                let Content::Number(number) = item.content() else {
                    return Err("Invalid vector element");
                };
                numbers.push(vector.number_type.round(number.to_float()));
            }
        }
        Ok(Self::Numbers(SmallVec::from_vec(numbers)))
    }
}

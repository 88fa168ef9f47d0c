//! The values in a query's results.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::primitives::number::{parse_double, push_double, push_general};
use crate::resp::Encoder;

pub type Text = SmallVec<[u8; 24]>;
/// A result's fields, as they are sent.
pub type Fields = Vec<(Text, Value)>;

#[derive(Clone, Debug, Default)]
pub enum Value {
    /// A field that the document lacks. It is left out of the reply.
    #[default]
    Missing,
    Null,
    Number(f64),
    Text(Text),
    List(Vec<Value>),
}

/// A number's bits, changed so that they sort as the numbers do.
#[inline]
pub fn ordered(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63)
}

/// As RediSearch, this keeps `digits` significant digits of a number that is not whole.
pub fn number_text(number: f64, digits: i32) -> Vec<u8> {
    let mut text = Vec::with_capacity(24);
    match number.is_finite() && number as i64 as f64 != number {
        true => push_general(&mut text, number, digits),
        false => push_double(&mut text, number + 0.0),
    }
    text
}

/// A number's shortest text, unless it is so large that it may have been rounded from a longer integer.
pub fn exact_text(number: f64) -> Option<Value> {
    let mut text = Vec::new();
    push_double(&mut text, number);
    (number.abs() < 1e15).then(|| Value::of_text(&text))
}

impl Value {
    pub fn of_text(text: &[u8]) -> Self {
        Self::Text(Text::from_slice(text))
    }

    pub fn of_truth(truth: bool) -> Self {
        Self::Number(truth.into())
    }

    pub fn exists(&self) -> bool {
        !matches!(self, Self::Missing | Self::Null)
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => parse_double(text),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Number(number) => Some(number_text(*number, 12).into()),
            Self::Text(text) => Some(text[..].into()),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Missing | Self::Null => false,
            Self::Number(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
        }
    }

    /// A list's items, or else the value itself.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) if text.spilled() => text.len(),
                Self::List(items) => items.iter().map(Self::bytes).sum(),
                _ => 0,
            }
    }

    pub fn write(&self, out: &mut Encoder) {
        match self {
            Self::List(items) => {
                out.array(items.len());
                items.iter().for_each(|item| item.write(out));
            }
            _ => out.bulk_or_null(self.text().as_deref()),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Missing | Self::Null => 0,
            Self::Number(_) => 1,
            Self::Text(_) => 2,
            Self::List(_) => 3,
        }
    }
}

/// A total order, for sorting and grouping, in which values of different kinds are never equal.
impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => ordered(*a).cmp(&ordered(*b)),
            (Self::Text(a), Self::Text(b)) => a[..].cmp(&b[..]),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Missing | Self::Null => {}
            Self::Number(number) => ordered(*number).hash(state),
            Self::Text(text) => text[..].hash(state),
            Self::List(items) => items.hash(state),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// In either direction, what does not exist comes last.
    pub fn order(self, a: &Value, b: &Value) -> Ordering {
        b.exists().cmp(&a.exists()).then_with(|| match self {
            Self::Ascending => a.cmp(b),
            Self::Descending => b.cmp(a),
        })
    }
}

pub fn bytes_of(fields: &Fields) -> usize {
    let each = fields.iter().map(|it| size_of::<Text>() + it.1.bytes());
    size_of::<Fields>() + each.sum::<usize>()
}

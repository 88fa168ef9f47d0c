//! Reading a value, whichever form it is stored in.

use super::branch::{Branch, Segment};
use super::names::Name;
use super::packed::{self, Number, PackedItems, Unpacked};
use super::{Key, Node};

/// A value that is borrowed from a document.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Packed(&'a [u8]),
    /// A long string or a branch.
    Large(&'a Node),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(&'a [u8]),
    Array,
    Object,
}

/// The items of an array or an object. Any other value has none.
pub struct Items<'a> {
    run: PackedItems<'a>,
    later: std::slice::Iter<'a, Segment>,
}

impl<'a> Iterator for Items<'a> {
    type Item = (Name<'a>, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.run.rest.is_empty() {
            match self.later.next()? {
                Segment::Run(run) => self.run.rest = run,
                Segment::Single(single) => return Some((Name(&single.0), single.1.value())),
            }
        }
        (self.run.next()).map(|(name, value)| (name, Value::Packed(value)))
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub fn content(self) -> Content<'a> {
        let container = |is_object| {
            if is_object {
                Content::Object
            } else {
                Content::Array
            }
        };
        match self {
            Self::Large(Node::String(text)) => Content::String(text),
            Self::Large(Node::Branch(branch)) => container(branch.is_object()),
            Self::Large(Node::Packed(_)) => unreachable!("a packed node gives a packed value"),
            Self::Packed(bytes) => match packed::unpack(bytes) {
                Unpacked::Null => Content::Null,
                Unpacked::Bool(value) => Content::Bool(value),
                Unpacked::Number(number) => Content::Number(number),
                Unpacked::Decimal(digits, places) => {
                    Content::Number(Number::Float(packed::decimal_value(digits, places)))
                }
                Unpacked::String(text, _) => Content::String(text),
                Unpacked::Container(items) => container(items.has_names),
            },
        }
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.branch()
            .map_or(self.has_tag(packed::ARRAY), |it| !it.is_object())
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.branch()
            .map_or(self.has_tag(packed::OBJECT), Branch::is_object)
    }

    #[inline]
    pub fn is_container(self) -> bool {
        self.is_array() || self.is_object()
    }

    #[inline]
    fn has_tag(self, tag: u8) -> bool {
        matches!(self, Self::Packed(bytes) if bytes[0] == tag)
    }

    #[inline]
    fn branch(self) -> Option<&'a Branch> {
        match self {
            Self::Large(Node::Branch(branch)) => Some(branch),
            _ => None,
        }
    }

    #[inline]
    pub fn items(self) -> Items<'a> {
        let run = match self {
            Self::Packed(bytes) if self.is_container() => &bytes[packed::HEADER..],
            _ => &[],
        };
        Items {
            run: PackedItems::new(run, self.is_object()),
            later: self.branch().map_or(&[][..], |it| &it.segments).iter(),
        }
    }

    /// The items from this position on.
    #[inline]
    pub fn items_from(self, position: usize) -> Items<'a> {
        let (mut items, mut skipped) = (self.items(), position);
        if let Some(branch) = self.branch() {
            let segment;
            (segment, skipped) = branch.segment_of(position);
            items.later = branch.segments[segment..].iter();
        }
        items.by_ref().take(skipped).for_each(drop);
        items
    }

    /// The number of items.
    #[inline]
    pub fn len(self) -> usize {
        self.branch()
            .map_or_else(|| self.items().count(), Branch::len)
    }

    pub fn is_empty(self) -> bool {
        self.items().next().is_none()
    }

    #[inline]
    pub fn element(self, position: usize) -> Option<Self> {
        let item = self.is_array().then(|| self.items_from(position).next());
        Some(item??.1)
    }

    /// An object's member, and its position.
    #[inline]
    pub fn member(self, name: &[u8]) -> Option<(usize, Self)> {
        match self.branch() {
            Some(branch) => branch.member(name),
            None if self.is_object() => (self.items().enumerate())
                .find(|(_, (own, _))| own.text() == name)
                .map(|(position, (_, value))| (position, value)),
            None => None,
        }
    }

    #[inline]
    pub(super) fn child(self, key: &Key) -> Option<(usize, Self)> {
        match key {
            Key::Index(position) => Some((*position, self.element(*position)?)),
            Key::Name(name) => self.member(name),
        }
    }

    /// A copy, which shares whatever is large.
    pub fn to_node(self) -> Node {
        match self {
            Self::Packed(bytes) => Node::Packed(bytes.into()),
            Self::Large(node) => node.clone(),
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Large(node) => node.heap_bytes(),
        }
    }

    /// Compares deeply, whatever the order of objects' members.
    pub fn equals(self, other: Self, same_number: fn(Number, Number) -> bool) -> bool {
        let is_same = |a: Self, b| a.equals(b, same_number);
        match (self.content(), other.content()) {
            (Content::Number(a), Content::Number(b)) => same_number(a, b),
            (Content::Array, Content::Array) => {
                self.len() == other.len()
                    && self
                        .items()
                        .zip(other.items())
                        .all(|(a, b)| is_same(a.1, b.1))
            }
            (Content::Object, Content::Object) => {
                let is_in_other = |(name, own): (Name, Self)| {
                    other
                        .member(name.text())
                        .is_some_and(|it| is_same(own, it.1))
                };
                self.len() == other.len() && self.items().all(is_in_other)
            }
            (a, b) => a == b,
        }
    }
}

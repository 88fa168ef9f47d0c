//! SORT's options, and the patterns by which its elements name other keys.

use std::ops::Range;

use memchr::{memchr, memmem};
use smallvec::SmallVec;

use crate::catalog::Args;
use crate::primitives::time::Millis;
use crate::resp::Error;
use crate::store::keyspace::{Any, Db, Key, Slot, Value, hash_tag};

#[derive(Default)]
pub struct Query<'a> {
    pub descending: bool,
    pub alphabetic: bool,
    /// Set by a BY pattern with no `*`.
    pub unsorted: bool,
    pub by: Option<SortPattern<'a>>,
    pub outputs: SmallVec<[SortOutput<'a>; 2]>,
    /// The position of the key to store in.
    pub destination: Option<usize>,
    /// The first option that needs the right to read any key.
    pub pattern_option: Option<&'static str>,
    offset: usize,
    count: Option<usize>,
}

/// What a GET option yields for each element.
#[derive(Clone, Copy)]
pub enum SortOutput<'a> {
    Element,
    Lookup(SortPattern<'a>),
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SortAccess {
    ReadOnly,
    MayStore,
}

impl<'a> Query<'a> {
    pub fn parse(args: &Args<'a>, access: SortAccess) -> Result<Self, Error> {
        let mut query = Self::default();
        let mut options = args.options(2);
        while let Some(option) = options.keyword() {
            match &*option {
                b"ASC" => query.descending = false,
                b"DESC" => query.descending = true,
                b"ALPHA" => query.alphabetic = true,
                b"LIMIT" if options.remaining() >= 2 => {
                    query.offset = usize::try_from(options.int()?).unwrap_or(0);
                    query.count = usize::try_from(options.int()?).ok();
                }
                b"STORE" if access == SortAccess::MayStore => {
                    query.destination = Some(options.position());
                    options.value()?;
                }
                b"BY" => {
                    query.by = SortPattern::parse(options.value()?);
                    query.unsorted |= query.by.is_none();
                    query.pattern_option = query.pattern_option.or(query.by.and(Some("BY")));
                }
                b"GET" => {
                    query.pattern_option.get_or_insert("GET");
                    query.outputs.push(match options.value()? {
                        b"#" => SortOutput::Element,
                        text => {
                            SortPattern::parse(text).map_or(SortOutput::Nothing, SortOutput::Lookup)
                        }
                    });
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if query.outputs.is_empty() {
            query.outputs.push(SortOutput::Element);
        }
        Ok(query)
    }

    pub fn reads_other_keys(&self) -> bool {
        self.by.is_some()
            || self
                .outputs
                .iter()
                .any(|output| matches!(output, SortOutput::Lookup(_)))
    }

    /// In a cluster, a pattern's hash tag must keep the keys that it names in the slot of the sorted one.
    pub fn check_within(&self, slot: Slot) -> Result<(), Error> {
        let lookups = self.outputs.iter().filter_map(|output| match output {
            SortOutput::Lookup(pattern) => Some(("GET", pattern)),
            _ => None,
        });
        let mut patterns = self.by.iter().map(|pattern| ("BY", pattern)).chain(lookups);
        match patterns.find(|(_, pattern)| hash_tag(pattern.prefix).map(Slot::of) != Some(slot)) {
            Some((option, _)) => Err(format!(
                "ERR {option} option of SORT denied in Cluster mode when keys formed by the \
                 pattern may be in different slots."
            )
            .into()),
            None => Ok(()),
        }
    }

    /// The positions that LIMIT keeps among `len` elements.
    pub fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..self.count.map_or(len, |count| len.min(start + count))
    }
}

/// `prefix*suffix` names a string, and `prefix*suffix->field` a field of a hash.
#[derive(Clone, Copy)]
pub struct SortPattern<'a> {
    prefix: &'a [u8],
    suffix: &'a [u8],
    field: Option<&'a [u8]>,
}

impl<'a> SortPattern<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let star = memchr(b'*', text)?;
        let prefix = &text[..star];
        let rest = &text[star + 1..];
        let (suffix, field) = match memmem::find(rest, b"->") {
            Some(arrow) if arrow + 2 < rest.len() => (&rest[..arrow], Some(&rest[arrow + 2..])),
            _ => (rest, None),
        };
        Some(Self {
            prefix,
            suffix,
            field,
        })
    }

    /// The key that an element names, spelled out in `name`.
    #[inline]
    pub fn key<'n>(&self, args: &Args, element: &[u8], name: &'n mut Vec<u8>) -> Key<'n> {
        name.clear();
        name.extend_from_slice(self.prefix);
        name.extend_from_slice(element);
        name.extend_from_slice(self.suffix);
        args.other_key(name)
    }

    /// A key of the wrong type counts as missing.
    #[inline]
    pub fn get<'d>(&self, db: &'d mut Db, key: Key) -> Option<&'d [u8]> {
        let now = db.expiry_clock();
        self.within(db.get::<Any>(key).ok()??, now)
    }

    /// Looks again at a key that [`Self::get`] has looked up.
    #[inline]
    pub fn peek<'d>(&self, db: &'d Db, key: Key) -> Option<&'d [u8]> {
        self.within(db.peek::<Any>(key).ok()??, db.expiry_clock())
    }

    /// Whether it names a field that will expire, in a key that [`Self::get`] has looked up.
    pub fn names_expiring_field(&self, db: &Db, key: Key) -> bool {
        match (db.peek::<Any>(key), self.field) {
            (Ok(Some(Value::Hash(hash))), Some(field)) => hash.deadline(field).is_some(),
            _ => false,
        }
    }

    pub fn has_field(&self) -> bool {
        self.field.is_some()
    }

    #[inline]
    fn within<'d>(&self, value: Value<'d>, now: Millis) -> Option<&'d [u8]> {
        match (value, self.field) {
            (Value::String(string), None) => Some(string),
            (Value::Hash(hash), Some(field)) => hash.live_at(now)?.get(field),
            _ => None,
        }
    }
}

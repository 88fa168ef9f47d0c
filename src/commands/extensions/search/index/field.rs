//! The index of one field, of whichever kind.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use super::{Column, Embeddings, Numbers, Terms, capacity_bytes, shed_items, slot};
use crate::commands::extensions::search::schema::{Field, FieldFlags, Kind, Schema};
use crate::commands::extensions::search::source::{Extracted, Invalid};
use crate::commands::extensions::search::text::{fold, for_each_word};
use crate::commands::extensions::search::value::Text;
use crate::commands::extensions::search::{DocId, Docs};

/// A longer vector's squared length could overflow a 32-bit float.
const MAX_COMPONENT: f64 = 1e16;

pub enum Values {
    Terms(Terms),
    Numbers(Numbers),
    Points {
        latitudes: Numbers,
        longitudes: Column,
    },
    Vectors(Box<Embeddings>),
}

pub struct FieldIndex {
    pub values: Values,
    /// The documents that have the field, if it is INDEXMISSING.
    pub present: Docs,
    /// For each document, a hash of its values, or 0 if it has none. A write that leaves them as they are is then cheap.
    digests: Vec<u64>,
    /// The first string of each document, if the field is SORTABLE.
    sort_keys: Vec<Option<Box<[u8]>>>,
    sort_key_bytes: usize,
}

fn digest(extracted: &Extracted) -> u64 {
    static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(Default::default);
    let mut hasher = HASHER.build_hasher();
    match extracted {
        Extracted::Strings(strings) => strings[..].hash(&mut hasher),
        Extracted::Numbers(numbers) => numbers.iter().for_each(|it| hasher.write_u64(it.to_bits())),
    }
    hasher.finish() | 1
}

impl FieldIndex {
    pub fn new(field: &Field) -> Self {
        Self {
            values: match field.kind {
                Kind::Text { .. } | Kind::Tag { .. } => Values::Terms(Terms::default()),
                Kind::Numeric => Values::Numbers(Numbers::default()),
                Kind::Geo => Values::Points {
                    latitudes: Numbers::default(),
                    longitudes: Column::default(),
                },
                Kind::Vector(vector) => Values::Vectors(Box::new(Embeddings::new(vector))),
            },
            present: Docs::new(),
            digests: Vec::new(),
            sort_keys: Vec::new(),
            sort_key_bytes: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        let values = match &self.values {
            Values::Terms(terms) => terms.bytes(),
            Values::Numbers(numbers) => numbers.bytes(),
            Values::Points {
                latitudes,
                longitudes,
            } => latitudes.bytes() + longitudes.bytes(),
            Values::Vectors(embeddings) => embeddings.bytes(),
        };
        let lists = capacity_bytes(&self.digests) + capacity_bytes(&self.sort_keys);
        size_of::<Self>() + values + lists + self.sort_key_bytes
    }

    pub(super) fn shed(&mut self) -> bool {
        shed_items(&mut self.sort_keys)
            && match &mut self.values {
                Values::Terms(terms) => terms.shed(),
                Values::Numbers(numbers) => numbers.shed(),
                Values::Points { latitudes, .. } => latitudes.shed(),
                Values::Vectors(embeddings) => embeddings.shed(),
            }
    }

    /// The field must be a text or a tag field.
    #[inline]
    pub fn terms(&self) -> &Terms {
        match &self.values {
            Values::Terms(terms) => terms,
            _ => unreachable!("the caller has looked at the schema"),
        }
    }

    pub(super) fn word_count(&self, doc: DocId) -> usize {
        self.terms().word_count(doc)
    }

    pub fn sort_key(&self, doc: DocId) -> Option<&[u8]> {
        self.sort_keys.get(doc as usize)?.as_deref()
    }

    pub(super) fn check(extracted: &Extracted, field: &Field) -> Result<(), Invalid> {
        let is_usable = |all: &[f64]| {
            all.iter()
                .fold(true, |ok, it| ok & (it.abs() < MAX_COMPONENT))
        };
        match (extracted, field.kind) {
            (Extracted::Numbers(parts), Kind::Vector(_)) if !is_usable(parts) => {
                Err("A vector's components must be numbers below 1e16")
            }
            _ => Ok(()),
        }
    }

    /// Replaces whatever a document has in this field.
    pub(super) fn set(
        &mut self,
        doc: DocId,
        new: Option<&Extracted>,
        field: &Field,
        schema: &Schema,
    ) {
        let digest = new.map_or(0, digest);
        if std::mem::replace(slot(&mut self.digests, doc, 0), digest) == digest {
            return;
        }
        if field.has(FieldFlags::INDEXMISSING) {
            match new {
                Some(_) => self.present.insert(doc),
                None => self.present.remove(doc),
            };
        }
        let (strings, numbers) = match new {
            Some(Extracted::Strings(strings)) => (&strings[..], &[][..]),
            Some(Extracted::Numbers(numbers)) => (&[][..], &numbers[..]),
            None => Default::default(),
        };
        match &mut self.values {
            Values::Terms(_) if field.has(FieldFlags::NOINDEX) => {}
            Values::Terms(terms) => set_terms(terms, doc, strings, field, schema),
            Values::Numbers(index) => index.set(doc, numbers),
            Values::Points {
                latitudes,
                longitudes,
            } => {
                let every_other =
                    |first| Vec::from_iter(numbers.iter().copied().skip(first).step_by(2));
                longitudes.set(doc, &every_other(0));
                latitudes.set(doc, &every_other(1));
            }
            Values::Vectors(embeddings) => embeddings.set(doc, numbers, digest),
        }
        if field.has(FieldFlags::SORTABLE) && matches!(self.values, Values::Terms(_)) {
            let mut key = strings.first().map(|it| Text::from_slice(it));
            (key.iter_mut().filter(|_| !field.has(FieldFlags::UNF))).for_each(fold);
            let bytes = |key: &Option<Box<[u8]>>| key.as_ref().map_or(0, |it| it.len());
            let old = slot(&mut self.sort_keys, doc, None);
            self.sort_key_bytes -= bytes(old);
            *old = key.map(|it| it[..].into());
            self.sort_key_bytes += bytes(old);
        }
    }
}

fn set_terms(terms: &mut Terms, doc: DocId, strings: &[&[u8]], field: &Field, schema: &Schema) {
    let keeps_empty = field.has(FieldFlags::INDEXEMPTY);
    let Kind::Tag { separator } = field.kind else {
        let language = (!field.has(FieldFlags::NOSTEM)).then_some(schema.language);
        return terms.set(doc, language, |list| {
            for text in strings {
                list.begin_value();
                for_each_word(text, |word| {
                    if !schema.stop_words.contains(word) {
                        list.push(word);
                    }
                });
                if keeps_empty && text.is_empty() {
                    list.push(b"");
                }
            }
        });
    };
    terms.set(doc, None, |list| {
        let tags = (strings.iter()).flat_map(|it| it.split(|&byte| Some(byte) == separator));
        for tag in tags
            .map(<[u8]>::trim_ascii)
            .filter(|it| keeps_empty || !it.is_empty())
        {
            let mut tag = Text::from_slice(tag);
            if !field.has(FieldFlags::CASESENSITIVE) {
                fold(&mut tag);
            }
            list.push(&tag);
        }
    });
}

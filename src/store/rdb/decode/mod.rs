//! The second pass of reading: makes values of their stored forms, and checks all that the types
//! rely on. Each value gets the encoding that Redis would give it.

mod collections;
mod stream;
mod templated;
mod text;

use std::borrow::Cow;

use super::container::Container;
use super::fault::{Fault, FaultKind};
use super::input::{Input, StoredString};
use super::layout::Layout;
use super::templates::Templates;
use super::{array, module, skip};
use crate::primitives::time::Millis;
use crate::store::keyspace::{Object, Value};
use crate::store::types::Limits;

/// A value whose bytes are all there.
#[derive(Clone)]
pub struct Encoded<'a> {
    layout: Layout,
    /// At the value's start.
    input: Input<'a>,
    templates: &'a Templates,
}

pub enum Decoded<'a> {
    String(Cow<'a, [u8]>),
    Object(Object),
    /// A collection with nothing in it, which no key can hold.
    Empty,
}

impl<'a> Encoded<'a> {
    #[inline(always)]
    pub(super) fn skip(
        input: &mut Input<'a>,
        layout: Layout,
        templates: &'a Templates,
    ) -> Result<Self, FaultKind> {
        let start = input.clone();
        skip::value(input, layout, templates)?;
        Ok(Self {
            layout,
            input: start,
            templates,
        })
    }

    /// A fault that the caller has found with this value's record.
    pub fn fault(&self, cause: FaultKind) -> Fault {
        self.input.fault(cause)
    }

    /// Leaves out the fields and members whose deadlines are earlier than `expired_before`. A fault's
    /// offset is in the slice that the record was read from.
    #[inline(always)]
    pub fn decode(&self, limits: &Limits, expired_before: Millis) -> Result<Decoded<'a>, Fault> {
        if self.layout == Layout::String
            && let Ok(StoredString::Plain(string)) = self.input.clone().stored_string()
        {
            return Ok(Decoded::String(Cow::Borrowed(string)));
        }
        self.clone().build(limits, expired_before)
    }

    fn build(mut self, limits: &Limits, expired_before: Millis) -> Result<Decoded<'a>, Fault> {
        match object(
            &mut self.input,
            self.layout,
            self.templates,
            limits,
            expired_before,
        ) {
            Ok(Object::String(string)) => Ok(Decoded::String(Cow::Owned(string))),
            Ok(object) if object.view().is_spent() => Ok(Decoded::Empty),
            Ok(object) => Ok(Decoded::Object(object)),
            Err(cause) => Err(self.input.fault(cause)),
        }
    }
}

impl Decoded<'_> {
    pub fn view(&self) -> Option<Value<'_>> {
        match self {
            Self::String(string) => Some(Value::String(string)),
            Self::Object(object) => Some(object.view()),
            Self::Empty => None,
        }
    }
}

fn object(
    input: &mut Input,
    layout: Layout,
    templates: &Templates,
    limits: &Limits,
    expired_before: Millis,
) -> Result<Object, FaultKind> {
    use Container::{Listpack, Ziplist, Zipmap};
    use Layout::*;

    let mut decoder = collections::Decoder {
        input,
        limits,
        expired_before,
    };
    Ok(match layout {
        String => Object::String(input.string()?.into_owned()),
        List | ListZiplist | ListOfZiplists | ListOfListpacks => {
            Object::List(decoder.list(layout)?)
        }
        Set => Object::Set(decoder.set()?),
        SetOfInts => Object::Set(decoder.set_of_ints()?),
        SetListpack => Object::Set(decoder.packed_set()?),
        ExpiringSet | ExpiringSetListpack => Object::Set(decoder.expiring_set(layout)?),
        SortedSet | SortedSetWithTextScores => Object::SortedSet(decoder.sorted_set(layout)?),
        SortedSetZiplist => Object::SortedSet(decoder.packed_sorted_set(Ziplist)?),
        SortedSetListpack => Object::SortedSet(decoder.packed_sorted_set(Listpack)?),
        Hash => Object::Hash(decoder.hash()?),
        HashZipmap => Object::Hash(decoder.packed_hash(Zipmap)?),
        HashZiplist => Object::Hash(decoder.packed_hash(Ziplist)?),
        HashListpack => Object::Hash(decoder.packed_hash(Listpack)?),
        PrereleaseExpiringHash | ExpiringHash => Object::Hash(decoder.expiring_hash(layout)?),
        PrereleaseExpiringHashListpack | ExpiringHashListpack => {
            Object::Hash(decoder.packed_expiring_hash(layout)?)
        }
        TemplateHash | TemplateHashListpack | TemplateIdHash | TemplateIdHashListpack => {
            Object::Hash(templated::decode(input, layout, templates, limits)?)
        }
        ValkeyExpiringHash => Object::Hash(decoder.valkey_expiring_hash()?),
        Stream
        | StreamWithHistory
        | StreamWithActiveTimes
        | StreamWithProducers
        | StreamWithReleases => Object::Stream(stream::decode(input, layout, limits)?),
        Array => Object::Array(array::read(input, limits)?),
        Module => Object::Added(module::read(input)?),
    })
}

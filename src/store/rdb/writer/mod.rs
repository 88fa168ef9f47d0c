//! Writes records, each value in the oldest layout that holds it. The header and the checksum are
//! the caller's, since the version is known only at the end.

mod collections;
mod stream;

use super::layout::{Layout, opcode};
use super::listpack::Listpack;
use super::output::{StringWriter, push_count, push_number, push_time};
use super::{Needs, Output, array, module};
use crate::primitives::time::Deadline;
use crate::store::keyspace::{DbIndex, FrozenString, Usage, Value};
use crate::store::types::Limits;
use crate::store::types::stream::Window;

/// Encodes records. It holds scratch space, so a thread should keep one and reuse it.
pub struct Writer {
    needs: Needs,
    is_for_valkey: bool,
    strings: StringWriter,
    listpack: Listpack,
    /// The idempotency window that a stream gets on loading if its layout stores none.
    usual_window: Window,
}

impl Writer {
    pub fn new(compresses: bool) -> Self {
        Self {
            needs: Needs::NOTHING,
            is_for_valkey: false,
            strings: StringWriter::new(compresses),
            listpack: Listpack::default(),
            usual_window: (&Limits::default()).into(),
        }
    }

    /// Uses a server's limits in place of the defaults. A stream needs a later version if its settings for
    /// idempotent IDs differ from these.
    pub fn under(mut self, limits: &Limits) -> Self {
        self.reset(limits);
        self
    }

    /// Takes these limits and forgets all that has been written, so that it cannot affect later output.
    pub fn reset(&mut self, limits: &Limits) -> &mut Self {
        self.needs = Needs::NOTHING;
        self.usual_window = limits.into();
        self.strings.reset_sampling();
        self
    }

    /// Chooses Valkey's layout for the deadlines of hash fields, which needs the header of [`super::Version::VALKEY`].
    /// Streams then lose their idempotent IDs, which Valkey does not have.
    pub fn for_valkey(mut self, is_for_valkey: bool) -> Self {
        self.is_for_valkey = is_for_valkey;
        self
    }

    pub fn needs(&self) -> Needs {
        self.needs
    }

    /// What it would take to read this value, which is not written.
    #[inline]
    pub fn needs_of(&self, value: Value) -> Needs {
        match value {
            Value::String(_) | Value::List(_) | Value::SortedSet(_) => Needs::NOTHING,
            Value::Set(set) if set.expiring().is_none() => Needs::NOTHING,
            _ => Needs::of(value, self.layout_of(value)),
        }
    }

    pub fn aux(&mut self, out: &mut Vec<u8>, name: &str, value: &[u8]) {
        out.push(opcode::AUX);
        self.strings.write(out, name.as_bytes());
        self.strings.write(out, value);
    }

    pub fn function(&mut self, out: &mut Vec<u8>, code: &[u8]) {
        out.push(opcode::FUNCTION);
        self.strings.write(out, code);
    }

    pub fn select(&mut self, out: &mut Vec<u8>, db: DbIndex) {
        out.push(opcode::SELECT);
        push_count(out, db.index());
    }

    /// Tells a reader how large to make the selected database's tables.
    pub fn sizes(&mut self, out: &mut Vec<u8>, keys: u64, expiring: u64) {
        out.push(opcode::SIZES);
        push_number(out, keys);
        push_number(out, expiring);
    }

    #[inline]
    pub fn entry(
        &mut self,
        out: &mut impl Output,
        key: &[u8],
        value: Value,
        deadline: Option<Deadline>,
        usage: Usage,
    ) {
        let buffer = out.buffer();
        push_deadline_and_usage(buffer, deadline, usage);
        if let Value::String(string) = value {
            buffer.push(Layout::String as u8);
            self.strings.write(out, key);
            self.strings.write(out, string);
        } else {
            self.value(out, Some(key), value);
        }
    }

    pub fn frozen_entry(
        &mut self,
        out: &mut impl Output,
        key: &[u8],
        string: &FrozenString,
        deadline: Option<Deadline>,
        usage: Usage,
    ) {
        push_deadline_and_usage(out.buffer(), deadline, usage);
        out.buffer().push(Layout::String as u8);
        self.strings.write(out, key);
        self.strings
            .write_in_pieces(out, string.size(), |len, visit| string.read(len, visit));
    }

    /// Writes a value's layout, its key if it has one, and the value. Returns the layout.
    pub(super) fn value(
        &mut self,
        out: &mut impl Output,
        key: Option<&[u8]>,
        value: Value,
    ) -> Layout {
        let layout = self.layout_of(value);
        self.needs = self.needs.and(Needs::of(value, layout));
        out.buffer().push(layout.byte());
        if let Some(key) = key {
            self.strings.write(out, key);
        }
        match value {
            Value::String(string) => self.strings.write(out, string),
            Value::List(list) => self.list(out, list),
            Value::Set(set) if let Some(members) = set.expiring() => {
                self.hash(out, members, layout)
            }
            Value::Set(set) => self.set(out, set, layout),
            Value::SortedSet(set) => self.sorted_set(out, set, layout),
            Value::Hash(hash) if layout == Layout::ValkeyExpiringHash => {
                self.valkey_expiring_hash(out, hash)
            }
            Value::Hash(hash) => self.hash(out, hash, layout),
            Value::Stream(stream) => self.stream(out, stream, layout),
            Value::Array(elements) => array::write(out, &mut self.strings, elements),
            Value::Added(added) => module::write(out, &mut self.strings, added),
        }
        layout
    }

    /// A value that is packed here is written packed, so that Redis and Valkey load it with one copy.
    fn layout_of(&self, value: Value) -> Layout {
        let encoding = value.collection_encoding().unwrap_or_default();
        let is_packed = encoding.starts_with("listpack");
        match value {
            Value::String(_) => Layout::String,
            Value::List(_) => Layout::ListOfListpacks,
            Value::Set(set) if set.expiring().is_some() => Layout::ExpiringSet,
            Value::Set(_) if is_packed => Layout::SetListpack,
            Value::Set(_) if encoding == "intset" => Layout::SetOfInts,
            Value::Set(_) => Layout::Set,
            Value::SortedSet(_) if is_packed => Layout::SortedSetListpack,
            Value::SortedSet(_) => Layout::SortedSet,
            Value::Hash(hash) => match (hash.next_deadline(), is_packed) {
                (None, true) => Layout::HashListpack,
                (None, false) => Layout::Hash,
                (Some(_), _) if self.is_for_valkey => Layout::ValkeyExpiringHash,
                (Some(_), true) => Layout::ExpiringHashListpack,
                (Some(_), false) => Layout::ExpiringHash,
            },
            Value::Stream(stream) => {
                stream::layout_of(stream, self.usual_window, self.is_for_valkey)
            }
            Value::Array(_) => Layout::Array,
            Value::Added(_) => Layout::Module,
        }
    }

    /// Writes the listpack that has been filled, and empties it.
    fn flush_listpack(&mut self, out: &mut impl Output) {
        self.strings.write(out, self.listpack.finish());
        self.listpack.clear();
        out.spill();
    }

    pub fn end(&mut self, out: &mut Vec<u8>) {
        out.push(opcode::END);
    }
}

#[inline(always)]
fn push_deadline_and_usage(buffer: &mut Vec<u8>, deadline: Option<Deadline>, usage: Usage) {
    if let Some(Deadline(time)) = deadline {
        buffer.push(opcode::DEADLINE);
        push_time(buffer, time);
    }
    match usage {
        Usage::Fresh => {}
        Usage::Idle(seconds) => {
            buffer.push(opcode::IDLE);
            push_number(buffer, seconds);
        }
        Usage::Frequency(counter) => buffer.extend_from_slice(&[opcode::FREQUENCY, counter]),
    }
}

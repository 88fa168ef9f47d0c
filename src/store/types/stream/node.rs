//! A run of stream entries in one buffer, which is only ever appended to.
//!
//! The buffer opens with the field names of the first entry, and later entries with the same names
//! store only their values. An entry is three varints (milliseconds since the first entry, sequence,
//! and its number of strings if it has its own names), then its strings' lengths, then their bytes.
//! Deleting an entry only drops its offset.

use std::collections::VecDeque;
use std::ops::Range;

use super::StreamId;
use crate::store::types::Limits;
use crate::store::types::packed::{Strings, listpack_size, strings};

/// The most bytes of fields and values in one entry. It keeps offsets within 32 bits.
pub const MAX_ENTRY_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    /// The node's names, unless `strings` alternates names and values.
    names: Option<Strings<'a>>,
    strings: Strings<'a>,
}

impl<'a> StreamEntry<'a> {
    #[inline]
    pub fn field_count(&self) -> usize {
        match self.names {
            Some(_) => self.strings.len(),
            None => self.strings.len() / 2,
        }
    }

    /// Whether its names are those of its node.
    #[inline]
    pub fn shares_names(&self) -> bool {
        self.names.is_some()
    }

    /// Each name with its value.
    #[inline]
    pub fn fields(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        std::iter::from_fn(move || {
            let name = self.names.as_mut().unwrap_or(&mut self.strings).next()?;
            Some((name, self.strings.next()?))
        })
    }
}

pub struct Node {
    /// The first and last IDs ever added here, deleted or not.
    first_id: StreamId,
    last_id: StreamId,
    buffer: Vec<u8>,
    offsets: VecDeque<u32>,
    name_count: usize,
    added: usize,
    /// The size that Redis's node would have, which is what `stream-node-max-bytes` bounds.
    listpack_bytes: usize,
}

/// Keeps capacities, so that copying on write does not change what is accounted for.
impl Clone for Node {
    fn clone(&self) -> Self {
        let mut buffer = Vec::with_capacity(self.buffer.capacity());
        buffer.extend_from_slice(&self.buffer);
        let mut offsets = VecDeque::with_capacity(self.offsets.capacity());
        offsets.extend(&self.offsets);
        Self {
            buffer,
            offsets,
            ..*self
        }
    }
}

impl Node {
    /// A node for an entry with this ID and these names, sized like the one before it.
    pub fn new<'a>(
        id: StreamId,
        names: impl Iterator<Item = &'a [u8]> + Clone,
        previous: Option<&Self>,
    ) -> Self {
        let (bytes, entries) = previous.map_or((0, 0), |node| (node.buffer.len(), node.added));
        let mut buffer = Vec::with_capacity(bytes.min(4096));
        let name_count = names.clone().count();
        let name_bytes = push_strings(&mut buffer, names);
        // Redis's node opens with three counts, the names and a terminator.
        let opening = 3 * listpack_size::of_int(0) + size_of_count(name_count) + name_bytes;
        Self {
            first_id: id,
            last_id: id,
            buffer,
            offsets: VecDeque::with_capacity(entries.min(128)),
            name_count,
            added: 0,
            listpack_bytes: listpack_size::EMPTY + opening,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    #[inline]
    pub fn last_id(&self) -> StreamId {
        self.last_id
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let shared = 2 * size_of::<usize>() + size_of::<Self>();
        shared + self.buffer.capacity() + self.offsets.capacity() * size_of::<u32>()
    }

    /// Whether an entry with `bytes` of fields and values belongs here.
    #[inline]
    pub fn has_room_for(&self, bytes: usize, limits: &Limits) -> bool {
        let max_bytes = match limits.stream_node_max_bytes {
            0 => MAX_ENTRY_BYTES,
            max_bytes => max_bytes.min(MAX_ENTRY_BYTES),
        };
        let max_entries = limits.stream_node_max_entries;
        self.listpack_bytes + bytes < max_bytes && (max_entries == 0 || self.added < max_entries)
    }

    #[inline]
    pub fn push<'a>(
        &mut self,
        id: StreamId,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
    ) {
        let shares_names = self.names().eq(fields.clone().map(|(name, _)| name));
        self.push_as(id, fields, shares_names);
    }

    /// Adds an entry, for a caller that already knows whether its names are the node's.
    #[inline]
    pub fn push_as<'a>(
        &mut self,
        id: StreamId,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
        shares_names: bool,
    ) {
        let offset = u32::try_from(self.buffer.len()).expect("a node is under 4 GB");
        self.offsets.push_back(offset);
        let millis = id.millis - self.first_id.millis;
        push_varint(&mut self.buffer, millis);
        push_varint(&mut self.buffer, id.sequence);

        let field_bytes = if shares_names {
            push_varint(&mut self.buffer, 0);
            let values = fields.map(|(_, value)| value);
            push_strings(&mut self.buffer, values) + size_of_count(self.name_count + 3)
        } else {
            let count = fields.clone().count();
            push_varint(&mut self.buffer, 2 * count as u64);
            let strings = fields.flat_map(|(name, value)| [name, value]);
            let counts = size_of_count(count) + size_of_count(2 * count + 4);
            push_strings(&mut self.buffer, strings) + counts
        };

        // Redis's entry opens with flags and the ID's two differences from the first.
        let sequence = id.sequence.wrapping_sub(self.first_id.sequence);
        let size = |word: u64| listpack_size::of_int(word.cast_signed());
        self.listpack_bytes += size(0) + size(millis) + size(sequence) + field_bytes;
        self.last_id = id;
        self.added += 1;
    }

    /// Forgets deleted entries above `id`, whose IDs may now be used again.
    pub fn end_by(&mut self, id: StreamId) {
        self.last_id = self.last_id.min(id);
    }

    pub fn shrink_to_fit(&mut self) {
        self.buffer.shrink_to_fit();
        self.offsets.shrink_to_fit();
    }

    #[inline]
    pub fn id(&self, index: usize) -> StreamId {
        self.read_id(self.offsets[index]).0
    }

    #[inline]
    pub fn entry(&self, index: usize) -> StreamEntry<'_> {
        let (id, mut rest) = self.read_id(self.offsets[index]);
        let (names, count) = match read_varint(&mut rest) {
            0 => (Some(self.names()), self.name_count),
            count => (None, count as usize),
        };
        let strings = leading_strings(rest, count);
        StreamEntry { id, names, strings }
    }

    /// The number of entries with an ID below `id`.
    #[inline]
    pub fn count_below(&self, id: StreamId) -> usize {
        if id <= self.first_id {
            0
        } else if id > self.last_id {
            self.len()
        } else {
            self.offsets
                .partition_point(|&offset| self.read_id(offset).0 < id)
        }
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.offsets.drain(range);
    }

    #[inline]
    pub fn names(&self) -> Strings<'_> {
        leading_strings(&self.buffer, self.name_count)
    }

    #[inline]
    fn read_id(&self, offset: u32) -> (StreamId, &[u8]) {
        let mut rest = &self.buffer[offset as usize..];
        let millis = self.first_id.millis + read_varint(&mut rest);
        (StreamId::new(millis, read_varint(&mut rest)), rest)
    }
}

fn size_of_count(count: usize) -> usize {
    listpack_size::of_int(count as i64)
}

/// The run that `bytes` starts with. Its end is not known, so it reads only forwards.
#[inline]
fn leading_strings(bytes: &[u8], count: usize) -> Strings<'_> {
    let (lengths, data) = bytes.split_at(count);
    Strings::new(lengths, data)
}

/// Appends a run, and returns the size that its strings would have in a listpack.
#[inline]
fn push_strings<'a>(buffer: &mut Vec<u8>, run: impl Iterator<Item = &'a [u8]> + Clone) -> usize {
    buffer.extend(run.clone().map(strings::length_byte));
    let mut listpack_bytes = 0;
    for string in run {
        strings::append(string, buffer);
        listpack_bytes += listpack_size::of_string(string);
    }
    listpack_bytes
}

#[inline]
fn push_varint(buffer: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        buffer.push(value as u8 | 0x80);
        value >>= 7;
    }
    buffer.push(value as u8);
}

#[inline]
fn read_varint(bytes: &mut &[u8]) -> u64 {
    let mut value = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.split_off_first().expect("a varint is complete");
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}

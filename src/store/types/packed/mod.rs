//! A sequence of byte strings in one allocation, at one byte of overhead for a short string.
//!
//! The buffer holds a header, the strings' bytes, their lengths, and little spare room. An empty
//! sequence allocates nothing. Positions out of range are the caller's fault, and panic.

pub(crate) mod listpack_size;
pub(crate) mod strings;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::strings::{Pairs, Strings};
use crate::primitives::prefetch::{prefetch, prefetch_start};

/// The number of strings and the size of their data, as two `u32`s.
const HEADER: usize = 8;

/// The size past which a collection must not stay packed, whatever its limits say.
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Default)]
pub struct Packed {
    buffer: Box<[u8]>,
}

/// The number of strings and the size of their data. It is only a hint, so it may be out of date.
#[derive(Clone, Copy, Default)]
pub struct Outline(u32, u32);

impl Packed {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.header().0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.buffer.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_start(&*self.buffer);
    }

    /// A copy of the header, for [`Self::prefetch_string`].
    #[inline]
    pub fn outline(&self) -> Outline {
        let (count, data_len) = self.header();
        Outline(count as u32, data_len as u32)
    }

    /// Starts loading the header, the lengths, and the place where a string is if all have the same length. Without
    /// the outline, each of these loads would wait for the one before.
    #[inline]
    pub fn prefetch_string(&self, Outline(count, data_len): Outline, index: u64) {
        let (count, data_len) = (u64::from(count), u64::from(data_len));
        let index = index.min(count);
        let string = data_len * index / count.max(1);
        prefetch(self.buffer.as_ptr());
        for offset in [data_len, data_len + index / 2, data_len + index, string] {
            prefetch(self.buffer.as_ptr().wrapping_add(HEADER + offset as usize));
        }
    }

    /// Whether strings of `bytes` in all may be added. Check this wherever a directive sets the size limit.
    #[inline]
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.buffer.len().saturating_add(bytes) <= MAX_BYTES
    }

    #[inline]
    pub fn iter(&self) -> Strings<'_> {
        let Some(body) = self.buffer.get(HEADER..) else {
            return Strings::default();
        };
        let (count, data_len) = self.header();
        let (data, rest) = body.split_at(data_len);
        Strings::new(&rest[..count], data)
    }

    /// The strings two at a time. There must be an even number.
    #[inline]
    pub fn pairs(&self) -> Pairs<'_> {
        self.iter().pairs()
    }

    #[inline]
    pub fn range(&self, range: Range<usize>) -> Strings<'_> {
        self.iter().slice(range)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        self.iter().nth(index)
    }

    /// The string at `index`, to overwrite with one of the same length.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        let string = self.get(index)?;
        let start = string.as_ptr().addr() - self.buffer.as_ptr().addr();
        let end = start + string.len();
        Some(&mut self.buffer[start..end])
    }

    /// The index of the first string equal to `needle`.
    #[inline]
    pub fn find(&self, needle: &[u8]) -> Option<usize> {
        Some(self.iter().search::<1>(needle)?.0)
    }

    /// Finds the pair that starts with `field`. Returns its index among pairs, and its value.
    #[inline]
    pub fn find_pair(&self, field: &[u8]) -> Option<(usize, &[u8])> {
        let (pair, mut later) = self.iter().search::<2>(field)?;
        Some((pair, later.next()?))
    }

    pub fn push(&mut self, string: &[u8]) {
        self.insert(self.len(), &[string]);
    }

    pub fn push_pair(&mut self, field: &[u8], value: &[u8]) {
        self.insert(self.len(), &[field, value]);
    }

    pub fn insert(&mut self, index: usize, strings: &[&[u8]]) {
        self.splice(index..index, strings);
    }

    #[inline]
    pub fn replace(&mut self, index: usize, string: &[u8]) {
        match self.get_mut(index) {
            Some(old) if old.len() == string.len() => old.copy_from_slice(string),
            _ => self.splice(index..index + 1, &[string]),
        }
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.splice(range, &[]);
    }

    /// Puts `added` in the place of the strings in `range`.
    pub fn splice(&mut self, range: Range<usize>, added: &[&[u8]]) {
        let (count, data_len) = self.header();
        let (before, rest) = self.iter().split_at(range.start);
        let start = HEADER + before.arrays().1.len();
        let old_end = start + rest.offset(range.len());
        let added_len: usize = added.iter().map(|string| strings::stored_len(string)).sum();
        let new_end = start + added_len;

        let new_count = count - range.len() + added.len();
        if new_count == 0 {
            return *self = Self::new();
        }
        let old_lengths = HEADER + data_len;
        let new_lengths = old_lengths - old_end + new_end;
        let used = new_lengths + new_count;
        if used > self.buffer.len() {
            self.reallocate(used);
        }

        // Two spans move: the later data with the earlier lengths, and the later lengths. The
        // order keeps either from overwriting the other.
        let middle = (old_end..old_lengths + range.start, new_end);
        let added_lengths = new_lengths + range.start;
        let tail_start = added_lengths + added.len();
        let tail = (old_lengths + range.end..old_lengths + count, tail_start);
        let moves = if new_end > old_end {
            [tail, middle]
        } else {
            [middle, tail]
        };
        for (span, target) in moves {
            if !span.is_empty() && span.start != target {
                self.buffer.copy_within(span, target);
            }
        }

        self.write(start, added_lengths, added.iter().copied());
        self.set_header(new_count, new_lengths - HEADER);
        // The slack keeps a sequence that swings around one size from reallocating every time.
        if used + used / 2 + 32 < self.buffer.len() {
            self.reallocate(used);
        }
    }

    /// Gives back any room that is to spare.
    pub fn shrink(&mut self) {
        let (count, data_len) = self.header();
        let used = HEADER + data_len + count;
        if allocation_size(used) < self.buffer.len() {
            self.reallocate(used);
        }
    }

    /// Packs some strings with a single allocation.
    pub fn from_strings<'a>(strings: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let (count, data_len) = strings.clone().fold((0, 0), |(count, bytes), string| {
            (count + 1, bytes + strings::stored_len(string))
        });
        let mut packed = Self::new();
        if count > 0 {
            packed.reallocate(HEADER + data_len + count);
            packed.write(HEADER, HEADER + data_len, strings);
            packed.set_header(count, data_len);
        }
        packed
    }

    /// As [`Self::from_strings`], unless a string is longer than `max_len` or there is no room.
    pub fn within(strings: &[impl AsRef<[u8]>], max_len: usize) -> Option<Self> {
        let strings = strings.iter().map(AsRef::as_ref);
        let mut lengths = strings.clone().map(<[u8]>::len);
        let bytes = lengths.try_fold(0, |sum, len| (len <= max_len).then_some(sum + len + 1))?;
        let has_room = Self::new().has_room_for(bytes);
        has_room.then(|| Self::from_strings(strings))
    }

    /// Fills gaps that start at the offsets `data` and `lengths`.
    #[inline]
    fn write<'a>(&mut self, mut data: usize, lengths: usize, new: impl Iterator<Item = &'a [u8]>) {
        for (index, string) in new.enumerate() {
            let end = data + strings::stored_len(string);
            strings::store(string, &mut self.buffer[data..end]);
            self.buffer[lengths + index] = strings::length_byte(string);
            data = end;
        }
    }

    #[inline]
    fn header(&self) -> (usize, usize) {
        let bytes = self.buffer.first_chunk().copied().unwrap_or_default();
        let word = u64::from_le_bytes(bytes);
        (word as u32 as usize, (word >> 32) as usize)
    }

    #[inline]
    fn set_header(&mut self, count: usize, data_len: usize) {
        let narrow = |size| u64::from(u32::try_from(size).expect("packed strings fit in 4 GB"));
        let word = narrow(count) | narrow(data_len) << 32;
        self.buffer[..HEADER].copy_from_slice(&word.to_le_bytes());
    }

    fn reallocate(&mut self, used: usize) {
        let capacity = allocation_size(used);
        let mut buffer = Vec::with_capacity(capacity);
        buffer.extend_from_slice(&self.buffer[..self.buffer.len().min(used)]);
        buffer.resize(capacity, 0);
        self.buffer = buffer.into_boxed_slice();
    }
}

/// What the allocator would hand out for `bytes` anyway: it has four sizes to each doubling.
#[inline]
pub(crate) fn allocation_size(bytes: usize) -> usize {
    let step = 1 << (bytes.max(64).ilog2() - 2);
    (bytes + step - 1) & !(step - 1)
}

impl From<Strings<'_>> for Packed {
    fn from(strings: Strings) -> Self {
        let (lengths, data) = strings.arrays();
        let mut packed = Self::new();
        if !lengths.is_empty() {
            packed.reallocate(HEADER + data.len() + lengths.len());
            packed.buffer[HEADER..][..data.len()].copy_from_slice(data);
            packed.buffer[HEADER + data.len()..][..lengths.len()].copy_from_slice(lengths);
            packed.set_header(lengths.len(), data.len());
        }
        packed
    }
}

impl<'a> FromIterator<&'a [u8]> for Packed {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(strings: I) -> Self {
        let strings: Vec<_> = strings.into_iter().collect();
        Self::from_strings(strings.iter().copied())
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let strings = self.iter().map(String::from_utf8_lossy);
        formatter.debug_list().entries(strings).finish()
    }
}

//! Reading and writing a run of strings kept as two arrays: their bytes, and one length byte each.
//!
//! With the lengths apart, a run reads as well from either end, skipping is a vectorised sum, and a
//! search looks only at strings of the right length. A string of 255 bytes or more has the length
//! byte 255, and its real length as four bytes on both sides of its own.

use std::ops::Range;

const LONG: u8 = u8::MAX;
const FRAME: usize = size_of::<u32>();

/// The bytes that a string takes in the data array.
#[inline]
pub(crate) fn stored_len(string: &[u8]) -> usize {
    match length_byte(string) {
        LONG => string.len() + 2 * FRAME,
        _ => string.len(),
    }
}

/// A string's byte in the array of lengths.
#[inline]
pub(crate) fn length_byte(string: &[u8]) -> u8 {
    u8::try_from(string.len()).unwrap_or(LONG)
}

/// Writes a string to its place in the data array, which is [`stored_len`] bytes long.
#[inline]
pub(crate) fn store(string: &[u8], place: &mut [u8]) {
    if length_byte(string) != LONG {
        return place.copy_from_slice(string);
    }
    let frame = u32::try_from(string.len()).expect("a string is under 4 GB");
    let (before, rest) = place.split_at_mut(FRAME);
    let (middle, after) = rest.split_at_mut(string.len());
    before.copy_from_slice(&frame.to_le_bytes());
    middle.copy_from_slice(string);
    after.copy_from_slice(&frame.to_le_bytes());
}

/// Writes a string to the end of a data array.
#[inline]
pub(crate) fn append(string: &[u8], data: &mut Vec<u8>) {
    if length_byte(string) != LONG {
        return data.extend_from_slice(string);
    }
    let start = data.len();
    data.resize(start + stored_len(string), 0);
    store(string, &mut data[start..]);
}

/// A borrowed run of strings, and the iterator over it.
#[derive(Clone, Debug, Default)]
pub struct Strings<'a> {
    lengths: &'a [u8],
    data: &'a [u8],
}

impl<'a> Strings<'a> {
    #[inline]
    pub(crate) fn new(lengths: &'a [u8], data: &'a [u8]) -> Self {
        Self { lengths, data }
    }

    /// The array of lengths and the data array.
    #[inline]
    pub(crate) fn arrays(&self) -> (&'a [u8], &'a [u8]) {
        (self.lengths, self.data)
    }

    /// Appends the run to `out`, as its count and then its two arrays.
    pub fn write_flat(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.len() as u32).to_le_bytes());
        out.extend_from_slice(self.lengths);
        out.extend_from_slice(self.data);
    }

    /// Reads what [`Self::write_flat`] wrote.
    pub fn read_flat(bytes: &'a [u8]) -> Self {
        let (count, arrays) = bytes.split_first_chunk().expect("a run has a count");
        let (lengths, data) = arrays.split_at(u32::from_le_bytes(*count) as usize);
        Self::new(lengths, data)
    }

    /// Where the string at `index` starts in the data array, counting from the nearer end.
    #[inline]
    pub(crate) fn offset(&self, index: usize) -> usize {
        let (before, after) = self.lengths.split_at(index);
        let mut rest = self.clone();
        if before.len() <= after.len() {
            sum_if_short(before).unwrap_or_else(|| {
                rest.by_ref().take(before.len()).for_each(drop);
                self.data.len() - rest.data.len()
            })
        } else if let Some(sum) = sum_if_short(after) {
            self.data.len() - sum
        } else {
            rest.by_ref().rev().take(after.len()).for_each(drop);
            rest.data.len()
        }
    }

    /// The strings before `index`, and the others.
    #[inline]
    pub fn split_at(&self, index: usize) -> (Self, Self) {
        let lengths = self.lengths.split_at(index);
        let data = self.data.split_at(self.offset(index));
        (Self::new(lengths.0, data.0), Self::new(lengths.1, data.1))
    }

    /// The strings in `range`, which must lie within the run.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        self.split_at(range.start).1.split_at(range.len()).0
    }

    /// Takes the strings two at a time. There must be an even number.
    #[inline]
    pub fn pairs(self) -> Pairs<'a> {
        debug_assert!(self.len().is_multiple_of(2));
        Pairs(self)
    }

    /// Looks for `needle` among the first strings of each group of `STRIDE`. Returns the group's
    /// index, and all the strings after the one found.
    #[inline]
    pub fn search<const STRIDE: usize>(&self, needle: &[u8]) -> Option<(usize, Self)> {
        let wanted = length_byte(needle);
        let mut offset = 0;
        let (groups, _) = self.lengths.as_chunks::<STRIDE>();
        for (index, group) in groups.iter().enumerate() {
            if group[0] == wanted {
                let end = offset + self.stored_len_at(offset, wanted);
                let found = match wanted {
                    LONG => self.data[offset + FRAME..end - FRAME] == *needle,
                    _ => equal(&self.data[offset..end], needle),
                };
                if found {
                    let later = Self::new(&self.lengths[index * STRIDE + 1..], &self.data[end..]);
                    return Some((index, later));
                }
            }
            for &length in group {
                offset += self.stored_len_at(offset, length);
            }
        }
        None
    }

    /// The index of the last string equal to `needle`.
    #[inline]
    pub fn search_back(&self, needle: &[u8]) -> Option<usize> {
        self.clone()
            .rposition(|string| string.len() == needle.len() && equal(string, needle))
    }

    #[inline]
    fn stored_len_at(&self, offset: usize, length: u8) -> usize {
        match length {
            LONG => self.frame_at(offset) + 2 * FRAME,
            _ => length.into(),
        }
    }

    #[cold]
    fn frame_at(&self, offset: usize) -> usize {
        let frame = self.data[offset..].first_chunk();
        u32::from_le_bytes(*frame.expect("a long string is framed")) as usize
    }
}

/// The total of some lengths, if each is its string's real length.
#[inline]
fn sum_if_short(lengths: &[u8]) -> Option<usize> {
    let mut total = 0;
    // 256 lengths fit 16-bit lanes, and a loop with no early exit is one that vectorises.
    for block in lengths.chunks(256) {
        let (sum, longest) = block.iter().fold((0, 0), |(sum, longest), &length| {
            (sum + u16::from(length), length.max(longest))
        });
        if longest == LONG {
            return None;
        }
        total += usize::from(sum);
    }
    Some(total)
}

/// Compares strings of one length, nearly always without a call. Names tend to share a prefix, so
/// the ends go first.
#[inline]
fn equal(left: &[u8], right: &[u8]) -> bool {
    if right.len() >= 8 {
        left.last_chunk::<8>() == right.last_chunk()
            && left.first_chunk::<8>() == right.first_chunk()
            && (right.len() <= 16 || left == right)
    } else if right.len() >= 4 {
        left.last_chunk::<4>() == right.last_chunk()
            && left.first_chunk::<4>() == right.first_chunk()
    } else {
        left.last_chunk::<2>() == right.last_chunk() && left.first() == right.first()
    }
}

#[inline]
fn unframe(stored: &[u8], length: u8) -> &[u8] {
    match length {
        LONG => &stored[FRAME..stored.len() - FRAME],
        _ => stored,
    }
}

impl<'a> Iterator for Strings<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let length = *self.lengths.split_off_first()?;
        let (stored, rest) = self.data.split_at(self.stored_len_at(0, length));
        self.data = rest;
        Some(unframe(stored, length))
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<&'a [u8]> {
        *self = self.split_at(index.min(self.len())).1;
        self.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.lengths.len(), Some(self.lengths.len()))
    }
}

impl<'a> DoubleEndedIterator for Strings<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let length = *self.lengths.split_off_last()?;
        let stored_len = self.stored_len_at(self.data.len().wrapping_sub(FRAME), length);
        let (rest, stored) = self.data.split_at(self.data.len() - stored_len);
        self.data = rest;
        Some(unframe(stored, length))
    }
}

impl ExactSizeIterator for Strings<'_> {}

/// A run of strings taken two at a time, such as fields and their values.
#[derive(Clone, Debug, Default)]
pub struct Pairs<'a>(Strings<'a>);

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<Self::Item> {
        Some((self.0.nth(index.saturating_mul(2))?, self.0.next()?))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len() / 2, Some(self.0.len() / 2))
    }
}

impl DoubleEndedIterator for Pairs<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let second = self.0.next_back()?;
        Some((self.0.next_back()?, second))
    }
}

impl ExactSizeIterator for Pairs<'_> {}

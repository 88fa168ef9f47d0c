//! A sorted array of integers, all stored as wide as the widest has needed.

use crate::store::types::packed::allocation_size;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    #[default]
    Two = 2,
    Four = 4,
    Eight = 8,
}

impl Width {
    fn of(value: i64) -> Self {
        if i16::try_from(value).is_ok() {
            Self::Two
        } else if i32::try_from(value).is_ok() {
            Self::Four
        } else {
            Self::Eight
        }
    }
}

#[derive(Clone, Default)]
pub struct IntSet {
    bytes: Box<[u8]>,
    len: u32,
    width: Width,
}

impl IntSet {
    /// The most that a set of integers holds, whatever its limit says.
    pub const MAX_LEN: usize = 1 << 30;

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        crate::primitives::prefetch::prefetch_start(&*self.bytes);
    }

    #[inline]
    pub fn get(&self, index: usize) -> i64 {
        match self.width {
            Width::Two => i16::from_le_bytes(self.cells()[index]).into(),
            Width::Four => i32::from_le_bytes(self.cells()[index]).into(),
            Width::Eight => i64::from_le_bytes(self.cells()[index]),
        }
    }

    /// The index of a value, or else the index at which it belongs.
    #[inline]
    pub fn search(&self, value: i64) -> Result<usize, usize> {
        match self.width {
            Width::Two => self.search_as(value, i16::from_le_bytes),
            Width::Four => self.search_as(value, i32::from_le_bytes),
            Width::Eight => self.search_as(value, i64::from_le_bytes),
        }
    }

    pub fn insert(&mut self, value: i64) -> bool {
        let Err(index) = self.search(value) else {
            return false;
        };
        let width = self.width.max(Width::of(value));
        let size = width as usize;
        let end = self.len() * size;
        if end + size > self.bytes.len() || width != self.width {
            self.reallocate(self.len() + 1, width);
        }
        let at = index * size;
        self.bytes.copy_within(at..end, at + size);
        self.bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
        self.len += 1;
        true
    }

    pub fn remove_at(&mut self, index: usize) {
        let size = self.width as usize;
        let end = self.len() * size;
        self.bytes
            .copy_within((index + 1) * size..end, index * size);
        self.len -= 1;
        if end * 2 + 32 < self.bytes.len() {
            self.reallocate(self.len(), self.width);
        }
    }

    #[inline]
    fn cells<const SIZE: usize>(&self) -> &[[u8; SIZE]] {
        &self.bytes.as_chunks().0[..self.len()]
    }

    #[inline]
    fn search_as<const SIZE: usize, Int: Into<i64>>(
        &self,
        value: i64,
        decode: impl Fn([u8; SIZE]) -> Int,
    ) -> Result<usize, usize> {
        self.cells()
            .binary_search_by_key(&value, |&cell| decode(cell).into())
    }

    fn reallocate(&mut self, capacity: usize, width: Width) {
        let size = width as usize;
        let room = allocation_size(capacity * size);
        let mut bytes = Vec::with_capacity(room);
        if width == self.width {
            bytes.extend_from_slice(&self.bytes[..self.len() * size]);
        } else {
            for index in 0..self.len() {
                bytes.extend_from_slice(&self.get(index).to_le_bytes()[..size]);
            }
        }
        bytes.resize(room, 0);
        self.bytes = bytes.into();
        self.width = width;
    }
}

//! Compressed values in entries, and the dictionaries that they need.
//!
//! In the place of a string, the slot holds one byte that names the dictionary, and then the frame. A frame that
//! does not fit is boxed, and the top bit of that byte says so.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use super::fits_inline;
use crate::store::compression::{Dictionary, Form, MOST_DICTIONARIES, plain_len};
use crate::store::keyspace::flat;
use crate::store::keyspace::object::{Object, allocated};

const BOXED: u8 = MOST_DICTIONARIES as u8;

pub(super) type BoxedFrame = Box<[u8]>;

/// The bytes that a compressed value takes after its key.
pub(super) fn len_in_slot(key_len: usize, frame: &[u8]) -> usize {
    match fits_inline(key_len, 1 + frame.len()) {
        true => 1 + frame.len(),
        false => 1 + size_of::<BoxedFrame>(),
    }
}

/// Where an entry's compressed value is.
#[derive(Clone, Copy)]
pub(super) struct Place(pub NonNull<[u8]>);

/// # Safety
/// The place must be valid for its length. For all but `write`, it must hold what `write` put there, which nothing
/// else is changing.
impl Place {
    /// The place must have the length that [`len_in_slot`] gives for the frame.
    pub unsafe fn write(self, dictionary: u8, frame: &[u8]) {
        let start = self.0.cast::<u8>();
        // SAFETY: the length leaves room for either the frame or a box. A box is written unaligned.
        unsafe {
            if self.0.len() == 1 + frame.len() {
                start.write(dictionary);
                let source = NonNull::from(frame).cast();
                start.add(1).copy_from_nonoverlapping(source, frame.len());
            } else {
                start.write(dictionary | BOXED);
                let boxed = NonNull::from(Box::leak(BoxedFrame::from(frame)));
                start.add(1).cast().write_unaligned(boxed);
            }
        }
    }

    /// The number of the dictionary, and the frame.
    pub unsafe fn read<'a>(self) -> (u8, &'a [u8]) {
        // SAFETY: `write` initialised all the bytes, and any box lives as long as the entry.
        unsafe {
            let bytes = self.0.as_ref();
            let frame = self.boxed().map_or(&bytes[1..], |boxed| boxed.as_ref());
            (bytes[0] & !BOXED, frame)
        }
    }

    /// The frame, if it is boxed. The entry stays its owner.
    pub unsafe fn boxed(self) -> Option<NonNull<[u8]>> {
        let start = self.0.cast::<u8>();
        // SAFETY: the flag says that a box follows.
        unsafe { (start.read() & BOXED != 0).then(|| start.add(1).cast().read_unaligned()) }
    }

    pub unsafe fn heap_bytes(self) -> usize {
        // SAFETY: the caller's promise is the same.
        unsafe { self.boxed() }.map_or(0, |frame| allocated(frame.len()))
    }
}

/// A view of a compressed value.
#[derive(Clone, Copy)]
pub struct Compressed<'a> {
    pub(in crate::store::keyspace) dictionary: &'a Arc<Dictionary>,
    pub(in crate::store::keyspace) frame: &'a [u8],
}

impl Compressed<'_> {
    pub fn form(self) -> Form {
        self.dictionary.form()
    }

    /// For a string, this is its length.
    pub fn plain_len(self) -> usize {
        plain_len(self.frame)
    }

    pub fn decompress(self) -> Object {
        flat::unflatten(self.form(), self.dictionary.decompress(self.frame))
    }
}

/// How many values are compressed, and their sizes.
#[derive(Clone, Copy, Default)]
pub struct CompressedTotals {
    pub values: usize,
    pub stored_bytes: usize,
    pub plain_bytes: usize,
}

/// The dictionaries that some entries use, each with the number of its values. It is let go with the last.
#[derive(Default)]
pub struct Dictionaries {
    used: Vec<Option<(Arc<Dictionary>, usize)>>,
    totals: CompressedTotals,
}

impl Dictionaries {
    pub fn totals(&self) -> CompressedTotals {
        self.totals
    }

    pub fn any(&self, test: impl Fn(&Dictionary) -> bool) -> bool {
        let mut used = self.used.iter().flatten();
        used.any(|(dictionary, _)| test(dictionary))
    }

    /// Whether a value of this dictionary may be added.
    pub fn has_room_for(&self, dictionary: &Arc<Dictionary>) -> bool {
        self.used.len() < MOST_DICTIONARIES || self.number_for(dictionary) < MOST_DICTIONARIES
    }

    pub(super) fn get(&self, number: u8) -> &Arc<Dictionary> {
        let used = self.used[usize::from(number)].as_ref();
        &used.expect("a value keeps its dictionary").0
    }

    /// Counts one more value, and returns its dictionary's number.
    pub(super) fn acquire(&mut self, dictionary: &Arc<Dictionary>, frame: &[u8]) -> u8 {
        let number = self.number_for(dictionary);
        assert!(number < MOST_DICTIONARIES);
        if number == self.used.len() {
            self.used.push(None);
        }
        let (_, values) = self.used[number].get_or_insert_with(|| (Arc::clone(dictionary), 0));
        dictionary.count_values(*values, *values + 1);
        *values += 1;
        self.totals.values += 1;
        self.totals.stored_bytes += frame.len();
        self.totals.plain_bytes += plain_len(frame);
        number as u8
    }

    pub(super) fn release(&mut self, number: u8, frame: &[u8]) {
        self.used[usize::from(number)].take_if(|(dictionary, values)| {
            dictionary.count_values(*values, *values - 1);
            *values -= 1;
            *values == 0
        });
        self.totals.values -= 1;
        self.totals.stored_bytes -= frame.len();
        self.totals.plain_bytes -= plain_len(frame);
    }

    /// The dictionary's number, or else the first that is free.
    fn number_for(&self, dictionary: &Arc<Dictionary>) -> usize {
        let is_same = |(used, _): &(_, _)| Arc::ptr_eq(used, dictionary);
        let found = (self.used.iter()).position(|used| used.as_ref().is_some_and(is_same));
        let free = || self.used.iter().position(Option::is_none);
        found.or_else(free).unwrap_or(self.used.len())
    }
}

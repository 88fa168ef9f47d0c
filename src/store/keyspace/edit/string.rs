//! Changing a string within its key, whether it lies in the entry, on the heap or under a running snapshot.

use std::ops::Range;

use super::Edit;
use crate::store::keyspace::entry::{Content, InlineCopy, fits_inline};
use crate::store::keyspace::kind::Str;
use crate::store::keyspace::object::Object;
use crate::store::keyspace::slab::Handle;

impl Edit<'_, Str> {
    /// Replaces the string and keeps the deadline.
    #[inline]
    pub fn set(&mut self, string: &[u8]) {
        self.write(Content::String(string), self.deadline());
    }

    /// The string's bytes to change in place, first created or padded with zeros to at least `len`.
    pub fn bytes_mut(&mut self, len: usize) -> &mut [u8] {
        self.changed = true;
        let old_len = self.get().map(<[u8]>::len);
        let handle = match self.handle {
            Some(handle) if old_len >= Some(len) => handle,
            _ => self.pad(len),
        };
        self.database().entries.string_mut(handle)
    }

    /// As [`Self::bytes_mut`], for a change that stays within `part`. The string is padded to reach the
    /// end of that. A long string is then not copied for the sake of a snapshot that is writing it.
    #[inline]
    pub fn change_part(&mut self, part: Range<usize>, change: impl FnOnce(&mut [u8])) {
        let frozen = self
            .handle
            .and_then(|handle| self.database().entries.frozen_string(handle));
        let Some(frozen) = frozen else {
            return change(self.bytes_mut(part.end));
        };
        frozen.allow_change(part.clone(), || {
            change(self.bytes_mut(part.end));
            self.finish_change();
            let handle = self.handle.expect("the string has just been written");
            self.database().entries.share_with(handle, &frozen)
        });
    }

    fn pad(&mut self, len: usize) -> Handle {
        if let Some(handle) = self.handle
            && let Some(string) = self.lend::<Vec<u8>>(handle)
        {
            if len > string.capacity() {
                // Leave space for later appends, without doubling a string of hundreds of megabytes.
                let spare = len.min(1 << 20).max(len / 8);
                string.reserve_exact(len + spare - string.len());
            }
            string.resize(len, 0);
            return handle;
        }
        let old = self.get().unwrap_or_default();
        if fits_inline(self.key.name.len(), len) {
            let mut string = InlineCopy::from_slice(old);
            string.resize(len, 0);
            self.place(Content::String(&string), self.deadline())
        } else {
            let mut string = vec![0; len];
            string[..old.len()].copy_from_slice(old);
            self.place(Content::Object(Object::String(string)), self.deadline())
        }
    }
}

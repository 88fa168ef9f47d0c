//! Which entries BLESS keeps from eviction. That takes no room in an entry.

use super::{Entries, Entry};
use crate::stats::{KeyClass, Size};
use crate::store::keyspace::handle_set::HandleSet;
use crate::store::keyspace::slab::Handle;

#[derive(Default)]
pub(super) struct Blessed {
    handles: HandleSet,
    /// The entries and their own bytes, by the class that they would have without the blessing.
    sizes: [Size; KeyClass::UNBLESSED.len()],
}

impl Entry<'_> {
    #[inline]
    pub fn is_blessed(self) -> bool {
        self.entries.is_blessed(self.handle)
    }
}

impl Entries {
    #[inline(always)]
    pub fn blessed(&self) -> Option<&HandleSet> {
        self.indexes.blessed.as_ref().map(|it| &it.handles)
    }

    #[inline(always)]
    pub fn is_blessed(&self, handle: Handle) -> bool {
        self.blessed().is_some_and(|it| it.contains(handle))
    }

    /// The blessed entries that would otherwise be in these classes.
    pub fn blessed_size(&self, classes: &[KeyClass]) -> Size {
        let of = |blessed: &Blessed| classes.iter().map(|&it| blessed.sizes[it as usize]).sum();
        self.indexes.blessed.as_deref().map(of).unwrap_or_default()
    }

    /// Says whether that changed anything.
    #[inline(always)]
    pub fn set_blessed(&mut self, handle: Handle, is_blessed: bool) -> bool {
        let is_new = self.is_blessed(handle) != is_blessed;
        if is_new {
            self.change_blessing(handle, is_blessed);
        }
        is_new
    }

    #[cold]
    fn change_blessing(&mut self, handle: Handle, is_blessed: bool) {
        let heap_bytes = Some(self.get(handle).value_heap_bytes());
        self.reindex(handle, heap_bytes, None);
        let handles = &mut self.indexes.blessed.get_or_insert_default().handles;
        match is_blessed {
            true => handles.insert(handle),
            false => handles.remove(handle),
        }
        self.indexes.blessed.take_if(|it| it.handles.len() == 0);
        self.reindex(handle, None, heap_bytes);
    }

    /// The part of [`Self::reindex`] for a blessed entry.
    pub(super) fn resize_blessed(
        &mut self,
        handle: Handle,
        old: Option<usize>,
        new: Option<usize>,
    ) {
        let entry = self.get(handle);
        let (class, rest) = (
            entry.unblessed_class(),
            entry.bytes() - entry.value_heap_bytes(),
        );
        let [old, new] = [old, new].map(|bytes| Some(bytes? + rest));
        let blessed = self.indexes.blessed.as_mut().expect("the entry is blessed");
        blessed.sizes[class as usize].change(old, new);
    }
}

//! Keeps track of which entries are large, and of which are in each declared group. Neither takes any room in an
//! entry.

use std::sync::Arc;

use super::blessing::Blessed;
use super::{Entries, Entry};
use crate::stats::{Groups, KeyClass, Size};
use crate::store::keyspace::handle_set::HandleSet;
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::table::Table;

/// A value with this many bytes outside its slot is large. Each band of large values begins at eight times the
/// size of the last.
pub(super) const LARGE_BYTES: usize = 512;
const BANDS: usize = 6;
const ALL_COUNTED: Handle = Handle::unused(0);

/// The band of a value that has this many bytes outside its slot, if it is large.
#[inline]
pub(super) fn band_of(heap_bytes: usize) -> Option<usize> {
    let doublings = (heap_bytes / LARGE_BYTES).checked_ilog2()?;
    Some((doublings as usize / 3).min(BANDS - 1))
}

#[derive(Default)]
pub(super) struct Indexes {
    /// A few large values may hold most of the memory, and a sample of all entries would miss them.
    large: Vec<HandleSet>,
    pub groups: Option<Box<GroupIndex>>,
    /// Present while some entry is blessed.
    pub blessed: Option<Box<Blessed>>,
}

pub struct GroupIndex {
    groups: Arc<Groups>,
    sizes: Vec<[Size; KeyClass::ALL.len()]>,
    /// The entries of each pool, if any group has a budget.
    members: Vec<[HandleSet; KeyClass::ALL.len()]>,
    /// A bit for each group whose size has yet to be published.
    changed: u64,
    /// Entries that were there before the groups are counted in slices. Those from here on are still left out.
    uncounted: Handle,
}

impl GroupIndex {
    pub fn size(&self, group: usize, class: KeyClass) -> Size {
        self.sizes[group][class as usize]
    }

    pub fn members(&self, pool: usize, class: KeyClass) -> &HandleSet {
        &self.members[pool][class as usize]
    }

    /// See [`Size::change`].
    fn change(
        &mut self,
        handle: Handle,
        (group, class): (usize, KeyClass),
        old: Option<usize>,
        new: Option<usize>,
    ) {
        self.sizes[group][class as usize].change(old, new);
        self.changed |= 1 << group;
        if let Some(members) = self.members.get_mut(self.groups.all()[group].pool) {
            match (old, new) {
                (None, _) => members[class as usize].insert(handle),
                (_, None) => members[class as usize].remove(handle),
                _ => {}
            }
        }
    }
}

impl Entry<'_> {
    /// The bytes of the entry, and of its place in a large table.
    pub fn memory_usage(self) -> usize {
        self.bytes() + Table::BYTES_PER_KEY
    }

    pub(in crate::store::keyspace) fn class(self) -> KeyClass {
        match (self.is_blessed(), self.unblessed_class()) {
            (false, class) => class,
            (true, KeyClass::Expiring) => KeyClass::BlessedExpiring,
            (true, _) => KeyClass::BlessedLasting,
        }
    }

    pub(super) fn unblessed_class(self) -> KeyClass {
        match self.deadline() {
            Some(_) => KeyClass::Expiring,
            None if self.is_spared() => KeyClass::Spared,
            None => KeyClass::Lasting,
        }
    }

    pub(in crate::store::keyspace) fn is_large(self) -> bool {
        self.value_heap_bytes() >= LARGE_BYTES
    }
}

impl Entries {
    /// Follows a change in the bytes that an entry's value has outside its slot. They are `None` before the entry
    /// is made, and after it is removed. The entry must be there during the call.
    #[inline(never)]
    pub(super) fn reindex(&mut self, handle: Handle, old: Option<usize>, new: Option<usize>) {
        let (old_band, new_band) = (old.and_then(band_of), new.and_then(band_of));
        if old_band != new_band {
            let large = &mut self.indexes.large;
            large.resize_with(BANDS, HandleSet::default);
            old_band.inspect(|&band| large[band].remove(handle));
            new_band.inspect(|&band| large[band].insert(handle));
        }
        if self.is_blessed(handle) {
            self.resize_blessed(handle, old, new);
        }
        if self.group_index().is_some_and(|it| handle < it.uncounted) {
            self.regroup(handle, old, new);
        }
    }

    fn regroup(&mut self, handle: Handle, old: Option<usize>, new: Option<usize>) {
        let (entry, index) = (self.get(handle), self.group_index().expect("it has one"));
        let place = (index.groups.index_of(entry.key()), entry.class());
        let rest = entry.memory_usage() - entry.value_heap_bytes();
        let [old, new] = [old, new].map(|bytes| Some(bytes? + rest));
        let index = self.indexes.groups.as_mut().expect("it has one");
        index.change(handle, place, old, new);
    }

    #[inline]
    pub fn group_index(&self) -> Option<&GroupIndex> {
        self.indexes.groups.as_deref()
    }

    pub fn forget_groups(&mut self) {
        self.indexes.groups = None;
    }

    /// Begins to count the entries of each group, unless that has begun. Returns a bit for each group whose size
    /// has changed since the last call.
    pub fn follow_groups(&mut self, groups: &Arc<Groups>, first_slots: usize) -> u64 {
        if self.indexes.groups.is_none() {
            let count = groups.all().len();
            let pools = if groups.has_budgets() { count } else { 0 };
            self.indexes.groups = Some(Box::new(GroupIndex {
                groups: Arc::clone(groups),
                sizes: vec![Default::default(); count],
                members: (0..pools).map(|_| Default::default()).collect(),
                changed: u64::MAX >> (u64::BITS as usize - count),
                uncounted: Handle::default(),
            }));
            self.count_groups(first_slots);
        }
        (self.indexes.groups.as_mut()).map_or(0, |index| std::mem::take(&mut index.changed))
    }

    pub fn is_counting_groups(&self) -> bool {
        self.group_index()
            .is_some_and(|index| index.uncounted != ALL_COUNTED)
    }

    /// Counts the entries in this many more slots.
    pub fn count_groups(&mut self, slots: usize) {
        let mut next = self.group_index().map_or(ALL_COUNTED, |it| it.uncounted);
        for _ in 0..slots {
            if next == ALL_COUNTED {
                break;
            }
            if let Some(entry) = self.try_get(next) {
                self.regroup(next, None, Some(entry.value_heap_bytes()));
            }
            next = self.slot_after(next).unwrap_or(ALL_COUNTED);
        }
        if let Some(index) = &mut self.indexes.groups {
            index.uncounted = next;
        }
    }

    /// The large entries, in bands by their size.
    pub fn large(&self) -> &[HandleSet] {
        &self.indexes.large
    }

    pub fn index_bytes(&self) -> usize {
        let members = self.group_index().map_or(&[][..], |index| &index.members);
        let sets = self
            .large()
            .iter()
            .chain(members.as_flattened())
            .chain(self.blessed());
        sets.map(HandleSet::bytes).sum::<usize>() + self.tag_bytes() + self.hiding_bytes()
    }
}

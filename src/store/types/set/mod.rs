//! The set type: sorted integers, packed strings in the order they came, a member table, or a hash
//! whose fields have deadlines.
//!
//! A set moves to a larger form when it passes a limit. Removing members does not move it back.

mod deadlines;
mod int_set;
mod iter;
#[cfg(test)]
mod tests;

use self::int_set::IntSet;
use self::iter::Iter;

use super::hash::Hash;
use super::member_table::{MemberTable, are_distinct, hash_of};
use super::packed::{Packed, Strings};
use super::{Collection, Limits};
use crate::primitives::number::parse_int;
use crate::primitives::prefetch::prefetch_start;

/// A member as the set stores it. An integer stands for its decimal text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

impl Member<'_> {
    /// The form in which members of different sets compare equal if their texts are equal.
    #[inline]
    pub fn canonical(self) -> Self {
        self.as_int().map_or(self, Self::Int)
    }

    #[inline]
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut digits = itoa::Buffer::new();
        read(match self {
            Self::Int(value) => digits.format(value).as_bytes(),
            Self::Bytes(bytes) => bytes,
        })
    }

    #[inline]
    fn as_int(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value),
            Self::Bytes(bytes) => parse_int(bytes),
        }
    }
}

impl<'a> From<&'a [u8]> for Member<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

#[derive(Clone)]
pub struct Set(SetLayout);

const _: () = assert!(size_of::<Set>() <= 24);

#[derive(Clone)]
enum SetLayout {
    Ints(IntSet),
    Packed(Packed),
    Table(Box<MemberTable>),
    Expiring(Box<Hash>),
}

impl Default for Set {
    fn default() -> Self {
        Self(SetLayout::Ints(IntSet::default()))
    }
}

impl Set {
    /// Makes a set of members that are known to differ, directly in its final form.
    pub fn from_distinct(members: &[Member], limits: &Limits) -> Self {
        let mut set = Self::default();
        let are_ints = members.iter().all(|member| member.as_int().is_some());
        if are_ints && members.len() <= limits.set_max_intset_entries {
            for &member in members {
                set.insert(member, limits);
            }
        } else if let Some(packed) = pack(members.iter().copied(), limits) {
            set.0 = SetLayout::Packed(packed);
        } else {
            set.0 = SetLayout::Table(tabulate(members.iter().copied()));
        }
        set
    }

    /// Makes a set that is packed or a table, unless a member comes twice.
    pub fn try_from_strings(members: &[impl AsRef<[u8]>], limits: &Limits) -> Option<Self> {
        if members.len() <= limits.set_max_listpack_entries
            && let Some(packed) = Packed::within(members, limits.set_max_listpack_value)
        {
            return are_distinct(packed.iter()).then_some(Self(SetLayout::Packed(packed)));
        }
        let table = MemberTable::build(
            members,
            |member| (member.as_ref(), 0),
            |table, hash, member| table.insert_new(hash, member.as_ref(), &[]),
        )?;
        Some(Self(SetLayout::Table(Box::new(table))))
    }

    /// The members, if the set is packed.
    pub fn packed(&self) -> Option<Strings<'_>> {
        match &self.0 {
            SetLayout::Packed(packed) => Some(packed.iter()),
            _ => None,
        }
    }

    /// The reverse of [`Self::packed`].
    pub fn from_packed(members: Packed) -> Self {
        Self(SetLayout::Packed(members))
    }

    /// Chooses a form for one command's `count` members, of which `first` is the first.
    pub fn prepare(&mut self, first: &[u8], count: usize, limits: &Limits) {
        let limit = match &self.0 {
            SetLayout::Ints(ints) if ints.len() > 0 || parse_int(first).is_some() => {
                limits.set_max_intset_entries
            }
            SetLayout::Ints(_) | SetLayout::Packed(_) => limits.set_max_listpack_entries,
            SetLayout::Table(_) | SetLayout::Expiring(_) => return,
        };
        if count <= limit {
            return;
        }
        if self.is_empty() && count <= limits.set_max_listpack_entries {
            self.0 = SetLayout::Packed(Packed::new());
        } else {
            self.convert_to_table();
        }
    }

    #[inline]
    pub fn contains<'m>(&self, member: impl Into<Member<'m>>) -> bool {
        let member = member.into();
        match &self.0 {
            SetLayout::Ints(ints) => member.as_int().is_some_and(|int| ints.search(int).is_ok()),
            SetLayout::Packed(packed) => member.with_bytes(|bytes| packed.find(bytes).is_some()),
            SetLayout::Table(table) => member.with_bytes(|bytes| table.get(bytes).is_some()),
            SetLayout::Expiring(hash) => member.with_bytes(|bytes| hash.get(bytes).is_some()),
        }
    }

    /// Adds a member, and says whether it is new.
    #[inline]
    pub fn insert<'m>(&mut self, member: impl Into<Member<'m>>, limits: &Limits) -> bool {
        let member = member.into();
        if let SetLayout::Ints(ints) = &mut self.0
            && let Some(int) = member.as_int()
        {
            let added = ints.insert(int);
            if added && ints.len() > limits.set_max_intset_entries.min(IntSet::MAX_LEN) {
                self.convert_to_table();
            }
            return added;
        }
        member.with_bytes(|bytes| self.insert_bytes(bytes, limits))
    }

    pub fn remove<'m>(&mut self, member: impl Into<Member<'m>>) -> bool {
        let member = member.into();
        match &mut self.0 {
            SetLayout::Ints(ints) => {
                let index = member.as_int().and_then(|int| ints.search(int).ok());
                index.map(|index| ints.remove_at(index)).is_some()
            }
            SetLayout::Packed(packed) => {
                let index = member.with_bytes(|bytes| packed.find(bytes));
                index.map(|index| packed.remove(index..index + 1)).is_some()
            }
            SetLayout::Table(table) => member.with_bytes(|bytes| table.remove(bytes)),
            SetLayout::Expiring(hash) => member.with_bytes(|bytes| hash.remove(bytes)),
        }
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Member<'_>> {
        if self.is_empty() {
            return None;
        }
        Some(match &self.0 {
            SetLayout::Ints(ints) => Member::Int(ints.get(rng.usize(..ints.len()))),
            SetLayout::Packed(packed) => Member::Bytes(packed.get(rng.usize(..packed.len()))?),
            SetLayout::Table(table) => Member::Bytes(table.entry(table.random(rng)?).0),
            SetLayout::Expiring(hash) => Member::Bytes(hash.random(rng)?.0),
        })
    }

    /// Removes a random member, after showing it to `read`.
    pub fn pop_random<T>(
        &mut self,
        rng: &mut fastrand::Rng,
        read: impl FnOnce(Member) -> T,
    ) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let result;
        match &mut self.0 {
            SetLayout::Ints(ints) => {
                let index = rng.usize(..ints.len());
                result = read(Member::Int(ints.get(index)));
                ints.remove_at(index);
            }
            SetLayout::Packed(packed) => {
                let index = rng.usize(..packed.len());
                result = read(Member::Bytes(packed.get(index)?));
                packed.remove(index..index + 1);
            }
            SetLayout::Table(table) => {
                let position = table.random(rng)?;
                result = read(Member::Bytes(table.entry(position).0));
                table.remove_at(position);
            }
            SetLayout::Expiring(hash) => {
                let member = hash.random(rng)?.0.to_vec();
                result = read(Member::Bytes(&member));
                hash.remove(&member);
            }
        }
        Some(result)
    }

    /// Keeps `count` random members, packed if they fit, and returns the others. No member may have a deadline.
    pub fn keep_random(&mut self, count: usize, rng: &mut fastrand::Rng, limits: &Limits) -> Self {
        let mut kept = match self.0 {
            SetLayout::Ints(_) => Self::default(),
            _ => Self(SetLayout::Packed(Packed::new())),
        };
        for _ in 0..count {
            self.pop_random(rng, |member| kept.insert(member, limits));
        }
        std::mem::replace(self, kept)
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        match &self.0 {
            SetLayout::Ints(ints) => Iter::Ints(ints, 0..ints.len()),
            SetLayout::Packed(packed) => Iter::Packed(packed.iter()),
            SetLayout::Table(table) => Iter::Table(table.iter()),
            SetLayout::Expiring(hash) => Iter::Fields(hash.iter()),
        }
    }

    /// One step of SSCAN. A small set is visited whole.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        match &self.0 {
            SetLayout::Table(table) => table.scan(cursor, count, |member, _| visit(member.into())),
            SetLayout::Expiring(hash) => hash.scan(cursor, count, |member, _| visit(member.into())),
            SetLayout::Ints(_) | SetLayout::Packed(_) => {
                self.iter().for_each(visit);
                0
            }
        }
    }

    fn insert_bytes(&mut self, member: &[u8], limits: &Limits) -> bool {
        loop {
            match &mut self.0 {
                SetLayout::Ints(_) => match pack(self.iter(), limits) {
                    Some(packed) => self.0 = SetLayout::Packed(packed),
                    None => self.convert_to_table(),
                },
                SetLayout::Packed(packed) if packed.find(member).is_some() => return false,
                SetLayout::Packed(packed) if has_room(packed, member, limits) => {
                    packed.push(member);
                    return true;
                }
                SetLayout::Packed(_) => self.convert_to_table(),
                SetLayout::Table(table) => return table.insert(member, &[]),
                SetLayout::Expiring(hash) => {
                    return hash.get(member).is_none()
                        && hash.insert(member, &[], &limits.for_members());
                }
            }
        }
    }

    #[cold]
    fn convert_to_table(&mut self) {
        self.0 = SetLayout::Table(tabulate(self.iter()));
    }
}

/// Packs distinct members, unless that would pass a limit.
fn pack<'a>(members: impl Iterator<Item = Member<'a>>, limits: &Limits) -> Option<Packed> {
    let mut packed = Packed::new();
    for member in members {
        member.with_bytes(|bytes| has_room(&packed, bytes, limits).then(|| packed.push(bytes)))?;
    }
    Some(packed)
}

fn has_room(packed: &Packed, member: &[u8], limits: &Limits) -> bool {
    packed.len() < limits.set_max_listpack_entries
        && member.len() <= limits.set_max_listpack_value
        && packed.has_room_for(member.len())
}

/// Makes a table of distinct members.
fn tabulate<'a>(members: impl Iterator<Item = Member<'a>> + Clone) -> Box<MemberTable> {
    let measure = |member: Member| member.with_bytes(|bytes| (hash_of(bytes), bytes.len()));
    let plan: Vec<_> = members.clone().map(measure).collect();
    let mut table = Box::new(MemberTable::planned(plan.iter().copied()));
    for (member, (hash, _)) in members.zip(plan) {
        member.with_bytes(|bytes| table.insert_new(hash, bytes, &[]));
    }
    table
}

impl Collection for Set {
    #[inline]
    fn len(&self) -> usize {
        match &self.0 {
            SetLayout::Ints(ints) => ints.len(),
            SetLayout::Packed(packed) => packed.len(),
            SetLayout::Table(table) => table.len(),
            SetLayout::Expiring(hash) => hash.len(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            SetLayout::Ints(ints) => ints.heap_bytes(),
            SetLayout::Packed(packed) => packed.heap_bytes(),
            SetLayout::Table(table) => size_of::<MemberTable>() + table.heap_bytes(),
            SetLayout::Expiring(hash) => size_of::<Hash>() + hash.heap_bytes(),
        }
    }

    fn prefetch(&self) {
        match &self.0 {
            SetLayout::Ints(ints) => ints.prefetch(),
            SetLayout::Packed(packed) => packed.prefetch(),
            SetLayout::Table(table) => prefetch_start(&**table),
            SetLayout::Expiring(hash) => prefetch_start(&**hash),
        }
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            SetLayout::Ints(_) => "intset",
            SetLayout::Packed(_) => "listpack",
            SetLayout::Table(_) => "hashtable",
            SetLayout::Expiring(hash) => hash.encoding(),
        }
    }

    fn shed(&mut self, chunks: usize) -> bool {
        match &mut self.0 {
            SetLayout::Table(table) => table.shed(chunks),
            SetLayout::Expiring(hash) => hash.shed(chunks),
            SetLayout::Ints(_) | SetLayout::Packed(_) => true,
        }
    }
}

//! The hash type: fields and values, packed or in a member table, with optional field deadlines.
//!
//! A hash never reads the clock: a field stays until [`Hash::remove_expired`] takes it. Deadlines
//! are Unix times in milliseconds, below 2^48, and are kept apart from the fields, so a hash that
//! has none pays nothing for them.

mod bulk;
mod expiring;
mod live;
mod shapes;
mod small;
#[cfg(test)]
mod tests;

use self::expiring::Expiring;
pub use self::live::LiveFields;
pub use self::shapes::Shapes;
use self::small::{Fields, Small};

use super::member_table::{self, MemberTable, hash_of};
use super::sorted_set::Indexed;
use super::{Collection, Limits};
use crate::primitives::prefetch::prefetch_start;

#[derive(Clone)]
pub struct Hash(Repr);

const _: () = assert!(size_of::<Hash>() <= 24);

/// With only two variants, this enum needs no word for a tag.
#[derive(Clone)]
enum Repr {
    Small(Small),
    Boxed(Box<Boxed>),
}

#[derive(Clone)]
enum Boxed {
    Expiring(Expiring),
    Table(Table),
}

/// A hash's parts, borrowed either mutably or immutably.
enum HashLayout<P, E, T> {
    Packed(P),
    Expiring(E),
    Table(T),
}

impl Hash {
    /// Starts loading the fields of some hashes, whose own allocations are on their way.
    pub fn prefetch_fields(hashes: &[&Self]) {
        for level in 0..4 {
            for hash in hashes {
                if let HashLayout::Table(table) = hash.form() {
                    table.fields.prefetch_level(level);
                }
            }
        }
    }

    fn boxed(boxed: Boxed) -> Self {
        Self(Repr::Boxed(Box::new(boxed)))
    }

    #[inline(always)]
    fn form(&self) -> HashLayout<&Small, &Expiring, &Table> {
        match &self.0 {
            Repr::Small(small) => HashLayout::Packed(small),
            Repr::Boxed(boxed) => match &**boxed {
                Boxed::Expiring(expiring) => HashLayout::Expiring(expiring),
                Boxed::Table(table) => HashLayout::Table(table),
            },
        }
    }

    #[inline(always)]
    fn form_mut(&mut self) -> HashLayout<&mut Small, &mut Expiring, &mut Table> {
        match &mut self.0 {
            Repr::Small(small) => HashLayout::Packed(small),
            Repr::Boxed(boxed) => match &mut **boxed {
                Boxed::Expiring(expiring) => HashLayout::Expiring(expiring),
                Boxed::Table(table) => HashLayout::Table(table),
            },
        }
    }
}

#[derive(Clone, Default)]
struct Table {
    fields: MemberTable,
    /// The fields that have deadlines, scored by [`score_of`].
    deadlines: Option<Box<Indexed>>,
}

impl Table {
    fn set_deadline(&mut self, field: &[u8], deadline: u64) -> bool {
        let hash = hash_of(field);
        if let Some(deadlines) = &self.deadlines {
            deadlines.prefetch_member(hash);
        }
        if self.fields.find(hash, field).is_none() {
            return false;
        }
        let deadlines = self.deadlines.get_or_insert_default();
        deadlines.insert(field, score_of(hash, deadline));
        true
    }
}

/// Many fields get the same deadline, and equal scores are slow to order, since that takes the
/// fields themselves. So a score's low bits come from its field's hash.
const TIE_BITS: u32 = 14;

/// Positive floats sort as their bits do.
fn score_of(field_hash: u32, deadline: u64) -> f64 {
    let tie_breaker = u64::from(field_hash) % (1 << TIE_BITS);
    f64::from_bits(deadline << TIE_BITS | tie_breaker)
}

fn deadline_of(score: f64) -> u64 {
    score.to_bits() >> TIE_BITS
}

impl Default for Hash {
    fn default() -> Self {
        Self(Repr::Small(Small::default()))
    }
}

impl Hash {
    /// Chooses a form for one command's `count` fields.
    #[inline]
    pub fn prepare(&mut self, count: usize, limits: &Limits) {
        if count > limits.hash_max_listpack_entries {
            self.convert_to_table();
        }
    }

    #[inline]
    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match self.view() {
            View::Packed(small) => Some(small.find(field)?.1),
            View::Table(fields) => fields.get(field),
        }
    }

    /// Sets a field's value and clears its deadline. Says whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: &[u8], value: &[u8], limits: &Limits) -> bool {
        let added = self.insert_keeping_deadline(field, value, limits);
        if !added {
            self.persist(field);
        }
        added
    }

    pub fn insert_keeping_deadline(&mut self, field: &[u8], value: &[u8], limits: &Limits) -> bool {
        let small = match self.form_mut() {
            HashLayout::Packed(small) => small,
            HashLayout::Expiring(expiring) => &mut expiring.fields,
            HashLayout::Table(table) => return table.fields.insert(field, value),
        };
        if field.len().max(value.len()) > limits.hash_max_listpack_value
            || !small.strings.has_room_for(field.len() + value.len())
        {
            self.convert_to_table();
            return self.insert_keeping_deadline(field, value, limits);
        }
        let found = small.find(field).map(|(index, _)| index);
        match found {
            Some(index) => small.strings.replace(index, value),
            None => small.strings.push_pair(field, value),
        }
        if small.len() > limits.hash_max_listpack_entries {
            self.convert_to_table();
        }
        found.is_none()
    }

    pub fn remove(&mut self, field: &[u8]) -> bool {
        match self.form_mut() {
            HashLayout::Packed(small) => small.remove(field),
            HashLayout::Expiring(expiring) => expiring.remove(field),
            HashLayout::Table(table) => {
                let removed = table.fields.remove(field);
                self.persist(field);
                removed
            }
        }
    }

    /// The deadline of a field that exists and has one.
    pub fn deadline(&self, field: &[u8]) -> Option<u64> {
        match self.form() {
            HashLayout::Packed(_) => None,
            HashLayout::Expiring(expiring) => expiring.deadline(field),
            HashLayout::Table(table) => table.deadlines.as_ref()?.score(field).map(deadline_of),
        }
    }

    /// Gives a field a deadline, and says whether the field exists.
    pub fn set_deadline(&mut self, field: &[u8], deadline: u64) -> bool {
        self.allow_deadlines();
        match self.form_mut() {
            HashLayout::Packed(_) => unreachable!("the hash was just converted"),
            HashLayout::Expiring(expiring) => expiring.set_deadline(field, deadline),
            HashLayout::Table(table) => table.set_deadline(field, deadline),
        }
    }

    /// Converts the hash to a form that can hold deadlines.
    pub fn allow_deadlines(&mut self) {
        if let HashLayout::Packed(small) = self.form() {
            *self = Self::boxed(Boxed::Expiring(Expiring::new(small.to_pairs(), Vec::new())));
        }
    }

    /// Clears a field's deadline, and says whether it had one.
    #[inline]
    pub fn persist(&mut self, field: &[u8]) -> bool {
        match self.form_mut() {
            HashLayout::Packed(_) => false,
            HashLayout::Expiring(expiring) => expiring.persist(field),
            HashLayout::Table(table) => {
                let deadlines = table.deadlines.as_mut();
                let cleared = deadlines.is_some_and(|deadlines| deadlines.remove(field));
                table.deadlines.take_if(|deadlines| deadlines.len() == 0);
                cleared
            }
        }
    }

    /// The earliest deadline of any field, in constant time.
    #[inline]
    pub fn next_deadline(&self) -> Option<u64> {
        match self.form() {
            HashLayout::Packed(_) => None,
            HashLayout::Expiring(expiring) => expiring.deadlines().first().copied(),
            HashLayout::Table(table) => table.deadlines.as_ref()?.lowest_score().map(deadline_of),
        }
    }

    /// The fields that [`Self::remove_expired`] would take, the earliest first.
    pub fn expired_fields(&self, now: u64) -> impl Iterator<Item = &[u8]> {
        let (packed, table) = match self.form() {
            HashLayout::Packed(_) => (None, None),
            HashLayout::Expiring(expiring) => (Some(expiring.deadlines()), None),
            HashLayout::Table(table) => (None, table.deadlines.as_deref()),
        };
        let packed = self.iter().zip(packed.unwrap_or_default());
        let packed = packed.map(|((field, _), &deadline)| (field, deadline));
        let table = table.into_iter().flat_map(|all| all.range(0..all.len()));
        packed
            .chain(table.map(|(field, score)| (field, deadline_of(score))))
            .map_while(move |(field, deadline)| (deadline <= now).then_some(field))
    }

    /// Removes up to `at_most` fields whose deadline is `now` or earlier, and returns how many.
    pub fn remove_expired(&mut self, now: u64, at_most: usize) -> usize {
        match self.form_mut() {
            HashLayout::Packed(_) => 0,
            HashLayout::Expiring(expiring) => expiring.remove_expired(now, at_most),
            HashLayout::Table(table) => {
                let Some(deadlines) = &mut table.deadlines else {
                    return 0;
                };
                let due = deadlines.count_scores(|score| deadline_of(score) <= now);
                let due = due.min(at_most);
                for (field, _) in deadlines.range(0..due) {
                    table.fields.remove(field);
                }
                deadlines.remove_range(0..due);
                table.deadlines.take_if(|deadlines| deadlines.len() == 0);
                due
            }
        }
    }

    pub fn iter(&self) -> Iter<'_> {
        match self.view() {
            View::Packed(small) => Iter::Packed(small.iter()),
            View::Table(fields) => Iter::Table(fields.iter()),
        }
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], &[u8])> {
        match self.view() {
            View::Packed(small) if small.len() == 0 => None,
            View::Packed(small) => small.iter().nth(rng.usize(..small.len())),
            View::Table(fields) => Some(fields.entry(fields.random(rng)?)),
        }
    }

    /// One step of HSCAN. A small hash is visited whole.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) -> u64 {
        if let View::Table(fields) = self.view() {
            return fields.scan(cursor, count, visit);
        }
        self.iter().for_each(|(field, value)| visit(field, value));
        0
    }

    #[inline]
    fn view(&self) -> View<'_> {
        match self.form() {
            HashLayout::Packed(small) => View::Packed(small),
            HashLayout::Expiring(expiring) => View::Packed(&expiring.fields),
            HashLayout::Table(table) => View::Table(&table.fields),
        }
    }

    #[cold]
    fn convert_to_table(&mut self) {
        let deadlines = match self.form() {
            HashLayout::Packed(_) => &[],
            HashLayout::Expiring(expiring) => expiring.deadlines(),
            HashLayout::Table(_) => return,
        };
        let mut table = Table::default();
        for (field, value) in self.iter() {
            table.fields.insert(field, value);
        }
        for ((field, _), &deadline) in self.iter().zip(deadlines) {
            table.set_deadline(field, deadline);
        }
        *self = Self::boxed(Boxed::Table(table));
    }
}

impl Collection for Hash {
    #[inline]
    fn len(&self) -> usize {
        match self.view() {
            View::Packed(small) => small.len(),
            View::Table(fields) => fields.len(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match self.form() {
            HashLayout::Packed(small) => small.strings.heap_bytes(),
            HashLayout::Expiring(expiring) => size_of::<Boxed>() + expiring.heap_bytes(),
            HashLayout::Table(table) => {
                let deadlines = table.deadlines.as_deref().map_or(0, Indexed::heap_bytes);
                size_of::<Boxed>() + table.fields.heap_bytes() + deadlines
            }
        }
    }

    fn prefetch(&self) {
        match self.form() {
            HashLayout::Packed(small) => small.strings.prefetch(),
            HashLayout::Expiring(expiring) => prefetch_start(expiring),
            HashLayout::Table(table) => prefetch_start(table),
        }
    }

    fn encoding(&self) -> &'static str {
        match self.form() {
            HashLayout::Packed(_) => "listpack",
            HashLayout::Expiring(_) => "listpackex",
            HashLayout::Table(_) => "hashtable",
        }
    }

    fn shed(&mut self, chunks: usize) -> bool {
        let HashLayout::Table(table) = self.form_mut() else {
            return true;
        };
        let deadlines = table.deadlines.as_mut();
        table.fields.shed(chunks) && deadlines.is_none_or(|deadlines| deadlines.shed(chunks))
    }
}

/// The fields and values, without their deadlines.
enum View<'a> {
    Packed(&'a Small),
    Table(&'a MemberTable),
}

#[derive(Clone)]
pub enum Iter<'a> {
    Packed(Fields<'a>),
    Table(member_table::Iter<'a>),
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Packed(pairs) => pairs.next(),
            Self::Table(entries) => entries.next(),
        }
    }
}

//! The large form of a sorted set: a table from member to score, and a tree that keeps the order.
//!
//! A member's bytes are stored once, in the table, and the tree names it by a handle.

use std::ops::Range;

use super::handle::{has_handle, locate, locate_all, score_bytes, score_in, serial_in, with_value};
use super::item::Entry;
use super::place::{AfterEntry, AfterMembers, AfterScores};
use super::tree::Tree;
use crate::store::types::member_table::{MemberBatch, MemberTable, Position, hash_of};

#[derive(Clone, Default)]
pub struct Indexed {
    table: MemberTable,
    tree: Tree,
}

impl Indexed {
    /// Builds a set from distinct members in their order, with no searching or splitting.
    pub fn from_sorted(sorted: &[(impl AsRef<[u8]>, f64)]) -> Self {
        Self::try_from_sorted(sorted).expect("the members are distinct")
    }

    /// As [`Self::from_sorted`], but gives nothing if a member comes twice.
    pub fn try_from_sorted(sorted: &[(impl AsRef<[u8]>, f64)]) -> Option<Self> {
        let mut entries = Vec::with_capacity(sorted.len());
        let table = MemberTable::build(
            sorted,
            |(member, score)| (member.as_ref(), score_bytes(*score)),
            |table, hash, (member, score)| {
                entries.push(add_to_table(table, hash, member.as_ref(), *score));
            },
        )?;
        let tree = Tree::from_sorted(&entries, &table);
        Some(Self { table, tree })
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.table.heap_bytes() + self.tree.heap_bytes()
    }

    pub fn shed(&mut self, chunks: usize) -> bool {
        self.table.shed(chunks) && self.tree.shed(chunks)
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.table.get(member).map(score_in)
    }

    /// Starts loading what a lookup of a member with this hash reads first.
    pub fn prefetch_member(&self, hash: u32) {
        self.table.prefetch_member(hash);
    }

    pub fn unordered(&self) -> impl Iterator<Item = (&[u8], f64)> {
        self.table
            .iter()
            .map(|(member, value)| (member, score_in(value)))
    }

    pub fn lowest_score(&self) -> Option<f64> {
        self.tree.lowest_score()
    }

    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let (_, entry) = self.find(hash_of(member), member)?;
        Some((self.rank_of(entry, member), entry.score))
    }

    pub fn insert(&mut self, member: &[u8], score: f64) {
        self.update(member, |_| Some(score));
    }

    /// Calls `decide` with the member's score, if it has one, and stores the score returned, if any.
    pub fn update(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let hash = hash_of(member);
        let found = self.find(hash, member);
        let Some(score) = decide(found.map(|(_, old)| old.score)) else {
            return;
        };
        let entry = match found {
            Some((position, old)) => {
                let rank = self.rank_of(old, member);
                self.tree.remove(rank..rank + 1);
                let entry = Entry { score, ..old };
                let old_len = self.table.entry(position).1.len();
                with_value(entry, old_len, |value| {
                    self.table.replace(position, hash, member, value)
                });
                entry
            }
            None => add_to_table(&mut self.table, hash, member, score),
        };
        let table = &self.table;
        self.tree.insert(
            entry,
            table,
            &AfterEntry {
                table,
                score,
                member,
            },
        );
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let Some((position, entry)) = self.find(hash_of(member), member) else {
            return false;
        };
        let rank = self.rank_of(entry, member);
        self.tree.remove(rank..rank + 1);
        self.table.remove_at(position);
        true
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let mut left = ranks.clone();
        while !left.is_empty() {
            let entries = take_front(&self.tree, &mut left);
            if entries.len() > 1 {
                // Each removal may move the others, so this only brings them into the cache.
                locate_all(&self.table, entries);
            }
            for &entry in entries {
                self.table.remove_at(locate(&self.table, entry));
            }
        }
        self.tree.remove(ranks);
    }

    /// How many members have a score that `precedes` holds for.
    pub fn count_scores(&self, precedes: impl Fn(f64) -> bool) -> usize {
        self.tree.count_before(&AfterScores(precedes))
    }

    /// How many members `precedes` holds for.
    pub fn count_members(&self, precedes: impl Fn(&[u8]) -> bool) -> usize {
        let table = &self.table;
        self.tree.count_before(&AfterMembers { table, precedes })
    }

    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        Iter {
            set: self,
            front: Located::default(),
            between: ranks,
            back: Located::default(),
        }
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], f64)> {
        let (member, value) = self.table.entry(self.table.random(rng)?);
        Some((member, score_in(value)))
    }

    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        self.table.scan(cursor, count, |member, value| {
            visit(member, score_in(value))
        })
    }

    fn find(&self, hash: u32, member: &[u8]) -> Option<(Position, Entry)> {
        let (position, value) = self.table.find(hash, member)?;
        let entry = Entry {
            score: score_in(value),
            hash,
            serial: serial_in(value),
        };
        Some((position, entry))
    }

    fn rank_of(&self, entry: Entry, member: &[u8]) -> usize {
        let table = &self.table;
        let score = entry.score;
        self.tree.rank(
            entry,
            &AfterEntry {
                table,
                score,
                member,
            },
        )
    }
}

fn add_to_table(table: &mut MemberTable, hash: u32, member: &[u8], score: f64) -> Entry {
    let serial = unused_serial(table, hash);
    let entry = Entry {
        score,
        hash,
        serial,
    };
    with_value(entry, 0, |value| table.insert_new(hash, member, value));
    entry
}

fn unused_serial(table: &MemberTable, hash: u32) -> u8 {
    let is_used = |serial| {
        let mut candidates = table.candidates(hash);
        candidates.any(|position| {
            let (member, value) = table.entry(position);
            has_handle(member, value, hash, serial)
        })
    };
    (0..=u8::MAX)
        .find(|&serial| !is_used(serial))
        .expect("a chunk has fewer members than there are serials")
}

/// Takes a batch of entries off the front of a range that is not empty.
fn take_front<'a>(tree: &'a Tree, ranks: &mut Range<usize>) -> &'a [Entry] {
    let (leaf, first) = tree.leaf_at(ranks.start);
    let count = ranks
        .len()
        .min(MemberBatch::CAPACITY)
        .min(leaf.len() - first);
    ranks.start += count;
    &leaf[first..first + count]
}

fn take_back<'a>(tree: &'a Tree, ranks: &mut Range<usize>) -> &'a [Entry] {
    let (leaf, last) = tree.leaf_at(ranks.end - 1);
    let count = ranks.len().min(MemberBatch::CAPACITY).min(last + 1);
    ranks.end -= count;
    &leaf[last + 1 - count..=last]
}

/// Neighbouring entries whose members have been found.
#[derive(Default)]
struct Located<'a> {
    entries: &'a [Entry],
    batch: MemberBatch,
    unread: Range<usize>,
}

impl<'a> Located<'a> {
    #[inline(never)]
    fn new(table: &MemberTable, entries: &'a [Entry]) -> Self {
        Self {
            entries,
            batch: locate_all(table, entries),
            unread: 0..entries.len(),
        }
    }

    #[inline(always)]
    fn read(&self, table: &'a MemberTable, index: usize) -> (&'a [u8], f64) {
        let entry = self.entries[index];
        (self.batch.member(table, index, entry.hash), entry.score)
    }
}

/// The members and scores of a range of ranks.
pub struct Iter<'a> {
    set: &'a Indexed,
    front: Located<'a>,
    between: Range<usize>,
    back: Located<'a>,
}

impl Iter<'_> {
    pub fn remaining(&self) -> usize {
        self.front.unread.len() + self.between.len() + self.back.unread.len()
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Indexed { table, tree } = self.set;
        if self.front.unread.is_empty() {
            self.front = match self.between.is_empty() {
                true if self.back.unread.is_empty() => return None,
                true => std::mem::take(&mut self.back),
                false => Located::new(table, take_front(tree, &mut self.between)),
            };
        }
        let index = self.front.unread.next()?;
        Some(self.front.read(table, index))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        let Indexed { table, tree } = self.set;
        if self.back.unread.is_empty() {
            self.back = match self.between.is_empty() {
                true if self.front.unread.is_empty() => return None,
                true => std::mem::take(&mut self.front),
                false => Located::new(table, take_back(tree, &mut self.between)),
            };
        }
        let index = self.back.unread.next_back()?;
        Some(self.back.read(table, index))
    }
}

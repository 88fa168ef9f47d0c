//! The large form of a sorted set: a table from member to score, and a tree that keeps the order.
//!
//! A member's bytes are stored once, in the table. The tree names a member by its hash and, for the
//! rare members that share one, by a serial number that the table stores after the score.

use std::ops::Range;

use super::item::{Entry, Item, Members};
use super::small::decode;
use super::tree::Tree;
use crate::types::member_table::{MemberTable, Position, hash_of};

const SCORE_BYTES: usize = size_of::<f64>();
/// How many members of a range are fetched from the table together.
const BATCH: usize = 24;

#[derive(Clone, Default)]
pub struct Indexed {
    table: MemberTable,
    tree: Tree,
}

impl Indexed {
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
        self.table.get(member).map(decode)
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

    /// Gives a member the score that `decide` makes of its present one, if it makes one.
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
                with_value(entry, |value| self.table.overwrite(position, value));
                entry
            }
            None => self.add_to_table(hash, member, score),
        };
        self.tree
            .insert(entry, &self.table, up_to(&self.table, score, member));
    }

    /// Adds a new member that sorts after all the others.
    pub fn push(&mut self, member: &[u8], score: f64) {
        let entry = self.add_to_table(hash_of(member), member, score);
        self.tree.insert(entry, &self.table, |_| true);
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
            for &entry in front_batch(&self.tree, &self.table, &mut left) {
                self.table.remove_at(locate(&self.table, entry));
            }
        }
        self.tree.remove(ranks);
    }

    /// How many members have a score that `precedes` holds for.
    pub fn count_scores(&self, precedes: impl Fn(f64) -> bool) -> usize {
        self.tree.partition_point(|item| precedes(item.score()))
    }

    /// How many members `precedes` holds for.
    pub fn count_members(&self, precedes: impl Fn(&[u8]) -> bool) -> usize {
        self.tree
            .partition_point(|item| precedes(item.member(&self.table)))
    }

    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        Iter {
            set: self,
            front: &[],
            between: ranks,
            back: &[],
        }
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], f64)> {
        let (member, value) = self.table.entry(self.table.random(rng)?);
        Some((member, decode(value)))
    }

    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        self.table
            .scan(cursor, count, |member, value| visit(member, decode(value)))
    }

    fn find(&self, hash: u32, member: &[u8]) -> Option<(Position, Entry)> {
        let position = self.table.find(hash, member)?;
        let value = self.table.entry(position).1;
        let entry = Entry {
            score: decode(value),
            hash,
            serial: serial_in(value),
        };
        Some((position, entry))
    }

    fn rank_of(&self, entry: Entry, member: &[u8]) -> usize {
        self.tree
            .rank(entry, up_to(&self.table, entry.score, member))
    }

    fn add_to_table(&mut self, hash: u32, member: &[u8], score: f64) -> Entry {
        let serial = self.unused_serial(hash);
        let entry = Entry {
            score,
            hash,
            serial,
        };
        with_value(entry, |value| self.table.insert_new(hash, member, value));
        entry
    }

    fn unused_serial(&self, hash: u32) -> u8 {
        let is_used = |serial| {
            let mut candidates = self.table.candidates(hash);
            candidates.any(|position| has_handle(&self.table, position, hash, serial))
        };
        (0..=u8::MAX)
            .find(|&serial| !is_used(serial))
            .expect("a chunk has fewer members than there are serials")
    }
}

/// Makes the table's value for an entry: its score, then its serial unless that is zero.
fn with_value(entry: Entry, store: impl FnOnce(&[u8])) {
    let mut value = [entry.serial; SCORE_BYTES + 1];
    value[..SCORE_BYTES].copy_from_slice(&entry.score.to_le_bytes());
    store(&value[..SCORE_BYTES + usize::from(entry.serial > 0)]);
}

fn serial_in(value: &[u8]) -> u8 {
    value.get(SCORE_BYTES).copied().unwrap_or(0)
}

#[inline]
fn has_handle(table: &MemberTable, position: Position, hash: u32, serial: u8) -> bool {
    let (member, value) = table.entry(position);
    serial_in(value) == serial && hash_of(member) == hash
}

#[inline]
fn locate(table: &MemberTable, entry: Entry) -> Position {
    let mut candidates = table.candidates(entry.hash);
    let is_single = candidates.is_single();
    candidates
        .find(|&position| is_single || has_handle(table, position, entry.hash, entry.serial))
        .expect("every entry names a member")
}

impl Members for MemberTable {
    #[inline]
    fn member(&self, entry: Entry) -> &[u8] {
        self.entry(locate(self, entry)).0
    }
}

/// Whether an item sorts no later than this score and member. Only a tie looks into the table.
fn up_to(table: &MemberTable, score: f64, member: &[u8]) -> impl Fn(Item) -> bool {
    move |item| {
        if item.score() == score {
            return item.member(table) <= member;
        }
        item.score() < score
    }
}

/// Takes some entries off the front of a range that is not empty, with their members in the cache.
fn front_batch<'a>(tree: &'a Tree, table: &MemberTable, ranks: &mut Range<usize>) -> &'a [Entry] {
    let (leaf, first) = tree.leaf_at(ranks.start);
    let count = ranks.len().min(BATCH).min(leaf.len() - first);
    ranks.start += count;
    prefetched(table, &leaf[first..first + count])
}

fn back_batch<'a>(tree: &'a Tree, table: &MemberTable, ranks: &mut Range<usize>) -> &'a [Entry] {
    let (leaf, last) = tree.leaf_at(ranks.end - 1);
    let count = ranks.len().min(BATCH).min(last + 1);
    ranks.end -= count;
    prefetched(table, &leaf[last + 1 - count..=last])
}

fn prefetched<'a>(table: &MemberTable, entries: &'a [Entry]) -> &'a [Entry] {
    if entries.len() > 1 {
        table.prefetch(entries.iter().map(|entry| entry.hash));
    }
    entries
}

/// The members and scores of a range of ranks.
pub struct Iter<'a> {
    set: &'a Indexed,
    front: &'a [Entry],
    between: Range<usize>,
    back: &'a [Entry],
}

impl Iter<'_> {
    pub fn remaining(&self) -> usize {
        self.front.len() + self.between.len() + self.back.len()
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Indexed { table, tree } = self.set;
        if self.front.is_empty() && !self.between.is_empty() {
            self.front = front_batch(tree, table, &mut self.between);
        }
        let entry = self.front.split_off_first();
        let entry = *entry.or_else(|| self.back.split_off_first())?;
        Some((table.member(entry), entry.score))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let Indexed { table, tree } = self.set;
        if self.back.is_empty() && !self.between.is_empty() {
            self.back = back_batch(tree, table, &mut self.between);
        }
        let entry = self.back.split_off_last();
        let entry = *entry.or_else(|| self.front.split_off_last())?;
        Some((table.member(entry), entry.score))
    }
}

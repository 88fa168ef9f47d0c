//! The elements that SORT works on. They are copied out of their collection into one buffer, because
//! looking up the keys that they name may change the keyspace.

use std::cmp::Ordering;
use std::ops::Range;

use super::query::{Query, SortPattern};
use crate::catalog::Args;
use crate::primitives::number::parse_double;
use crate::resp::Error;
use crate::store::keyspace::{Db, Value};
use crate::store::types::Collection;

#[derive(Clone, Default)]
pub struct Elements {
    texts: Texts,
    items: Vec<Item>,
}

#[derive(Clone, Default)]
struct Texts {
    bytes: Vec<u8>,
    /// Where each element begins in the buffer, and where the last ends.
    edges: Vec<usize>,
}

impl Texts {
    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.edges[index]..self.edges[index + 1]]
    }
}

#[derive(Clone, Copy)]
struct Item {
    /// A sort key that decides nearly every comparison, so that few need to look at a text.
    rank: u64,
    index: usize,
}

impl Elements {
    /// Copies a whole collection if it is to be sorted. Otherwise it copies just what LIMIT keeps, in its final
    /// order.
    pub fn copy(value: Value, query: &Query) -> Result<Self, Error> {
        let wanted = |len| {
            if query.unsorted {
                query.window(len)
            } else {
                0..len
            }
        };
        let backwards = query.unsorted && query.descending && !matches!(value, Value::Set(_));
        let positions = |len| match wanted(len) {
            Range { start, end } if backwards => len - end..len - start,
            range => range,
        };
        let mut elements = Self::default();
        match value {
            Value::List(list) => {
                let range = elements.reserve(positions(list.len()));
                list.range(range).for_each(|element| elements.push(element));
            }
            Value::SortedSet(set) => {
                let range = elements.reserve(positions(set.len()));
                set.range(range)
                    .for_each(|(member, _)| elements.push(member));
            }
            Value::Set(set) => {
                let range = elements.reserve(positions(set.len()));
                let members = set.iter().take(range.end).skip(range.start);
                members.for_each(|member| member.with_bytes(|bytes| elements.push(bytes)));
            }
            _ => return Err(Error::WRONG_TYPE),
        }
        if backwards {
            elements.items.reverse();
        }
        Ok(elements)
    }

    fn reserve(&mut self, positions: Range<usize>) -> Range<usize> {
        self.items.reserve(positions.len());
        self.texts.bytes.reserve(positions.len() * 16);
        self.texts.edges.reserve(positions.len() + 1);
        self.texts.edges.push(0);
        positions
    }

    #[inline]
    fn push(&mut self, element: &[u8]) {
        self.items.push(Item {
            rank: 0,
            index: self.items.len(),
        });
        self.texts.bytes.extend_from_slice(element);
        self.texts.edges.push(self.texts.bytes.len());
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.items.iter().map(|item| self.texts.get(item.index))
    }

    /// Sorts, and keeps what LIMIT asks for.
    pub fn sort(&mut self, db: &mut Db, args: &Args, query: &Query) -> Result<(), Error> {
        if let (true, Some(pattern)) = (query.alphabetic, query.by) {
            self.sort_by_other_texts(db, args, query, pattern);
            return Ok(());
        }
        // Names often share a prefix, which would make all their ranks tie.
        let shared = if query.alphabetic {
            shared_prefix_len(self.iter())
        } else {
            0
        };
        let Self { texts, items } = self;
        let mut name = Vec::new();
        for item in items.iter_mut() {
            let element = texts.get(item.index);
            item.rank = match query.by {
                Some(by) => {
                    let weight = by.get(db, by.key(args, element, &mut name));
                    numeric_rank(weight.unwrap_or(b"0"))?
                }
                None if query.alphabetic => alphabetic_rank(&element[shared..]),
                None => numeric_rank(element)?,
            };
        }
        arrange(items, query, |a, b| texts.get(a).cmp(texts.get(b)));
        Ok(())
    }

    /// The texts are borrowed in a second pass, since many elements may name one large string.
    fn sort_by_other_texts(&mut self, db: &mut Db, args: &Args, query: &Query, by: SortPattern) {
        let mut name = Vec::new();
        for element in self.iter() {
            by.get(db, by.key(args, element, &mut name));
        }
        let weights: Vec<_> = self
            .iter()
            .map(|element| by.peek(db, by.key(args, element, &mut name)))
            .collect();
        for item in &mut self.items {
            item.rank = alphabetic_rank(weights[item.index].unwrap_or_default());
        }
        // Equal weights keep their elements' order, in either direction.
        let by_position = |a: usize, b: usize| {
            if query.descending {
                b.cmp(&a)
            } else {
                a.cmp(&b)
            }
        };
        arrange(&mut self.items, query, |a, b| {
            weights[a].cmp(&weights[b]).then(by_position(a, b))
        });
    }
}

/// Orders only the items within the query's window, and drops the others.
fn arrange(items: &mut Vec<Item>, query: &Query, break_tie: impl Fn(usize, usize) -> Ordering) {
    let len = items.len();
    let window = match query.window(len) {
        Range { start, end } if query.descending => len - end..len - start,
        window => window,
    };
    let compare = |a: &Item, b: &Item| {
        a.rank
            .cmp(&b.rank)
            .then_with(|| break_tie(a.index, b.index))
    };
    if window.end < len {
        items.select_nth_unstable_by(window.end, compare);
        items.truncate(window.end);
    }
    if window.start > 0 {
        items.select_nth_unstable_by(window.start - 1, compare);
        items.drain(..window.start);
    }
    // Sorting by rank alone needs no branches; the runs of equal ranks are put right afterwards.
    items.sort_unstable_by_key(|item| item.rank);
    for tied in items.chunk_by_mut(|a, b| a.rank == b.rank) {
        tied.sort_unstable_by(|a, b| break_tie(a.index, b.index));
    }
    if query.descending {
        items.reverse();
    }
}

/// An integer in the order of the number that a text spells.
#[inline]
fn numeric_rank(text: &[u8]) -> Result<u64, Error> {
    let number = parse_double(text).ok_or(Error::new(
        "ERR One or more scores can't be converted into double",
    ))?;
    // Adding 0 turns -0 into 0, which it ties with.
    let bits = (number + 0.0).to_bits();
    Ok(if number < 0.0 { !bits } else { bits | 1 << 63 })
}

fn shared_prefix_len<'a>(mut texts: impl Iterator<Item = &'a [u8]>) -> usize {
    let first = texts.next().unwrap_or_default();
    texts.fold(first.len(), |len, text| {
        first[..len]
            .iter()
            .zip(text)
            .take_while(|(a, b)| a == b)
            .count()
    })
}

/// An integer in the order of a text's first eight bytes.
#[inline]
fn alphabetic_rank(text: &[u8]) -> u64 {
    let mut prefix = [0; 8];
    prefix
        .iter_mut()
        .zip(text)
        .for_each(|(to, &from)| *to = from);
    u64::from_be_bytes(prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_never_contradict_the_order_of_numbers_or_texts() {
        let numbers = [
            "-inf", "-1e300", "-2", "-0.5", "0", "1e-300", "1", "1.5", "10", "inf",
        ];
        let ranks = numbers.map(|text| numeric_rank(text.as_bytes()).unwrap());
        assert!(ranks.is_sorted_by(|a, b| a < b));
        assert_eq!(numeric_rank(b"-0"), numeric_rank(b"0"));

        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = || -> Vec<u8> { (0..rng.usize(..12)).map(|_| rng.u8(..3) * 127).collect() };
        let mut texts: Vec<_> = (0..2000).map(|_| text()).collect();
        texts.sort();
        assert!(texts.is_sorted_by_key(|text| alphabetic_rank(text)));
    }
}

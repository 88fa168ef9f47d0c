//! INFO's histograms of the sizes of values. They are counted when asked for, which takes a pass over
//! all keys but costs writes nothing, so the section is given only to a client that names it.

use std::collections::BTreeMap;

use super::Report;
use crate::commands::Context;
use crate::store::keyspace::{Database, Db, DbIndex, Value};
use crate::store::types::Collection;

const KINDS: [&str; 5] = [
    "strings_sizes",
    "lists_items",
    "sets_items",
    "zsets_items",
    "hashes_items",
];

/// Counts of keys, indexed by the number of bits in their size.
type Histogram = [u64; 1 + usize::BITS as usize];

pub fn section(report: &mut Report, _: &Context, db: &Db) {
    for index in DbIndex::all() {
        let mut histograms: [Histogram; KINDS.len()] = [[0; _]; _];
        let mut added_histograms: BTreeMap<&str, Histogram> = BTreeMap::new();
        for entry in db.parts(index).flat_map(Database::iter) {
            if let Some((kind, size)) = kind_and_size(entry.value()) {
                histograms[kind][bits_in(size)] += 1;
            } else if let Value::Added(added) = entry.value()
                && let Some((kind, size)) = added.key_size()
            {
                added_histograms.entry(kind).or_insert([0; _])[bits_in(size)] += 1;
            }
        }
        for (kind, histogram) in KINDS.into_iter().zip(histograms).chain(added_histograms) {
            let used = (0..).zip(histogram).filter(|(_, keys)| *keys > 0);
            let bins: Vec<_> = used
                .map(|(bits, keys)| format!("{}={keys}", least_size(bits)))
                .collect();
            if !bins.is_empty() {
                report.field(
                    format_args!("db{}_distrib_{kind}", index.index()),
                    bins.join(","),
                );
            }
        }
    }
}

fn kind_and_size(value: Value) -> Option<(usize, usize)> {
    match value {
        Value::String(string) => Some((0, string.len())),
        Value::List(list) => Some((1, list.len())),
        Value::Set(set) => Some((2, set.len())),
        Value::SortedSet(set) => Some((3, set.len())),
        Value::Hash(hash) => Some((4, hash.len())),
        Value::Stream(_) | Value::Added(_) => None,
    }
}

fn bits_in(size: usize) -> usize {
    (usize::BITS - size.leading_zeros()) as usize
}

fn least_size(bits: usize) -> String {
    bits.checked_sub(1).map_or("0".to_owned(), |power| {
        let unit = ["", "K", "M", "G", "T", "P", "E"][power / 10];
        format!("{}{unit}", 1 << (power % 10))
    })
}

//! INFO's histograms of the sizes of values. They are counted when asked for, which takes a pass over
//! all keys but costs writes nothing, so the section is given only to a client that names it.

use std::collections::BTreeMap;

use super::Report;
use crate::resp::{Outcome, Reply};
use crate::store::keyspace::{Database, Db, DbIndex, Entry, Value};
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

/// The histograms by database and kind. Redis's own kinds sort first, in its order.
#[derive(Default)]
struct KeySizes(BTreeMap<(usize, usize, &'static str), Histogram>);

impl KeySizes {
    fn count(&mut self, db: DbIndex, entry: Entry) {
        let found = entry.with_value(|value| match value {
            Value::Added(added) => added
                .key_size()
                .map(|(name, size)| (KINDS.len(), name, size)),
            _ => kind_and_size(value).map(|(kind, size)| (kind, KINDS[kind], size)),
        });
        if let Some((kind, name, size)) = found {
            self.0.entry((db.index(), kind, name)).or_insert([0; _])[bits_in(size)] += 1;
        }
    }
}

/// Replies with the report and this section.
pub fn reply_after(report: Report, db: &mut Db, reply: Reply) -> Outcome {
    if let Some(walk) = db.begin_walk(None, KeySizes::count) {
        return db.reply_in_slices(reply.encoder(), |mut out| async move {
            let shards = walk.results(&out).await;
            _ = out
                .encoder()
                .item()
                .text(with_section(report, &shards).as_bytes());
            out.finish();
        });
    }
    let mut sizes = KeySizes::default();
    for index in db.filled() {
        let entries = db.parts(index).flat_map(Database::iter);
        entries.for_each(|entry| sizes.count(index, entry));
    }
    reply.text(with_section(report, &[sizes]).as_bytes())
}

fn with_section(mut report: Report, shards: &[KeySizes]) -> String {
    report.heading("Keysizes");
    let mut all = KeySizes::default();
    for (key, histogram) in shards.iter().flat_map(|shard| &shard.0) {
        let sums = all.0.entry(*key).or_insert([0; _]);
        sums.iter_mut()
            .zip(histogram)
            .for_each(|(sum, keys)| *sum += keys);
    }
    for ((db, _, name), histogram) in all.0 {
        let used = (0..).zip(histogram).filter(|(_, keys)| *keys > 0);
        let bins: Vec<_> = used
            .map(|(bits, keys)| format!("{}={keys}", least_size(bits)))
            .collect();
        report.field(format_args!("db{db}_distrib_{name}"), bins.join(","));
    }
    report.0
}

fn kind_and_size(value: Value) -> Option<(usize, usize)> {
    match value {
        Value::String(string) => Some((0, string.len())),
        Value::List(list) => Some((1, list.len())),
        Value::Set(set) => Some((2, set.len())),
        Value::SortedSet(set) => Some((3, set.len())),
        Value::Hash(hash) => Some((4, hash.len())),
        Value::Stream(_) | Value::Array(_) | Value::Added(_) => None,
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

//! How SORT with STORE is logged: as it was sent, followed by an LSET for each position that another
//! server might fill differently. If there are many such positions, the whole list is logged instead.

use ahash::AHashMap;

use super::elements::Elements;
use super::query::{Query, SortOutput};
use crate::catalog::Args;
use crate::commands::records::is_read_alike;
use crate::store::keyspace::{Any, Db, Edit, Value};

/// An LSET takes about as many bytes in the log as this many short elements of an RPUSH.
const ELEMENTS_PER_CORRECTION: usize = 4;

/// The positions in the stored list that are not certain, or `None` if the list should be logged whole.
/// `all` has the elements before sorting, and `kept` has those that are stored, in their order.
pub(super) fn doubtful_positions(
    db: &Db,
    args: &Args,
    query: &Query,
    all: &Elements,
    kept: &Elements,
) -> Option<Vec<usize>> {
    let mut name = Vec::new();
    let width = query.outputs.len();
    let len = kept.iter().len() * width;
    // Redis ends a pattern at a NUL, and in a cluster it refuses a GET pattern that has no `*`.
    let is_refused =
        |output: &SortOutput| matches!(output, SortOutput::Nothing) && db.settings().is_clustered;
    let options = (2..args.len()).filter(|&at| Some(at) != query.destination);
    if len == 0
        || query.outputs.iter().any(is_refused)
        || options.map(|at| args.get(at)).any(|word| word.contains(&0))
    {
        return None;
    }
    let mut doubtful = vec![false; len];
    if !query.unsorted {
        let is_tied = tied_elements(db, args, query, all, kept)?;
        for (outputs, is_tied) in doubtful.chunks_mut(width).zip(is_tied) {
            outputs.fill(is_tied);
        }
    }
    // When Redis replays a log, it takes a field whose deadline has since passed for missing.
    for (column, output) in query.outputs.iter().enumerate() {
        if let SortOutput::Lookup(pattern) = output
            && pattern.has_field()
        {
            for (row, element) in kept.iter().enumerate() {
                let key = pattern.key(args, element, &mut name);
                doubtful[row * width + column] |= pattern.names_expiring_field(db, key);
            }
        }
    }
    let positions: Vec<_> = (0..len).filter(|&at| doubtful[at]).collect();
    (positions.len() * ELEMENTS_PER_CORRECTION <= len).then_some(positions)
}

/// For each kept element, whether another could take its place. That happens only among equal weights
/// under BY with ALPHA, so the list is empty otherwise. It is `None` if even the weights are not certain.
fn tied_elements(
    db: &Db,
    args: &Args,
    query: &Query,
    all: &Elements,
    kept: &Elements,
) -> Option<Vec<bool>> {
    let Some(by) = query.by else {
        return (query.alphabetic || all.iter().all(is_read_alike)).then(Vec::new);
    };
    let mut name = Vec::new();
    let mut counts = AHashMap::<_, usize>::new();
    for element in all.iter() {
        let key = by.key(args, element, &mut name);
        let weight = by.peek(db, key);
        if by.has_field() && by.names_expiring_field(db, key) {
            return None;
        }
        if query.alphabetic {
            *counts.entry(weight).or_default() += 1;
        } else if !weight.is_none_or(is_read_alike) {
            return None;
        }
    }
    let is_tied = |element| counts[&by.peek(db, by.key(args, element, &mut name))] > 1;
    Some(
        kept.iter()
            .filter(|_| query.alphabetic)
            .map(is_tied)
            .collect(),
    )
}

/// Logs an LSET for each doubtful position. The destination must just have been given the list.
pub(super) fn log_corrections(edit: &mut Edit<Any>, args: Args, positions: &[usize]) {
    edit.log(|record| _ = record.words(args.real_words()));
    if let Some((Value::List(list), mut log)) = edit.value_and_log() {
        for &at in positions {
            log.record("LSET", |record| {
                _ = record.int(at).words(list.range(at..at + 1))
            });
        }
    }
}

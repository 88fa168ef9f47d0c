//! Starts the cache misses of a batch of lookups together: every bucket, then every entry, then
//! whatever the entries point to.
//!
//! Tight loops matter. A prefetch that misses the TLB holds up the processor, so only those within
//! its window overlap.

use super::database::Database;
use super::key::Hint;

/// The most lookups in a batch.
pub const BATCH: usize = 64;

/// Returns a hint for each database and hash. Any after the first [`BATCH`] are left out.
#[inline(always)]
pub fn look_ahead<'a>(lookups: impl Iterator<Item = (&'a Database, u64)>) -> [Hint; BATCH] {
    let mut probes = [None; BATCH];
    for (probe, (database, hash)) in probes.iter_mut().zip(lookups) {
        *probe = Some((&database.entries, database.table.probe(hash)));
    }
    let mut hints = [Hint::NONE; BATCH];
    let mut unsure = 0u64;
    let mut has_objects = false;
    for (at, &(entries, probe)) in probes.iter().map_while(Option::as_ref).enumerate() {
        has_objects |= entries.has_owners();
        hints[at] = probe.guess();
        match hints[at] {
            Hint::UNSURE => unsure |= 1 << at,
            Hint(handle) => entries.prefetch(handle),
        }
    }
    // By now any overflow buckets have had time to arrive.
    while let Some(&Some((entries, probe))) = probes.get(unsure.trailing_zeros() as usize) {
        for handle in probe.candidates() {
            entries.prefetch(handle);
            // There is nearly always one candidate. A wrong hint only costs a search.
            hints[unsure.trailing_zeros() as usize] = Hint(handle);
        }
        unsure &= unsure - 1;
    }
    if has_objects {
        for ((entries, _), hint) in probes.iter().map_while(Option::as_ref).zip(&hints) {
            entries.prefetch_object(hint.0);
        }
    }
    hints
}

//! Copies a shard's sizes into its shared gauges, which other threads read without holding the shard. Only the
//! databases that have changed are measured again.

use super::Keyspace;
use super::database::Database;
use super::entry::CompressedTotals;
use crate::primitives::time::Millis;
use crate::stats::{DatabaseStats, KeyClass, Size};
use crate::store::compression::Dictionary;

/// One database's sizes and next expiry, as last published.
#[derive(Default)]
pub(super) struct DatabaseSizes {
    bytes: usize,
    entry_bytes: usize,
    volatile_bytes: usize,
    /// The bytes of the entries that are spared or blessed.
    spared_entry_bytes: usize,
    blessed: Size,
    local_keys: usize,
    next_expiry: Option<Millis>,
    is_sparse: bool,
    is_full: bool,
    is_counting_groups: bool,
    pending_invalidations: usize,
    stale_values: usize,
    tag_bytes: usize,
    compressed: CompressedTotals,
    /// How many plain values wait for compression to look at them, and how many it keeps as hot.
    cooling_counts: (usize, usize),
    cooling_due: Option<Millis>,
    has_retired_dictionary: bool,
}

impl Database {
    fn publish(&mut self, stats: &DatabaseStats) -> DatabaseSizes {
        stats.keys.set(self.keys() as u64);
        stats.expiring.set(self.expiring_keys() as u64);
        if let Some(mean) = self.deadline_sum().checked_div(self.expiring() as u128) {
            stats.mean_deadline.set(mean as Millis);
        }
        let blessed_bytes = |classes| self.entries.blessed_size(classes).bytes as usize;
        DatabaseSizes {
            bytes: self.bytes(),
            entry_bytes: self.entries.bytes(),
            volatile_bytes: self.entries.volatile_bytes() - blessed_bytes(&[KeyClass::Expiring]),
            spared_entry_bytes: self.entries.spared_entry_bytes()
                + blessed_bytes(&[KeyClass::Lasting, KeyClass::Expiring]),
            blessed: self.entries.blessed_size(&KeyClass::UNBLESSED),
            local_keys: self.local_keys.len(),
            next_expiry: self.wheel.as_ref().and_then(|wheel| wheel.next_due()),
            is_sparse: self.needs_compacting(),
            is_full: self.entries.is_nearly_exhausted(),
            is_counting_groups: self.entries.is_counting_groups(),
            pending_invalidations: self.entries.pending_invalidations(),
            stale_values: self.stale_values(),
            tag_bytes: self.entries.tag_bytes(),
            compressed: self.entries.dictionaries().totals(),
            cooling_counts: self.cooling_counts(),
            cooling_due: self.cooling_due(),
            has_retired_dictionary: self.entries.dictionaries().any(Dictionary::is_retired),
        }
    }
}

impl Keyspace {
    /// Brings the shard's gauges up to date, and returns when [`Db::maintain`] next has work, by the server's clock.
    pub fn publish(&mut self) -> Millis {
        self.groups.publish_counts();
        if self.groups.is_stale() {
            self.renew_groups();
        }
        if std::mem::take(&mut self.databases.is_unpublished) {
            self.publish_groups();
            self.publish_databases();
            self.plan_survey();
        }
        let capture_due = self
            .captures
            .iter()
            .map(|capture| capture.due)
            .min()
            .unwrap_or(Millis::MAX);
        if self.tracking.as_ref().is_some_and(|it| it.needs_sweeping()) {
            return 0;
        }
        self.next_due
            .min(capture_due)
            .min(self.leases.due())
            .min(self.compaction_due())
            .min(self.compression_due())
            .min(self.survey.due)
            .min(self.indexer.as_ref().map_or(Millis::MAX, |it| it.due()))
            .saturating_add(self.setback)
    }

    fn publish_databases(&mut self) {
        if !self.lazy_free.is_empty() {
            self.lazy_free.keep_pace(self.data_bytes());
        }
        self.next_due = if self.lazy_free.is_empty() {
            Millis::MAX
        } else {
            0
        };
        let mut bytes = size_of::<Self>()
            + self.databases.bytes()
            + self.evictor.bytes()
            + self.leases.bytes()
            + self.indexer.as_ref().map_or(0, |it| it.bytes())
            + self.stats.tracking.bytes.get() as usize;
        let mut entry_bytes = 0;
        let mut volatile_bytes = 0;
        let mut spared_entry_bytes = 0;
        let mut blessed = Size::default();
        let mut local_keys = 0;
        let mut compressed = CompressedTotals::default();
        let (mut waiting_values, mut hot_values) = (0, 0);
        let (mut pending_invalidations, mut stale_values, mut tag_bytes) = (0, 0, 0);
        self.cooler.due = Millis::MAX;
        self.cooler.has_retired = false;
        self.sparse = None;
        self.is_full = false;
        for (db, numbered) in self.databases.iter_mut() {
            if numbered.is_unpublished {
                numbered.is_unpublished = false;
                let publish = |stats: &_| numbered.database.publish(stats);
                numbered.published = self.stats.databases.update(db.index(), publish);
            }
            let sizes = &numbered.published;
            if sizes.is_counting_groups {
                self.next_due = 0;
            }
            if sizes.bytes == 0 {
                continue;
            }
            compressed.values += sizes.compressed.values;
            compressed.stored_bytes += sizes.compressed.stored_bytes;
            compressed.plain_bytes += sizes.compressed.plain_bytes;
            waiting_values += sizes.cooling_counts.0;
            hot_values += sizes.cooling_counts.1;
            self.cooler.due = (self.cooler.due).min(sizes.cooling_due.unwrap_or(Millis::MAX));
            self.cooler.has_retired |= sizes.has_retired_dictionary;
            self.sparse = self.sparse.or(sizes.is_sparse.then_some(db));
            self.is_full |= sizes.is_full;
            spared_entry_bytes += sizes.spared_entry_bytes;
            pending_invalidations += sizes.pending_invalidations;
            stale_values += sizes.stale_values;
            tag_bytes += sizes.tag_bytes;
            blessed = [blessed, sizes.blessed].into_iter().sum();
            local_keys += sizes.local_keys;
            bytes += sizes.bytes;
            entry_bytes += sizes.entry_bytes;
            volatile_bytes += sizes.volatile_bytes;
            self.next_due = self.next_due.min(sizes.next_expiry.unwrap_or(Millis::MAX));
        }
        if pending_invalidations > 0 {
            self.next_due = self.next_due.min(self.removes_invalidated_from);
        }
        (self.stats.pending_invalidations).set(pending_invalidations as u64);
        self.stats.leases.stale_values.set(stale_values as u64);
        self.stats.tag_bytes.set(tag_bytes as u64);
        if self.sparse.is_none() {
            self.compacts_from = None;
            self.stats.running_compaction_nanos.set(0);
        }
        self.cooler.follow_compressed_values(compressed.values);
        bytes += self.cooler.bytes();
        let stats = &self.stats.compression;
        stats.values.set(compressed.values as u64);
        stats.stored_bytes.set(compressed.stored_bytes as u64);
        stats.plain_bytes.set(compressed.plain_bytes as u64);
        stats.waiting_values.set(waiting_values as u64);
        stats.hot_values.set(hot_values as u64);
        self.stats.local_expiring_keys.set(local_keys as u64);
        (self.stats.lazily_freed_values).add(std::mem::take(&mut self.lazy_free.freed) as u64);
        self.stats
            .memory_bytes
            .set((bytes + self.lazy_free.bytes()) as u64);
        self.stats.unfreed_values.set(self.unfreed_values() as u64);
        self.stats.live_bytes.set(bytes as u64);
        self.stats.entry_bytes.set(entry_bytes as u64);
        self.stats.blessed_keys.set(blessed.keys);
        self.stats.blessed_bytes.set(blessed.bytes);
        self.stats.volatile_bytes.set(volatile_bytes as u64);
        (self.stats.unspared_bytes).set((entry_bytes - spared_entry_bytes) as u64);
    }

    /// Whether a database could take no more entries at the last [`Self::publish`].
    pub fn is_full(&self) -> bool {
        self.is_full
    }
}

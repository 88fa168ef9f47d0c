//! Copies a shard's sizes into its shared gauges, which other threads read without holding the shard. Only the
//! databases that have changed are measured again.

use super::Keyspace;
use crate::primitives::time::Millis;

/// One database's sizes and next expiry, as last published.
#[derive(Default)]
pub(super) struct DatabaseSizes {
    bytes: usize,
    entry_bytes: usize,
    volatile_bytes: usize,
    spared_entry_bytes: usize,
    next_expiry: Option<Millis>,
}

impl Keyspace {
    /// Brings the shard's gauges up to date, and returns when [`Db::maintain`] next has work, by the server's clock.
    pub fn publish(&mut self) -> Millis {
        if self.unpublished != 0 {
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
            .min(self.survey.due)
            .saturating_add(self.setback)
    }

    fn publish_databases(&mut self) {
        if !self.lazy_free.is_empty() {
            self.lazy_free.keep_pace(self.data_bytes());
        }
        while self.unpublished != 0 {
            let index = self.unpublished.trailing_zeros() as usize;
            self.unpublished &= self.unpublished - 1;
            let database = &mut self.databases[index];
            self.sparse =
                self.sparse & !(1 << index) | u16::from(database.needs_compacting()) << index;
            let stats = &self.stats.databases[index];
            let expiring = database.expiring() as u64;
            stats.keys.set(database.len() as u64);
            stats.expiring.set(expiring);
            if let Some(mean) = database.deadline_sum().checked_div(expiring.into()) {
                stats.mean_deadline.set(mean as Millis);
            }
            self.full = self.full & !(1 << index)
                | u16::from(database.entries.is_nearly_exhausted()) << index;
            self.published[index] = DatabaseSizes {
                bytes: database.bytes(),
                entry_bytes: database.entries.bytes(),
                volatile_bytes: database.entries.volatile_bytes(),
                spared_entry_bytes: database.entries.spared_entry_bytes(),
                next_expiry: database.wheel.as_ref().and_then(|wheel| wheel.next_due()),
            };
        }
        if self.sparse == 0 {
            self.compacts_from = None;
        }
        self.next_due = if self.lazy_free.is_empty() {
            Millis::MAX
        } else {
            0
        };
        let mut bytes = size_of::<Self>()
            + self.evictor.bytes()
            + self.leases.bytes()
            + self.stats.tracking.bytes.get() as usize;
        let mut entry_bytes = 0;
        let mut volatile_bytes = 0;
        let mut spared_entry_bytes = 0;
        for sizes in &self.published {
            spared_entry_bytes += sizes.spared_entry_bytes;
            bytes += sizes.bytes;
            entry_bytes += sizes.entry_bytes;
            volatile_bytes += sizes.volatile_bytes;
            self.next_due = self.next_due.min(sizes.next_expiry.unwrap_or(Millis::MAX));
        }
        self.stats
            .memory_bytes
            .set((bytes + self.lazy_free.bytes()) as u64);
        self.stats.unfreed_values.set(self.unfreed_values() as u64);
        self.stats.live_bytes.set(bytes as u64);
        self.stats.entry_bytes.set(entry_bytes as u64);
        self.stats.volatile_bytes.set(volatile_bytes as u64);
        (self.stats.unspared_bytes).set((entry_bytes - spared_entry_bytes) as u64);
    }

    /// Whether a database could take no more entries at the last [`Self::publish`].
    pub fn is_full(&self) -> bool {
        self.full != 0
    }
}

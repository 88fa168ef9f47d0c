//! The time and the traffic of each hash slot, while `cluster-slot-stats-enabled` asks for them.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::Call;
use crate::config::{Config, SlotFigures};
use crate::state::persistence::raw_records;
use crate::store::keyspace::Slot;

/// The size of a request for MULTI, which is counted with its EXEC.
const MULTI_BYTES: u64 = 15;

#[derive(Default)]
pub struct SlotStats {
    figures: AtomicU8,
    /// For each slot: nanoseconds, bytes received and bytes sent.
    counts: OnceLock<Box<[[AtomicU64; 3]]>>,
}

impl SlotStats {
    pub fn configure(&self, config: &Config) {
        let mut figures = config.slots.figures - SlotFigures::MEM;
        if !config.cluster.is_enabled {
            figures = SlotFigures::empty();
        }
        if self.figures.swap(figures.bits(), Relaxed) != 0 && figures.is_empty() {
            self.reset(Slot::all());
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.figures.load(Relaxed) != 0
    }

    #[inline]
    pub fn counts_traffic(&self) -> bool {
        self.figures.load(Relaxed) & SlotFigures::NET.bits() != 0
    }

    pub fn of(&self, slot: Slot) -> [u64; 3] {
        let counts = self.counts.get().map(|all| &all[slot.index()]);
        counts.map_or([0; 3], |it| it.each_ref().map(|it| it.load(Relaxed)))
    }

    pub fn reset(&self, slots: impl Iterator<Item = Slot>) {
        if let Some(all) = self.counts.get() {
            (slots.flat_map(|slot| &all[slot.index()])).for_each(|it| it.store(0, Relaxed));
        }
    }

    /// A command that has begun to wait is left for [`Self::note_wait`].
    pub fn note(&self, slot: Slot, call: &Call) {
        if !call.has_begun_to_wait() {
            let is_answered = !call.client.peer.is_primary();
            let sent = if is_answered { call.reply_size() } else { 0 };
            self.add(slot, [call.nanos, call.request_size(), sent]);
        }
    }

    /// Counts an EXEC whose commands were in this slot.
    pub fn note_transaction(&self, slot: Slot, exec: &Call) {
        self.note(slot, exec);
        self.add(slot, [0, MULTI_BYTES, 0]);
    }

    /// Counts a blocked command that has ended.
    pub fn note_wait(&self, call: Call) {
        if let Some(slot) = self
            .is_on()
            .then(|| call.command.slot_of(&call.args))
            .flatten()
        {
            self.note(slot, &call);
        }
    }

    /// Counts a message to a subscriber of a shard channel.
    #[inline]
    pub fn note_message(&self, channel: &[u8], bytes: usize) {
        if self.counts_traffic() {
            self.add(Slot::of(channel), [0, 0, bytes as u64]);
        }
    }

    #[cold]
    pub fn note_replicated(&self, records: &[u8], replicas: usize) {
        for record in raw_records(records) {
            if let Some(slot) = record.slot() {
                self.add(slot, [0, 0, (record.bytes().len() * replicas) as u64]);
            }
        }
    }

    fn add(&self, slot: Slot, amounts: [u64; 3]) {
        let new = || Slot::all().map(|_| Default::default()).collect();
        let counts = &self.counts.get_or_init(new)[slot.index()];
        (counts.iter().zip(amounts)).for_each(|(count, it)| _ = count.fetch_add(it, Relaxed));
    }
}

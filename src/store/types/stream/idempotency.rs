//! The idempotent IDs that a stream's producers have used lately, so that a retried XADD adds
//! nothing. A lapsed ID is never reported; its memory is freed by later records.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ahash::AHashMap;

use super::StreamId;
use crate::store::types::Limits;

/// Roughly what a producer, and a remembered ID, take beyond the bytes of their names.
const PRODUCER_BYTES: usize = 192;
const RECORD_BYTES: usize = 112;

/// An ID recorded for an entry that is already old still holds for this many milliseconds.
const GRACE: u64 = 1000;

/// How long, and how many of each producer's IDs, a stream remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub seconds: usize,
    pub ids: usize,
}

impl Window {
    pub const MAX: Self = Self {
        seconds: 86_400,
        ids: 10_000,
    };
}

impl From<&Limits> for Window {
    fn from(limits: &Limits) -> Self {
        Self {
            seconds: limits.stream_idmp_duration,
            ids: limits.stream_idmp_maxsize,
        }
    }
}

#[derive(Clone, Default)]
struct Producer {
    /// Each ID with the time at which it lapses, the earliest first.
    queue: VecDeque<(Arc<[u8]>, u64)>,
    entries: AHashMap<Arc<[u8]>, (StreamId, u64)>,
    record_bytes: usize,
}

impl Producer {
    fn live_len(&self, now: u64) -> usize {
        self.queue.len() - self.queue.partition_point(|&(_, lapse)| lapse <= now)
    }

    fn keep_latest(&mut self, count: usize) {
        for (name, _) in self.queue.drain(..self.queue.len() - count) {
            self.record_bytes -= RECORD_BYTES + name.len();
            self.entries.remove(&name);
        }
    }

    fn heap_bytes(&self, name: &[u8]) -> usize {
        PRODUCER_BYTES + name.len() + self.record_bytes
    }
}

#[derive(Clone, Default)]
pub struct Idempotency {
    window: Window,
    producers: BTreeMap<Arc<[u8]>, Arc<Producer>>,
    /// The producer that was last checked for having nothing left to remember.
    swept: Option<Arc<[u8]>>,
    heap_bytes: usize,
    /// How many IDs were ever recorded.
    pub added: u64,
    /// How many retries were ever recognised.
    pub duplicates: u64,
}

impl Idempotency {
    pub fn window(&self) -> Window {
        self.window
    }

    /// Changing the window forgets every ID.
    pub fn set_window(&mut self, window: Window) {
        if window != self.window {
            self.window = window;
            self.producers.clear();
            self.heap_bytes = 0;
        }
    }

    /// The entry that a producer added under an ID.
    pub fn find(&self, producer: &[u8], name: &[u8], now: u64) -> Option<StreamId> {
        let &(entry, lapse) = self.producers.get(producer)?.entries.get(name)?;
        (lapse > now).then_some(entry)
    }

    /// Remembers an ID, in place of any earlier use of it.
    pub fn record(&mut self, producer_name: &[u8], name: &[u8], entry: StreamId, now: u64) {
        let producer = match self.producers.get_mut(producer_name) {
            Some(producer) => {
                self.heap_bytes -= producer.heap_bytes(producer_name);
                producer
            }
            None => {
                // Checking two old producers for each new one keeps idle producers from piling up.
                self.sweep_one(now);
                self.sweep_one(now);
                self.producers.entry(producer_name.into()).or_default()
            }
        };
        let producer = Arc::make_mut(producer);
        if producer.entries.contains_key(name) {
            // IDs lapse in order, so whoever used this one again had forgotten all before it too.
            let at = producer.queue.iter().position(|(old, _)| **old == *name);
            producer.keep_latest(producer.queue.len() - at.map_or(0, |at| at + 1));
        }
        producer.keep_latest(
            producer
                .live_len(now)
                .min(self.window.ids.saturating_sub(1)),
        );

        let lapse = entry
            .millis
            .saturating_add(self.window.seconds as u64 * 1000);
        let earliest = producer.queue.back().map_or(0, |&(_, lapse)| lapse);
        let lapse = lapse.max(now + GRACE).max(earliest);
        let name: Arc<[u8]> = name.into();
        producer.record_bytes += RECORD_BYTES + name.len();
        producer.queue.push_back((name.clone(), lapse));
        producer.entries.insert(name, (entry, lapse));
        self.heap_bytes += producer.heap_bytes(producer_name);
        self.added += 1;
    }

    /// Each producer, with its IDs and their entries from the oldest on. Some may have lapsed.
    pub fn producers(
        &self,
    ) -> impl ExactSizeIterator<Item = (&[u8], impl ExactSizeIterator<Item = (&[u8], StreamId)>)>
    {
        self.producers.iter().map(|(name, producer)| {
            let ids = producer.queue.iter();
            let ids = ids.map(|(name, _)| (&**name, producer.entries[name].0));
            (&**name, ids)
        })
    }

    /// How many IDs are remembered, for each producer that has any.
    pub fn tracked(&self, now: u64) -> impl Iterator<Item = usize> {
        let counts = self.producers.values().map(move |ids| ids.live_len(now));
        counts.filter(|&count| count > 0)
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub(super) fn shed(&mut self, budget: &mut usize) {
        while *budget > 0
            && let Some((_, producer)) = self.producers.pop_last()
        {
            *budget = budget.saturating_sub(1 + producer.queue.len());
        }
    }

    fn sweep_one(&mut self, now: u64) {
        use std::ops::Bound::{Excluded, Unbounded};

        let start = self.swept.take().map_or(Unbounded, Excluded);
        let Some((name, producer)) = self.producers.range((start, Unbounded)).next() else {
            return;
        };
        let name = self.swept.insert(name.clone());
        if producer.live_len(now) == 0 {
            self.heap_bytes -= producer.heap_bytes(name);
            self.producers.remove(name);
        }
    }
}

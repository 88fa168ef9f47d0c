//! A consumer group: how far it has read, its consumers, and the entries they have yet to
//! acknowledge. Each pending entry is in the group's map and, unless it was released, in one consumer's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ordered_map::OrderedMap;
use super::{EntryLog, StreamId};

/// A consumer's place in its group, valid until that consumer is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConsumerId(usize);

impl ConsumerId {
    /// The owner of the entries that XNACK has released. There is no such consumer to look up.
    pub const NOBODY: Self = Self(usize::MAX);
}

/// The state of a pending entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub consumer: ConsumerId,
    /// When the entry was last delivered, in Unix milliseconds.
    pub time: u64,
    pub count: u64,
}

impl Delivery {
    /// The delivery count of an entry that has failed permanently. Counts grow no further.
    pub const MAX_COUNT: u64 = i64::MAX as u64;

    /// The state of an entry that is pending for no consumer.
    pub fn released(count: u64) -> Self {
        Self {
            consumer: ConsumerId::NOBODY,
            time: 0,
            count,
        }
    }

    pub fn is_released(&self) -> bool {
        self.consumer == ConsumerId::NOBODY
    }

    /// The milliseconds since delivery. A released entry has been idle for ever, which replies show as -1.
    pub fn idle(&self, now: u64) -> u64 {
        if self.is_released() {
            return u64::MAX;
        }
        now.saturating_sub(self.time)
    }

    pub fn next_count(&self) -> u64 {
        self.count.saturating_add(1).min(Self::MAX_COUNT)
    }
}

#[derive(Clone, Copy)]
struct Pending {
    delivery: Delivery,
    /// Orders deliveries within one millisecond.
    serial: u64,
}

impl Pending {
    /// Released entries come first.
    fn age_key(&self) -> (u64, u64) {
        let is_held = u64::from(!self.delivery.is_released());
        (self.delivery.time, is_held << 63 | self.serial)
    }
}

#[derive(Clone)]
pub struct Consumer {
    name: Arc<[u8]>,
    /// When the consumer last tried to read or claim.
    pub seen_time: u64,
    /// When the consumer last received an entry.
    pub active_time: Option<u64>,
    pending: OrderedMap<StreamId, ()>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    /// The IDs of its pending entries, from `start` on.
    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = StreamId> + Clone {
        self.pending.starting_at(start).map(|(id, ())| id)
    }

    fn heap_bytes(&self) -> usize {
        // The name's counters and its share of the tree of names.
        const NAME_OVERHEAD: usize = 64;
        NAME_OVERHEAD + self.name.len() + self.pending.heap_bytes()
    }
}

/// How far a group has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub last_id: StreamId,
    /// How many entries were ever added up to the last one read, if that is known.
    pub entries_read: Option<u64>,
}

impl Cursor {
    /// Moves on to the next entry of the log.
    #[inline]
    pub fn advance(&mut self, id: StreamId, log: &EntryLog) {
        let contiguous = self.last_id >= log.first_id() && !log.has_deletions_from(self.last_id);
        self.entries_read = match self.entries_read {
            Some(read) if contiguous => Some(read + 1),
            _ => log.added_through(id),
        };
        self.last_id = id;
    }

    /// How many entries are still to be read, if that can be told. XSETID can make it negative.
    pub fn lag(&self, log: &EntryLog) -> Option<i64> {
        let history = log.history();
        if log.is_empty() || self.last_id.max(history.max_deleted_id) < log.first_id() {
            return Some(log.len() as i64);
        }
        let read = match self.entries_read {
            Some(read) if !log.has_deletions_from(self.last_id) => read,
            _ => log.added_through(self.last_id)?,
        };
        Some(history.entries_added.wrapping_sub(read).cast_signed())
    }
}

#[derive(Clone, Default)]
pub struct Group {
    pub cursor: Cursor,
    pending: OrderedMap<StreamId, Pending>,
    /// Pending entries by time of delivery. The index is built when it is first needed, and then kept current.
    by_age: Option<OrderedMap<(u64, u64), StreamId>>,
    next_serial: u64,
    names: BTreeMap<Arc<[u8]>, ConsumerId>,
    consumers: Vec<Option<Consumer>>,
    vacancies: Vec<ConsumerId>,
    consumer_bytes: usize,
}

impl Group {
    pub fn consumer_id(&self, name: &[u8]) -> Option<ConsumerId> {
        self.names.get(name).copied()
    }

    #[inline]
    pub fn consumer(&self, id: ConsumerId) -> &Consumer {
        self.consumers[id.0].as_ref().expect("the consumer exists")
    }

    /// The name of whoever holds a pending entry, which is empty if it was released.
    pub fn holder(&self, delivery: Delivery) -> &[u8] {
        if delivery.is_released() {
            return b"";
        }
        self.consumer(delivery.consumer).name()
    }

    /// The consumers in order of name.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = &Consumer> + Clone {
        self.names.values().map(|&id| self.consumer(id))
    }

    /// Changes a consumer's times.
    #[inline]
    pub fn update_consumer(&mut self, id: ConsumerId, update: impl FnOnce(&mut Consumer)) {
        let consumer = self.consumers[id.0].as_mut().expect("the consumer exists");
        self.consumer_bytes -= consumer.heap_bytes();
        update(consumer);
        self.consumer_bytes += consumer.heap_bytes();
    }

    /// Adds a consumer under a name that no other has.
    pub fn create_consumer(&mut self, name: &[u8], now: u64) -> ConsumerId {
        let consumer = Consumer {
            name: name.into(),
            seen_time: now,
            active_time: None,
            pending: OrderedMap::default(),
        };
        let id = self.vacancies.pop().unwrap_or_else(|| {
            self.consumers.push(None);
            ConsumerId(self.consumers.len() - 1)
        });
        self.consumer_bytes += consumer.heap_bytes();
        self.names.insert(consumer.name.clone(), id);
        self.consumers[id.0] = Some(consumer);
        id
    }

    /// Deletes a consumer with its pending entries, and returns how many it had.
    pub fn delete_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let id = self.names.remove(name)?;
        let consumer = self.consumers[id.0].take()?;
        self.vacancies.push(id);
        self.consumer_bytes -= consumer.heap_bytes();
        for entry in consumer.pending_from(StreamId::MIN) {
            self.forget(entry);
        }
        Some(consumer.pending_len())
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    /// How many of the pending entries no consumer holds.
    pub fn released_len(&self) -> usize {
        self.pending.len() - self.consumers().map(Consumer::pending_len).sum::<usize>()
    }

    /// The IDs of the released entries, in the order in which they were released.
    pub fn released(&self) -> Vec<StreamId> {
        let pending = self.pending.starting_at(StreamId::MIN);
        let released = pending.filter(|(_, pending)| pending.delivery.is_released());
        let mut released: Vec<_> = released.map(|(id, entry)| (entry.serial, id)).collect();
        released.sort_unstable();
        released.into_iter().map(|(_, id)| id).collect()
    }

    pub fn delivery(&self, id: StreamId) -> Option<Delivery> {
        self.pending.get(id).map(|pending| pending.delivery)
    }

    /// The pending entries in order of ID, from `start` on.
    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = (StreamId, Delivery)> {
        let pending = self.pending.starting_at(start);
        pending.map(|(id, pending)| (id, pending.delivery))
    }

    /// One consumer's pending entries in order of ID, from `start` on.
    pub fn pending_of(
        &self,
        consumer: &Consumer,
        start: StreamId,
    ) -> impl Iterator<Item = (StreamId, Delivery)> {
        let ids = consumer.pending_from(start);
        ids.filter_map(|id| Some((id, self.delivery(id)?)))
    }

    pub fn last_pending_id(&self) -> Option<StreamId> {
        self.pending.last_key()
    }

    /// The pending entries' times of delivery and IDs, the longest idle first.
    pub fn pending_by_age(&mut self) -> impl Iterator<Item = (u64, StreamId)> {
        let by_age = self.by_age.get_or_insert_with(|| {
            let mut by_age = OrderedMap::default();
            for (id, pending) in self.pending.starting_at(StreamId::MIN) {
                by_age.insert(pending.age_key(), id);
            }
            by_age
        });
        by_age.starting_at((0, 0)).map(|((time, _), id)| (time, id))
    }

    /// Makes an entry pending, taking it from whichever consumer had it.
    #[inline]
    pub fn deliver(&mut self, id: StreamId, delivery: Delivery) {
        let serial = self.next_serial;
        self.next_serial += 1;
        let pending = Pending { delivery, serial };
        let old = self.pending.insert(id, pending);
        if let Some(by_age) = &mut self.by_age {
            if let Some(old) = old {
                by_age.remove(old.age_key());
            }
            by_age.insert(pending.age_key(), id);
        }
        match old.map(|old| old.delivery.consumer) {
            Some(owner) if owner == delivery.consumer => return,
            Some(owner) => self.unassign(owner, id),
            None => {}
        }
        if !delivery.is_released() {
            self.update_consumer(delivery.consumer, |consumer| {
                consumer.pending.insert(id, ());
            });
        }
    }

    /// Removes an entry from the pending list, and says whether it was there.
    #[inline]
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let owner = self.forget(id);
        owner.inspect(|&owner| self.unassign(owner, id)).is_some()
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes()
            + self.by_age.as_ref().map_or(0, OrderedMap::heap_bytes)
            + self.consumers.len() * size_of::<Option<Consumer>>()
            + self.consumer_bytes
    }

    /// Frees part of a deleted group, and takes the work off `budget`.
    pub(super) fn shed(&mut self, budget: &mut usize) {
        self.pending.shed(budget);
        if let Some(by_age) = &mut self.by_age {
            by_age.shed(budget);
        }
        while let Some(consumer) = self.consumers.last_mut() {
            if let Some(consumer) = consumer {
                consumer.pending.shed(budget);
            }
            if *budget == 0 {
                return;
            }
            *budget -= 1;
            self.consumers.pop();
            self.names.pop_last();
        }
    }

    /// Takes an entry out of the group's own maps, and returns its owner.
    #[inline]
    fn forget(&mut self, id: StreamId) -> Option<ConsumerId> {
        let pending = self.pending.remove(id)?;
        if let Some(by_age) = &mut self.by_age {
            by_age.remove(pending.age_key());
        }
        Some(pending.delivery.consumer)
    }

    #[inline]
    fn unassign(&mut self, owner: ConsumerId, id: StreamId) {
        if owner != ConsumerId::NOBODY {
            self.update_consumer(owner, |consumer| {
                consumer.pending.remove(id);
            });
        }
    }
}

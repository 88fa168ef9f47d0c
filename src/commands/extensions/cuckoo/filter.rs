//! A cuckoo filter that grows by adding tables, and shrinks again when enough items have been removed.

use super::table::{FREE, Item, Table};
use crate::commands::extensions::sketch::{ChunkedBytes, MAX_BYTES};

/// A lookup of a missing item reads every table.
pub const MAX_TABLES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Design {
    /// How many buckets the first table has, which is a power of two.
    pub buckets: u64,
    pub bucket_size: u8,
    /// How many items an insertion may move.
    pub max_moves: u16,
    /// How many times larger each table is than the last. It is a power of two, or 0 if the filter never grows.
    pub expansion: u16,
}

impl Default for Design {
    fn default() -> Self {
        Self::new(1024, 2, 20, 1)
    }
}

impl Design {
    /// Rounds the number of buckets and the expansion up to powers of two.
    pub fn new(capacity: u64, bucket_size: u8, max_moves: u16, expansion: u16) -> Self {
        Self {
            buckets: (capacity / u64::from(bucket_size)).next_power_of_two(),
            bucket_size,
            max_moves,
            expansion: match expansion {
                0 => 0,
                _ => expansion.next_power_of_two(),
            },
        }
    }

    /// Whether a design that was read from a file or a dump is safe to use.
    pub fn is_possible(self) -> bool {
        self.buckets.is_power_of_two()
            && self.bucket_size > 0
            && self.max_moves > 0
            && (self.expansion == 0 || self.expansion.is_power_of_two())
    }

    /// How many slots the table that follows `number` others has, if there can be one.
    pub fn slots(self, number: usize) -> Option<usize> {
        let growth = u64::from(self.expansion).checked_pow(number.try_into().ok()?)?;
        let slots = (self.buckets.checked_mul(growth)?).checked_mul(self.bucket_size.into())?;
        slots.try_into().ok().filter(|&slots| slots > 0)
    }

    /// The memory that a filter with so many tables takes, if it is within the limits.
    pub fn bytes_for(self, tables: usize) -> Option<usize> {
        let mut slots = 0usize;
        for number in 0..Some(tables).filter(|&tables| tables <= MAX_TABLES)? {
            slots = slots.checked_add(self.slots(number)?)?;
        }
        (slots <= MAX_BYTES).then(|| Table::heap_bytes_for(slots) + tables * size_of::<Table>())
    }
}

#[derive(Clone)]
pub struct Cuckoo {
    pub design: Design,
    pub items: u64,
    /// How many items have been removed since the last compaction.
    pub removals: u64,
    tables: Vec<Table>,
    table_bytes: usize,
}

impl Default for Cuckoo {
    fn default() -> Self {
        Self::new(Design::default())
    }
}

impl Cuckoo {
    pub fn new(design: Design) -> Self {
        let mut filter = Self::without_tables(design, 0, 0);
        filter.grow();
        filter
    }

    /// Only for loading, which must then add at least one table.
    pub fn without_tables(design: Design, items: u64, removals: u64) -> Self {
        Self {
            design,
            items,
            removals,
            tables: Vec::with_capacity(1),
            table_bytes: 0,
        }
    }

    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    pub fn slots_mut(&mut self, table: usize) -> &mut ChunkedBytes {
        &mut self.tables[table].slots
    }

    pub fn table_bytes(&self) -> usize {
        self.table_bytes
    }

    /// The memory that one more table would take, if the filter can have one.
    pub fn growth(&self) -> Option<usize> {
        self.design.bytes_for(self.tables.len() + 1)?;
        self.design
            .slots(self.tables.len())
            .map(Table::heap_bytes_for)
    }

    /// Adds an empty table, which [`Self::growth`] or [`Design::bytes_for`] must have allowed.
    pub fn grow(&mut self) {
        let slots = self.design.slots(self.tables.len());
        self.push(ChunkedBytes::zeroed(
            slots.expect("the size has been checked"),
        ));
    }

    /// Adds a table, whose length must be what [`Design::slots`] says.
    pub fn push(&mut self, slots: ChunkedBytes) {
        self.table_bytes += Table::heap_bytes_for(slots.len());
        self.tables.push(Table::new(slots, self.design.bucket_size));
    }

    #[inline]
    pub fn contains(&self, item: Item) -> bool {
        let mut tables = self.tables.iter().rev();
        tables.any(|table| table.find(item, item.fingerprint).is_some())
    }

    #[inline]
    pub fn count(&self, item: Item) -> usize {
        self.tables.iter().map(|table| table.count(item)).sum()
    }

    /// Says whether the tables had space for the item. If not, nothing has changed.
    #[inline]
    pub fn insert(&mut self, item: Item) -> bool {
        let max_moves = self.design.max_moves;
        let is_stored = self.tables.iter_mut().rev().any(|table| table.place(item))
            || (self.tables.last_mut()).is_some_and(|table| table.displace(item, max_moves));
        self.items = self.items.wrapping_add(is_stored.into());
        is_stored
    }

    /// Removes one copy of the item, and says whether there was one.
    #[inline]
    pub fn remove(&mut self, item: Item) -> bool {
        let mut tables = self.tables.iter_mut().rev();
        let found = tables.find_map(|table| Some((table.find(item, item.fingerprint)?, table)));
        let Some((slot, table)) = found else {
            return false;
        };
        table.set(slot, FREE);
        self.items = self.items.wrapping_sub(1);
        self.removals = self.removals.wrapping_add(1);
        if self.tables.len() > 1 && self.removals as f64 > self.items as f64 * 0.1 {
            while self.tables.len() > 1 && self.drain(self.tables.len() - 1) {}
            self.removals = 0;
        }
        true
    }

    /// Moves as many items as possible to earlier tables.
    pub fn compact(&mut self) {
        for number in (1..self.tables.len()).rev() {
            self.drain(number);
        }
        self.removals = 0;
    }

    /// Moves a table's items to free slots of earlier tables, and says whether all found one. The last table is
    /// dropped once it is empty.
    fn drain(&mut self, number: usize) -> bool {
        let (earlier, rest) = self.tables.split_at_mut(number);
        let source = &mut rest[0];
        let mut is_empty = true;
        for slot in 0..source.slots.len() {
            match source.item_in(slot) {
                Some(item) if earlier.iter_mut().any(|table| table.place(item)) => {
                    source.set(slot, FREE);
                }
                Some(_) => is_empty = false,
                None => {}
            }
        }
        let is_last = number + 1 == self.tables.len();
        if let Some(table) = self.tables.pop_if(|_| is_empty && is_last) {
            self.table_bytes -= Table::heap_bytes_for(table.slots.len());
        }
        is_empty
    }

    /// Frees some chunks of the last table, and says whether no table is left.
    pub fn free_chunks(&mut self, chunks: usize) -> bool {
        self.tables.pop_if(|table| table.slots.shed(chunks));
        self.tables.is_empty()
    }
}

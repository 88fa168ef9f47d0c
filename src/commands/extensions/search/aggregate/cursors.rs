//! The results of FT.AGGREGATE that wait for FT.CURSOR READ. They are those of the moment when the query ran.

use std::collections::VecDeque;

use ahash::AHashMap;

use crate::commands::extensions::search::value::{Fields, Text, bytes_of};
use crate::primitives::sync::{Mutex, lock};
use crate::primitives::time::Millis;
use crate::resp::Error;

const MOST_PER_INDEX: usize = 128;
const MAX_BYTES: usize = 1 << 30;

pub struct Cursor {
    pub index: Text,
    pub rows: VecDeque<Fields>,
    pub total: usize,
    /// How many rows a read gives, unless it asks for another number.
    pub count: usize,
    pub max_idle: Millis,
}

struct Open {
    cursor: Cursor,
    bytes: usize,
    timeout: Millis,
}

/// Any thread may merge a query's results, so the cursors are behind a lock.
#[derive(Default)]
pub struct Cursors(Mutex<AHashMap<i64, Open>>);

impl Cursor {
    pub fn take(&mut self, count: Option<usize>) -> Vec<Fields> {
        let count = count.unwrap_or(self.count).min(self.rows.len());
        self.rows.drain(..count).collect()
    }
}

impl Cursors {
    /// Returns the cursor's ID, or 0 if it has no rows.
    pub fn open(&self, cursor: Cursor, now: Millis) -> Result<i64, Error> {
        if cursor.rows.is_empty() {
            return Ok(0);
        }
        let bytes = cursor.rows.iter().map(bytes_of).sum();
        let mut all = lock(&self.0);
        if all
            .values()
            .filter(|it| it.cursor.index == cursor.index)
            .count()
            >= MOST_PER_INDEX
        {
            return Err(Error::new(
                "INDEX_CURSOR_LIMIT of 128 has been reached for an index",
            ));
        }
        if all.values().map(|it| it.bytes).sum::<usize>() + bytes > MAX_BYTES {
            return Err(Error::new("ERR the open cursors would hold more than 1 GB"));
        }
        // JavaScript's numbers have 53 bits.
        let id = fastrand::i64(1..1 << 53);
        let timeout = now + cursor.max_idle;
        all.insert(
            id,
            Open {
                cursor,
                bytes,
                timeout,
            },
        );
        Ok(id)
    }

    /// Returns the next rows, the total, and the ID again unless the cursor has ended.
    pub fn read(
        &self,
        index: &[u8],
        id: i64,
        count: Option<usize>,
        now: Millis,
    ) -> Option<(Vec<Fields>, usize, i64)> {
        let mut all = lock(&self.0);
        let open = all
            .get_mut(&id)
            .filter(|it| *it.cursor.index == *index && now <= it.timeout)?;
        let (rows, total) = (open.cursor.take(count), open.cursor.total);
        open.bytes -= rows.iter().map(bytes_of).sum::<usize>();
        open.timeout = now + open.cursor.max_idle;
        if open.cursor.rows.is_empty() {
            all.remove(&id);
            return Some((rows, total, 0));
        }
        Some((rows, total, id))
    }

    pub fn close(&self, index: &[u8], id: i64) -> bool {
        let mut all = lock(&self.0);
        all.get(&id).is_some_and(|it| *it.cursor.index == *index) && all.remove(&id).is_some()
    }

    pub fn close_all_of(&self, index: &[u8]) {
        lock(&self.0).retain(|_, it| *it.cursor.index != *index);
    }

    pub fn close_idle(&self, now: Millis) {
        lock(&self.0).retain(|_, it| now <= it.timeout);
    }

    /// When a cursor will next have been idle for too long.
    pub fn next_timeout(&self) -> Millis {
        let timeouts = lock(&self.0).values().map(|it| it.timeout + 1).min();
        timeouts.unwrap_or(Millis::MAX)
    }
}

//! Finds out what a snapshot for replicas will hold, before it is cut. Its header has to give the true
//! version before any data is sent, and a replica that could not load it is turned away at little cost.
//!
//! The survey walks the keys a slice at a time, while writes go on. So the snapshot may turn out to
//! need more, and it is then given up.

use super::Purpose;
use crate::store::keyspace::{Db, DbIndex};
use crate::store::rdb::{Needs, Writer, quoted};
use crate::store::types::added::TypeSet;

/// A slice of this many keys takes about 100 µs.
const SLICE_KEYS: usize = 2048;

pub struct Survey {
    pub purpose: Purpose,
    pub needs: Needs,
    /// The last key that needed a newer feature, quoted for the log.
    pub neediest_key: Option<String>,
    /// Created in the first slice, when the server's limits are at hand.
    writer: Option<Writer>,
    /// The first unfinished part, as a database and a shard's index. `cursor` is the position in that part.
    next: (DbIndex, usize),
    cursor: u64,
    is_finished: bool,
}

impl Survey {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            needs: Needs::NOTHING,
            neediest_key: None,
            writer: None,
            next: Default::default(),
            cursor: 0,
            is_finished: false,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Does the next slice. `db` holds all shards.
    pub fn advance(&mut self, db: &Db) {
        if let Purpose::NoKeys { .. } = self.purpose {
            self.is_finished = true;
            return;
        }
        let writer = self.writer.get_or_insert_with(|| {
            let writer = Writer::new(false).under(db.limits());
            writer.for_valkey(self.purpose == Purpose::Valkey)
        });
        let mut seen = 0;
        let parts = (db.filled().into_iter())
            .flat_map(|index| (0..).map(move |shard| (index, shard)).zip(db.parts(index)));
        let first = self.next;
        for (place, part) in parts.skip_while(|(place, _)| *place < first) {
            if std::mem::replace(&mut self.next, place) != place {
                self.cursor = 0;
            }
            if !part.has_only_short_strings() {
                self.cursor = part.scan(self.cursor, SLICE_KEYS, |entry| {
                    seen += 1;
                    let needs =
                        (entry.value()).map_or_else(Needs::of_compressed, |it| writer.needs_of(it));
                    if !self.needs.covers(needs) {
                        // A replica is refused for an added type first, so such a key stays the one named.
                        if self.needs.added_types == TypeSet::EMPTY
                            || needs.added_types != TypeSet::EMPTY
                        {
                            self.neediest_key = Some(quoted(entry.key()));
                        }
                        self.needs = self.needs.and(needs);
                    }
                });
                if self.cursor != 0 {
                    return;
                }
            }
            self.next.1 += 1;
            self.cursor = 0;
            if seen >= SLICE_KEYS {
                return;
            }
        }
        self.is_finished = true;
    }
}

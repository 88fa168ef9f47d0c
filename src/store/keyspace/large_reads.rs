//! Reads that are too large to finish while the shard is held. They give the state at their position all the same.
//! A collection shares its chunks with the reply, and the keys are walked from a cut, as for a snapshot.

use std::sync::Arc;

use super::capture::{Recorder, RecorderState};
use super::eviction::Usage;
use super::key::DbIndex;
use super::long_strings::{Borrowed, BorrowedValue};
use super::{Db, Entry, Keyspace};
use crate::primitives::sync::{Mutex, lock};
use crate::resp::{Encoder, Outcome, SliceWriter, SlicedReply};

/// A part of a collection is sliced only if it is at least this fraction of the whole, since the reply keeps the
/// whole in memory.
const LEAST_FRACTION: usize = 16;
/// Each walk adds a little to every write, so a shard has at most this many at once.
const MOST_WALKS: usize = 16;

/// Says which replies may be sliced.
#[derive(Clone, Copy)]
pub struct Slicing(usize);

impl Slicing {
    /// Whether a reply may be sliced here at all.
    pub fn is_allowed(self) -> bool {
        self.0 != usize::MAX
    }

    /// Whether to slice a reply of `count` of a collection's `len` items.
    #[inline]
    pub fn applies(self, count: usize, len: usize) -> bool {
        count >= self.0 && count >= len / LEAST_FRACTION
    }
}

/// The results of a walk of all shards' keys, as they come in. Dropping this gives the walk up.
pub struct Walk<T> {
    results: Arc<Mutex<Vec<T>>>,
    /// Only its count matters, which tells the shards whether the results are still wanted.
    _interest: Arc<()>,
    shards: usize,
}

impl<T> Walk<T> {
    pub async fn results(self, out: &SliceWriter) -> Vec<T> {
        while lock(&self.results).len() < self.shards {
            out.wait().await;
        }
        std::mem::take(&mut lock(&self.results))
    }
}

/// One shard's part of a walk.
struct Walker<T, F> {
    result: T,
    visit: F,
    results: Arc<Mutex<Vec<T>>>,
    interest: std::sync::Weak<()>,
}

impl<T: Send, F: Fn(&mut T, DbIndex, Entry) + Send> Recorder for Walker<T, F> {
    fn record(&mut self, db: DbIndex, entry: Entry, _: Usage) {
        (self.visit)(&mut self.result, db, entry);
    }

    fn state(&self) -> RecorderState {
        match self.interest.strong_count() {
            0 => RecorderState::Abandoned,
            _ => RecorderState::Ready,
        }
    }

    fn finish(self: Box<Self>) {
        lock(&self.results).push(self.result);
    }
}

impl Db<'_> {
    #[inline]
    pub fn slicing(&mut self) -> Slicing {
        let least = self.settings().least_sliced;
        let exec = self.exec();
        let is_allowed = exec.long_strings.borrowed.is_some() && !exec.is_in_script;
        Slicing(if is_allowed { least } else { usize::MAX })
    }

    /// Ends a reply with a body that is encoded later. [`Self::slicing`] must have allowed it.
    #[inline(never)]
    pub fn reply_in_slices<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        mut out: Encoder,
        encode: impl FnOnce(SliceWriter) -> F,
    ) -> Outcome {
        let reply = SlicedReply::new(out.protocol(), encode);
        let body = BorrowedValue {
            at: out.hollow_body(),
            value: Borrowed::Body(Arc::new(Mutex::new(Some(reply)))),
        };
        let replied = out.done()?;
        self.exec()
            .long_strings
            .borrowed
            .get_or_insert_default()
            .push_back(body);
        Ok(replied)
    }

    /// Begins to show `visit` each key that the held shards have now, of one database or of all. It returns `None`
    /// if there are few keys or the reply may not be sliced, and the caller must then look at them itself.
    pub fn begin_walk<T: Default + Send + 'static>(
        &mut self,
        only: Option<DbIndex>,
        visit: impl Fn(&mut T, DbIndex, Entry) + Clone + Send + 'static,
    ) -> Option<Walk<T>> {
        let keys = match only {
            Some(db) => self.parts(db).map(|part| part.len()).sum(),
            None => self.keys_in_all(),
        };
        let is_crowded = |shard: &Keyspace| shard.captures.len() >= MOST_WALKS;
        if !self.slicing().applies(keys, 0) || self.all_shards().any(is_crowded) {
            return None;
        }
        let results = Arc::default();
        let interest = Arc::default();
        for shard in self.shards() {
            let walker = Walker {
                result: T::default(),
                visit: visit.clone(),
                results: Arc::clone(&results),
                interest: Arc::downgrade(&interest),
            };
            shard.add_capture(Box::new(walker), only);
        }
        Some(Walk {
            results,
            _interest: interest,
            shards: self.shards().len(),
        })
    }
}

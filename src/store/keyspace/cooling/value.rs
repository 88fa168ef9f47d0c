//! Decides whether to compress one value, and stores it in its new form.

use smallvec::SmallVec;

use super::Need;
use super::backlog::{Backlog, HOT_PERIOD, Hot};
use crate::primitives::time::Millis;
use crate::store::compression::{
    Compression, Form, LONGEST_VALUE, Mode, SHORTEST_VALUE, looks_compressible,
};
use crate::store::keyspace::curve::Access;
use crate::store::keyspace::entry::{Content, Entry};
use crate::store::keyspace::slab::Handle;
use crate::store::keyspace::{Address, DbIndex, ExecContext, Hint, Key, Keyspace, Value, flat};

/// The work of a quick test, and of compressing a value apart from its bytes. See [`super::SLICE_WORK`].
const TEST_WORK: usize = 64;
const VALUE_WORK: usize = 256;

/// The bytes of a plain value, which compressing it would free.
#[inline]
fn size_of_value(entry: Entry, value: Value) -> usize {
    match value {
        Value::String(string) => string.len(),
        _ => entry.object_bytes(),
    }
}

#[inline]
pub(super) fn is_candidate(entry: Entry, value: Value, shortest: usize) -> bool {
    // Being edited changes the encoding of a short string, and a compressed value has no room for that mark.
    let shortest = if entry.was_edited() {
        SHORTEST_VALUE
    } else {
        shortest
    };
    (shortest..=LONGEST_VALUE).contains(&size_of_value(entry, value))
        && flat::form_of(value).is_some()
}

/// Where a value to compress has come from, with what tells whether it is in use.
pub(super) enum Source {
    Walk { hot_within: Millis },
    Written { stamp_bits: u32 },
    Hot(Hot),
    Retired,
}

impl Keyspace {
    /// Compresses a value unless it is hot or unfit for that. Returns the work done.
    pub(super) fn consider(
        &mut self,
        db: DbIndex,
        handle: Handle,
        source: Source,
        (need, settings): (Need, &Compression),
        exec: &mut ExecContext,
    ) -> usize {
        let database = self.databases.get(db);
        let Some(entry) = database.entries.try_get(handle) else {
            return 0;
        };
        let value = match (entry.value(), &source) {
            (Err(old), Source::Retired) if need.replaces(old.dictionary) => {
                let plain = old.dictionary.decompress(old.frame);
                self.compress_as(db, handle, (old.form(), Some(&plain)), usize::MAX, exec);
                return 2 * VALUE_WORK + plain.len();
            }
            (Err(_), _) | (_, Source::Retired) => return 0,
            (Ok(value), _) => value,
        };
        let is_queued = |backlog: &Backlog| backlog.is_hot(handle);
        if !is_candidate(entry, value, settings.shortest_value)
            || database.backlog.as_deref().is_some_and(is_queued)
        {
            return 0;
        }
        let size = size_of_value(entry, value);
        let form = flat::form_of(value).expect("a candidate has a form");
        let must_shrink = settings.shortest_value >= SHORTEST_VALUE;
        if matches!(value, Value::String(string) if must_shrink && !looks_compressible(string)) {
            self.reject(db);
            return TEST_WORK;
        }
        let stamp = entry.stamp();
        let idle = exec.meter().idle_ms(stamp);
        let is_hot = match source {
            _ if need == Need::Desperate || settings.mode == Mode::Always => false,
            Source::Walk { hot_within } => idle < hot_within,
            Source::Written { stamp_bits } if stamp.bits != stamp_bits => idle < HOT_PERIOD,
            Source::Written { .. } => {
                let hash = self.router.hash(entry.key());
                self.cooler.repeats.note(hash)
            }
            Source::Hot(hot) => stamp != hot.stamp,
            Source::Retired => false,
        };
        if is_hot {
            self.databases.touch(db).keep_hot(handle, exec.now);
            return TEST_WORK;
        }
        let longest = match must_shrink {
            true => size - (size / 8).max(16),
            false => usize::MAX,
        };
        match self.compress_as(db, handle, (form, None), longest, exec) {
            true => {
                let database = self.databases.touch(db);
                let keys = database.len();
                database.backlog_mut().note_success(keys);
            }
            false => self.reject(db),
        }
        VALUE_WORK + size
    }

    fn reject(&mut self, db: DbIndex) {
        self.databases.touch(db).backlog_mut().note_failure();
        self.stats.compression.rejections.add(1);
    }

    /// Compresses an entry's value, or else the flat bytes that are given for it. Says whether the frame came to
    /// at most `longest` bytes, and so was kept.
    fn compress_as(
        &mut self,
        db: DbIndex,
        handle: Handle,
        (form, given): (Form, Option<&[u8]>),
        longest: usize,
        exec: &mut ExecContext,
    ) -> bool {
        let database = self.databases.get(db);
        let entry = database.entries.get(handle);
        let cooler = &mut self.cooler;
        let plain = given.unwrap_or_else(|| {
            let value = entry.plain().expect("the value is plain");
            flat::flatten(value, &mut cooler.flat)
        });
        let dictionary = cooler.library.compress(
            (db.index(), entry.key(), form),
            plain,
            &mut cooler.frame,
            (exec.steady_now(), &mut self.rng),
        );
        if cooler.frame.len() > longest {
            self.databases.touch(db).backlog_mut().awaits_dictionary |= dictionary.is_blank();
            return false;
        }
        if !database.entries.dictionaries().has_room_for(&dictionary) {
            // A value that is compressed already must leave its retired dictionary all the same.
            if let Err(old) = entry.value() {
                self.store_again(db, handle, Content::Object(old.decompress()), exec);
            }
            return false;
        }
        let frame = std::mem::take(&mut cooler.frame);
        self.store_again(db, handle, Content::Compressed(&dictionary, &frame), exec);
        self.cooler.frame = frame;
        self.stats.compression.compressions.add(1);
        true
    }

    /// Stores an entry's value in another form, and returns the entry's new handle.
    pub(super) fn store_again(
        &mut self,
        db: DbIndex,
        handle: Handle,
        content: Content,
        exec: &mut ExecContext,
    ) -> Handle {
        // A new entry would count as written after the invalidation.
        if self.database(db).entries.get(handle).is_invalidated() {
            return handle;
        }
        if !self.captures.is_empty() {
            self.preserve(db, handle, exec);
        }
        let database = self.databases.change(db);
        let entry = database.entries.get(handle);
        let name = SmallVec::<[u8; 64]>::from_slice(entry.key());
        let key = Key {
            name: &name,
            address: Address::new(self.router.hash(&name), self.id),
            hint: Hint::NONE,
        };
        let (moved, _) = database.replace(key, handle, content, entry.deadline());
        database.share_names(key, moved);
        database.schedule(moved, exec.now);
        if !self.captures.is_empty() {
            self.exempt(db, moved);
        }
        if exec.is_sampled(key.address) {
            self.sample_entry(db, key.address, moved, exec, Access::Resize);
        }
        moved
    }
}

//! The one write path. Every change to a key, expiry included, is made through an [`Edit`], which
//! does the bookkeeping when it is dropped, and only if something changed.

mod metadata;
mod string;
mod subkeys;

use std::marker::PhantomData;

use super::Keyspace;
use super::changed::Changed;
use super::database::Database;
use super::effects::{Cause, KeyLog, Record};
use super::entry::{Compressed, Content, Entry, fits_inline};
use super::event::Event;
use super::eviction::{Order, Usage};
use super::exec::ExecContext;
use super::indexing::INDEXED_DB;
use super::key::{DbIndex, Key};
use super::kind::{Kind, Stored};
use super::metadata::Metadata;
use super::object::{Object, Value};
use super::payload::Tagged;
use super::settings::Touch;
use super::slab::Handle;
use crate::primitives::time::Deadline;
use crate::stats::MissCause;
use crate::store::types::Collection;

/// The right to change one key, which holds a `T` or does not exist.
pub struct Edit<'a, T> {
    keyspace: &'a mut Keyspace,
    db: DbIndex,
    key: Key<'a>,
    exec: &'a mut ExecContext,
    handle: Option<Handle>,
    existed: bool,
    /// The size of the object when it was lent out mutably.
    lent_bytes: Option<usize>,
    /// How many fields a hash had when it was lent out. Its names are worth sharing only if it has gained some.
    fields_before: usize,
    changed: bool,
    is_counted: bool,
    cause: Cause,
    /// Why the key is missing, if this edit leaves it so.
    absence: MissCause,
    /// Set if the key is known to hold a string without a deadline, so that dropping can skip `finish_key`.
    is_plain: bool,
    event: Event,
    later_event: Event,
    kind: PhantomData<T>,
}

impl<'a, T> Edit<'a, T> {
    #[inline(always)]
    pub(super) fn open(
        keyspace: &'a mut Keyspace,
        db: DbIndex,
        key: Key<'a>,
        handle: Option<Handle>,
        event: Event,
        exec: &'a mut ExecContext,
    ) -> Self {
        if !keyspace.captures.is_empty()
            && let Some(handle) = handle
        {
            keyspace.preserve(db, handle, exec);
        }
        Self {
            existed: handle.is_some(),
            keyspace,
            db,
            key,
            exec,
            handle,
            lent_bytes: None,
            fields_before: 0,
            changed: false,
            is_counted: true,
            cause: Cause::Command,
            absence: MissCause::Deleted,
            is_plain: false,
            event,
            later_event: Event::NONE,
            kind: PhantomData,
        }
    }

    #[inline]
    pub fn key(&self) -> Key<'a> {
        self.key
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.handle.is_some()
    }

    #[inline]
    pub fn deadline(&self) -> Option<Deadline> {
        self.keyspace
            .database(self.db)
            .entries
            .get(self.handle?)
            .deadline()
    }

    /// Names the change differently, once the command knows what it did.
    #[inline]
    pub fn set_event(&mut self, event: Event) {
        self.event = event;
    }

    /// Announces a second event after the first, as SET with a deadline does.
    #[inline]
    pub fn add_event(&mut self, event: Event) {
        self.later_event = event;
    }

    /// Leaves this edit out of the count of changes. A move's source and destination count as one change.
    #[inline]
    pub fn uncounted(mut self) -> Self {
        self.is_counted = false;
        self
    }

    /// Marks a change that the server makes by itself, such as expiry. The caller must log its record.
    pub(super) fn for_maintenance(mut self) -> Self {
        self.cause = Cause::Maintenance;
        self
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.exec.effects.is_some()
    }

    /// See [`super::Db::log`].
    #[inline]
    pub fn log(&mut self, write: impl FnOnce(&mut Record)) {
        self.exec.log(self.db, self.cause, write);
    }

    /// Logs a command whose first argument is this key. `write` adds the others.
    #[inline]
    pub fn log_on_key(&mut self, command: &str, write: impl FnOnce(&mut Record)) {
        let name = self.key.name;
        self.log(|record| write(record.word(command).word(name)));
    }

    /// Keeps the running command from being logged as it was sent, though it counts as a change.
    #[inline]
    pub fn log_nothing(&mut self) {
        self.exec.has_logged = true;
    }

    /// Does nothing if the key does not exist.
    pub fn set_usage(&mut self, usage: Usage) {
        if let Some((handle, stamp)) = self.handle.zip(self.exec.meter().stamp_of(usage)) {
            self.database().entries.restamp(handle, stamp);
        }
    }

    /// Deletes an expired or evicted key, and logs a DEL.
    pub(super) fn discard(mut self, absence: MissCause) {
        self.absence = absence;
        self.cause = Cause::Maintenance;
        self.remove();
        self.log_on_key("DEL", |_| {});
    }

    /// Counts a hit or a miss, as reading the key would.
    #[inline]
    pub fn reading(self) -> Self {
        match self.handle {
            Some(handle) => (self.keyspace).hit((self.db, self.key), handle, Touch::No, self.exec),
            None => self.keyspace.miss(self.db, self.key, self.exec),
        }
        self
    }

    /// As [`Self::put`], for a value from another key. That makes this key new, even if it existed.
    pub fn adopt(&mut self, object: Object, deadline: Option<Deadline>) {
        self.put(object, deadline);
        self.existed = false;
    }

    /// Does nothing if the key does not exist.
    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<Deadline>) {
        if let Some(handle) = self.handle {
            self.finish_change();
            self.is_plain = false;
            let key = self.key;
            self.handle = Some(self.database().set_deadline(key, handle, deadline));
            self.changed = true;
        }
    }

    /// Replaces whatever the key holds, deadline and tags included.
    #[inline(always)]
    pub fn put_string(&mut self, string: &[u8], deadline: Option<Deadline>) {
        self.announce_overwrite("string");
        self.write(Content::String(string), deadline);
        self.drop_metadata();
    }

    /// Replaces whatever the key holds, deadline and tags included. An empty collection deletes the key.
    pub fn put(&mut self, object: Object, deadline: Option<Deadline>) {
        match object {
            Object::String(string) if fits_inline(self.key.name.len(), string.len()) => {
                self.put_string(&string, deadline);
            }
            _ if object.view().is_spent() => {
                self.event = Event::DEL;
                self.remove();
            }
            _ => {
                self.announce_overwrite(object.view().type_name());
                self.drop_metadata();
                self.write(Content::Object(object), deadline);
            }
        }
    }

    /// Deletes the key, and says whether it existed. Its lease is void even if it did not.
    #[inline]
    pub fn remove(&mut self) -> bool {
        let existed = self.exists();
        if !existed {
            self.void_claim();
            // A larger cache might still have had the key.
            self.sample_change();
        }
        if let Some(object) = self.unlink() {
            self.keyspace.free_later(object);
        }
        self.changed |= existed;
        existed
    }

    /// Frees what has been taken out of the key's value, in slices if it is large.
    pub fn free_later(&mut self, object: Object) {
        self.finish_change();
        self.keyspace.free_later(object);
    }

    /// Deletes the key, and returns what it held.
    pub fn take(&mut self) -> Option<(Object, Option<Deadline>, Metadata)> {
        let entry = self.entry()?;
        let decompressed = entry.value().err().map(Compressed::decompress);
        let string = entry.inline_copy();
        let (deadline, metadata) = (entry.deadline(), entry.metadata());
        self.changed = true;
        let object = self.unlink().or(decompressed);
        let object = object.unwrap_or_else(|| Object::String(string.to_vec()));
        Some((object, deadline, metadata))
    }

    #[inline(always)]
    fn write(&mut self, content: Content, deadline: Option<Deadline>) {
        self.place(content, deadline);
        self.changed = true;
    }

    #[inline(always)]
    fn place(&mut self, content: Content, deadline: Option<Deadline>) -> Handle {
        self.finish_change();
        let key = self.key;
        self.is_plain = deadline.is_none() && matches!(content, Content::String(_));
        if let (Some(old), Content::String(string)) = (self.handle, &content)
            && self.database().overwrite(key, old, string, deadline)
        {
            return old;
        }
        *self.handle.insert(self.keyspace.store(
            (self.db, key),
            self.handle,
            content,
            deadline,
            self.exec,
        ))
    }

    #[inline(always)]
    fn announce_overwrite(&mut self, new_type: &str) {
        if self
            .exec
            .announced
            .intersects(Event::OVERWRITTEN.class | Event::TYPE_CHANGED.class)
            && let Some(old_type) = self.entry().map(Entry::type_name)
        {
            self.exec.announce(Event::OVERWRITTEN, self.db, self.key);
            if old_type != new_type {
                self.exec.announce(Event::TYPE_CHANGED, self.db, self.key);
            }
        }
    }

    #[inline]
    fn unlink(&mut self) -> Option<Object> {
        self.finish_change();
        let key = self.key;
        let handle = self.handle.take()?;
        self.database().remove(key, handle)
    }

    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        Some(self.keyspace.database(self.db).entries.get(self.handle?))
    }

    #[inline]
    fn database(&mut self) -> &mut Database {
        self.keyspace.database_and_router(self.db).0
    }

    #[inline]
    fn lend<H: Tagged>(&mut self, handle: Handle) -> Option<&mut H> {
        let database = self.keyspace.database_and_router(self.db).0;
        let object = database.entries.object_mut::<H>(handle)?;
        self.lent_bytes
            .get_or_insert_with(|| object.allocated_bytes());
        Some(object)
    }

    /// Accounts for whatever was done to an object that was lent out.
    #[inline(always)]
    fn finish_change(&mut self) {
        if let (Some(before), Some(handle)) = (self.lent_bytes.take(), self.handle) {
            let entries = &mut self.database().entries;
            let after = entries.get(handle).object_bytes();
            entries.object_resized(handle, before, after);
            if after > before {
                self.database().note_write(handle);
            }
        }
    }
}

impl Keyspace {
    /// Gives a key a new entry, in place of any that it has.
    #[inline(never)]
    fn store(
        &mut self,
        (db, key): (DbIndex, Key),
        old: Option<Handle>,
        mut content: Content,
        deadline: Option<Deadline>,
        exec: &ExecContext,
    ) -> Handle {
        if let Content::String(string) = content
            && let Some(shared) = exec.long_strings.adopt(string)
        {
            content = Content::Object(Object::SharedString(shared));
        }
        let Some(old) = old else {
            let stamp = self.first_stamp(key, exec);
            let (database, router) = self.database_and_router(db);
            return database.insert(key, content, deadline, stamp, router);
        };
        let (handle, object) = self
            .database_and_router(db)
            .0
            .replace(key, old, content, deadline);
        object
            .into_iter()
            .for_each(|object| self.free_later(object));
        handle
    }
}

impl<T: Kind> Edit<'_, T> {
    #[inline]
    pub fn get(&self) -> Option<T::View<'_>> {
        self.keyspace
            .view::<T>(self.db, self.handle?, self.exec)
            .ok()
    }

    /// The value and the log together, for records that quote the value. Gives nothing if there is no log, or
    /// no such key.
    #[inline]
    pub fn value_and_log(&mut self) -> Option<(T::View<'_>, KeyLog<'_>)> {
        let effects = self.exec.effects.as_mut()?;
        let entry = self.keyspace.database(self.db).entries.get(self.handle?);
        self.exec.has_logged |= self.cause == Cause::Command;
        let log = KeyLog::new(effects, self.db, self.cause, self.key.name);
        let value = self
            .exec
            .decompressed
            .view::<T>(entry, &self.keyspace.stats)?;
        Some((value, log))
    }
}

impl<T: Stored + Default> Edit<'_, T> {
    /// The collection, created if need be, for a change that is certain to be made.
    #[inline]
    pub fn change(&mut self) -> &mut T {
        self.changed = true;
        self.collection()
    }

    /// Runs an operation whose result says whether it changed the collection. A missing key gets an
    /// empty collection, which goes again if nothing changed.
    #[inline]
    pub fn attempt<R: Changed>(&mut self, operation: impl FnOnce(&mut T) -> R) -> R {
        let result = operation(self.collection());
        self.changed |= result.changed();
        result
    }

    #[inline]
    fn collection(&mut self) -> &mut T {
        let create =
            |edit: &mut Self| edit.place(Content::Object(T::default().into_object()), None);
        let handle = self.handle.unwrap_or_else(|| create(self));
        if T::SHARES_NAMES && self.lent_bytes.is_none() {
            let value = self.entry().and_then(Entry::plain);
            self.fields_before = value.map_or(0, Value::items);
        }
        let collection = self.lend(handle).and_then(T::from_entry);
        collection.expect("the kind was checked on opening")
    }
}

impl<T> Edit<'_, T> {
    /// Deletes an emptied key, and files one with a deadline in the wheel. Says whether the key was emptied.
    #[inline(never)]
    fn finish_key(&mut self) -> bool {
        self.finish_change();
        let value = self.entry().and_then(Entry::plain);
        let emptied = value.is_some_and(Value::is_spent);
        let may_share = matches!(value, Some(Value::Hash(hash)) if hash.len() > self.fields_before && hash.has_names_to_share());
        if emptied || !(self.existed || self.changed) {
            self.unlink();
        }
        if let Some(handle) = self.handle.filter(|_| self.changed) {
            let (key, now) = (self.key, self.exec.now);
            if may_share {
                self.database().share_names(key, handle);
            }
            self.database().schedule(handle, now);
            if self.exec.keeps_writes_local && self.cause == Cause::Command {
                let is_own = !self.exec.is_replaying();
                let database = self.database();
                let expires = database.entries.get(handle).earliest_deadline().is_some();
                database.set_local(key, is_own && expires);
            }
        }
        emptied
    }

    /// Cancels any lease on the key if a command changed it. Expiry and eviction do not, since they do not mean
    /// that the data behind the cache has changed.
    #[inline(always)]
    fn void_claim(&mut self) {
        if !self.keyspace.leases.is_empty() && self.cause == Cause::Command {
            self.keyspace.void_claim(self.db, self.key, self.exec);
        }
    }

    #[inline(always)]
    fn sample_change(&mut self) {
        if self.exec.is_sampled(self.key.address) {
            (self.keyspace).sample_change(
                (self.db, self.key),
                self.handle,
                self.absence,
                self.exec,
            );
        }
    }

    #[inline(never)]
    fn note_modification(&mut self) {
        if let Some(handle) = self.handle {
            let stamp = self.keyspace.first_stamp(self.key, self.exec);
            self.database().entries.restamp(handle, stamp);
        }
    }

    /// Tells subscribers, watchers, waiters, tracking clients and search indexes of the change.
    #[inline(never)]
    fn notify_observers(&mut self, emptied: bool) {
        let created = if self.existed {
            Event::NONE
        } else {
            Event::NEW
        };
        let deleted = if emptied { Event::DEL } else { Event::NONE };
        for event in [created, self.event, self.later_event, deleted] {
            self.exec.announce(event, self.db, self.key);
        }
        self.exec.subkeys = None;
        let remains = self.exists();
        self.keyspace
            .observers
            .note_change(self.db, self.key, self.event, remains, self.exec);
        if let Some(tracking) = &mut self.keyspace.tracking
            && self.event.raises_watches
        {
            tracking.note_change(self.key, self.cause, &mut self.exec.tracking);
        }
        if let Some(indexer) = &mut self.keyspace.indexer
            && self.db == INDEXED_DB
        {
            let entries = &self.keyspace.databases.get(self.db).entries;
            let entry = self.handle.map(|handle| entries.get(handle));
            indexer.update(self.key.name, entry, self.exec.expiry_clock);
        }
    }
}

impl<T> Drop for Edit<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let emptied = !self.is_plain && self.exists() && self.finish_key();
        if !self.keyspace.captures.is_empty()
            && let Some(handle) = self.handle
        {
            self.keyspace.exempt(self.db, handle);
        }
        if self.changed {
            self.keyspace.stats.changes.add(self.is_counted.into());
            self.exec.has_changed |= self.cause == Cause::Command;
            self.void_claim();
            self.sample_change();
            if self.exec.eviction.order() == Order::Lrm {
                self.note_modification();
            }
            if !self.exec.announced.is_empty()
                || !self.keyspace.observers.is_empty()
                || self.keyspace.tracking.is_some()
                || self.keyspace.indexer.is_some()
            {
                self.notify_observers(emptied);
            }
        }
    }
}

//! Loads an RDB on all cores. One thread cuts the file into blocks, and each of the others reads
//! every block and keeps the entries of its own shards.

use std::io::Read;
use std::sync::Arc;
use std::thread;

use crate::commands::extensions::search::Definitions;
use crate::primitives::time::{Deadline, Millis};
use crate::store::keyspace::{
    Address, Any, BATCH, Db, DbIndex, Edit, Event, Hint, Key, Keyspace, Router, Settings, Usage,
    look_ahead,
};

use crate::primitives::number::parse_int;
use crate::state::replication::{INVALIDATED_FIELD, ReplId};
use crate::stats::ShardStats;
use crate::store::rdb::{
    self, Block, Blocks, Decoded, EncodedEntry, Fault, FaultKind, MetadataFields, Plain, Record,
};

/// The most blocks that may be queued for one builder.
const WAITING_BLOCKS: usize = 4;

#[derive(Default)]
pub struct Loaded {
    pub expired_keys: u64,
    /// The source code of each function library.
    pub libraries: Vec<Vec<u8>>,
    pub origin: FileOrigin,
}

/// The replication ID, offset and selected database that an RDB records.
#[derive(Default)]
pub struct FileOrigin {
    pub id: Option<ReplId>,
    pub offset: Option<u64>,
    pub db: DbIndex,
    pub has_invalidated: bool,
}

pub struct Destination<'a> {
    /// All shards, in order.
    pub shards: &'a mut [Box<Keyspace>],
    pub router: &'a Router,
    /// The settings must have expiry suspended.
    pub settings: &'a Settings,
    pub now: Millis,
    /// Keys and fields whose deadline is earlier are left out.
    pub expired_before: Millis,
    /// Values are compressed as all shards together come near this.
    pub memory_limit: u64,
    pub all_stats: &'a [Arc<ShardStats>],
}

/// `go_on` gets each block before it is loaded, and returns false to stop early. Up to `threads` threads are
/// used. If none can be started, the calling thread does the work.
pub fn load_entries(
    blocks: &mut Blocks<impl Read>,
    destination: Destination,
    threads: usize,
    mut go_on: impl FnMut(&Block) -> bool,
) -> Result<Loaded, rdb::Error> {
    let mut outcome = Ok(());
    let mut sound_blocks = std::iter::from_fn(|| {
        let block = blocks.next()?.map_err(|error| outcome = Err(error));
        block.ok().filter(&mut go_on).map(Arc::new)
    });
    let loaded = thread::scope(|scope| {
        // A builder is given its shards only once it is known how many builders there are.
        let start = |_| {
            let (assign, assignment) = crossbeam_channel::bounded(1);
            let (sender, blocks) = crossbeam_channel::bounded(WAITING_BLOCKS);
            let work = move || assignment.recv().ok().map(|own| build(own, blocks));
            let builder = thread::Builder::new().spawn_scoped(scope, work).ok()?;
            Some((builder, (assign, sender)))
        };
        let shards = destination.shards.len();
        let (builders, channels): (Vec<_>, Vec<_>) =
            (0..threads.min(shards)).map_while(start).unzip();
        if builders.is_empty() {
            return build(destination, sound_blocks);
        }
        let mut senders = Vec::new();
        let shares = destination
            .shards
            .chunks_mut(shards.div_ceil(builders.len()));
        for (shards, (assign, sender)) in shares.zip(channels) {
            _ = assign.send(Destination {
                shards,
                ..destination
            });
            senders.push(sender);
        }
        // A send fails if a builder has stopped on an error. That error is reported below.
        _ = sound_blocks.try_for_each(|block| {
            let mut senders = senders.iter();
            senders.try_for_each(|sender| sender.send(Arc::clone(&block)))
        });
        drop(senders);
        let mut all = Loaded::default();
        for builder in builders {
            if let Some(loaded) = builder.join().expect("a panic ends the process") {
                let loaded = loaded?;
                all.expired_keys += loaded.expired_keys;
                all.libraries = loaded.libraries;
                all.origin = loaded.origin;
            }
        }
        Ok(all)
    })?;
    outcome.map(|()| loaded)
}

fn build(
    destination: Destination,
    blocks: impl IntoIterator<Item = Arc<Block>>,
) -> Result<Loaded, rdb::Error> {
    let Destination {
        shards,
        router,
        settings,
        now,
        expired_before,
        memory_limit,
        all_stats,
    } = destination;
    let own = shards[0].id()..=shards[shards.len() - 1].id();
    let mut builder = Builder {
        db: Db::new(shards, settings, now),
        expired_before,
        loaded: Loaded::default(),
    };
    for block in blocks {
        builder.load(&block, |key| {
            Some(router.key(key).address).filter(|at| own.contains(&at.shard()))
        })?;
        builder.db.compress_loaded(memory_limit, all_stats);
    }
    Ok(builder.loaded)
}

struct Builder<'a> {
    db: Db<'a>,
    expired_before: Millis,
    loaded: Loaded,
}

impl Builder<'_> {
    /// `locate` returns a key's address, or `None` if the key belongs to another builder.
    fn load(
        &mut self,
        block: &Block,
        locate: impl Fn(&[u8]) -> Option<Address>,
    ) -> Result<(), rdb::Error> {
        let mut plains = Vec::with_capacity(BATCH);
        let mut others = Vec::with_capacity(BATCH);
        let mut records = block.records();
        let in_file = |fault: Fault| fault.in_file(block.offset);
        loop {
            while let Some(entry) = records.next_plain() {
                if let Some(address) = locate(entry.key) {
                    plains.push((records.db, address, entry));
                }
                if plains.len() == BATCH {
                    self.insert(&mut plains, Self::put_plain).map_err(in_file)?;
                }
            }
            match records.next_record()? {
                Some(Record::Entry(entry)) => {
                    if let Some(address) = locate(&entry.key) {
                        others.push((records.db, address, entry));
                    }
                }
                Some(Record::Aux { name, value }) if MetadataFields::has_name(&name) => {
                    // The field follows the entries that it is for.
                    self.insert(&mut plains, Self::put_plain).map_err(in_file)?;
                    self.insert(&mut others, Self::put_stored)
                        .map_err(in_file)?;
                    self.db.select(records.db);
                    self.put_metadata((&name, &value), &locate)
                        .map_err(|cause| in_file(Fault { offset: 0, cause }))?;
                }
                Some(record @ (Record::Aux { .. } | Record::Indexes(_)))
                    if let Some(definitions) = Definitions::in_record(&record).transpose() =>
                {
                    // They come before the keys, which are then indexed as they are loaded.
                    let fault = |cause| in_file(Fault { offset: 0, cause });
                    definitions.map_err(fault)?.install(&mut self.db);
                }
                Some(Record::Aux { name, value }) => self.note(&name, &value),
                Some(Record::Function(code)) => self.loaded.libraries.push(code.into_owned()),
                Some(_) => {}
                None => break,
            }
            if others.len() == BATCH {
                self.insert(&mut others, Self::put_stored)
                    .map_err(in_file)?;
            }
        }
        self.insert(&mut plains, Self::put_plain).map_err(in_file)?;
        self.insert(&mut others, Self::put_stored).map_err(in_file)
    }

    /// A key that is missing has expired, and is passed over.
    fn put_metadata(
        &mut self,
        field: (&[u8], &[u8]),
        locate: impl Fn(&[u8]) -> Option<Address>,
    ) -> Result<(), FaultKind> {
        MetadataFields::read(field, |name, metadata| {
            if let Some(address) = locate(&name) {
                let (name, hint) = (&*name, Hint::NONE);
                self.db.load_metadata(
                    Key {
                        name,
                        address,
                        hint,
                    },
                    &metadata,
                );
            }
        })
    }

    fn note(&mut self, name: &[u8], value: &[u8]) {
        let origin = &mut self.loaded.origin;
        match name {
            b"repl-id" => {
                origin.id = ReplId::parse(value);
                self.expired_before = 0;
            }
            b"repl-offset" => {
                origin.offset = parse_int(value).and_then(|offset| offset.try_into().ok())
            }
            b"repl-stream-db" => {
                origin.db = parse_int(value).and_then(DbIndex::new).unwrap_or_default()
            }
            _ => origin.has_invalidated |= name == INVALIDATED_FIELD.as_bytes(),
        }
    }

    fn insert<E>(
        &mut self,
        batch: &mut Vec<(DbIndex, Address, E)>,
        put: impl Fn(&mut Self, &E, Address, Hint) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let hints = look_ahead(batch.iter().map(|(db, address, _)| {
            (self.db.shard(address.shard()).database(*db), address.hash())
        }));
        for ((db, address, entry), hint) in batch.iter().zip(hints) {
            self.db.select(*db);
            put(self, entry, *address, hint)?;
        }
        batch.clear();
        Ok(())
    }

    #[inline(always)]
    fn put_plain(&mut self, entry: &Plain, address: Address, hint: Hint) -> Result<(), Fault> {
        if self.leaves_out(entry.deadline) {
            return Ok(());
        }
        let key = Key {
            name: entry.key,
            address,
            hint,
        };
        self.create(key, entry.usage, |edit| {
            edit.put_string(entry.value, entry.deadline)
        })
        .map_err(|cause| Fault {
            offset: entry.offset,
            cause,
        })
    }

    fn put_stored(
        &mut self,
        entry: &EncodedEntry,
        address: Address,
        hint: Hint,
    ) -> Result<(), Fault> {
        if self.leaves_out(entry.deadline) {
            return Ok(());
        }
        let value = entry.value.decode(self.db.limits(), self.expired_before)?;
        let key = Key {
            name: &entry.key,
            address,
            hint,
        };
        self.create(key, entry.usage, |edit| {
            match value {
                Decoded::String(string) => edit.put_string(&string, entry.deadline),
                Decoded::Object(object) => edit.put(object, entry.deadline),
                Decoded::Empty => {}
            }
            edit.set_blessed(entry.is_blessed);
        })
        .map_err(|cause| entry.value.fault(cause))
    }

    /// Whether a key has expired and must be skipped. Such keys are counted.
    #[inline(always)]
    fn leaves_out(&mut self, deadline: Option<Deadline>) -> bool {
        let has_expired = deadline.is_some_and(|deadline| deadline.has_passed(self.expired_before));
        self.loaded.expired_keys += u64::from(has_expired);
        has_expired
    }

    #[inline(always)]
    fn create(
        &mut self,
        key: Key,
        usage: Usage,
        put: impl FnOnce(&mut Edit<Any>),
    ) -> Result<(), FaultKind> {
        // The edit is borrowed in place, because moving it would stall on the previous entry's stores.
        let Ok(edit) = &mut self.db.edit::<Any>(key, Event::NONE) else {
            unreachable!("any kind will do");
        };
        if edit.exists() {
            return Err(FaultKind::Corrupt("a key is there twice"));
        }
        put(edit);
        edit.set_usage(usage);
        Ok(())
    }
}

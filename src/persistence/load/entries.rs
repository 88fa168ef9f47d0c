//! Loads an RDB on all cores. One thread cuts the file into blocks, and each of the others reads
//! every block and keeps the entries of its own shards.

use std::io::Read;
use std::sync::Arc;
use std::thread;

use crossbeam_channel::Receiver;

use crate::keyspace::{
    Address, Any, BATCH, Db, DbIndex, Event, Key, Keyspace, Millis, Router, Settings, look_ahead,
};

use crate::number::parse_int;
use crate::rdb::{self, Block, Blocks, Cause, Decoded, Record, Stored};
use crate::replication::ReplId;

/// Blocks that a builder may have waiting.
const WAITING_BLOCKS: usize = 4;

#[derive(Default)]
pub struct Loaded {
    pub expired_keys: u64,
    /// Their sources.
    pub libraries: Vec<Vec<u8>>,
    pub origin: Origin,
}

/// What a file says of its place in a stream of replication.
#[derive(Default)]
pub struct Origin {
    pub id: Option<ReplId>,
    pub offset: Option<u64>,
    pub db: DbIndex,
}

pub struct Destination<'a> {
    /// All shards, in order.
    pub shards: &'a mut [Box<Keyspace>],
    pub router: &'a Router,
    /// With expiry suspended.
    pub settings: &'a Settings,
    pub now: Millis,
    /// Keys and fields whose deadline is earlier are left out.
    pub expired_before: Millis,
}

/// Stops early if `go_on`, which is told the offset after each block, says so.
pub fn load_entries(
    blocks: &mut Blocks<impl Read>,
    destination: Destination,
    threads: usize,
    mut go_on: impl FnMut(u64) -> bool,
) -> Result<Loaded, rdb::Error> {
    let share = destination.shards.len().div_ceil(threads);
    thread::scope(|scope| {
        let spawn = |shards| {
            let (sender, blocks) = crossbeam_channel::bounded(WAITING_BLOCKS);
            let destination = Destination {
                shards,
                ..destination
            };
            (sender, scope.spawn(move || build(destination, &blocks)))
        };
        let (senders, builders): (Vec<_>, Vec<_>) =
            destination.shards.chunks_mut(share).map(spawn).unzip();
        let mut outcome = Ok(());
        while let Some(block) = blocks.next() {
            let Ok(block) = block.map(Arc::new).map_err(|error| outcome = Err(error)) else {
                break;
            };
            let is_taken = senders
                .iter()
                .all(|sender| sender.send(Arc::clone(&block)).is_ok());
            if !is_taken || !go_on(blocks.offset()) {
                break;
            }
        }
        drop(senders);
        let mut all = Loaded::default();
        for builder in builders {
            let loaded = builder.join().expect("a panic ends the process")?;

            all.expired_keys += loaded.expired_keys;
            (all.libraries, all.origin) = (loaded.libraries, loaded.origin);
        }
        outcome.map(|()| all)
    })
}

fn build(destination: Destination, blocks: &Receiver<Arc<Block>>) -> Result<Loaded, rdb::Error> {
    let Destination {
        shards,
        router,
        settings,
        now,
        expired_before,
    } = destination;
    let own = shards[0].id()..=shards[shards.len() - 1].id();
    let mut builder = Builder {
        db: Db::new(shards, settings, now),
        expired_before,
        loaded: Loaded::default(),
    };
    for block in blocks {
        let mut batch = Vec::with_capacity(BATCH);
        block.for_each(|db, record| {
            match record {
                Record::Entry(entry) => {
                    let address = router.key(&entry.key).address;
                    if own.contains(&address.shard()) {
                        batch.push((db, address, entry));
                    }
                }
                Record::Aux { name, value } => builder.note(&name, &value),
                Record::Function(code) => builder.loaded.libraries.push(code.into_owned()),
                _ => {}
            }
            if batch.len() == BATCH {
                builder.insert(&mut batch)?;
            }
            Ok(())
        })?;
        builder
            .insert(&mut batch)
            .map_err(|fault| fault.in_file(block.offset))?;
    }
    Ok(builder.loaded)
}

struct Builder<'a> {
    db: Db<'a>,
    expired_before: Millis,
    loaded: Loaded,
}

impl Builder<'_> {
    fn note(&mut self, name: &[u8], value: &[u8]) {
        let origin = &mut self.loaded.origin;
        match name {
            b"repl-id" => (origin.id, self.expired_before) = (ReplId::parse(value), 0),
            b"repl-offset" => {
                origin.offset = parse_int(value).and_then(|offset| offset.try_into().ok())
            }
            b"repl-stream-db" => {
                origin.db = parse_int(value).and_then(DbIndex::new).unwrap_or_default()
            }
            _ => {}
        }
    }

    fn insert(&mut self, batch: &mut Vec<(DbIndex, Address, Stored)>) -> Result<(), rdb::Fault> {
        let hints = look_ahead(batch.iter().map(|(db, address, _)| {
            (self.db.shard(address.shard()).database(*db), address.hash())
        }));
        for ((db, address, entry), hint) in batch.iter().zip(hints) {
            if entry
                .deadline
                .is_some_and(|deadline| deadline.has_passed(self.expired_before))
            {
                self.loaded.expired_keys += 1;
                continue;
            }
            let value = entry.value.decode(self.db.limits(), self.expired_before)?;
            self.db.select(*db);
            let key = Key {
                name: &entry.key,
                address: *address,
                hint,
            };
            let mut edit = self
                .db
                .edit::<Any>(key, Event::NONE)
                .expect("any kind will do");
            match value {
                _ if edit.exists() => {
                    return Err(entry.value.fault(Cause::Corrupt("a key is there twice")));
                }
                Decoded::String(string) => edit.put_string(&string, entry.deadline),
                Decoded::Object(object) => edit.put(object, entry.deadline),
                Decoded::Empty => continue,
            }
            edit.set_usage(entry.usage);
        }
        batch.clear();
        Ok(())
    }
}

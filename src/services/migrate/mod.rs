//! The thread that carries out each MIGRATE, one after another.

mod target;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use self::target::Target;
use crate::engine::{Engine, JobPoster};
use crate::primitives::sync::lock;
use crate::primitives::time::Millis;
use crate::resp::{Error, encode_request};
use crate::state::cluster::Migration;
use crate::state::{ServiceThread, StatusFlags};
use crate::store::keyspace::{Any, Event, Metadata, Object, WatchFlag};
use crate::store::rdb::{DumpPayload, Writer};

const IDLE_TIME: Duration = Duration::from_secs(10);
const KEPT_SOCKETS: usize = 64;
/// The most times that a key is sent. A script, a blocked client or a flush can change a key in transit without
/// naming it, and the key is then sent again. From the second round on, scripts wait.
const ROUNDS: usize = 8;
const KEPT_CHANGING: Error =
    Error::new("TRYAGAIN A key kept changing during MIGRATE, so it has stayed here");
const WRITES_HELD: Error =
    Error::new("TRYAGAIN A failover or a pause began during MIGRATE, so the keys have stayed here");

/// A key as it was when it was read.
struct KeyCopy {
    name: Vec<u8>,
    /// The value, its metadata and its TTL in milliseconds, or 0 for no TTL. `None` if the key does not exist.
    value: Option<(Object, Metadata, Millis)>,
    watch: WatchFlag,
}

pub struct MigrateWorker {
    engine: Arc<Engine>,
    job_poster: JobPoster,
    targets: HashMap<(String, u16, Vec<Vec<u8>>), Target>,
}

impl MigrateWorker {
    pub fn new(engine: Arc<Engine>, clock: fn() -> u64) -> Self {
        let job_poster = JobPoster::new(Arc::clone(&engine), ServiceThread::Migrate, clock);
        Self {
            engine,
            job_poster,
            targets: HashMap::new(),
        }
    }

    pub fn run(mut self) {
        let engine = Arc::clone(&self.engine);
        let server = &engine.server;
        let migrations = &engine.server.migrations;
        loop {
            let timeout = if self.targets.is_empty() {
                Duration::MAX
            } else {
                IDLE_TIME
            };
            let order = migrations.orders.recv_timeout(timeout);
            self.targets
                .retain(|_, target| target.used_at.elapsed() < IDLE_TIME);
            let answer = order.map(|(migration, deferred)| {
                *lock(&migrations.in_transit) = migration.keys.iter().cloned().collect();
                server.status.set(StatusFlags::IN_TRANSIT, true);
                engine.wait_for_turns();
                let outcome = self.migrate(&migration);
                server.status.set(StatusFlags::IN_TRANSIT, false);
                *lock(&migrations.in_transit) = Default::default();
                migrations.holds_scripts.store(false, Release);
                (deferred, outcome)
            });
            migrations.open_sockets.set(self.targets.len() as u64);
            if let Ok((deferred, outcome)) = answer {
                migrations.unanswered.fetch_sub(1, Relaxed);
                deferred.reply(&server.clients, |reply| reply.status(outcome?));
            }
        }
    }

    /// On failure, any key that the target is known to have received but that stays here is deleted from the
    /// target.
    fn migrate(&mut self, migration: &Migration) -> Result<&'static str, Error> {
        let mut names = migration.keys.clone();
        let mut outcome = Ok("OK");
        let mut stale_on_target = Vec::new();
        for round in 0..ROUNDS {
            let copies = self.read_keys(migration, names);
            // From the second round on, the target has a copy that is out of date.
            let is_due = |copy: &KeyCopy| round > 0 || copy.value.is_some();
            let requests: Vec<_> = copies
                .iter()
                .filter(|copy| is_due(copy))
                .map(|copy| self.request(copy, migration.replaces || round > 0))
                .collect();
            let mut answers = Vec::new();
            if requests.is_empty() {
                outcome = Ok("NOKEY");
            } else if let Err(error) = self.send(migration, &requests, &mut answers) {
                outcome = Err(error);
            }
            let mut answers = answers.into_iter();
            let arrived = copies.into_iter().map(|copy| {
                let answer = is_due(&copy).then(|| answers.next()).flatten();
                if let (Some(Err(error)), Ok(_)) = (&answer, &outcome) {
                    outcome = Err(error.clone());
                }
                let has_arrived = answer == Some(Ok(()));
                if round > 0 && !has_arrived {
                    stale_on_target.push(copy.name.clone());
                }
                (copy, has_arrived && !migration.is_copy)
            });
            let may_write;
            (names, may_write) = self.delete_moved_keys(migration, arrived.collect());
            if names.is_empty() {
                break;
            }
            let may_go_on = may_write.and((round + 1 < ROUNDS).then_some(()).ok_or(KEPT_CHANGING));
            if let Err(error) = may_go_on {
                outcome = Err(error);
                stale_on_target.append(&mut names);
                break;
            }
            if !self
                .engine
                .server
                .migrations
                .holds_scripts
                .swap(true, Release)
            {
                self.engine.wait_for_turns();
            }
        }
        self.delete_from_target(migration, &stale_on_target);
        outcome
    }

    /// Deletes keys from the target, because they are staying here.
    fn delete_from_target(&mut self, migration: &Migration, names: &[Vec<u8>]) {
        let is_clustered = self.engine.server.config.current().cluster.is_enabled;
        for name in names {
            // Try both ways to delete. The target's user may be allowed only RESTORE, but a target that is out
            // of memory accepts only DEL.
            let mut deletion =
                Vec::from_iter(is_clustered.then(|| encode_request([&b"ASKING"[..]].into_iter())));
            deletion.push(encode_request([b"DEL", &name[..]].into_iter()));
            let mut outcome = Ok(());
            for requests in [vec![self.removal(name)], deletion] {
                let mut answers = Vec::new();
                if let Err(error) = self.send(migration, &requests, &mut answers) {
                    return warn_of_copies(&error);
                }
                outcome = answers.into_iter().collect();
                if outcome.is_ok() {
                    break;
                }
            }
            outcome.unwrap_or_else(|error| warn_of_copies(&error));
        }
    }

    /// Reads the keys and watches them for changes. Large values are shared rather than copied, and are encoded
    /// later on this thread.
    fn read_keys(&mut self, migration: &Migration, names: Vec<Vec<u8>>) -> Vec<KeyCopy> {
        let index = migration.source_db;
        let router = self.engine.router.clone();
        self.job_poster.run_job(move |_, db| {
            db.select(index);
            let read_keys = |name: Vec<u8>| {
                let key = router.key(&name);
                let watch = WatchFlag::for_transfer();
                let now = db.now();
                let value = db.inspect(key).map(|entry| {
                    let left = entry
                        .deadline()
                        .map(|deadline| deadline.0.saturating_sub(now).max(1));
                    (
                        entry.with_value(|value| value.to_object()),
                        entry.metadata(),
                        left.unwrap_or(0),
                    )
                });
                db.observers(key).watch(index, key, &watch, true);
                KeyCopy { name, value, watch }
            };
            names.into_iter().map(read_keys).collect()
        })
    }

    fn request(&self, KeyCopy { name, value, .. }: &KeyCopy, replaces: bool) -> Vec<u8> {
        let Some((object, metadata, left)) = value else {
            return self.removal(name);
        };
        let options: &[&[u8]] = if replaces { &[b"REPLACE"] } else { &[] };
        self.restore(name, *left, (object, metadata), options)
    }

    /// A request that deletes the target's copy, by restoring a value that has already expired. Unlike DEL, it
    /// needs no ASKING.
    fn removal(&self, name: &[u8]) -> Vec<u8> {
        self.restore(
            name,
            1,
            (&Object::String(Vec::new()), &Metadata::default()),
            &[b"ABSTTL", b"REPLACE"],
        )
    }

    fn restore(
        &self,
        name: &[u8],
        ttl: Millis,
        (object, metadata): (&Object, &Metadata),
        options: &[&[u8]],
    ) -> Vec<u8> {
        let config = self.engine.server.config.current();
        let command: &[u8] = match config.cluster.is_enabled {
            true => b"RESTORE-ASKING",
            false => b"RESTORE",
        };
        let mut writer = Writer::new(config.persistence.rdbcompression).under(&config.data.limits);
        let payload = DumpPayload::write_with(&mut writer, object.view(), metadata);
        let ttl = ttl.to_string();
        let words = [&[command, name, ttl.as_bytes(), &payload], options].concat();
        encode_request(words.into_iter())
    }

    fn send(
        &mut self,
        migration: &Migration,
        requests: &[Vec<u8>],
        answers: &mut Vec<Result<(), Error>>,
    ) -> Result<(), Error> {
        // The credentials are part of the cache key, so that another client's MIGRATE cannot reuse this login.
        let address = (
            migration.host.clone(),
            migration.port,
            migration.credentials.clone(),
        );
        let mut target = match self.targets.remove(&address).filter(Target::is_open) {
            Some(target) => target,
            None => Target::connect(&self.engine.server.config.current(), migration)?,
        };
        target.prepare(migration)?;
        target.exchange(migration, requests, answers)?;

        if self.targets.len() < KEPT_SOCKETS {
            self.targets.insert(address, target);
        }
        Ok(())
    }

    /// Deletes the keys that the target has received. Returns the keys that were kept because they changed
    /// meanwhile. If this server may not write, it keeps them all and also returns the reason.
    fn delete_moved_keys(
        &mut self,
        migration: &Migration,
        copies: Vec<(KeyCopy, bool)>,
    ) -> (Vec<Vec<u8>>, Result<(), Error>) {
        let index = migration.source_db;
        let router = self.engine.router.clone();
        // The copies are returned, so that large values are freed on this thread and not on a shard.
        let (outcome, _copies) = self.job_poster.run_job(move |context, db| {
            db.select(index);
            let status = &context.server.status;
            let mut staying = Vec::new();
            let is_held = status.get().contains(StatusFlags::HANDING_OVER)
                || context.server.clients.pause.at(context.now()).is_some();
            let may_write = if is_held {
                Err(WRITES_HELD)
            } else {
                status.check_writable()
            };
            for (KeyCopy { name, watch, .. }, is_to_go) in &copies {
                let key = router.key(name);
                db.observers(key).unwatch(index, key, watch);
                if *is_to_go && (watch.is_raised() || may_write.is_err()) {
                    staying.push(name.clone());
                } else if *is_to_go {
                    db.edit::<Any>(key, Event::DEL)
                        .expect("any kind will do")
                        .delete();
                }
            }
            ((staying, may_write), copies)
        });
        outcome
    }
}

fn warn_of_copies(error: &Error) {
    let cause = error.text().escape_ascii();
    tracing::warn!("MIGRATE has failed, and could not delete the target's copy of a key: {cause}");
}

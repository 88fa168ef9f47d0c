//! The thread that carries out each MIGRATE, one after another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::Migration;
use super::target::Target;
use crate::engine::{Engine, Guest, Visitor};
use crate::keyspace::{Any, Event, Millis, Object, WatchFlag};
use crate::obstacles::Obstacles;
use crate::rdb::{Payload, Writer};
use crate::resp::{Error, encode_request};
use crate::sync::lock;

const IDLE_TIME: Duration = Duration::from_secs(10);
const KEPT_SOCKETS: usize = 64;
/// A key can still be changed by what does not name it: a script, a waiter or a flush. It is then sent again.
const ROUNDS: usize = 8;

/// A key as it was when it was read.
struct Parcel {
    name: Vec<u8>,
    /// With the milliseconds that it has left, or 0. Nothing if it has gone.
    value: Option<(Object, Millis)>,
    watch: WatchFlag,
}

pub struct Courier {
    engine: Arc<Engine>,
    visitor: Visitor,
    targets: HashMap<(String, u16, Vec<Vec<u8>>), Target>,
}

impl Courier {
    pub fn new(engine: Arc<Engine>, clock: fn() -> u64) -> Self {
        let visitor = Visitor::new(Arc::clone(&engine), Guest::Courier, clock);
        Self {
            engine,
            visitor,
            targets: HashMap::new(),
        }
    }

    pub fn run(mut self) {
        let engine = Arc::clone(&self.engine);
        let (admin, migrations) = (&engine.admin, &engine.admin.migrations);
        loop {
            let patience = if self.targets.is_empty() {
                Duration::MAX
            } else {
                IDLE_TIME
            };
            let order = migrations.orders.recv_timeout(patience);
            self.targets
                .retain(|_, target| target.used_at.elapsed() < IDLE_TIME);
            let answer = order.map(|(migration, promise)| {
                *lock(&migrations.in_transit) = migration.keys.iter().cloned().collect();
                admin.storage.signals.set(Obstacles::IN_TRANSIT, true);
                engine.settle();
                let outcome = self.migrate(&migration);
                admin.storage.signals.set(Obstacles::IN_TRANSIT, false);
                *lock(&migrations.in_transit) = Default::default();
                (promise, outcome)
            });
            migrations.open_sockets.set(self.targets.len() as u64);
            if let Ok((promise, outcome)) = answer {
                promise.keep(&admin.clients, |reply| reply.status(outcome?));
            }
        }
    }

    fn migrate(&mut self, migration: &Migration) -> Result<&'static str, Error> {
        let (mut names, mut outcome) = (migration.keys.clone(), Ok("OK"));
        for round in 0..ROUNDS {
            let mut parcels = self.pack(migration, names);
            // From the second round on, the target has a copy that is out of date.
            let is_due = |parcel: &Parcel| round > 0 || parcel.value.is_some();
            let requests: Vec<_> = parcels
                .iter()
                .filter(|parcel| is_due(parcel))
                .map(|parcel| self.request(parcel, migration.replaces || round > 0))
                .collect();
            let mut answers = Vec::new();
            if requests.is_empty() {
                outcome = Ok("NOKEY");
            } else if let Err(error) = self.send(migration, &requests, &mut answers) {
                outcome = Err(error);
            }
            let mut answers = answers.into_iter();
            let arrived = parcels.drain(..).map(|parcel| {
                let answer = is_due(&parcel).then(|| answers.next()).flatten();
                if let (Some(Err(error)), Ok(_)) = (&answer, &outcome) {
                    outcome = Err(error.clone());
                }
                (parcel, answer == Some(Ok(())) && !migration.is_copy)
            });
            let arrived = arrived.collect();
            names = self.let_go(migration, arrived)?;
            if names.is_empty() {
                return outcome;
            }
        }
        Err(Error::new(
            "TRYAGAIN A key kept changing during MIGRATE, and the target has an old copy of it",
        ))
    }

    /// Large values are shared rather than copied, and encoded on this thread.
    fn pack(&mut self, migration: &Migration, names: Vec<Vec<u8>>) -> Vec<Parcel> {
        let (index, router) = (migration.source_db, self.engine.router.clone());
        self.visitor.visit(move |_, db| {
            db.select(index);
            let pack = |name: Vec<u8>| {
                let (key, watch, now) = (router.key(&name), WatchFlag::default(), db.now());
                let value = db.inspect(key).map(|entry| {
                    let left = entry
                        .deadline()
                        .map(|deadline| deadline.0.saturating_sub(now).max(1));
                    (entry.value().to_object(), left.unwrap_or(0))
                });
                db.observers(key).watch(index, key, &watch, true);
                Parcel { name, value, watch }
            };
            names.into_iter().map(pack).collect()
        })
    }

    fn request(&self, Parcel { name, value, .. }: &Parcel, replaces: bool) -> Vec<u8> {
        let config = self.engine.admin.config.current();
        let restore: &[u8] = if config.cluster.is_enabled {
            b"RESTORE-ASKING"
        } else {
            b"RESTORE"
        };
        let mut writer = Writer::new(config.persistence.rdbcompression).under(&config.data.limits);
        let Some((object, left)) = value else {
            // A value that has expired takes the old copy away, and unlike DEL needs no ASKING.
            let payload = Payload::write(&mut writer, Object::String(Vec::new()).view());
            return encode_request(
                [restore, name, b"1", &payload, b"ABSTTL", b"REPLACE"].into_iter(),
            );
        };
        let (payload, left) = (Payload::write(&mut writer, object.view()), left.to_string());
        let words = [restore, name, left.as_bytes(), &payload, b"REPLACE"];
        encode_request(words.into_iter().take(4 + usize::from(replaces)))
    }

    fn send(
        &mut self,
        migration: &Migration,
        requests: &[Vec<u8>],
        answers: &mut Vec<Result<(), Error>>,
    ) -> Result<(), Error> {
        // Another client's MIGRATE must not have this one's rights.
        let address = (
            migration.host.clone(),
            migration.port,
            migration.credentials.clone(),
        );
        let mut target = match self.targets.remove(&address).filter(Target::is_open) {
            Some(target) => target,
            None => Target::connect(&self.engine.admin.config.current(), migration)?,
        };
        target.prepare(migration)?;
        target.exchange(migration, requests, answers)?;

        if self.targets.len() < KEPT_SOCKETS {
            self.targets.insert(address, target);
        }
        Ok(())
    }

    /// Deletes the keys that are to go, and returns those of them that have changed meanwhile.
    fn let_go(
        &mut self,
        migration: &Migration,
        parcels: Vec<(Parcel, bool)>,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let (index, router) = (migration.source_db, self.engine.router.clone());
        let (outcome, _parcels) = self.visitor.visit(move |scene, db| {
            db.select(index);
            let (storage, mut changed) = (&scene.admin.storage, Vec::new());
            let may_write = match storage.obstacles().contains(Obstacles::HANDING_OVER) {
                true => Err(Error::new(
                    "TRYAGAIN A failover began during MIGRATE, so the keys are on both servers",
                )),
                false => storage.check_writable(),
            };
            for (Parcel { name, watch, .. }, is_to_go) in &parcels {
                let key = router.key(name);
                db.observers(key).unwatch(index, key, watch);
                if *is_to_go && watch.is_raised() {
                    changed.push(name.clone());
                } else if *is_to_go && may_write.is_ok() {
                    db.edit::<Any>(key, Event::DEL)
                        .expect("any kind will do")
                        .delete();
                }
            }
            (may_write.map(|()| changed), parcels)
        });
        outcome
    }
}

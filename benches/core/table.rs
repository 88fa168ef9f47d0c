//! One shard's table, through the calls that commands make, without a turn's prefetching.

use std::sync::Arc;

use criterion::{BenchmarkId, Criterion};
use fastrand::Rng;
use shardine::store::keyspace::{Any, Db, Event, Key, Keyspace, Router, Settings, ShardId, Str};

use crate::{NOW_MILLIS, key_name};

/// A table that fits in the cache, and one that does not.
const SIZES: [usize; 2] = [1_000, 1_000_000];

fn set(db: &mut Db, key: Key) {
    let mut edit = db.edit::<Any>(key, Event::NONE).unwrap();
    edit.put_string(b"sixteen bytes...", None);
}

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("table");
    for size in SIZES {
        let router = Router::new(1, [1, 2, 3, 4]);
        let settings = Settings::default();
        let mut shards = [Box::new(Keyspace::new(
            ShardId(0),
            router.clone(),
            Arc::default(),
        ))];
        let mut db = Db::new(&mut shards, &settings, NOW_MILLIS);

        // Names are read in order, so that the table's cache misses are the only ones.
        let mut names: Vec<[u8; 16]> = (0..2 * size)
            .map(|number| key_name(number).into_bytes().try_into().unwrap())
            .collect();
        let (present, absent) = names.split_at_mut(size);
        present
            .iter()
            .for_each(|name| set(&mut db, router.key(name)));
        Rng::with_seed(1).shuffle(present);

        let mut measure = |name, names: &[[u8; 16]], operation: fn(&mut Db, Key)| {
            let mut names = names.iter().cycle();
            group.bench_function(BenchmarkId::new(name, size), |bencher| {
                bencher.iter(|| operation(&mut db, router.key(names.next().unwrap())));
            });
        };
        measure("hit", present, |db, key| {
            assert!(db.get::<Str>(key).unwrap().is_some())
        });
        measure("miss", absent, |db, key| {
            assert!(db.get::<Str>(key).unwrap().is_none())
        });
        measure("overwrite", present, set);
        measure("insert and remove", absent, |db, key| {
            set(db, key);
            assert!(db.edit::<Any>(key, Event::NONE).unwrap().remove());
        });
    }
    group.finish();
}

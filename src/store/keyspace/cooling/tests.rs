use std::collections::BTreeMap;

use fastrand::Rng;

use crate::primitives::time::Deadline;
use crate::store::compression::Mode;
use crate::store::keyspace::tests::Fixture;
use crate::store::keyspace::{Any, Object, Selection, ShardId, Str};
use crate::store::rdb::samples::{contents, objects};

fn compressed_values(fixture: &Fixture) -> usize {
    fixture.database().entries.dictionaries().totals().values
}

/// Does all background work, with the training that the server leaves to a thread.
fn settle(fixture: &mut Fixture, ms: u64) {
    let library = fixture.shards[0].cooler.library.clone();
    library.observe(&fixture.settings.compression, 1, u64::MAX);
    fixture.advance(ms);
    library.tidy(&fixture.settings.compression, fixture.now);
    while library.train(fixture.now) | (fixture.advance(0) > 0) {}
}

#[test]
fn values_of_every_type_stay_the_same_while_dictionaries_come_and_go() {
    for seed in 0..3 {
        let mut fixture = Fixture::new();
        fixture.settings.compression.mode = Mode::Always;
        fixture.settings.compression.shortest_value = 1;
        fixture.settings.compression.dictionary_lifetime = 20;
        let empty = fixture.memory();
        let rng = &mut Rng::with_seed(seed);
        let mut samples = objects(rng, 6);
        let noise = |len| Object::String((0..len).map(|_| rng.u8(..)).collect());
        samples.extend([1, 70, 450, 480, 500, 9000].map(noise));
        let mut model = BTreeMap::<Vec<u8>, (&Object, Option<Deadline>)>::new();
        let mut most_compressed = 0;
        for step in 0..6000 {
            let number = rng.usize(..600);
            let name = format!("{number}:")
                .repeat([1, 1, 90][number % 3])
                .into_bytes();
            let far = Deadline(fixture.now + (1 << rng.u32(30..36)));
            let deadline = rng.bool().then_some(far);
            match (rng.u8(..5), model.get_mut(&name)) {
                (0, Some(known)) => {
                    fixture.edit::<Any, _>(&name, |edit| edit.set_deadline(deadline));
                    known.1 = deadline;
                }
                (1, Some(_)) => {
                    let taken = fixture.edit::<Any, _>(&name, |edit| edit.take()).unwrap();
                    let known = model.remove(&name).unwrap();
                    assert_eq!(contents(taken.0.view()), contents(known.0.view()));
                    assert_eq!(taken.1, known.1);
                }
                (2, Some(&mut (known, _))) => {
                    let key = fixture.router.key(&name);
                    let mut db = fixture.db();
                    assert_eq!(
                        db.inspect(key).unwrap().type_name(),
                        known.view().type_name()
                    );
                    let value = db.get::<Any>(key).unwrap().unwrap();
                    assert_eq!(contents(value), contents(known.view()), "seed {seed}");
                    assert_eq!(
                        value.collection_encoding(),
                        known.view().collection_encoding()
                    );
                }
                _ => {
                    let object = rng.choice(&samples).unwrap();
                    if object.view().field_deadline().is_none() && !object.view().is_spent() {
                        fixture.edit::<Any, _>(&name, |edit| edit.put(object.clone(), deadline));
                        model.insert(name, (object, deadline));
                    }
                }
            }
            if step % 20 == 0 {
                settle(&mut fixture, 100);
                most_compressed = most_compressed.max(compressed_values(&fixture));
            }
        }
        assert!(most_compressed > 100, "{most_compressed}");
        let entries = &fixture.database().entries;
        let bytes: usize = fixture.database().iter().map(|entry| entry.bytes()).sum();
        assert_eq!(entries.bytes(), bytes);
        assert!(!entries.dictionaries().any(|it| it.is_retired()));
        fixture.db().flush_all(crate::store::keyspace::Flush::Now);
        assert_eq!(fixture.memory(), empty);
    }
}

#[test]
fn a_write_does_not_wait_for_invalidated_values_to_leave_their_dictionary() {
    let mut fixture = Fixture::new();
    fixture.settings.compression.mode = Mode::Always;
    fixture.settings.invalidation_slice = 2;
    let library = fixture.shards[0].cooler.library.clone();
    library.observe(&fixture.settings.compression, 1, u64::MAX);
    for number in 0..2000 {
        let value = format!("{number} is the number of this record. ").repeat(8);
        fixture.set(format!("old:{number}").as_bytes(), value.as_bytes(), None);
    }
    fixture.advance(0);
    let selection = Selection::Prefix(b"old:"[..].into());
    fixture.db().invalidate_keys(&selection);
    assert!(library.train(fixture.now));
    let dictionaries = fixture.database().entries.dictionaries();
    assert!(dictionaries.any(|it| it.is_outgrown()));

    let shard = fixture.shards[0].id();
    assert!((0..1000).any(|_| !fixture.db().compress_for_write(shard)));
    settle(&mut fixture, 100);
    assert_eq!(fixture.database().len(), 0);
}

#[test]
fn values_that_do_not_shrink_are_soon_left_alone_until_others_do() {
    let mut fixture = Fixture::new();
    fixture.settings.compression.mode = Mode::Always;
    let mut rng = Rng::with_seed(1);
    let mut write = |fixture: &mut Fixture, numbers: std::ops::Range<u32>, spread: u8| {
        for number in numbers {
            let value: Vec<u8> = (0..200).map(|_| rng.u8(..=spread)).collect();
            fixture.set(&number.to_le_bytes(), &value, None);
            settle(fixture, 0);
        }
    };
    write(&mut fixture, 0..10_000, u8::MAX);
    let rejections = fixture.shards[0].stats.compression.rejections.get();
    assert!(
        rejections < 1000 && compressed_values(&fixture) == 0,
        "{rejections}"
    );
    write(&mut fixture, 10_000..10_500, 1);
    assert_eq!(compressed_values(&fixture), 500);
}

#[test]
fn a_value_that_is_read_again_soon_becomes_plain_and_a_scan_changes_nothing() {
    let mut fixture = Fixture::new();
    (0..2000u32).for_each(|number| fixture.set(&number.to_le_bytes(), &[b'v'; 300], None));
    fixture.now += 60_000;
    while fixture.db().compress_for_write(ShardId(0)) {}
    settle(&mut fixture, 0);
    assert_eq!(compressed_values(&fixture), 2000);
    let read = |fixture: &mut Fixture, number: u32| {
        let name = number.to_le_bytes();
        let key = fixture.router.key(&name);
        assert_eq!(
            fixture.db().get::<Str>(key).unwrap(),
            Some(&[b'v'; 300][..])
        );
        settle(fixture, 1);
    };
    (0..2000).for_each(|number| read(&mut fixture, number));
    assert_eq!(compressed_values(&fixture), 2000);
    (0..3).for_each(|_| read(&mut fixture, 7));
    assert_eq!(compressed_values(&fixture), 1999);
}

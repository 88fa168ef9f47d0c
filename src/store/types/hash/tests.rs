use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>;

fn assert_matches(hash: &Hash, model: &Model) {
    assert_eq!(hash.len(), model.len());
    assert_eq!(hash.iter().count(), model.len());
    let mut scanned = Model::new();
    hash.scan(0, usize::MAX, |field, value| {
        assert_eq!(hash.get(field), Some(value));
        scanned.insert(field.to_vec(), (value.to_vec(), hash.deadline(field)));
    });
    assert_eq!(scanned, *model);
    let earliest = model.values().filter_map(|(_, deadline)| *deadline).min();
    assert_eq!(hash.next_deadline(), earliest);
    let payload: usize = model.iter().map(|(f, (v, _))| f.len() + v.len()).sum();
    assert!((payload..payload * 10 + 4096).contains(&hash.heap_bytes()));
}

fn write_at_random(hash: &mut Hash, model: &mut Model, field: Vec<u8>, rng: &mut Rng, now: u64) {
    let limits = Limits::default();
    let value = vec![rng.u8(..); rng.usize(..=64)];
    let old = model.get_mut(&field);
    match rng.u32(..7) {
        0 | 1 => {
            assert_eq!(hash.insert(&field, &value, &limits), old.is_none());
            model.insert(field, (value, None));
        }
        2 => {
            let added = hash.insert_keeping_deadline(&field, &value, &limits);
            assert_eq!(added, old.is_none());
            model.entry(field).or_default().0 = value;
        }
        3 => assert_eq!(hash.remove(&field), model.remove(&field).is_some()),
        4 => {
            let cleared = old.and_then(|(_, deadline)| deadline.take());
            assert_eq!(hash.persist(&field), cleared.is_some());
        }
        _ => {
            let deadline = now + rng.u64(1..40);
            assert_eq!(hash.set_deadline(&field, deadline), old.is_some());
            if let Some(old) = old {
                old.1 = Some(deadline);
            }
        }
    }
}

#[test]
fn behaves_as_a_map_with_deadlines_and_leaves_its_clones_alone() {
    for (names, encoding) in [(60, "listpackex"), (2_000, "hashtable")] {
        let mut rng = Rng::with_seed(names);
        let mut hash = Hash::default();
        let mut model = Model::new();
        for now in (0..200).step_by(10) {
            let snapshot = hash.clone();
            let snapshot_model = model.clone();
            for _ in 0..names {
                let field = format!("field{}", rng.u64(..names)).into_bytes();
                write_at_random(&mut hash, &mut model, field, &mut rng, now);
            }
            let before = model.len();
            model.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline > now));
            let due = before - model.len();
            assert_eq!(hash.remove_expired(now, due / 2), due / 2);
            assert_eq!(hash.remove_expired(now, usize::MAX), due - due / 2);
            assert_matches(&hash, &model);
            assert_matches(&snapshot, &snapshot_model);
        }
        assert_eq!(hash.encoding(), encoding);
    }
}

#[test]
fn changes_form_just_past_each_limit() {
    let encoding = |count: u32, value_len| {
        let mut hash = Hash::default();
        for field in 0..count {
            hash.insert(
                &field.to_le_bytes(),
                &vec![0; value_len],
                &Limits::default(),
            );
        }
        hash.encoding()
    };
    assert_eq!(encoding(512, 64), "listpack");
    assert_eq!(encoding(513, 1), "hashtable");
    assert_eq!(encoding(1, 65), "hashtable");
}

#[test]
fn packed_fields_with_deadlines_come_first() {
    let order = |hash: &Hash| -> Vec<u8> { hash.iter().map(|(field, _)| field[0]).collect() };
    let mut hash = Hash::default();
    for field in b"abcde" {
        hash.insert(&[*field], b"1", &Limits::default());
    }
    for (field, deadline) in [(b"c", 5), (b"d", 5), (b"e", 6)] {
        hash.set_deadline(field, deadline);
    }
    assert_eq!(order(&hash), b"dceab");
    hash.insert(b"d", b"2", &Limits::default());
    assert_eq!(order(&hash), b"ceabd");
}

#[test]
fn hashes_that_share_names_keep_their_fields_in_order() {
    let limits = Limits::default();
    let mut rng = Rng::with_seed(1);
    let mut shapes = Shapes::default();
    let empty = shapes.bytes();
    let mut hashes = vec![(Hash::default(), Vec::<(Vec<u8>, Vec<u8>)>::new()); 50];
    let mut shared = 0;
    for _ in 0..20_000 {
        let key = rng.usize(..hashes.len());
        let (hash, model) = &mut hashes[key];
        let next = if rng.u8(..8) == 0 {
            rng.usize(..8)
        } else {
            model.len() % 8
        };
        let field = format!("field{next}").into_bytes();
        let found = model.iter().position(|(name, _)| *name == field);
        if rng.u8(..10) == 0 {
            assert_eq!(
                hash.remove(&field),
                found.map(|at| model.remove(at)).is_some()
            );
        } else if rng.u8(..20) == 0 {
            (*hash, *model) = Default::default();
        } else {
            let value = vec![rng.u8(..); rng.usize(..20)];
            assert_eq!(hash.insert(&field, &value, &limits), found.is_none());
            match found {
                Some(at) => model[at].1 = value,
                None => model.push((field, value)),
            }
        }
        if rng.bool() {
            shapes.share(hash, key as u64);
        }
        shared += usize::from(!model.is_empty() && !hash.has_names_to_share());
        let expected = || model.iter().map(|(name, value)| (&name[..], &value[..]));
        assert!(hash.iter().eq(expected()) && hash.len() == model.len());
        assert!(expected().all(|(name, value)| hash.get(name) == Some(value)));
        let HashLayout::Packed(small) = hash.form() else {
            panic!("it is within the limits");
        };
        let at = rng.usize(..10);
        assert_eq!(small.iter().nth(at), expected().nth(at));
    }
    assert!(shared > 4000, "{shared}");
    drop(hashes);
    (0..10_000).for_each(|_| shapes.note_change());
    assert_eq!(shapes.bytes(), empty);
}

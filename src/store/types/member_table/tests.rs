use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::*;

type Model = HashMap<Vec<u8>, Vec<u8>>;

fn name(number: usize) -> Vec<u8> {
    format!("member:{number:09}").into_bytes()
}

fn table_of(count: usize) -> MemberTable {
    let mut table = MemberTable::default();
    for number in 0..count {
        table.insert(&name(number), b"");
    }
    table
}

fn assert_matches(table: &MemberTable, model: &Model) {
    assert_eq!(table.len(), model.len());
    assert_eq!(table.iter().count(), model.len());
    for (member, value) in model {
        assert_eq!(table.get(member), Some(&value[..]));
    }
    let counted: usize = table.chunks.iter().map(Chunk::heap_bytes).sum();
    assert_eq!(table.chunk_bytes, counted);
    let payload: usize = model.iter().map(|(m, v)| m.len() + v.len()).sum();
    assert!(table.heap_bytes() >= payload);
}

#[test]
fn behaves_as_a_map_and_leaves_its_clones_alone() {
    let mut rng = Rng::with_seed(1);
    let mut table = MemberTable::default();
    let mut model = Model::new();
    for removals_in_ten in [1, 5, 9, 2, 10] {
        let snapshot = table.clone();
        let snapshot_model = model.clone();
        for _ in 0..20_000 {
            let number = rng.usize(..3_000);
            let mut member = name(number);
            member.resize([16, 16, 40, 300][number % 4], b'-');
            if rng.u32(..10) < removals_in_ten {
                assert_eq!(table.remove(&member), model.remove(&member).is_some());
            } else {
                let value = vec![rng.u8(..); [0, 8, 8, 144, 145, 1000][rng.usize(..6)]];
                let added = table.insert(&member, &value);
                assert_eq!(added, model.insert(member, value).is_none());
            }
        }
        assert_matches(&table, &model);
        assert_matches(&snapshot, &snapshot_model);
    }
}

#[test]
fn a_scan_sees_every_lasting_member_while_the_table_grows_and_shrinks() {
    let mut rng = Rng::with_seed(2);
    let lasting = 2_000;
    let mut table = table_of(lasting);
    let mut cursor = 0;
    let mut top = lasting;
    let mut seen = HashSet::new();
    loop {
        cursor = table.scan(cursor, 10, |member, _| {
            seen.insert(member.to_vec());
        });
        if cursor == 0 {
            break;
        }
        let target = lasting + rng.usize(..2) * rng.usize(..8_000);
        for number in top..target {
            table.insert(&name(number), b"");
        }
        for number in target..top {
            table.remove(&name(number));
        }
        top = target;
    }
    assert!((0..lasting).all(|number| seen.contains(&name(number))));
}

#[test]
fn picks_stay_fair_and_memory_returns_after_removal_in_scan_order() {
    let mut table = table_of(50_000);
    let mut in_scan_order = Vec::new();
    table.scan(0, usize::MAX, |member, _| {
        in_scan_order.push(member.to_vec());
    });
    for member in &in_scan_order[200..] {
        assert!(table.remove(member));
    }
    assert!(table.chunks.len() < 32);

    let mut rng = Rng::with_seed(3);
    let mut picks = HashMap::new();
    for _ in 0..200_000 {
        *picks.entry(table.random(&mut rng).unwrap()).or_insert(0) += 1;
    }
    assert_eq!(picks.len(), 200);
    assert!(picks.values().all(|count| (780..1_220).contains(count)));

    while let Some(position) = table.random(&mut rng) {
        table.remove_at(position);
    }
    assert!(table.heap_bytes() < 256);
}

#[test]
fn sixteen_byte_members_take_under_28_bytes_each() {
    for count in [5_000, 20_000, 33_000, 47_000] {
        assert!(table_of(count).heap_bytes() < count * 28);
    }
}

#[test]
fn shedding_frees_a_few_chunks_at_a_time() {
    let mut table = table_of(10_000);
    let chunks = table.chunks.len();
    let mut steps = 1;
    while !table.shed(10) {
        steps += 1;
    }
    assert_eq!(steps, chunks.div_ceil(10));
}

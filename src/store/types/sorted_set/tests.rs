use std::collections::HashMap;

use fastrand::Rng;

use super::*;
use crate::store::types::member_table::hash_of;

/// The members in order.
type Model = Vec<(f64, Vec<u8>)>;

fn name(number: usize) -> Vec<u8> {
    format!("member:{number:09}").into_bytes()
}

fn collect<'a>(entries: impl Iterator<Item = (&'a [u8], f64)>) -> Model {
    let owned = entries.map(|(member, score)| (score, member.to_vec()));
    owned.collect()
}

fn assert_matches(set: &SortedSet, model: &Model, rng: &mut Rng) {
    assert_eq!(set.len(), model.len());
    assert_eq!(collect(set.iter()), *model);
    for (rank, (score, member)) in model.iter().enumerate() {
        assert_eq!(set.rank(member), Some((rank, *score)));
    }
    for _ in 0..20 {
        let start = rng.usize(..=model.len());
        let end = rng.usize(start..=model.len().min(start + 300));
        let mut backward = collect(set.range(start..end).rev());
        backward.reverse();
        assert_eq!(backward, model[start..end]);

        let min = f64::from(rng.i32(-2..50));
        let max = f64::from(rng.i32(-2..500));
        let inside = |(score, _): &&(f64, _)| min < *score && *score <= max;
        let ranks = set.ranks_by_score(Bound::Excluded(min), Bound::Included(max));
        assert!(model[ranks].iter().eq(model.iter().filter(inside)));
    }
    let mut scanned = 0;
    set.scan(0, usize::MAX, |member, score| {
        assert_eq!(set.score(member), Some(score));
        scanned += 1;
    });
    assert_eq!(scanned, model.len());
    assert!((set.len() * 24..set.len() * 150 + 4096).contains(&set.heap_bytes()));
}

#[test]
fn behaves_as_a_sorted_list_in_both_forms_and_leaves_its_clones_alone() {
    let limits = Limits::default();
    for (names, scores) in [(120, 10), (120, 1_000), (9_000, 3), (9_000, 100_000)] {
        let mut rng = Rng::with_seed(scores as u64);
        let mut set = SortedSet::default();
        let mut model = Model::new();
        for removals_in_ten in [0, 1, 5, 9, 1, 10, 10] {
            let snapshot = set.clone();
            let snapshot_model = model.clone();
            for _ in 0..names {
                let member = name(rng.usize(..names));
                let old = set.score(&member);
                if let Some(score) = old {
                    let entry = (score, member.clone());
                    let removed = model.remove(model.partition_point(|other| *other < entry));
                    assert_eq!(removed, entry);
                }
                if rng.u32(..10) >= removals_in_ten {
                    let entry = (f64::from(rng.i32(0..scores)), member);
                    assert_eq!(set.insert(&entry.1, entry.0, &limits), old);
                    model.insert(model.partition_point(|other| *other < entry), entry);
                    continue;
                }
                assert_eq!(set.remove(&member), old.is_some());
                if rng.u32(..200) == 0 {
                    let start = rng.usize(..=model.len()) * rng.usize(..2);
                    let end = model.len().min(start + rng.usize(..names / 30));
                    set.remove_range(start..end);
                    model.drain(start..end);
                }
            }
            assert_matches(&set, &model, &mut rng);
            let rebuilt = SortedSet::from_sorted(&set.iter().collect::<Vec<_>>(), &limits);
            assert_matches(&rebuilt, &model, &mut rng);
            if removals_in_ten == 5 {
                set = rebuilt;
            }
            assert_matches(&snapshot, &snapshot_model, &mut rng);
        }
        set.remove_range(0..set.len());
        assert!(set.heap_bytes() < 512);
    }
}

#[test]
fn members_with_one_hash_and_one_score_stay_apart() {
    let mut by_hash = HashMap::new();
    let (low, high) = (0..)
        .find_map(|number| Some((by_hash.insert(hash_of(&name(number)), number)?, number)))
        .unwrap();
    let low = name(low);
    let high = name(high);

    let mut set = Indexed::default();
    for _ in 0..2 {
        set.insert(&high, 1.0);
        set.insert(&low, 1.0);
        let both = [(1.0, low.clone()), (1.0, high.clone())];
        assert_eq!(collect(set.range(0..2)), both);
        set = Indexed::from_sorted(&[(&low, 1.0), (&high, 1.0)]);
        assert_eq!(collect(set.range(0..2)), both);
        assert_eq!(set.rank(&high), Some((1, 1.0)));
        set.remove_range(1..2);
        assert_eq!((set.score(&low), set.score(&high)), (Some(1.0), None));
    }
}

#[test]
fn lex_bounds_select_members_of_equal_score() {
    for count in [100, 5_000] {
        let mut set = SortedSet::default();
        for number in (0..count).rev() {
            set.insert(&name(number), 0.0, &Limits::default());
        }
        let ten = name(10);
        let ninety = name(90);
        let ranks = |min, max| set.ranks_by_lex(min, max);
        use LexBound::{AboveAll, BelowAll, Excluded, Included};
        assert_eq!(ranks(Included(&ten), Excluded(&ninety)), 10..90);
        assert_eq!(ranks(Excluded(&ten), Included(&ninety)), 11..91);
        assert_eq!(ranks(BelowAll, AboveAll), 0..count);
        for number in 0..count {
            let only = name(number);
            let found = set.ranks_by_lex(Included(&only), Included(&only));
            assert_eq!(found, number..number + 1);
        }
        assert!(ranks(Included(&ninety), Included(&ten)).is_empty());
    }
}

#[test]
fn changes_form_just_past_each_limit() {
    let encoding = |count: usize, member_len| {
        let mut set = SortedSet::default();
        for number in 0..count {
            set.insert(&vec![number as u8; member_len], 0.0, &Limits::default());
        }
        set.encoding()
    };
    assert_eq!(encoding(128, 64), "listpack");
    assert_eq!(encoding(129, 1), "skiplist");
    assert_eq!(encoding(1, 65), "skiplist");
}

#[test]
fn a_large_set_is_compact_and_is_shed_in_steps() {
    let mut rng = Rng::with_seed(4);
    let mut set = SortedSet::default();
    for number in 0..40_000 {
        set.insert(&name(number), rng.f64(), &Limits::default());
    }
    assert!(set.heap_bytes() < set.len() * 54);
    let steps = (1..).find(|_| set.shed(10)).unwrap();
    assert!((100..300).contains(&steps));
}

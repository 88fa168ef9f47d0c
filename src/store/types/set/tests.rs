use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

fn owned(member: Member) -> Vec<u8> {
    member.with_bytes(<[u8]>::to_vec)
}

fn set_of(members: impl IntoIterator<Item = impl ToString>) -> Set {
    let mut set = Set::default();
    for member in members {
        set.insert(member.to_string().as_bytes(), &Limits::default());
    }
    set
}

fn assert_matches(set: &Set, model: &BTreeSet<Vec<u8>>) {
    assert_eq!(set.len(), model.len());
    assert_eq!(set.iter().map(owned).collect::<BTreeSet<_>>(), *model);
    let mut scanned = BTreeSet::new();
    let mut cursor = 0;
    loop {
        cursor = set.scan(cursor, 10, |member| assert!(scanned.insert(owned(member))));
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(scanned, *model);
    assert!((set.len()..set.len() * 100 + 512).contains(&set.heap_bytes()));
}

#[test]
fn behaves_as_a_set_in_every_form_and_leaves_its_clones_alone() {
    let limits = Limits::default();
    for (names, texts_in_1000) in [(400, 0), (100, 5), (100, 500), (400, 2), (3_000, 0)] {
        let mut rng = Rng::with_seed(names as u64);
        let mut set = Set::default();
        let mut model = BTreeSet::new();
        for round in 0..12 {
            let snapshot = set.clone();
            let snapshot_model = model.clone();
            for _ in 0..1_000 {
                let number = rng.i64(-names / 2..names / 2);
                let text = match number % 8 {
                    _ if rng.u32(..1000) < texts_in_1000 => format!("0{}", number % 10),
                    1 => (number << 20).to_string(),
                    2 => (number << 40).to_string(),
                    _ => number.to_string(),
                };
                let member = text.as_bytes();
                assert_eq!(set.contains(member), model.contains(member));
                if rng.u32(..12) > round {
                    assert_eq!(set.insert(member, &limits), model.insert(member.to_vec()));
                } else if rng.bool() {
                    assert_eq!(set.remove(member), model.remove(member));
                } else if let Some(popped) = set.pop_random(&mut rng, owned) {
                    assert!(model.remove(&popped));
                }
            }
            assert_matches(&set, &model);
            let members: Vec<_> = set.iter().collect();
            assert_matches(&Set::from_distinct(&members, &limits), &model);
            assert_matches(&snapshot, &snapshot_model);
        }
    }
}

#[test]
fn changes_form_just_past_each_limit() {
    let with_text = |count: i32| (0..count).map(|n| n.to_string()).chain(["a".into()]);
    assert_eq!(set_of(0..512).encoding(), "intset");
    assert_eq!(set_of(0..513).encoding(), "hashtable");
    assert_eq!(set_of(with_text(127)).encoding(), "listpack");
    assert_eq!(set_of(with_text(128)).encoding(), "hashtable");
    assert_eq!(set_of(["x".repeat(64)]).encoding(), "listpack");
    assert_eq!(set_of(["x".repeat(65)]).encoding(), "hashtable");
}

#[test]
fn keeping_a_few_members_packs_them() {
    let mut set = set_of(0..1_000);
    let others = set.keep_random(10, &mut Rng::with_seed(1), &Limits::default());
    assert_eq!((set.len(), others.len()), (10, 990));
    assert_eq!(set.encoding(), "listpack");
    assert!(set.iter().all(|member| !others.contains(member)));
}

#[test]
fn integers_sort_and_later_members_follow_in_order() {
    let set = set_of(["5", "-70000", "1", "x", "2"]);
    let members: Vec<_> = set.iter().map(owned).collect();
    assert_eq!(members.join(&b' '), b"-70000 1 5 x 2");
}

#[test]
fn deadlines_behave_as_a_map_whatever_form_the_set_began_in() {
    let limits = &Limits::default();
    for (names, prefix) in [(40, ""), (300, ""), (40, "m"), (700, "m")] {
        let mut rng = Rng::with_seed(names);
        let name = |number| format!("{prefix}{number}");
        let mut set = set_of((0..names).map(name));
        let mut model: BTreeMap<_, _> = set.iter().map(|it| (owned(it), None)).collect();
        for now in 1..600 {
            let member = name(rng.u64(..names)).into_bytes();
            let old = model.get(&member).copied();
            match rng.u8(..8) {
                0..3 => {
                    let deadline = now + rng.u64(..90);
                    assert_eq!(set.set_deadline(&member, deadline, limits), old.is_some());
                    model.entry(member).and_modify(|it| *it = Some(deadline));
                }
                3 => {
                    assert_eq!(set.persist(&member), old.flatten().is_some());
                    model.entry(member).and_modify(|it| *it = None);
                }
                4 | 5 => {
                    assert_eq!(set.insert(&member[..], limits), old.is_none());
                    model.entry(member).or_default();
                }
                6 => _ = set.pop_random(&mut rng, |it| model.remove(&owned(it)).unwrap()),
                _ => {
                    let due = model.extract_if(.., |_, end| end.is_some_and(|end| end <= now));
                    assert_eq!(set.remove_expired(now, usize::MAX), due.count());
                }
            }
            let live = model
                .iter()
                .filter(|(_, end)| end.is_none_or(|end| end >= now));
            let live: BTreeSet<_> = live.map(|(member, _)| member.clone()).collect();
            assert_eq!(set.next_deadline(), model.values().flatten().min().copied());
            assert_eq!(set.len_at(now), live.len());
            assert!(
                set.random_at(&mut rng, now)
                    .is_none_or(|it| live.contains(&owned(it)))
            );
            if now % 20 == 0 {
                assert_matches(&set.shown_at(now), &live);
                assert!(model.iter().all(|(it, &end)| set.deadline(&it[..]) == end));
                assert!(
                    model
                        .keys()
                        .all(|it| set.contains_at(it, now) == live.contains(it))
                );
            }
        }
    }
}

//! Properties of the sets, the messages and the file, on seeded inputs.

mod file;
mod wire;

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{BusAddress, SLOTS, SlotSet, ViewSettings};
use crate::config::ClusterSettings;

fn settings(is_encrypted: bool) -> ViewSettings {
    ViewSettings {
        cluster: ClusterSettings::default(),
        address: BusAddress::default(),
        is_encrypted,
        replication_ping_period: 10_000,
    }
}

/// A few runs, which often touch the ends and the bounds of bytes and words.
fn some_slots(rng: &mut Rng) -> BTreeSet<u16> {
    let mut slots = BTreeSet::new();
    for _ in 0..rng.u8(..6) {
        let first = [0, 56, SLOTS - 70, rng.u16(..SLOTS)][rng.usize(..4)] + rng.u16(..10);
        slots.extend(first..(first + rng.u16(..150)).min(SLOTS));
    }
    slots
}

fn set_of(slots: &BTreeSet<u16>) -> SlotSet {
    slots.iter().copied().collect()
}

/// Changes, drops or repeats a few bytes.
fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = bytes[rng.usize(..bytes.len())],
            2 => _ = bytes.remove(at),
            _ => bytes.insert(at, bytes[at]),
        }
    }
}

#[test]
fn a_set_of_slots_is_like_a_plain_set() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..500 {
        let left = some_slots(rng);
        let right = some_slots(rng);
        let ours = set_of(&left);
        let theirs = set_of(&right);
        let slot = rng.u16(..200);
        assert!(ours.iter().eq(left.iter().copied()));
        assert_eq!(
            (ours.len(), ours.contains(slot)),
            (left.len(), left.contains(&slot))
        );
        assert_eq!(SlotSet::from_bitmap(&ours.to_bitmap()), ours);
        assert_eq!(ours.with(&theirs), set_of(&(&left | &right)));
        assert_eq!(ours.without(&theirs), set_of(&(&left - &right)));
        assert_eq!(ours.within(&theirs), set_of(&(&left & &right)));
    }
}

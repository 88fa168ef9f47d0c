use std::num::NonZeroU16;

use super::filter::{Design, MAX_LAYERS};
use super::layer::Item;
use super::*;
use crate::commands::extensions::bloom::Refusal;

fn item(number: u64) -> Item {
    Item::new(&number.to_le_bytes())
}

fn design(error_rate: f64, capacity: u64, expansion: u16) -> Design {
    Design {
        error_rate,
        capacity,
        expansion: NonZeroU16::new(expansion),
    }
}

#[test]
fn there_are_no_false_negatives_and_the_error_rate_holds_at_any_size() {
    for (design, items) in [
        (design(0.5, 5000, 0), 5000),
        (design(0.1, 5000, 0), 5000),
        (design(0.01, 10, 0), 10),
        (design(0.01, 100, 0), 100),
        (design(0.01, 100_000, 0), 100_000),
        (design(0.001, 100_000, 0), 100_000),
        (design(0.0001, 20_000, 0), 20_000),
        (design(0.01, 100, 2), 102_300),
        (design(0.01, 1, 2), 4095),
        (design(0.01, 100, 1), 5000),
        (design(0.001, 1000, 4), 85_000),
    ] {
        let mut filter = Blocked::new(design).unwrap();
        let mut added = 0;
        while filter.item_count() < items {
            filter.insert(item(added)).unwrap();
            added += 1;
        }
        assert!((0..added).all(|number| filter.contains(item(number))));
        let trials = (500.0 / design.error_rate) as u64;
        let others = (added..added + trials).filter(|&number| filter.contains(item(number)));
        let errors = others.count();
        assert!(errors <= 600, "{design:?}: {errors} for 500");
    }
}

#[test]
fn a_filter_is_little_larger_than_the_classic_one() {
    for error_rate in [0.05, 0.01, 1e-3, 1e-4, 1e-6, 1e-9, 1e-30, 1e-300] {
        let bits = 8 * Blocked::new(design(error_rate, 1_000_000, 0))
            .unwrap()
            .layer_bytes();
        let classic = -1e6 * f64::ln(error_rate) / std::f64::consts::LN_2.powi(2);
        assert!(bits as f64 <= 1.18 * classic, "{error_rate}: {bits}");
    }
}

#[test]
fn growth_is_known_beforehand_and_a_refusal_changes_nothing() {
    let mut filter = Blocked::new(design(1e-9, 1, 1)).unwrap();
    let expected = filter.layer_bytes() + filter.growth_for(5000);
    let refusal = (0..).find_map(|number| filter.insert(item(number)).err());
    assert_eq!(refusal, Some(Refusal::TooLarge));
    assert_eq!(
        (filter.item_count(), filter.layer_bytes()),
        (MAX_LAYERS, expected)
    );
    assert_eq!(filter.insert(item(0)), Ok(false));

    for design in [
        design(f64::MIN_POSITIVE, u64::MAX, 2),
        design(0.01, 1 << 30, 0),
    ] {
        assert_eq!(Blocked::new(design).err(), Some(Refusal::TooLarge));
    }
}

#[test]
fn a_clone_does_not_see_later_items() {
    let mut filter = Blocked::new(design(1e-9, 100_000, 2)).unwrap();
    let before = filter.clone();
    assert!((0..1000).all(|number| filter.insert(item(number)) == Ok(true)));
    assert!(!(0..1000).any(|number| before.contains(item(number))));
    assert!((0..1000).any(|_| filter.free_chunks(1)));
}

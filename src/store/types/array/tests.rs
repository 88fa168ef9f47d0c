//! The array against a map of its elements.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Model = BTreeMap<u64, Vec<u8>>;

/// Slices of eight elements at most.
fn tight() -> Limits {
    Limits {
        array_slice_size: 256,
        ..Limits::default()
    }
}

fn draw_index(rng: &mut Rng) -> u64 {
    match rng.u8(..10) {
        0 => rng.u64(..=MAX_INDEX),
        1 => MAX_INDEX - rng.u64(..20),
        _ => rng.u64(..300),
    }
}

fn assert_same(array: &Array, model: &Model, span: Span) {
    let expected = model.range(span.range());
    let expected = span.direct(expected.map(|(&index, value)| (index, &value[..])));
    assert!(array.elements(span).eq(expected));
    let parts = || array.parts(span);
    assert!((parts().flat_map(|(part, _)| array.elements(part))).eq(array.elements(span)));
    for (part, values) in parts() {
        assert!((part.direct(values)).eq(array.elements(part).map(|it| it.1)));
        assert_eq!(array.elements(part).last().unwrap().0, part.last());
    }
    let count = model.range(span.range()).count();
    assert_eq!(array.count(span, usize::MAX), count);
    assert_eq!(array.count(span, 9), count.min(9));
    let at = |index| model.get(&index).map(Vec::as_slice);
    let positions = span.direct(span.range()).map(at);
    assert!(array.positions(span).take(50).eq(positions.take(50)));

    assert_eq!(array.len(), model.len());
    assert_eq!(array.end(), model.keys().last().map_or(0, |it| it + 1));
    let slices = || array.slices(Span::ALL.range());
    assert_eq!(
        array.heap_bytes(),
        slices().map(Slice::heap_bytes).sum::<usize>()
    );
    assert!(model.is_empty() || slices().all(|slice| !slice.is_empty()));
    assert!(slices().all(|slice| slice.len() <= 1 || slice.load() <= 256));
}

#[test]
fn it_agrees_with_a_map_and_leaves_its_clones_alone() {
    let (mut rng, limits) = (Rng::with_seed(1), &tight());
    let (mut array, mut model) = (Array::default(), Model::new());
    let mut snapshot = (array.clone(), model.clone());
    for step in 0..20_000 {
        let index = draw_index(&mut rng);
        if (step % 4000 < 2500) == (rng.u8(..8) > 0) {
            let longest = rng.choice([3, 3, 3, 3, 60, 400]).unwrap();
            let value = vec![rng.u8(..); rng.usize(..longest)];
            let is_new = array.set(index, &value, limits);
            assert_eq!(is_new, model.insert(index, value).is_none());
        } else {
            let span = match rng.u8(..100) {
                0 => Span::between(index, draw_index(&mut rng)),
                1..10 => Span::between(index, index.saturating_sub(rng.u64(..30))),
                _ => Span::between(index, index),
            };
            let removed = model.extract_if(span.range(), |_, _| true).count();
            assert_eq!(array.remove(span, limits).0, removed);
        }
        assert_eq!(array.get(index), model.get(&index).map(Vec::as_slice));
        if step % 20 == 0 {
            let span = Span::between(index, draw_index(&mut rng));
            assert_same(&array, &model, span);
            assert_same(&snapshot.0, &snapshot.1, Span::ALL);
            snapshot = (array.clone(), model.clone());
        }
    }
}

fn filled(indexes: impl Iterator<Item = u64>) -> Array {
    let mut array = Array::default();
    indexes.for_each(|index| _ = array.set(index, b"12345678", &Limits::default()));
    array
}

#[test]
fn memory_follows_the_elements_whatever_their_indexes_and_order() {
    let rng = &mut Rng::with_seed(2);
    let bytes_each = |array: &Array| array.heap_bytes() / array.len();
    assert!(bytes_each(&filled(0..10_000)) <= 11);
    assert!(bytes_each(&filled((0..10_000).rev())) <= 11);
    assert!(bytes_each(&filled((0..10_000).map(|_| rng.u64(..=MAX_INDEX)))) <= 22);

    for order in [Span::upwards(0..10_000), Span::between(9999, 0)] {
        let mut array = filled(0..10_000);
        for index in order.direct(order.range()).filter(|index| index % 100 > 0) {
            array.remove(Span::between(index, index), &Limits::default());
        }
        assert!(bytes_each(&array) <= 30, "{}", bytes_each(&array));
    }
}

#[test]
fn the_slices_of_a_large_range_are_handed_back_and_freed_a_few_at_a_time() {
    let mut array = filled(0..10_000);
    let (count, whole) = array.remove(Span::upwards(1..9999), &Limits::default());
    assert_eq!((count, array.slice_count()), (9998, 1));
    let mut whole = whole.unwrap();
    let slices = whole.slice_count();
    assert_eq!((0..).find(|_| whole.shed(10)), Some((slices - 1) / 10));
}

#[test]
fn a_ring_keeps_its_newest_elements_through_changes_of_size() {
    let (mut rng, limits) = (Rng::with_seed(3), &tight());
    let (mut ring, mut newest) = (Array::default(), Vec::new());
    let mut size = 1;
    for serial in 0..3000_u32 {
        if rng.u8(..30) == 0 {
            size = rng.u64(1..40);
        }
        ring = ring.resized(size, limits).unwrap_or(ring);
        ring.push_to_ring(size, &serial.to_le_bytes(), limits);
        newest.push(serial.to_le_bytes());
        newest.drain(..newest.len().saturating_sub(size as usize));
        let spans = ring.last_positions(ring.len() as u64).into_iter();
        let held = spans.flat_map(|span| ring.positions(span));
        assert!(held.eq(newest.iter().map(|value| Some(&value[..]))));
    }
}

use std::collections::VecDeque;

use fastrand::Rng;

use super::*;

type Model = VecDeque<Vec<u8>>;

fn limits_of(list_max_listpack_size: i64) -> Limits {
    Limits {
        list_max_listpack_size,
        ..Limits::default()
    }
}

fn random_element(rng: &mut Rng) -> Vec<u8> {
    match rng.u16(..400) {
        0 => vec![b'h'; rng.usize(3000..10_000)],
        1..20 => vec![b'l'; rng.usize(253..258)],
        20..100 => rng.u32(..20).to_string().into_bytes(),
        _ => vec![rng.u8(b'a'..=b'b'); rng.usize(..40)],
    }
}

fn random_end(rng: &mut Rng) -> End {
    if rng.bool() { End::Front } else { End::Back }
}

fn indices_of(model: &Model, element: &[u8], from: End, within: usize) -> Vec<usize> {
    let indices = from.walk(0..model.len()).take(within);
    indices.filter(|&index| model[index] == element).collect()
}

fn change(list: &mut List, model: &mut Model, rng: &mut Rng, limits: &Limits, pushes: u8) {
    let element = random_element(rng);
    let end = random_end(rng);
    match rng.u8(..6 + pushes) {
        0 => {
            let count = rng.usize(..5);
            let expected = count.min(model.len());
            let popped = list.pop(end, count, limits, |element| match end {
                End::Front => assert_eq!(model.pop_front().unwrap(), element),
                End::Back => assert_eq!(model.pop_back().unwrap(), element),
            });
            assert_eq!(popped, expected);
        }
        1 => {
            let start = rng.usize(..=model.len().min(3));
            let stop = model.len().saturating_sub(rng.usize(..3)).max(start);
            list.trim(start..stop, limits);
            *model = model.drain(start..stop).collect();
        }
        2 if !model.is_empty() => {
            let index = rng.usize(..model.len());
            list.set(index, &element, limits);
            model[index] = element;
        }
        3 => {
            let most = [1, 2, usize::MAX][rng.usize(..3)];
            let mut doomed = indices_of(model, &element, end, usize::MAX);
            doomed.truncate(most);
            assert_eq!(list.remove(&element, end, most, limits), doomed.len());
            doomed.sort_unstable();
            for index in doomed.into_iter().rev() {
                model.remove(index);
            }
        }
        4 | 5 => {
            let index = rng.usize(..=model.len());
            list.insert(index, &element, limits);
            model.insert(index, element);
        }
        _ => {
            list.push(end, &element, limits);
            model.insert(if end == End::Front { 0 } else { model.len() }, element);
        }
    }
}

fn check(list: &List, model: &Model, rng: &mut Rng) {
    assert_eq!(list.len(), model.len());
    assert!(list.iter().eq(model));
    let start = rng.usize(..=model.len());
    let range = start..rng.usize(start..=model.len());
    assert!(list.range(range.clone()).rev().eq(model.range(range).rev()));
    assert_eq!(list.get(start), model.get(start).map(Vec::as_slice));

    let element = random_element(rng);
    let end = random_end(rng);
    let mut found = Vec::new();
    let _ = list.search(&element, end, start, |index| {
        found.push(index);
        ControlFlow::<()>::Continue(())
    });
    assert_eq!(found, indices_of(model, &element, end, start));

    let listpack_bytes = match &list.0 {
        ListLayout::Small(chunk) => chunk.listpack_bytes(),
        ListLayout::Large(spine) => {
            let chunks = spine.slots().iter().map(|slot| slot.chunk.heap_bytes());
            let overhead = list.heap_bytes() - chunks.sum::<usize>();
            assert!(overhead <= 256 + 100 * spine.slots().len());
            spine.listpack_bytes()
        }
    };
    let sizes = list.iter().map(listpack_size::of_string);
    assert_eq!(listpack_bytes, sizes.sum::<usize>());
}

#[test]
fn behaves_like_a_deque_and_leaves_its_clones_alone() {
    let mut rng = Rng::with_seed(6);
    for size in [-2, -1, 0, 4, 128] {
        let limits = limits_of(size);
        let mut list = List::default();
        let mut model = Model::new();
        let mut snapshot = (list.clone(), model.clone());
        for step in 0..5000 {
            let pushes = if step % 2500 < 1200 { 14 } else { 0 };
            change(&mut list, &mut model, &mut rng, &limits, pushes);
            check(&list, &model, &mut rng);
            if step % 50 == 0 {
                check(&snapshot.0, &snapshot.1, &mut rng);
                snapshot = (list.clone(), model.clone());
            }
        }
    }
}

#[test]
fn converts_at_the_limit_and_back_at_half() {
    // Sixteen bytes take eighteen in a listpack.
    for (size, most, half) in [(128, 128, 64), (-2, 454, 227)] {
        let limits = limits_of(size);
        let mut list = List::default();
        while list.encoding() == "listpack" {
            list.push(End::Back, &[b'x'; 16], &limits);
        }
        assert_eq!(list.len(), most + 1);
        while list.encoding() == "quicklist" {
            list.pop(End::Front, 1, &limits, |_| {});
        }
        assert_eq!(list.len(), half);
    }
}

#[test]
fn a_long_list_takes_less_than_listpacks_and_is_shed_in_steps() {
    for end in [End::Front, End::Back] {
        let mut list = List::default();
        for _ in 0..100_000 {
            list.push(end, &[b'x'; 16], &Limits::default());
        }
        assert!(list.heap_bytes() < 1_750_000, "{}", list.heap_bytes());
        assert!(!list.shed(150));
        assert!(list.shed(150));
    }
}

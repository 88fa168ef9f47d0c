//! Sketches against a plain array of registers, and against damage.

use fastrand::Rng;

use super::*;

fn ranks(sketch: Sketch) -> Vec<u8> {
    let mut registers = Registers::default();
    registers.merge(sketch).unwrap();
    let mut ranks = vec![0; REGISTERS];
    registers
        .above(&Registers::default())
        .for_each(|seen| ranks[seen.register] = seen.rank);
    ranks
}

fn sketch_of(elements: std::ops::Range<u32>) -> Vec<u8> {
    let observations = elements.map(|element| RegisterUpdate::of(element.to_string().as_bytes()));
    EMPTY.with(observations, 3000).unwrap()
}

#[test]
fn both_encodings_hold_the_highest_rank_of_each_register() {
    let mut rng = Rng::with_seed(1);
    for round in 0..36 {
        let limit = [0, 600, 20_000][round % 3];
        let reach = [300, REGISTERS][round % 2];
        let mut model = vec![0; REGISTERS];
        let mut string = EMPTY.0.to_vec();
        for _ in 0..rng.usize(..2500) {
            let rank = if rng.u32(..3000) == 0 {
                51
            } else {
                rng.u8(1..4)
            };
            let seen = RegisterUpdate {
                register: rng.usize(..reach),
                rank,
            };
            let sketch = Sketch::new(&string).unwrap();
            assert_eq!(sketch.covers(seen), model[seen.register] >= rank);
            model[seen.register] = rank.max(model[seen.register]);
            string = sketch.with([seen].into_iter(), limit).unwrap();
        }
        let sketch = Sketch::new(&string).unwrap();
        assert!(sketch.is_dense() || string.len() <= limit.max(EMPTY.0.len()));
        assert_eq!(ranks(sketch), model);
        let mut histogram = [0; 64];
        model
            .iter()
            .for_each(|&rank| histogram[usize::from(rank)] += 1);
        assert_eq!(sketch.estimate(), Ok(estimate::cardinality(&histogram)));
    }
}

#[test]
fn a_merge_estimates_the_union_within_three_percent() {
    for size in [0, 10, 400, 5000, 100_000] {
        let mut union = Registers::default();
        for string in [sketch_of(0..size * 2), sketch_of(size..size * 3)] {
            union.merge(Sketch(&string)).unwrap();
        }
        assert_eq!(
            ranks(Sketch(&EMPTY.dense_with(&union))),
            ranks(Sketch(&sketch_of(0..size * 3)))
        );
        let exact = i64::from(size * 3);
        assert!(
            (union.estimate() - exact).abs() <= exact * 3 / 100,
            "{size}"
        );
    }
}

#[test]
fn neighbouring_long_runs_are_read_correctly() {
    let mut string = EMPTY.0[..HEADER_LEN].to_vec();
    for _ in 0..64 {
        // Runs of 100 and 155 zeros, then one register of rank 2.
        string.extend([0x40, 99, 0x40, 154, 0x84]);
    }
    for register in 0..REGISTERS {
        let rank = if register % 256 == 255 { 2 } else { 0 };
        assert_eq!(sparse::get(&string[HEADER_LEN..], register), Ok(rank));
    }
}

#[test]
fn damaged_sketches_are_refused_alike_by_counting_and_merging() {
    let mut rng = Rng::with_seed(2);
    let intact = [sketch_of(0..3), sketch_of(0..600), sketch_of(0..9000)];
    let mut refused = 0;
    for round in 0..1500 {
        let mut string = intact[round % 3].clone();
        let at = rng.usize(..string.len());
        match rng.u8(..3) {
            0 => string[at] = rng.u8(..),
            1 => string.truncate(at),
            _ => string.insert(at, rng.u8(..)),
        }
        let Some(sketch) = Sketch::new(&string) else {
            continue;
        };
        let mut registers = Registers::default();
        let merged = registers.merge(sketch).map(|()| registers.estimate());
        assert_eq!(sketch.estimate(), merged);
        let added = sketch.with((0..20).map(|byte| RegisterUpdate::of(&[byte])), 3000);
        assert!(added.is_ok() || merged.is_err());
        refused += usize::from(merged.is_err());
    }
    assert!(refused > 300);
}

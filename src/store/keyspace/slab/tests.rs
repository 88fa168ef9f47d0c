//! The slab against a plain map. A memory checker sees only pages, so every word of every slot is
//! filled, and one slot that reaches into another shows as a changed word.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

fn words_of(slab: &Slab, handle: Handle, len: usize) -> Option<Vec<u64>> {
    // SAFETY: the slot was allocated with this many words, and all were written.
    let words = |first| unsafe { NonNull::slice_from_raw_parts(first, len).as_ref() }.to_vec();
    slab.get(handle).map(words)
}

#[test]
fn slots_keep_their_words_while_others_come_go_and_move() {
    for seed in 0..6 {
        let mut slab = Slab::default();
        let mut rng = Rng::with_seed(seed);
        let mut model = BTreeMap::<Handle, Vec<u64>>::new();
        let mut issued = Vec::new();
        let sizes = [MIN_WORDS, rng.usize(MIN_WORDS..MAX_WORDS), MAX_WORDS];
        for step in 0..12_000 {
            let is_filling = step / 3000 % 2 == 0;
            if rng.u8(..10) < if is_filling { 8 } else { 1 } || issued.is_empty() {
                let len = rng.choice(sizes).unwrap();
                let words: Vec<_> = (0..len).map(|_| rng.u64(..) | IN_USE).collect();
                let (handle, first) = slab.allocate(len);
                // SAFETY: the slot is new, and has this many words.
                unsafe { first.as_ptr().copy_from_nonoverlapping(words.as_ptr(), len) };
                assert_eq!(model.insert(handle, words), None, "seed {seed}");
                issued.push(handle);
                continue;
            }
            // Any handle may be looked up, however stale.
            let stale = rng.choice(&issued).unwrap().ahead(rng.u32(..2));
            slab.prefetch(stale);
            assert_eq!(slab.get(stale).is_some(), model.contains_key(&stale));
            let Some((&handle, _)) = model.range(stale..).next() else {
                continue;
            };
            let words = model.remove(&handle).unwrap();
            assert_eq!(words_of(&slab, handle, words.len()).as_ref(), Some(&words));
            if rng.u8(..4) > 0 {
                slab.free(handle);
            } else {
                let moved = slab.move_down(handle).unwrap_or(handle);
                assert_eq!(model.insert(moved, words), None, "seed {seed}");
            }
        }
        let used_words: usize = model.values().map(Vec::len).sum();
        assert_eq!(slab.used_bytes(), 8 * used_words);
        for (handle, words) in model {
            assert_eq!(words_of(&slab, handle, words.len()), Some(words));
        }
    }
}

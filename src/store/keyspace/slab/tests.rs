//! The slab against a plain map. A memory checker sees only pages, so every byte of every slot is
//! filled, and one slot that reaches into another shows as a changed byte.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

fn bytes_of(slab: &Slab, handle: Handle, len: usize) -> Option<Vec<u8>> {
    let first = slab.get(handle)?.cast::<u8>();
    // SAFETY: the slot was allocated with this many bytes, and all were written.
    Some(unsafe { NonNull::slice_from_raw_parts(first, len).as_ref() }.to_vec())
}

#[test]
fn slots_keep_their_bytes_while_others_come_go_and_move() {
    for seed in 0..6 {
        let mut slab = Slab::default();
        let mut rng = Rng::with_seed(seed);
        let mut model = BTreeMap::<Handle, Vec<u8>>::new();
        let mut issued = Vec::new();
        let sizes = [
            MIN_BYTES,
            MIN_BYTES + SIZE_STEP * rng.usize(1..100),
            MAX_BYTES,
        ];
        for step in 0..12_000 {
            let is_filling = step / 3000 % 2 == 0;
            if rng.u8(..10) < if is_filling { 8 } else { 1 } || issued.is_empty() {
                let len = rng.choice(sizes).unwrap();
                let bytes: Vec<_> = (0..len).map(|_| rng.u8(..) | 1 << rng.u8(..2)).collect();
                let (handle, first) = slab.allocate(len);
                // SAFETY: the slot is new, and has this many bytes.
                unsafe {
                    first
                        .as_ptr()
                        .cast::<u8>()
                        .copy_from_nonoverlapping(bytes.as_ptr(), len)
                };
                assert_eq!(model.insert(handle, bytes), None, "seed {seed}");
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
            let bytes = model.remove(&handle).unwrap();
            assert_eq!(bytes_of(&slab, handle, bytes.len()).as_ref(), Some(&bytes));
            if rng.u8(..4) > 0 {
                slab.free(handle);
            } else {
                let moved = slab.move_down(handle).unwrap_or(handle);
                assert_eq!(model.insert(moved, bytes), None, "seed {seed}");
            }
        }
        let used_bytes: usize = model.values().map(Vec::len).sum();
        assert_eq!(slab.used_bytes(), used_bytes);
        for (handle, bytes) in model {
            assert_eq!(bytes_of(&slab, handle, bytes.len()), Some(bytes));
        }
    }
}

use fastrand::Rng;

use super::*;

fn random_string(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u8(..20) {
        0 => rng.usize(253..258),
        _ => rng.usize(..20),
    };
    let mut string = vec![b'a'; len];
    if len > 0 {
        string[rng.usize(..len)] = rng.u8(b'a'..=b'b');
    }
    string
}

fn random_range(rng: &mut Rng, len: usize, longest: usize) -> Range<usize> {
    let start = rng.usize(..=len);
    start..rng.usize(start..=len.min(start + longest))
}

#[test]
fn behaves_like_a_vector() {
    let mut rng = Rng::with_seed(5);
    let mut packed = Packed::new();
    let mut model: Vec<Vec<u8>> = Vec::new();
    for step in 0..8000 {
        let longest_removal = if step % 2000 < 1000 { 2 } else { 6 };
        let range = random_range(&mut rng, model.len(), longest_removal);
        let added: Vec<_> = (0..rng.u8(..4)).map(|_| random_string(&mut rng)).collect();
        let borrowed: Vec<_> = added.iter().map(Vec::as_slice).collect();
        match borrowed[..] {
            [string] if range.len() == 1 => packed.replace(range.start, string),
            _ => packed.splice(range.clone(), &borrowed),
        }
        model.splice(range, added);
        if step % 100 == 0 {
            packed = packed.iter().collect();
        }

        assert_eq!(packed.len(), model.len());
        assert!(packed.iter().eq(&model));
        let range = random_range(&mut rng, model.len(), 1000);
        let reversed = model[range.clone()].iter().rev();
        assert!(packed.range(range.clone()).rev().eq(reversed));
        let expected = model.get(range.end).map(Vec::as_slice);
        assert_eq!(packed.get(range.end), expected);

        let needle = random_string(&mut rng);
        let position = model.iter().position(|string| *string == needle);
        assert_eq!(packed.find(&needle), position);
        let pair = model.chunks_exact(2).position(|pair| pair[0] == needle);
        let expected = pair.map(|pair| (pair, &model[2 * pair + 1][..]));
        assert_eq!(packed.find_pair(&needle), expected);

        let stored = |string: &Vec<u8>| strings::stored_len(string) + 1;
        let used = HEADER + model.iter().map(stored).sum::<usize>();
        assert!(packed.heap_bytes() <= used * 3 / 2 + 32);
        assert_eq!(packed.heap_bytes() == 0, model.is_empty());
    }
}

#[test]
fn pairs_read_from_both_ends() {
    let mut packed = Packed::new();
    packed.push_pair(b"a", b"1");
    packed.push_pair(b"b", b"2");
    packed.push_pair(b"c", b"3");
    let mut pairs = packed.pairs();
    assert_eq!(pairs.next_back(), Some((&b"c"[..], &b"3"[..])));
    assert_eq!(pairs.nth(1), Some((&b"b"[..], &b"2"[..])));
    assert_eq!(pairs.len(), 0);
}

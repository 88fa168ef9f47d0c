//! Tells kinds of key apart by how they begin. A prefix is a run of whole segments, each of which ends
//! with a separator, as `app:` and `user:` do in `app:user:17`.

/// Only this much of a key is looked at.
pub const LONGEST_PREFIX: usize = 64;

fn is_separator(byte: &u8) -> bool {
    b":/|.#_-".contains(byte)
}

/// The key's longest prefix that has at most `most` bytes.
pub fn longest(key: &[u8], most: usize) -> &[u8] {
    let last = key[..key.len().min(most)].iter().rposition(is_separator);
    &key[..last.map_or(0, |at| at + 1)]
}

/// The longest prefix of `first` that `second` has too.
pub fn shared<'a>(first: &'a [u8], second: &[u8]) -> &'a [u8] {
    let same = first.iter().zip(second).take_while(|(a, b)| a == b).count();
    longest(first, same)
}

/// The key's prefix that is one segment longer than `len` bytes, or `len` bytes if it has no more.
pub fn extended(key: &[u8], len: usize) -> &[u8] {
    let next = key[len..].iter().position(is_separator);
    &key[..next.map_or(len, |at| len + at + 1)]
}

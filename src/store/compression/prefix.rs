//! Tells kinds of value apart by how their keys begin. A prefix is a run of whole segments, each of which ends
//! with a separator, as `app:` and `user:` do in `app:user:17`.

/// Only this much of a key is looked at.
pub(super) const LONGEST_PREFIX: usize = 64;

fn is_separator(byte: &u8) -> bool {
    b":/|.#_-".contains(byte)
}

/// The longest prefix of `first` that `second` has too.
pub(super) fn shared<'a>(first: &'a [u8], second: &[u8]) -> &'a [u8] {
    let same = first.iter().zip(second).take_while(|(a, b)| a == b).count();
    let last = first[..same].iter().rposition(is_separator);
    &first[..last.map_or(0, |at| at + 1)]
}

/// The key's prefix that is one segment longer than `len` bytes, or `len` bytes if it has no more.
pub(super) fn extended(key: &[u8], len: usize) -> &[u8] {
    let next = key[len..].iter().position(is_separator);
    &key[..next.map_or(len, |at| len + at + 1)]
}

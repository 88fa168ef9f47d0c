//! Austin Appleby's MurmurHash2 and MurmurHash64A. They place the items in every sketch, so they are part
//! of the RDB formats.

/// Up to seven bytes as a little-endian number.
#[inline(always)]
fn partial_word(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// MurmurHash2 under several seeds at once. The bytes are read and scrambled only once.
#[inline(always)]
pub fn murmur32<const N: usize>(bytes: &[u8], seeds: [u32; N]) -> [u32; N] {
    let multiply = |number: u32| number.wrapping_mul(0x5bd1_e995);
    let mut hashes = seeds.map(|seed| seed ^ bytes.len() as u32);
    let (words, rest) = bytes.as_chunks();
    for &word in words {
        let word = multiply(u32::from_le_bytes(word));
        let word = multiply(word ^ word >> 24);
        hashes = hashes.map(|hash| multiply(hash) ^ word);
    }
    if !rest.is_empty() {
        let word = partial_word(rest) as u32;
        hashes = hashes.map(|hash| multiply(hash ^ word));
    }
    hashes.map(|hash| {
        let hash = multiply(hash ^ hash >> 13);
        hash ^ hash >> 15
    })
}

#[inline(always)]
pub fn murmur64(bytes: &[u8], seed: u64) -> u64 {
    let multiply = |number: u64| number.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |number: u64| number ^ number >> 47;
    let (words, rest) = bytes.as_chunks();
    let start = seed ^ multiply(bytes.len() as u64);
    let mut hash = words.iter().fold(start, |hash, &word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))))
    });
    if !rest.is_empty() {
        hash = multiply(hash ^ partial_word(rest));
    }
    fold(multiply(fold(hash)))
}

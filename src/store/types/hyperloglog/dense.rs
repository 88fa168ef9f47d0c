//! The dense encoding: six bits for each register, lowest first, so four registers in three bytes.

use super::{REGISTERS, RegisterUpdate};

pub const LEN: usize = REGISTERS / 4 * 3;

#[inline(always)]
pub fn unpack([a, b, c]: [u8; 3]) -> [u8; 4] {
    [
        a & 63,
        (a >> 6 | b << 2) & 63,
        (b >> 4 | c << 4) & 63,
        c >> 2,
    ]
}

#[inline(always)]
pub fn pack([a, b, c, d]: [u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

#[inline]
pub fn get(body: &[u8], register: usize) -> u8 {
    let [a, b, c] = body.as_chunks().0[register / 4];
    (u32::from_le_bytes([a, b, c, 0]) >> (register % 4 * 6)) as u8 & 63
}

#[inline]
pub fn raise(body: &mut [u8], RegisterUpdate { register, rank }: RegisterUpdate) {
    if get(body, register) < rank {
        let group = &mut body.as_chunks_mut().0[register / 4];
        let mut ranks = unpack(*group);
        ranks[register % 4] = rank;
        *group = pack(ranks);
    }
}

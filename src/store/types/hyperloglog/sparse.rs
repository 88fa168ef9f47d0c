//! The sparse encoding: runs of equal registers. The same registers can be written in several ways,
//! so runs are split and joined exactly where Redis's strings show them to be.
//!
//! | Bits | Run |
//! |---|---|
//! | `00llllll` | up to 64 zeros |
//! | `01llllll llllllll` | up to 16,384 zeros |
//! | `1rrrrrll` | up to 4 registers with a rank of up to 32 |
//!
//! Lengths and ranks are stored less one.

use smallvec::SmallVec;

use super::estimate::Histogram;
use super::{Corrupt, HEADER_LEN, REGISTERS, RegisterUpdate};
use crate::primitives::simd::vectorized;

const MAX_RANK: u8 = 32;
const MAX_RANKED_RUN: usize = 4;
const MAX_SHORT_ZEROS: usize = 64;
/// After a change, this many runs are looked at for joining, from the one before it.
const JOINING_STEPS: usize = 5;
/// A search passes over this many bytes at a time.
const BLOCK: usize = 32;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
    /// The number of bytes that encode it.
    size: usize,
}

#[inline(always)]
fn opens_long_run(byte: u8) -> bool {
    byte >> 6 == 1
}

#[inline(always)]
fn run_at(body: &[u8], at: usize) -> Option<Run> {
    let byte = *body.get(at)?;
    let (rank, stored_len, size) = match byte {
        0..0x40 => (0, byte.into(), 1),
        0x40..0x80 => (0, u16::from_be_bytes([byte & 63, *body.get(at + 1)?]), 2),
        0x80.. => ((byte >> 2 & 31) + 1, (byte & 3).into(), 1),
    };
    Some(Run {
        rank,
        len: usize::from(stored_len) + 1,
        size,
    })
}

fn ranked_run(rank: u8, len: usize) -> u8 {
    0x80 | (rank - 1) << 2 | (len - 1) as u8
}

fn push_run(out: &mut SmallVec<[u8; 8]>, rank: u8, len: usize) {
    match (rank, len) {
        (_, 0) => {}
        (0, ..=MAX_SHORT_ZEROS) => out.push((len - 1) as u8),
        (0, _) => out.extend((0x4000 | (len - 1) as u16).to_be_bytes()),
        _ => out.push(ranked_run(rank, len)),
    }
}

/// Visits each run with its first register, as long as it lies within the registers.
#[inline]
fn for_each_run(body: &[u8], mut visit: impl FnMut(usize, Run)) -> Result<(), Corrupt> {
    let mut at = 0;
    let mut first = 0;
    while first < REGISTERS {
        let run = run_at(body, at)
            .filter(|run| first + run.len <= REGISTERS)
            .ok_or(Corrupt)?;
        visit(first, run);
        at += run.size;
        first += run.len;
    }
    if at == body.len() {
        Ok(())
    } else {
        Err(Corrupt)
    }
}

pub fn for_each_observation(
    body: &[u8],
    mut visit: impl FnMut(RegisterUpdate),
) -> Result<(), Corrupt> {
    for_each_run(body, |first, Run { rank, len, .. }| {
        if rank > 0 {
            (first..first + len).for_each(|register| visit(RegisterUpdate { register, rank }));
        }
    })
}

pub fn histogram(body: &[u8]) -> Result<Histogram, Corrupt> {
    let mut histogram = [0; 64];
    for_each_run(body, |_, run| {
        histogram[usize::from(run.rank)] += run.len as u32
    })?;
    Ok(histogram)
}

/// The start of a run.
#[derive(Clone, Copy, Default)]
struct Place {
    at: usize,
    first_register: usize,
    /// Where the run before it starts, or 0.
    previous: usize,
}

/// Finds the run that holds a register.
fn find(body: &[u8], register: usize) -> Result<(Place, Run), Corrupt> {
    let mut place = Place::default();
    let mut may_skip = body.len() > BLOCK;
    loop {
        let run = run_at(body, place.at).ok_or(Corrupt)?;
        if register < place.first_register + run.len {
            return Ok((place, run));
        }
        place = Place {
            at: place.at + run.size,
            first_register: place.first_register + run.len,
            previous: place.at,
        };
        if may_skip && place.at >= 2 {
            may_skip = false;
            place = vectorized(
                #[inline(always)]
                || skip_blocks(body, place, register),
            );
        }
    }
}

/// Passes over whole blocks that end before a register, starting at least two bytes in.
#[inline(always)]
fn skip_blocks(body: &[u8], mut place: Place, register: usize) -> Place {
    let ends_long_run = |at: usize| opens_long_run(body[at - 1]) && !opens_long_run(body[at - 2]);
    while let Some(window) = body[place.at - 2..].first_chunk()
        && let Some(registers) = registers_in_block(window)
        && place.first_register + registers <= register
    {
        let end = place.at + BLOCK;
        let at = end - usize::from(ends_long_run(end));
        place = Place {
            at,
            first_register: place.first_register + registers,
            previous: at - 1 - usize::from(ends_long_run(at - 1)),
        };
    }
    place
}

/// The length of the runs that end in a block, given with the two bytes before it.
///
/// The second byte of a long run may look like a first. But long runs are never neighbours in a
/// string that a server made, so two bytes of context tell which is which, and all bytes can be
/// judged at once. Gives up on three such bytes in a row.
#[inline(always)]
fn registers_in_block(window: &[u8; BLOCK + 2]) -> Option<usize> {
    let mut registers = 0u32;
    let mut ambiguous = 0u32;
    for at in 0..BLOCK {
        let earlier = window[at];
        let before = window[at + 1];
        let byte = window[at + 2];
        let is_second = opens_long_run(before) & !opens_long_run(earlier);
        let long = u16::from(before & 63) << 8 | u16::from(byte);
        let short = if byte < 0x80 { byte } else { byte & 3 } + 1;
        let alone = if opens_long_run(byte) { 0 } else { short };
        registers += u32::from(if is_second { long + 1 } else { alone.into() });
        ambiguous |=
            u32::from(opens_long_run(earlier) & opens_long_run(before) & opens_long_run(byte));
    }
    (ambiguous == 0).then_some(registers as usize)
}

pub fn get(body: &[u8], register: usize) -> Result<u8, Corrupt> {
    Ok(find(body, register)?.1.rank)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SparseLimit {
    Enough,
    /// The update was not applied, because it needs the dense encoding.
    Outgrown,
}

/// Applies an update to a whole string, which may grow to `limit` bytes.
pub fn raise(
    string: &mut Vec<u8>,
    observation: RegisterUpdate,
    limit: usize,
) -> Result<SparseLimit, Corrupt> {
    let RegisterUpdate { register, rank } = observation;
    if rank > MAX_RANK {
        return Ok(SparseLimit::Outgrown);
    }
    let (place, run) = find(&string[HEADER_LEN..], register)?;
    if run.rank >= rank {
        return Ok(SparseLimit::Enough);
    }
    let before = register - place.first_register;
    let mut pieces = SmallVec::new();
    push_run(&mut pieces, run.rank, before);
    push_run(&mut pieces, rank, 1);
    push_run(&mut pieces, run.rank, run.len - before - 1);
    if pieces.len() > run.size && string.len() + pieces.len() - run.size > limit {
        return Ok(SparseLimit::Outgrown);
    }
    let at = HEADER_LEN + place.at;
    string.splice(at..at + run.size, pieces);
    join_runs(string, HEADER_LEN + place.previous);
    Ok(SparseLimit::Enough)
}

fn join_runs(string: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOINING_STEPS {
        let Some(run) = run_at(string, at) else {
            return;
        };
        if run.rank > 0
            && let Some(next) = run_at(string, at + 1)
            && next.rank == run.rank
            && run.len + next.len <= MAX_RANKED_RUN
        {
            string[at] = ranked_run(run.rank, run.len + next.len);
            string.remove(at + 1);
        } else {
            at += run.size;
        }
    }
}

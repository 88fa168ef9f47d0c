//! The expiry wheel: which entries to look at when. It holds at most four bytes per entry, and no deadlines.
//!
//! A handle in the wheel stands for a run of neighbours in the slab, which often expire at about the same time.
//! An entry records the slot that it is filed in, and counts as one of that slot's only while it
//! does, so leaving a slot costs nothing. Every entry's slot fires no later than the first
//! tick after its deadline; an entry that is not yet due then is filed again.

use fastrand::Rng;
use smallvec::SmallVec;

use super::slab::Handle;
use crate::primitives::time::{Deadline, Millis};

const TICK_MS: u64 = 8;
const LEVEL_BITS: u32 = 6;
const LEVELS: usize = 7;
const SLOTS: usize = LEVELS << LEVEL_BITS;
const LAST_TICK: u64 = (1 << (LEVEL_BITS * LEVELS as u32)) - 1;
/// Slots are lists of chunks, so that none is ever copied or left half empty by doubling.
const CHUNK: usize = 256;
/// How many neighbours one handle stands for.
const RUN: usize = 4;

/// Where an entry is filed: twice the slot's number, plus the parity of how often the slot had been emptied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filing(pub u16);

impl Filing {
    pub const NONE: Self = Self(1023);

    fn slot(self) -> usize {
        usize::from(self.0 / 2)
    }
}

#[derive(Clone, Default)]
struct Slot {
    chunks: Vec<Vec<Handle>>,
    handles: usize,
    /// How many entries are filed here.
    live: usize,
    parity: bool,
}

/// The handles of all the entries that one slot may hold, to draw samples from.
pub struct SlotHandles<'a> {
    chunks: &'a [Vec<Handle>],
    pub filing: Filing,
    /// How many entries the slot does hold. This is unknown for a slot that is being emptied.
    pub live: Option<usize>,
}

impl SlotHandles<'_> {
    pub fn len(&self) -> usize {
        self.runs() * RUN
    }

    fn runs(&self) -> usize {
        let last = self.chunks.last();
        last.map_or(0, |last| (self.chunks.len() - 1) * CHUNK + last.len())
    }

    pub fn get(&self, at: usize) -> Handle {
        let run = at / RUN;
        self.chunks[run / CHUNK][run % CHUNK].ahead((at % RUN) as u32)
    }
}

pub struct ExpiryWheel {
    slots: Vec<Slot>,
    occupied: [u64; LEVELS],
    /// The tick of the last slot that fired; slots are numbered relative to it.
    current: u64,
    /// The handles of the one slot that is being emptied, and the filing that they had.
    draining: Vec<Vec<Handle>>,
    draining_filing: Filing,
    /// Slots that are a fifth stale, to be emptied and refilled ahead of their time.
    crowded: [u64; LEVELS],
    handles: usize,
}

impl ExpiryWheel {
    pub fn new(now: Millis) -> Self {
        Self {
            slots: vec![Slot::default(); SLOTS],
            occupied: [0; LEVELS],
            current: now / TICK_MS,
            draining: Vec::new(),
            draining_filing: Filing::NONE,
            crowded: [0; LEVELS],
            handles: 0,
        }
    }

    /// Follows a clock that has been set back. Slots then fire early, which only files their entries again.
    #[inline]
    pub fn rewind_to(&mut self, now: Millis) {
        self.current = self.current.min(now / TICK_MS);
    }

    /// `filing_of` gives the filing of the entry that a handle names, if it names one.
    #[inline]
    pub fn file(
        &mut self,
        handle: Handle,
        deadline: Deadline,
        filing_of: impl Fn(Handle) -> Option<Filing>,
    ) -> Filing {
        let tick = first_tick_after(deadline).max(self.current);
        let level = ((tick ^ self.current) | 1).ilog2() / LEVEL_BITS;
        let place = (tick >> (level * LEVEL_BITS)) % 64;
        self.occupied[level as usize] |= 1 << place;
        let number = (level as usize) << LEVEL_BITS | place as usize;
        let filing = self.filing(number);
        let slot = &mut self.slots[number];
        slot.live += 1;
        let first = handle.start_of_run(RUN as u32);
        if run_from(first).any(|other| other != handle && filing_of(other) == Some(filing)) {
            return filing;
        }
        if slot.handles.is_multiple_of(CHUNK) {
            slot.chunks
                .push(Vec::with_capacity(slot.handles.min(CHUNK)));
        }
        slot.chunks[slot.handles / CHUNK].push(first);
        slot.handles += 1;
        self.handles += 1;
        filing
    }

    /// Whether an entry with this filing will be looked at in time for this deadline.
    pub fn is_in_time(&self, filing: Filing, deadline: Deadline) -> bool {
        filing != Filing::NONE
            && (self.is_draining(filing)
                || self.tick_of(filing.slot()) <= first_tick_after(deadline))
    }

    /// Notes that an entry no longer has this filing.
    pub fn unfile(&mut self, filing: Filing) {
        if filing == Filing::NONE || self.is_draining(filing) {
            return;
        }
        let number = filing.slot();
        let slot = &mut self.slots[number];
        slot.live -= 1;
        if slot.live == 0 {
            self.empty(number);
        } else if slot.handles > slot.live + slot.live / 4 + 64 {
            self.crowded[number / 64] |= 1 << (number % 64);
        }
    }

    /// When [`Self::next_batch`] will next have something, if ever.
    pub fn next_due(&self) -> Option<Millis> {
        if !self.draining.is_empty() || first_slot(&self.crowded).is_some() {
            return Some(0);
        }
        first_slot(&self.occupied).map(|slot| self.tick_of(slot) * TICK_MS)
    }

    /// Moves a few handles whose slot has fired into `batch`. The caller must remove or file again each entry
    /// that still has the returned filing.
    pub fn next_batch(
        &mut self,
        now: Millis,
        at_most: usize,
        batch: &mut Vec<Handle>,
    ) -> Option<Filing> {
        if self.draining.is_empty() {
            let due =
                first_slot(&self.occupied).filter(|&slot| self.tick_of(slot) * TICK_MS <= now);
            if let Some(slot) = due {
                self.current = self.tick_of(slot);
            }
            let slot = due.or_else(|| first_slot(&self.crowded))?;
            self.draining_filing = self.filing(slot);
            self.draining = self.empty(slot);
            self.slots[slot].parity ^= true;
        }
        let chunk = self.draining.last_mut()?;
        let runs = chunk.drain(chunk.len().saturating_sub(at_most / RUN)..);
        batch.extend(runs.flat_map(run_from));
        if chunk.is_empty() {
            self.draining.pop();
        }
        Some(self.draining_filing)
    }

    /// Gives the handles of about `count` entries, with their neighbours'. They are spread evenly over as many
    /// of the earliest slots as it takes to hold `among` entries.
    pub fn sample(
        &self,
        count: usize,
        among: usize,
        rng: &mut Rng,
        handles: &mut impl Extend<Handle>,
    ) {
        let mut slots = SmallVec::<[SlotHandles; 64]>::new();
        slots.push(self.draining_handles());
        let mut total = slots[0].runs();
        let mut left = self.occupied;
        while total < among
            && let Some(number) = first_slot(&left)
        {
            left[number / 64] &= !(1 << (number % 64));
            slots.push(self.handles_of(number));
            total += self.slots[number].live;
        }
        let runs: usize = slots.iter().map(SlotHandles::runs).sum();
        let stride = (total / count.max(1)).clamp(1, runs.max(1));
        let mut at = rng.usize(..stride);
        for slot in slots {
            let len = slot.runs();
            while at < len {
                handles.extend(run_from(slot.get(at * RUN)));
                at += stride;
            }
            at -= len;
        }
    }

    /// The slots that may hold a deadline up to `horizon`.
    pub fn slots_until(&self, horizon: Millis) -> impl Iterator<Item = SlotHandles<'_>> {
        let last = first_tick_after(Deadline(horizon));
        let near = (0..SLOTS).filter(move |&slot| self.tick_of(slot) <= last);
        let slots = near
            .map(|slot| self.handles_of(slot))
            .chain([self.draining_handles()]);
        slots.filter(|slot| slot.len() > 0)
    }

    fn handles_of(&self, slot: usize) -> SlotHandles<'_> {
        SlotHandles {
            chunks: &self.slots[slot].chunks,
            filing: self.filing(slot),
            live: Some(self.slots[slot].live),
        }
    }

    fn draining_handles(&self) -> SlotHandles<'_> {
        SlotHandles {
            chunks: &self.draining,
            filing: self.draining_filing,
            live: None,
        }
    }

    pub fn bytes(&self) -> usize {
        SLOTS * size_of::<Slot>()
            + (self.handles + self.draining.len() * CHUNK) * size_of::<Handle>()
    }

    fn filing(&self, slot: usize) -> Filing {
        Filing(slot as u16 * 2 + u16::from(self.slots[slot].parity))
    }

    fn is_draining(&self, filing: Filing) -> bool {
        filing != self.filing(filing.slot())
    }

    /// The tick at which an occupied slot fires.
    fn tick_of(&self, slot: usize) -> u64 {
        let shift = (slot / 64) as u32 * LEVEL_BITS;
        let turn_start = self.current >> (shift + LEVEL_BITS) << (shift + LEVEL_BITS);
        turn_start | (slot as u64 % 64) << shift
    }

    fn empty(&mut self, number: usize) -> Vec<Vec<Handle>> {
        self.occupied[number / 64] &= !(1 << (number % 64));
        self.crowded[number / 64] &= !(1 << (number % 64));
        let slot = &mut self.slots[number];
        self.handles -= slot.handles;
        slot.handles = 0;
        slot.live = 0;
        std::mem::take(&mut slot.chunks)
    }
}

fn run_from(first: Handle) -> impl Iterator<Item = Handle> {
    (0..RUN as u32).map(move |slots| first.ahead(slots))
}

fn first_tick_after(deadline: Deadline) -> u64 {
    (deadline.0 / TICK_MS + 1).min(LAST_TICK)
}

/// Every slot of a level fires before any slot of the next, so the lowest number is the earliest.
fn first_slot(levels: &[u64; LEVELS]) -> Option<usize> {
    let level = levels.iter().position(|&slots| slots != 0)?;
    Some(level * 64 + levels[level].trailing_zeros() as usize)
}

//! A turn's steps in program order, their split into lanes, and the merging of the lanes' replies.
//!
//! Each shard has a lane, and one more lane is the turn's rendezvous. A shard joins the rendezvous
//! at the first command that needs it together with another, and from there on its steps go to that
//! lane. So a turn has at most one rendezvous, however many commands span shards, and every shard
//! still runs its steps in program order.

use std::sync::PoisonError;

use super::mailbox::Ticket;
use super::output::Output;
use super::step::{Errand, Step};
use crate::keyspace::ShardId;
use crate::number::parse_int;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::sync::Mutex;

/// A list of steps that grew past this is given back after its turn.
const KEPT_STEPS: usize = 1 << 14;
const NEVER: u32 = u32::MAX;

#[repr(align(128))]
pub struct Lane {
    /// Places in the plan's steps.
    pub steps: Vec<u32>,
    /// The step at which the shard joins the rendezvous.
    joins_at: u32,
    is_listed: bool,
    pub ticket: Ticket,
    pub output: Mutex<Output>,
}

impl Lane {
    fn new() -> Self {
        Self {
            steps: Vec::new(),
            joins_at: NEVER,
            is_listed: false,
            ticket: Ticket::default(),
            output: Mutex::default(),
        }
    }

    /// Whether the shard goes to the rendezvous after its own steps.
    pub fn meets(&self) -> bool {
        self.joins_at != NEVER
    }

    #[inline]
    fn output(&mut self) -> &mut Output {
        self.output
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn clear(&mut self) {
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        (self.joins_at, self.is_listed) = (NEVER, false);
        self.output().clear();
    }
}

/// How a turn's steps are dealt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    /// Each shard runs as much as it can alone, and is free for other turns as soon as possible.
    Split,
    /// All the turn's shards meet from its first step, which spares dealing and merging.
    Joined,
}

/// What becomes of a step's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Send,
    Discard,
    /// An integer to add to those of the following steps, up to `SendSum`.
    Add,
    SendSum,
    /// The step gives no reply.
    Nothing,
}

/// Where a step's reply is found.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot {
    lane: u16,
    delivery: Delivery,
}

pub struct Plan {
    pub(super) steps: Vec<Step>,
    /// One for each step.
    slots: Vec<Slot>,
    /// With their steps' places, in order.
    errands: Vec<(u32, Errand)>,
    /// One for each shard, then the rendezvous, then one for replies that need no shard.
    pub(super) lanes: Vec<Lane>,
    /// The shards that the turn is posted to.
    pub(super) shards: Vec<ShardId>,
    /// How many of them meet.
    pub(super) meeting: usize,
    merged: usize,
}

impl Plan {
    pub fn new(shards: usize) -> Self {
        Self {
            steps: Vec::new(),
            slots: Vec::new(),
            errands: Vec::new(),
            lanes: (0..shards + 2).map(|_| Lane::new()).collect(),
            shards: Vec::new(),
            meeting: 0,
            merged: 0,
        }
    }

    /// The number of steps so far.
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Adds a reply that needs no shard.
    #[inline]
    pub fn answer(&mut self, protocol: Protocol, handler: impl FnOnce(Reply) -> Outcome) {
        let lane = self.lanes.len() - 1;
        self.lanes[lane].output().record(protocol, handler);
        self.steps.push(Step::default());
        self.slots.push(Slot {
            lane: lane as u16,
            delivery: Delivery::Send,
        });
    }

    #[cold]
    pub fn refuse(&mut self, error: Error) {
        self.answer(Protocol::Resp2, |_| Err(error));
    }

    /// Drops the replies from this step on.
    pub fn mute(&mut self, first_step: usize) {
        let replying = self.slots[first_step..]
            .iter_mut()
            .filter(|slot| slot.delivery != Delivery::Nothing);
        replying.for_each(|slot| slot.delivery = Delivery::Discard);
    }

    /// Adds a step for the shard of its address. Its lane is chosen later, in a pass of its own:
    /// parsing the next command then need not wait for this one's hash.
    #[inline(always)]
    pub(super) fn push(&mut self, step: Step, delivery: Delivery) {
        self.steps.push(step);
        let lane = self.rendezvous_lane() as u16;
        self.slots.push(Slot { lane, delivery });
    }

    pub(super) fn push_errand(&mut self, errand: Errand, step: Step, delivery: Delivery) {
        self.errands.push((self.len() as u32, errand));
        self.push(step, delivery);
    }

    pub(super) fn errand(&self, step: u32) -> Option<&Errand> {
        let found = self
            .errands
            .binary_search_by_key(&step, |(place, _)| *place)
            .ok()?;
        Some(&self.errands[found].1)
    }

    /// Has a shard meet from the next step on, unless it meets already.
    #[inline]
    pub(super) fn join(&mut self, shard: ShardId) {
        if !self.lanes[shard.index()].meets() {
            self.lanes[shard.index()].joins_at = self.len() as u32;
            self.meeting += 1;
            self.list(shard);
        }
    }

    pub(super) fn join_all(&mut self) {
        let shards = self.rendezvous_lane();
        if self.meeting < shards {
            (0..shards as u16).for_each(|shard| self.join(ShardId(shard)));
        }
    }

    /// Deals the steps into their lanes.
    pub(super) fn seal(&mut self, lanes: Lanes) {
        if self
            .lanes
            .last_mut()
            .is_some_and(|own| own.output().len() == self.steps.len())
        {
            return;
        }
        match lanes {
            Lanes::Split => self.split(),
            Lanes::Joined => self.join_from_start(),
        }
    }

    /// The steps of replies that need no shard go along, and do nothing.
    fn join_from_start(&mut self) {
        for place in 0..self.steps.len() {
            self.join(self.steps[place].address.shard());
            if self.meeting == self.rendezvous_lane() {
                break;
            }
        }
        let rendezvous = self.rendezvous_lane();
        self.lanes[rendezvous]
            .steps
            .extend(0..self.steps.len() as u32);
    }

    fn split(&mut self) {
        let rendezvous = self.rendezvous_lane();
        for ((place, step), slot) in (0..).zip(&self.steps).zip(&mut self.slots) {
            if usize::from(slot.lane) > rendezvous {
                continue;
            }
            let shard = step.address.shard();
            let own = &mut self.lanes[shard.index()];
            if place >= own.joins_at {
                self.lanes[rendezvous].steps.push(place);
                continue;
            }
            if !own.is_listed {
                own.is_listed = true;
                self.shards.push(shard);
            }
            own.steps.push(place);
            slot.lane = shard.0;
        }
    }

    /// Appends the replies of the next `steps` steps to `out`.
    pub fn merge(&mut self, steps: usize, out: &mut Vec<u8>) {
        let mut sum = 0;
        let rendezvous = self.rendezvous_lane() as u16;
        // Elsewhere runs are short, and looking for their ends costs more than it saves.
        let is_run = |first: &Slot, next: &Slot| first.lane == rendezvous && first == next;
        for run in self.slots[self.merged..][..steps].chunk_by(is_run) {
            let slot = run[0];
            let output = self.lanes[usize::from(slot.lane)].output();
            if slot.delivery == Delivery::Send {
                out.extend_from_slice(output.take(run.len()));
            } else if slot.delivery == Delivery::Discard {
                output.take(run.len());
            } else if slot.delivery != Delivery::Nothing {
                for _ in run {
                    let integer = parse_int(output.take(1)[1..].trim_ascii_end());
                    sum += integer.expect("summed pieces reply with integers");
                }
                if slot.delivery == Delivery::SendSum {
                    Encoder::new(out, Protocol::Resp2).int(std::mem::take(&mut sum));
                }
            }
        }
        self.merged += steps;
    }

    pub(super) fn clear(&mut self) {
        for shard in self.shards.drain(..) {
            self.lanes[shard.index()].clear();
        }
        self.lanes.iter_mut().rev().take(2).for_each(Lane::clear);
        self.errands.clear();
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.slots.clear();
        self.slots.shrink_to(KEPT_STEPS);
        (self.meeting, self.merged) = (0, 0);
    }

    #[inline]
    pub(super) fn rendezvous_lane(&self) -> usize {
        self.lanes.len() - 2
    }

    fn list(&mut self, shard: ShardId) {
        if !std::mem::replace(&mut self.lanes[shard.index()].is_listed, true) {
            self.shards.push(shard);
        }
    }
}

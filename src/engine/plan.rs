//! Splits a turn's commands into lanes, and merges the lanes' replies back into program order.
//!
//! Each shard has a lane, and one more lane is the turn's rendezvous. A shard joins the rendezvous
//! with the first command that needs it together with another, and from then on its steps go to
//! that lane. So a turn has at most one rendezvous, however many commands span shards, and every
//! shard still runs its steps in program order.

use std::sync::Arc;

use super::mailbox::Ticket;
use super::output::Output;
use super::step::{Action, Source, Step};
use crate::clients::{Client, Mode};
use crate::commands::{Args, DataHandler, Merge, Registered, ServerHandler};
use crate::keyspace::{ShardId, ShardSet};
use crate::number::parse_int;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::sync::Mutex;

/// Of a command's keys after its first, this many are prefetched.
const WARMED_KEYS: usize = 7;
/// A list of steps that grew past this is given back after its turn.
const KEPT_STEPS: usize = 1 << 14;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Unused,
    Alone,
    /// Runs its own steps, then joins the rendezvous.
    Meeting,
}

#[derive(Default)]
#[repr(align(128))]
pub struct Lane {
    pub steps: Vec<Step>,
    pub role: Role,
    pub ticket: Ticket,
    pub output: Mutex<Output>,
}

impl Lane {
    #[inline]
    fn output(&mut self) -> &mut Output {
        self.output
            .get_mut()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn clear(&mut self) {
        self.steps.clear();
        self.steps.shrink_to(KEPT_STEPS);
        self.role = Role::Unused;
        self.output().clear();
    }
}

/// What becomes of a step's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    Send,
    Discard,
    /// An integer to add to those of the following slots, up to `SendSum`.
    Add,
    SendSum,
}

/// One reply, in program order.
#[derive(Clone, Copy)]
struct Slot {
    lane: u16,
    delivery: Delivery,
}

pub struct Plan {
    /// One for each shard, then the rendezvous, then one for replies that need no shard.
    pub(super) lanes: Vec<Lane>,
    /// The shards that the turn is posted to.
    pub(super) shards: Vec<ShardId>,
    /// How many of them meet.
    pub(super) meeting: usize,
    pub(super) clients: Vec<Arc<Client>>,
    slots: Vec<Slot>,
    merged: usize,
}

impl Plan {
    pub fn new(shards: usize) -> Self {
        Self {
            lanes: (0..shards + 2).map(|_| Lane::default()).collect(),
            shards: Vec::new(),
            meeting: 0,
            clients: Vec::new(),
            slots: Vec::new(),
            merged: 0,
        }
    }

    /// The number of replies so far, counting each piece of a split command.
    #[inline]
    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// Adds a reply that needs no shard.
    #[inline]
    pub fn answer(&mut self, protocol: Protocol, handler: impl FnOnce(Reply) -> Outcome) {
        let lane = self.lanes.len() - 1;
        self.lanes[lane].output().record(protocol, handler);
        self.add_slot(lane, Delivery::Send);
    }

    #[cold]
    pub fn refuse(&mut self, error: Error) {
        self.answer(Protocol::Resp2, |_| Err(error));
    }

    /// Drops the replies from this slot on.
    pub fn mute(&mut self, first_slot: usize) {
        self.slots[first_slot..]
            .iter_mut()
            .for_each(|slot| slot.delivery = Delivery::Discard);
    }

    /// Adds a command that runs on the shards of its keys.
    #[inline]
    pub fn add_keyed(
        &mut self,
        command: &Registered,
        handler: DataHandler,
        args: &Args,
        source: Source,
        mode: Mode,
    ) {
        let step = Step::new(Action::Data(handler), source, mode);
        match command.only_key {
            Some(at) => self.add_alone(step.on_key(at, args.key(at).address), Delivery::Send),
            None if command.needs_all_shards.is_some_and(|test| test(args)) => {
                self.add_everywhere(step)
            }
            None => self.add_multi_key(command, args, step),
        }
    }

    fn add_multi_key(&mut self, command: &Registered, args: &Args, step: Step) {
        let mut shards = ShardSet::default();
        let mut keys = smallvec::SmallVec::<[_; WARMED_KEYS + 1]>::new();
        command.for_each_key(args, |at, _| {
            let address = args.key(at).address;
            shards.insert(address.shard);
            if keys.len() <= WARMED_KEYS {
                keys.push((at, address));
            }
        });
        let Some((&(first_at, first), others)) = keys.split_first() else {
            // The handler will refuse the arguments, and any shard can run it.
            return self.add_alone(step, Delivery::Send);
        };
        if shards.len() > 1 {
            shards.iter().for_each(|shard| self.join(shard));
        }
        let lane = self.lane_of(first.shard);
        for &(at, address) in others {
            let action = Action::Warm;
            self.lanes[lane]
                .steps
                .push(Step { action, ..step }.on_key(at, address));
        }
        self.add_alone(step.on_key(first_at, first), Delivery::Send);
    }

    /// Adds a step for each key, or each key and its value. The pieces are atomic together because
    /// no other turn can come between them on any shard.
    pub fn add_split(
        &mut self,
        command: &Registered,
        handler: DataHandler,
        merge: Merge,
        args: &Args,
        source: Source,
        mode: Mode,
    ) {
        let width = command.keys[0].step();
        let pieces = (args.len() - 1) / width;
        if pieces * width != args.len() - 1 {
            return self.refuse(Error::arity(command.name));
        }
        let (each, last) = match merge {
            Merge::Array => {
                self.answer(mode.protocol, |reply| reply.array(pieces).done());
                (Delivery::Send, Delivery::Send)
            }
            Merge::Sum if pieces > 1 => (Delivery::Add, Delivery::SendSum),
            Merge::Sum | Merge::Ok => (Delivery::Discard, Delivery::Send),
        };
        for at in (1..args.len()).step_by(width) {
            let source = Source {
                first_span: source.first_span + at as u32,
                spans: width as u32,
                ..source
            };
            let step =
                Step::new(Action::Data(handler), source, mode).on_key(0, args.key(at).address);
            self.add_alone(step, if at + width == args.len() { last } else { each });
        }
    }

    pub fn add_keyspace(&mut self, handler: DataHandler, source: Source, mode: Mode) {
        self.add_everywhere(Step::new(Action::Data(handler), source, mode));
    }

    pub fn add_server(
        &mut self,
        handler: ServerHandler,
        client: &Arc<Client>,
        source: Source,
        mode: Mode,
    ) {
        let action = Action::Server(handler, self.clients.len() as u32);
        self.clients.push(Arc::clone(client));
        self.add_everywhere(Step::new(action, source, mode));
    }

    pub(super) fn add_tidy(&mut self, shard: ShardId) {
        let mut step = Step::new(Action::Tidy, Source::default(), Mode::default());
        step.address.shard = shard;
        let lane = self.lane_of(shard);
        self.lanes[lane].steps.push(step);
    }

    /// Appends the next `slots` replies to `out`.
    pub fn merge(&mut self, slots: usize, out: &mut Vec<u8>) {
        let mut sum = 0;
        for slot in &self.slots[self.merged..][..slots] {
            let reply = self.lanes[usize::from(slot.lane)].output().take();
            if slot.delivery == Delivery::Send {
                out.extend_from_slice(reply);
            } else if slot.delivery != Delivery::Discard {
                sum += parse_int(reply[1..].trim_ascii_end())
                    .expect("summed pieces reply with integers");
                if slot.delivery == Delivery::SendSum {
                    Encoder::new(out, Protocol::Resp2).int(std::mem::take(&mut sum));
                }
            }
        }
        self.merged += slots;
    }

    pub(super) fn clear(&mut self) {
        for shard in self.shards.drain(..) {
            self.lanes[shard.index()].clear();
        }
        self.lanes.iter_mut().rev().take(2).for_each(Lane::clear);
        self.clients.clear();
        self.slots.clear();
        self.slots.shrink_to(KEPT_STEPS);
        (self.meeting, self.merged) = (0, 0);
    }

    #[inline]
    pub(super) fn rendezvous_lane(&self) -> usize {
        self.lanes.len() - 2
    }

    #[inline]
    fn add_alone(&mut self, step: Step, delivery: Delivery) {
        let lane = self.lane_of(step.address.shard);
        self.lanes[lane].steps.push(step);
        self.add_slot(lane, delivery);
    }

    fn add_everywhere(&mut self, step: Step) {
        let shards = self.rendezvous_lane();
        if self.meeting < shards {
            (0..shards as u16).for_each(|shard| self.join(ShardId(shard)));
        }
        self.add_alone(step, Delivery::Send);
    }

    #[inline]
    fn add_slot(&mut self, lane: usize, delivery: Delivery) {
        let lane = lane as u16;
        self.slots.push(Slot { lane, delivery });
    }

    /// The lane that this shard's next step goes to.
    #[inline]
    fn lane_of(&mut self, shard: ShardId) -> usize {
        let role = &mut self.lanes[shard.index()].role;
        if *role == Role::Unused {
            *role = Role::Alone;
            self.shards.push(shard);
        }
        if *role == Role::Meeting {
            self.rendezvous_lane()
        } else {
            shard.index()
        }
    }

    fn join(&mut self, shard: ShardId) {
        if self.lane_of(shard) == shard.index() {
            self.lanes[shard.index()].role = Role::Meeting;
            self.meeting += 1;
        }
    }
}

//! Turns a command into steps, by where its table entry says that it runs.

use std::sync::Arc;

use smallvec::SmallVec;

use super::plan::{Delivery, Plan};
use super::step::{Errand, Source, Step};
use crate::clients::{Client, Mode};
use crate::commands::{Args, DataHandler, Merge, Registered, ServerHandler};
use crate::keyspace::{Address, ShardId};
use crate::resp::Error;

/// Of a command's keys after its first, this many are prefetched.
const WARMED_KEYS: usize = 7;

/// A command that has passed its checks.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub command: &'static Registered,
    pub args: &'a Args<'a>,
    pub source: Source,
    pub mode: Mode,
}

impl Request<'_> {
    #[inline]
    fn step(&self, handler: Option<DataHandler>) -> Step {
        Step::new(handler, self.source, self.mode)
    }
}

impl Plan {
    /// Adds a command that runs on the shards of its keys.
    #[inline(always)]
    pub fn add_keyed(&mut self, handler: DataHandler, request: Request) {
        match request.command.only_key {
            Some(at) => {
                let step = request.step(Some(handler));
                self.push(step.on_key(at, request.args.address(at)), Delivery::Send);
            }
            None => self.add_multi_key(handler, request),
        }
    }

    #[inline(never)]
    fn add_multi_key(&mut self, handler: DataHandler, request: Request) {
        let Request { command, args, .. } = request;
        if command.needs_all_shards.is_some_and(|test| test(args)) {
            return self.add_keyspace(handler, request);
        }
        let mut keys = SmallVec::<[(usize, Address); WARMED_KEYS + 1]>::new();
        command.for_each_key(args, |at, _| keys.push((at, args.address(at))));
        let Some((&(first_at, first), others)) = keys.split_first() else {
            // The handler will refuse the arguments, and any shard can run it.
            return self.push(request.step(Some(handler)), Delivery::Send);
        };
        if others
            .iter()
            .any(|(_, address)| address.shard() != first.shard())
        {
            keys.iter()
                .for_each(|(_, address)| self.join(address.shard()));
        }
        for &(at, address) in others.iter().take(WARMED_KEYS) {
            self.push(request.step(None).on_key(at, address), Delivery::Nothing);
        }
        self.push(
            request.step(Some(handler)).on_key(first_at, first),
            Delivery::Send,
        );
    }

    /// Adds a step for each key, or each key and its value. The pieces are atomic together because
    /// no other turn can come between them on any shard.
    #[inline(never)]
    pub fn add_split(&mut self, handler: DataHandler, merge: Merge, request: Request) {
        let Request {
            command,
            args,
            source,
            mode,
        } = request;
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
        for piece in 0..pieces {
            let at = 1 + piece * width;
            let source = Source {
                first_span: source.first_span + at as u32,
                spans: width as u32,
                ..source
            };
            let step = Step::new(Some(handler), source, mode).on_key(0, args.address(at));
            self.push(step, if piece + 1 == pieces { last } else { each });
        }
    }

    pub fn add_keyspace(&mut self, handler: DataHandler, request: Request) {
        self.join_all();
        self.push(request.step(Some(handler)), Delivery::Send);
    }

    pub fn add_server(&mut self, handler: ServerHandler, client: &Arc<Client>, request: Request) {
        self.join_all();
        self.push_errand(
            Errand::Server(handler, Arc::clone(client)),
            request.step(None),
            Delivery::Send,
        );
    }

    pub(super) fn add_tidy(&mut self, shard: ShardId) {
        let mut step = Step::default();
        step.address = Address::new(0, shard);
        self.push_errand(Errand::Tidy, step, Delivery::Nothing);
    }
}

//! Turns a command into steps. The kind of its handler says which shards they run on.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Engine;
use super::gathering::Gathering;
use super::plan::{Plan, ReplyHandling};
use super::step::{Job, Presence, Source, Step, StepKind, Tag, Watch};
use super::ties::Tie;
use crate::catalog::{Args, ChannelUse, CommandSpec, Flags, Merge};
use crate::commands::{
    DataHandler, Handler, MapReduce, ServerHandler, SessionHandler, ShardChoice, handler_of,
};
use crate::resp::{Error, Outcome, Reply};
use crate::state::clients::{Client, Mode};
use crate::stats::Stopwatch;
use crate::store::keyspace::{Address, DbIndex, Key, ShardId, Token, Waiter, WatchFlag};

/// Besides a command's first key, up to this many more are prefetched.
const WARMED_KEYS: usize = 7;

type Addresses = SmallVec<[Address; WARMED_KEYS + 1]>;

/// A command that has passed its checks.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub command: &'static CommandSpec,
    pub args: &'a Args<'a>,
    pub source: Source,
    pub mode: Mode,
}

/// The step of a command on one key, with the key's address and the place of the arguments left to fill in.
pub struct StepTemplate(Step);

impl StepTemplate {
    #[inline(always)]
    pub fn new(handler: DataHandler, key_at: usize, source: Source, mode: Mode) -> Self {
        Self(Step::new(Some(handler), source, mode).on_key(key_at, Address::default()))
    }
}

impl Request<'_> {
    #[inline]
    pub(super) fn step(&self, handler: Option<DataHandler>) -> Step {
        Step::new(handler, self.source.of(self.command), self.mode)
    }
}

impl Plan {
    /// Runs a command that needs no shard, and adds its reply.
    pub fn answer_for(&mut self, request: Request, handler: impl FnOnce(Reply) -> Outcome) {
        let mut stopwatch = Stopwatch::start();
        self.answer(request.mode.protocol, handler);
        self.answered
            .push((self.len() as u32 - 1, request.step(None), stopwatch.lap()));
    }

    /// Adds a command that runs on the shards of its keys.
    #[inline(always)]
    pub fn add_keyed(&mut self, handler: DataHandler, request: Request) {
        match request.command.only_key {
            Some(at) => {
                let step = request.step(Some(handler));
                self.push(
                    step.on_key(at, request.args.address(at)),
                    ReplyHandling::Send,
                );
            }
            None => self.add_multi_key(handler, request),
        }
    }

    /// Adds one of a run of commands on one key each. Nothing else may be added before [`Plan::end_run`].
    #[inline(always)]
    pub fn add_to_run(
        &mut self,
        StepTemplate(step): &StepTemplate,
        first_span: usize,
        address: Address,
    ) {
        let mut step = *step;
        step.address = address;
        step.source.first_span = first_span as u32;
        self.steps.push(step);
    }

    #[inline(never)]
    fn add_multi_key(&mut self, handler: DataHandler, request: Request) {
        let Request { command, args, .. } = request;
        if command.needs_all_shards.is_some_and(|test| test(args)) {
            return self.add_keyspace(handler, request);
        }
        let (step, _) = self.meet_on_keys(request, request.step(Some(handler)));
        self.push(step, ReplyHandling::Send);
    }

    /// Has the shards of a command's keys meet, if there are several. Returns the step with its first key, to
    /// be added next, and the addresses of all the keys.
    #[inline]
    pub(super) fn meet_on_keys(&mut self, request: Request, mut step: Step) -> (Step, Addresses) {
        let mut keys = Addresses::new();
        let first_place = self.len();
        request.command.for_each_key(request.args, |at, _| {
            let address = request.args.address(at);
            if keys.is_empty() {
                step = step.on_key(at, address);
            } else if keys.len() <= WARMED_KEYS {
                let warming = Step::default().in_mode(request.mode).on_key(at, address);
                self.push(warming, ReplyHandling::Nothing);
            }
            keys.push(address);
        });
        match &keys[..] {
            [] => step = self.anywhere(step),
            [_] => {}
            [_, others @ ..] => {
                self.meet_from(first_place, keys.iter().map(|key| key.shard()).collect());
                if step.source.tag.may_write() {
                    let place = self.len() as u32;
                    (self.other_writes).extend(others.iter().map(|&key| (place, key)));
                }
            }
        }
        (step, keys)
    }

    /// Places a step that any shard can run.
    fn anywhere(&self, mut step: Step) -> Step {
        step.address = Address::new(0, self.home);
        step.source.tag = step.source.tag.floating();
        step
    }

    /// Adds a command that may wait. If it has several keys, the caller must hold the result until the command is
    /// answered.
    pub fn add_blocking(
        &mut self,
        handler: DataHandler,
        client: &Arc<Client>,
        request: Request,
        engine: &Engine,
    ) -> Option<Tie> {
        let (step, keys) = self.meet_on_keys(request, request.step(None));
        self.push_with_kind(
            StepKind::Blocking(request.command, handler, Arc::clone(client)),
            step,
            ReplyHandling::Send,
        );
        (keys.len() > 1).then(|| engine.ties.tie(&keys))
    }

    /// Adds a step for each key, or each key and its value. The pieces are atomic together because
    /// no other turn can come between them on any shard.
    #[inline(never)]
    fn add_split(&mut self, handler: DataHandler, merge: Merge, request: Request) {
        let Request {
            command,
            args,
            source,
            mode,
        } = request;
        let (width, pieces) = match command.pieces(args) {
            Ok(shape) => shape,
            Err(error) => return self.answer_for(request, |_| Err(error)),
        };
        let (each, last) = match merge.keeps_pieces() {
            true => {
                self.answer_as(ReplyHandling::Part, mode.protocol, |reply| {
                    let mut out = reply.encoder();
                    merge.begin(&mut out, pieces);
                    out.done()
                });
                (ReplyHandling::Part, ReplyHandling::Send)
            }
            false => (ReplyHandling::Tally, ReplyHandling::Finish(merge)),
        };
        let piece = |index| {
            Step::new(
                Some(handler),
                Source {
                    spans: width as u32,
                    tag: Tag::of(command).piece(index),
                    ..source
                },
                mode,
            )
        };
        let first = self.steps.len();
        self.steps.extend((0..pieces).map(|index| {
            let at = 1 + index * width;
            let mut step = piece(1);
            step.source.first_span += at as u32;
            step.on_key(0, args.address(at))
        }));
        self.steps[first].source.tag = piece(0).source.tag;
        self.end_run_as(each, last);
        if pieces > 1 && command.flags.contains(Flags::WRITE) {
            self.end_unit(self.len() - pieces);
        }
    }

    fn add_keyspace(&mut self, handler: DataHandler, request: Request) {
        self.meet_on_all();
        self.push(request.step(Some(handler)), ReplyHandling::Send);
    }

    fn add_on_chosen(&mut self, handler: DataHandler, choose: ShardChoice, request: Request) {
        let shards = choose(request.args, &self.stats, request.mode.db);
        let mut step = request.step(Some(handler));
        step.address = Address::new(0, shards.iter().next().unwrap_or(self.home));
        self.meet_from(self.len(), shards);
        self.push(step, ReplyHandling::Send);
    }

    /// Adds a step for each shard. The command is counted and timed as the last of them.
    fn add_map_reduce(&mut self, work: &'static MapReduce, client: &Arc<Client>, request: Request) {
        let shards = self.lanes.shard_count();
        let gathering = Arc::new(Gathering::new(work, client, shards));
        for shard in 0..shards {
            let mut step = request.step(None);
            step.address = Address::new(0, ShardId(shard as u16));
            let mut handling = ReplyHandling::Reduce;
            if shard + 1 < shards {
                step.source.tag = Tag::BACKGROUND;
                handling = ReplyHandling::Map;
            }
            self.push_with_kind(StepKind::Map(Arc::clone(&gathering)), step, handling);
        }
    }

    fn add_server(&mut self, handler: ServerHandler, client: &Arc<Client>, request: Request) {
        self.meet_on_all();
        self.follow_log();
        let mut step = request.step(None);
        step.source.tag = step.source.tag.writing();
        let step_kind = StepKind::Server(handler, Arc::clone(client));
        self.push_with_kind(step_kind, step, ReplyHandling::Send);
    }

    fn add_service(&mut self, handler: SessionHandler, client: &Arc<Client>, request: Request) {
        // WAIT vouches for every earlier write.
        self.follows_log |= request.command.flags.contains(Flags::BLOCKING);
        let step = self.anywhere(request.step(None));
        let step_kind = StepKind::Service(handler, Arc::clone(client));
        self.push_with_kind(step_kind, step, ReplyHandling::Send);
    }

    /// Adds a command that needs no keys: one of pub/sub, or one about the connection that must have a position.
    pub fn add_session(&mut self, handler: SessionHandler, client: &Arc<Client>, request: Request) {
        let Request { command, args, .. } = request;
        let mut step = request.step(None);
        let mut handling = ReplyHandling::Send;
        match handler_of(command) {
            Handler::Broker(_) => step.address = Address::new(0, self.publishing_shard()),
            Handler::Subscription(_) => {
                if let Some(ChannelUse::Subscribes(topic)) = command.channels {
                    client.expect_subscriptions(topic, args.from(1));
                }
                self.meet_as_subscriber(client);
                handling = ReplyHandling::Push;
            }
            _ => step = self.anywhere(step),
        }
        self.push_with_kind(
            StepKind::Session(handler, Arc::clone(client)),
            step,
            handling,
        );
    }

    /// Adds one command of a transaction or a log. Nothing runs at once, since a watch may yet abort
    /// it, and nothing blocks. Says whether the client's later commands may depend on its result.
    #[inline]
    pub fn add_queued(&mut self, client: &Arc<Client>, request: Request) -> bool {
        self.add(handler_of(request.command), client, request)
    }

    /// Like [`Self::add_queued`], with a handler that was chosen for the client. A session adds most of its
    /// commands by this too, after it has dealt with those that run at once or that may wait.
    #[inline]
    pub fn add(&mut self, handler: Handler, client: &Arc<Client>, request: Request) -> bool {
        match handler {
            Handler::Keys(handler) | Handler::Blocking(handler) => self.add_keyed(handler, request),
            Handler::Split(handler, merge) => self.add_split(handler, merge, request),
            Handler::Keyspace(handler) => self.add_keyspace(handler, request),
            Handler::Chosen(handler, choose) => self.add_on_chosen(handler, choose, request),
            Handler::MapReduce(work) => {
                self.add_map_reduce(work, client, request);
                return work.reads_server;
            }
            Handler::Service(handler) => {
                self.add_service(handler, client, request);
                return true;
            }
            Handler::Broker(handler) => self.add_session(handler, client, request),
            Handler::Script(handler) => self.add_script(handler, client, request, false),
            Handler::Container(_, None) => {
                self.answer_for(request, |_| Err(Error::arity(request.command.name)))
            }
            // Only UNWATCH is queued, and EXEC has done its work already.
            Handler::Control(_) => self.answer_for(request, |reply| reply.ok()),
            Handler::Session(handler)
            | Handler::Subscription(handler)
            | Handler::Container(_, Some(handler)) => {
                self.follow_pushes(client);
                self.add_session(handler, client, request);
                return true;
            }
            Handler::Server(handler) => {
                self.add_server(handler, client, request);
                return true;
            }
        }
        false
    }

    /// Adds a transaction's first step. Its commands must be added next, and then [`Plan::end_transaction`]
    /// called.
    pub fn begin_transaction(
        &mut self,
        commands: Option<usize>,
        (watch, presence): (Option<Watch>, Option<Box<Presence>>),
        exec: Source,
        mode: Mode,
    ) {
        let step = self.anywhere(Step::new(None, exec, mode));
        let watched = watch
            .iter()
            .flat_map(|watch| &watch.keys)
            .map(|(_, key)| key);
        let keys = watched.chain(presence.iter().flat_map(|presence| &presence.keys));
        let handling = if watch.is_some() || presence.is_some() {
            let shards = keys.map(|key| key.borrow().address.shard());
            self.meet_from(self.len(), shards.collect());
            ReplyHandling::Verdict
        } else {
            ReplyHandling::Send
        };
        self.push_with_kind(
            StepKind::Begin {
                end: 0,
                commands,
                watch,
                presence,
                is_aborted: false.into(),
            },
            step,
            handling,
        );
    }

    pub fn add_watch(&mut self, flag: &WatchFlag, db: DbIndex, key: Key) {
        self.add_on_key(StepKind::Watch(flag.clone(), key.into()), db, key.address);
    }

    pub fn add_unwatch(&mut self, watch: Watch) {
        for (db, key) in watch.keys {
            let address = key.borrow().address;
            self.add_on_key(StepKind::Unwatch(watch.flag.clone(), key), db, address);
        }
    }

    pub fn add_timer(&mut self, client: &Arc<Client>, waiter: &Waiter) {
        self.add_for_waiter(StepKind::Timer(Arc::clone(client)), waiter);
    }

    pub fn add_stop_waiting(&mut self, client: &Arc<Client>, waiter: &Waiter) {
        self.add_for_waiter(StepKind::StopWaiting(Arc::clone(client)), waiter);
    }

    pub(crate) fn add_job(&mut self, job: Job) {
        self.scripts.expect_library_change();
        self.meet_on_all();
        self.may_publish();
        self.follow_log();
        self.add_background_step(StepKind::Job(Some(job).into()), ShardId::default());
    }

    pub(super) fn add_maintenance(&mut self, shard: ShardId) {
        self.add_background_step(StepKind::Maintain, shard);
    }

    fn add_for_waiter(&mut self, step_kind: StepKind, waiter: &Waiter) {
        self.meet_from(self.len(), waiter.shards);
        self.add_background_step(step_kind, waiter.keys[0].borrow().address.shard());
    }

    pub fn add_lease_release(&mut self, db: DbIndex, key: Key, token: Token) {
        self.add_on_key(StepKind::ReleaseLease(key.into(), token), db, key.address);
    }

    fn add_on_key(&mut self, step_kind: StepKind, db: DbIndex, address: Address) {
        let mut step = Step::on_shard(address.shard());
        step.db = db;
        step.address = address;
        self.push_with_kind(step_kind, step, ReplyHandling::Nothing);
    }

    pub(super) fn add_background_step(&mut self, step_kind: StepKind, shard: ShardId) {
        let mut step = Step::on_shard(shard);
        step.source.tag = step.source.tag.writing();
        self.push_with_kind(step_kind, step, ReplyHandling::Nothing);
    }
}

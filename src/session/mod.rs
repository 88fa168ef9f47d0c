//! One connection without its socket. Bytes come in, their commands go into a turn, and replies come out.

mod backlog;
mod dispatch;
mod hold;
mod intake;
mod transaction;
mod window;

use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

pub use self::backlog::OutputBacklog;
use self::dispatch::{Dispatch, Flow};
use self::hold::{Hold, HoldCause};
pub use self::intake::Intake;
use self::transaction::Transaction;
use self::window::ShareWindow;
use crate::catalog::{Args, Registry};
use crate::engine::{Engine, PostedTurn, Poster, ReplyLimit, Sendable, Source, Tie, Turn};
use crate::primitives::time::{Millis, Position};
use crate::resp::{Frame, Parser, ProtocolError, encode_request};
use crate::state::StepContext;
use crate::state::clients::{Client, Ending, Push};
use crate::state::diagnostics::Call;
use crate::store::keyspace::{ADOPTED_BYTES, SharedString, Waiter};

/// Past this much unsent output, a connection's commands wait for it to read, unless the operator has set a higher
/// limit. A client that passes that is dropped, as in Redis.
const OUTPUT_PAUSE: usize = 4 << 20;

/// A connection's part of a turn. Shares must be collected in the order that they were gathered.
#[must_use]
pub struct Share {
    steps: Range<usize>,
    /// The share ended before the input did, so more commands may be able to run at once.
    pub was_cut_short: bool,
    pub commands: u64,
    /// The likely size of its replies, if any of them may be large.
    pub expected_bytes: Option<usize>,
    /// The place of its [`ReplyLimit`] in the plan.
    limit: usize,
}

/// What one call of [`Session::take_commands`] added to a turn.
struct Taken {
    commands: u64,
    flow: Flow,
    /// A command's reply may be large, so the window was applied. `is_full` says that the window ended the
    /// share.
    is_narrowed: bool,
    is_full: bool,
    has_transaction: bool,
}

impl Share {
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// Whether the share's replies can be taken from an excerpt of its turn. A subscriber's must wait for messages.
    pub fn is_ready_early(&self, session: &Session, turn: &PostedTurn, poster: &Poster) -> bool {
        !session.was_subscribed
            && !session.client.mode().subscribed
            && turn.has_finished(self.steps.clone(), poster)
    }

    /// Shows the share's commands to the slow log, MONITOR and the hot keys. The turn must have finished.
    #[inline]
    pub fn observe(&self, session: &Session, poster: &mut Poster, now_micros: u64) {
        poster.observe(&session.client, self.steps.clone(), now_micros);
    }

    /// Whether the share's replies, and any earlier ones that are unsent, must be kept from the client for
    /// now.
    #[inline]
    pub fn is_withheld(
        &self,
        session: &mut Session,
        release: Sendable,
        poster: &mut Poster,
    ) -> bool {
        session.awaits_log = match release {
            Sendable::All => false,
            Sendable::Reads => session.awaits_log || self.may_show_unlogged(session, poster),
            Sendable::Nothing => true,
        };
        session.awaits_log || session.client.is_at_barrier()
    }

    /// Whether the share's replies, or the client's pushes, may acknowledge or reveal a change that is not in
    /// the log.
    #[cold]
    fn may_show_unlogged(&self, session: &Session, poster: &mut Poster) -> bool {
        let (turn, engine) = poster.turn();
        let has_events = !turn.config.data.events.published().is_empty();
        let is_telling = |push: &Push| {
            (push.is_reply() || has_events)
                && engine.server.aof.unlogged.may_be_in(push.position.sequence)
        };
        session.client.has_any_push(is_telling)
            || turn.plan.has_logged(&self.steps)
            || poster.has_read_unlogged(self.steps.clone())
    }
}

/// A command that may block has been posted, and has yet to be answered.
struct Blocked {
    /// Held while a command with several keys waits.
    _tie: Option<Tie>,
    is_muted: bool,
    /// The command waits for other clients, and so may wait for ever.
    is_open_ended: bool,
    /// Set once the command is known to be waiting.
    waiter: Option<Arc<Waiter>>,
}

pub struct Session {
    pub client: Arc<Client>,
    pub backlog: OutputBacklog,
    input: BytesMut,
    parser: Parser,
    /// The input holds no whole request.
    is_starved: bool,
    /// The input may be a piece of a larger buffer.
    is_borrowed: bool,
    /// The size of the last request's buffer, if it had its own.
    last_large: usize,
    /// All clients together hold so much memory that little is set aside for bytes that have yet to arrive.
    is_frugal: bool,
    /// Replies are being withheld, because they may show a change that is not on the disk.
    awaits_log: bool,
    /// The client had subscriptions at the end of its last turn.
    was_subscribed: bool,
    output_pause: usize,
    window: ShareWindow,
    hold: Option<Hold>,
    blocked: Option<Blocked>,
    transaction: Transaction,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            backlog: OutputBacklog::default(),
            input: BytesMut::new(),
            parser: Parser::default(),
            is_starved: true,
            is_borrowed: false,
            last_large: 0,
            is_frugal: false,
            awaits_log: false,
            was_subscribed: false,
            output_pause: OUTPUT_PAUSE,
            window: ShareWindow::default(),
            hold: None,
            blocked: None,
            transaction: Transaction::default(),
        }
    }

    /// Whether the socket should be read, which is so whenever no command can run. While replies wait, a
    /// client that writes its whole pipeline before it reads would otherwise never finish writing. While the
    /// client is blocked or paused, reading shows whether it has left.
    #[inline]
    pub fn wants_input(&self) -> bool {
        !self.is_runnable() && self.hold.is_none_or(|hold| hold.cause == HoldCause::Pause)
    }

    /// Whether [`Self::gather`] has commands to take. For a client that is not reading, the server holds
    /// whichever is smaller: its requests, or their replies.
    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.is_open()
            && !self.is_starved
            && !self.is_blocked()
            && self.hold.is_none()
            && self.backlog.len() <= self.output_pause.max(self.input.len())
    }

    /// Whether this is a replica, or the destination of some slots, that can be sent more of its stream now.
    #[inline]
    pub fn has_feed(&self) -> bool {
        self.client.peer.has_feed() && !self.is_blocked() && self.backlog.is_empty()
    }

    /// Whether every whole request has been taken.
    pub fn is_starved(&self) -> bool {
        self.is_starved
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.blocked.is_some()
    }

    /// Whether the connection must run nothing more if its input ends. Otherwise a client that has stopped
    /// waiting would be given an element, or have its write land long afterwards.
    #[inline]
    pub fn is_void_if_input_ends(&self) -> bool {
        self.is_waiting() || self.hold.is_some_and(|hold| hold.cause == HoldCause::Pause)
    }

    /// Whether a client that hangs up now has given up on a command that is held.
    pub fn is_given_up_at(&self, now: Millis) -> bool {
        self.hold.is_some_and(|hold| hold.is_given_up_at(now))
    }

    /// Whether the connection is blocked until some other client acts.
    #[inline]
    fn is_waiting(&self) -> bool {
        self.blocked
            .as_ref()
            .is_some_and(|blocked| blocked.is_open_ended)
    }

    /// Whether the connection is to stay open. One that is closing stays until its blocked command is
    /// answered.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.client.mode().ending == Ending::Open || self.is_blocked()
    }

    /// When [`Self::gather`] must be called even if nothing arrives, or `Millis::MAX`.
    #[inline]
    pub fn due(&self) -> Millis {
        let retry = self.hold.map(|hold| hold.until);
        let due = retry.or_else(|| self.waiter().map(Waiter::due));
        due.unwrap_or(Millis::MAX)
    }

    /// Adds this connection's next commands to the poster's turn.
    #[inline(never)]
    pub fn gather(&mut self, poster: &mut Poster, now_micros: u64) -> Share {
        let (turn, engine) = poster.turn();
        let first_step = turn.plan.len();
        if let Some(waiter) = self
            .waiter()
            .filter(|waiter| waiter.due() <= now_micros / 1000)
        {
            turn.plan.add_timer(&self.client, waiter);
        }
        let now = now_micros / 1000;
        let retried = self.hold.take_if(|hold| hold.until <= now);
        self.client
            .activity
            .pending_input
            .set(self.input.len() as u64);
        let limits = &turn.config.output_limits.normal;
        self.output_pause = OUTPUT_PAUSE.max(limits.hard).max(limits.soft);
        let taken = self.take_commands(turn, engine, now_micros);
        if self.was_subscribed && (self.is_blocked() || !self.client.mode().subscribed) {
            // Neither the reply that ends a wait, nor any after the server has ended the client's subscriptions,
            // may overtake a message.
            turn.plan.follow_messages();
        }
        if self.client.has_pushes() {
            turn.plan.follow_log();
        }
        let commands = taken.commands;
        let flow = taken.flow;
        let steps = first_step..turn.plan.len();
        let was_full = std::mem::replace(&mut self.window.was_full, taken.is_full);
        let limit = turn.plan.limit_replies(ReplyLimit::new(
            self.client.most_output(&turn.config).0,
            commands == 1 && !taken.has_transaction && !was_full && self.input.is_empty(),
        ));
        if let Flow::Hold(cause) = flow {
            let same_command = retried.filter(|_| commands == 0);
            self.hold = Some(Hold {
                cause,
                since: same_command.map_or(now, |hold| hold.since),
                until: now + 1,
            });
        }

        let activity = &self.client.activity;
        let transaction = &self.transaction;

        activity
            .spare_input
            .set((self.input.capacity() - self.input.len()) as u64);
        activity.is_paused.set(self.hold.is_some().into());
        if commands > 0 {
            activity.last_active.set(now);
            activity.commands.add(commands);
            transaction.show_in(activity);
            poster.stats().commands.add(commands);
        }
        Share {
            expected_bytes: taken
                .is_narrowed
                .then(|| self.window.expected_bytes(steps.len())),
            limit,
            steps,
            commands,
            was_cut_short: self.is_blocked()
                || taken.is_full
                || matches!(flow, Flow::EndShare | Flow::Retry),
        }
    }

    #[inline(always)]
    fn take_commands(&mut self, turn: &mut Turn, engine: &Engine, now_micros: u64) -> Taken {
        if !self.is_open() {
            self.input.clear();
        }
        let is_runnable = self.is_runnable();
        let step_context = StepContext {
            server: &engine.server,
            config: &turn.config,
            poster: engine.server.stats.poster(turn.worker),
            now_micros,
            position: Position::default(),
        };
        let context = step_context.with_client(&self.client);
        let mut dispatch = Dispatch::new(
            &context,
            engine,
            (&mut turn.plan, &mut turn.allowance, turn.busy_with),
            &mut self.transaction,
            &mut self.blocked,
            &mut self.window,
        );
        let input = &mut self.input[..];
        let input_index = turn.inputs.len();
        turn.inputs.push(Bytes::new());

        let mut consumed = 0;
        let mut commands = 0;
        let mut flow = Flow::Continue;
        let mut fault = None;
        let mut again = Vec::new();
        let mut has_transaction = false;
        if !dispatch.has_room_for(input.len()) {
            fault = Some(ProtocolError::TooMuchInput);
        }
        let may_run = is_runnable && fault.is_none();
        while may_run && flow == Flow::Continue && !dispatch.is_full() && consumed < input.len() {
            let mut source = Source {
                input: input_index as u16,
                ..Source::default()
            };
            let mut parsed = None;
            if self.parser.is_between_requests() {
                let run = dispatch.take_plain(input, consumed, &mut turn.spans, source);
                consumed = run.end;
                parsed = run.next;
                commands += run.commands;
                if dispatch.is_full() || consumed == input.len() {
                    break;
                }
            }
            let start = consumed;
            let is_inline = input[consumed] != b'*';
            let (first_span, frame) = match parsed {
                Some((first_span, end)) => (first_span, Ok(Frame::Complete { end })),
                None => (
                    turn.spans.len(),
                    self.parser
                        .parse(input, start, dispatch.frame_limits(), &mut turn.spans),
                ),
            };
            match frame {
                Ok(Frame::Complete { end }) => consumed = end,
                unfinished => {
                    self.is_starved = true;
                    fault = unfinished.err();
                    if dispatch.is_too_much_before_auth(input.len() - start) {
                        fault.get_or_insert(ProtocolError::UnauthenticatedSize);
                    }
                    break;
                }
            }
            let args = Args::new(input, &turn.spans[first_span..], &engine.router);
            source.first_span = first_span as u32;
            source.spans = args.len() as u32;
            if !args.is_empty() {
                commands += 1;
                flow = dispatch.command(args, source);
                if matches!(flow, Flow::Retry | Flow::Hold(_)) {
                    commands -= 1;
                    // An inline request was unquoted in place, and cannot be parsed again.
                    match is_inline {
                        true => {
                            again = encode_request(
                                turn.spans[first_span..].iter().map(|span| span.of(input)),
                            )
                        }
                        false => consumed = start,
                    }
                } else if let Flow::Exec(id) = flow {
                    let source = source.of(Registry::by_id(id));
                    has_transaction = true;
                    flow = dispatch.exec(source, &mut turn.inputs, &mut turn.spans, &engine.router);
                }
            }
        }

        if let Some(fault) = fault {
            dispatch.hang_up(fault);
        }
        let taken = Taken {
            commands,
            flow,
            is_narrowed: dispatch.is_narrowed,
            is_full: dispatch.is_narrowed && dispatch.is_full(),
            has_transaction,
        };
        drop(dispatch);

        if consumed > 0 {
            let capacity = self.input.capacity();
            turn.inputs[input_index] = self.input.split_to(consumed).freeze();
            self.last_large = 0;
            if !std::mem::replace(&mut self.is_borrowed, true) && consumed >= ADOPTED_BYTES {
                self.last_large = capacity;
                turn.adoptable.push(SharedString::new(
                    turn.inputs[input_index].clone(),
                    capacity,
                ));
            }
        }
        if !again.is_empty() {
            again.extend_from_slice(&self.input);
            self.input = Bytes::from(again).into();
        }
        if fault.is_some() {
            self.input.clear();
        }
        self.is_starved |= self.input.is_empty();
        if self.is_starved {
            self.is_frugal = !self.input.is_empty() && engine.server.clients.hold_much();
            self.release_buffer();
        }
        taken
    }

    /// Takes the reply that has ended the client's wait, unless that must wait for the log or for messages. The client's next
    /// commands can then go into this turn, and need not wait for another.
    #[inline]
    pub fn collect_early(&mut self, poster: &mut Poster, out: &mut Vec<u8>) {
        if self.is_waiting()
            && self.client.has_pushes()
            && !poster.engine().is_logging()
            && !self.was_subscribed
        {
            let (turn, engine) = poster.turn();
            self.collect_pushes(turn, engine, 0, out);
        }
    }

    /// Appends to `out` the replies of a finished turn, and whatever else has come for the client,
    /// in the order of their positions.
    #[inline]
    pub fn collect(&mut self, share: Share, poster: &mut Poster, out: &mut Vec<u8>) {
        let (turn, engine) = poster.turn();
        let end = share.steps.end;
        let start = out.len();
        turn.plan.skip_to(share.steps.start);
        if turn.plan.has_exceeded(share.limit) {
            turn.plan.discard(share.steps.clone());
            let cause = self.client.most_output(&turn.config).1;
            engine.server.clients.drop_for(&self.client, cause);
        }
        if self.is_blocked() || self.client.has_pushes() {
            self.collect_pushes(turn, engine, end, out);
        }
        turn.merge_up_to(end, out);
        self.was_subscribed = self.client.mode().subscribed;
        if share.expected_bytes.is_some() {
            let bodies: usize = turn.borrowed.iter().map(|it| it.value.body_bytes()).sum();
            self.window
                .learn(share.steps.len(), out.len() - start + bodies);
        }
        if self.has_feed() {
            match self.client.peer.is_replica() {
                true => engine.server.replication.pull(&self.client, out),
                false => engine.server.slot_moves.pull(&self.client, out),
            }
        }
        self.client
            .activity
            .pending_input
            .set(self.input.len() as u64);
    }

    #[inline(never)]
    fn collect_pushes(&mut self, turn: &mut Turn, engine: &Engine, end: usize, out: &mut Vec<u8>) {
        let outbox = self.client.take_pushes(turn.horizon());
        if let Some(ended) = &outbox.ended {
            let call = Call::of_waiter(&self.client, ended, &engine.router);
            engine
                .server
                .diagnostics
                .note_end(&call, &turn.config, ended.at);
            engine.server.diagnostics.slot_stats.note_wait(call);
        }
        let is_muted = self
            .blocked
            .as_ref()
            .is_some_and(|blocked| blocked.is_muted);
        let pushed = &self.client.activity.pushed_output;
        if self.backlog.is_empty() {
            pushed.set(0);
        }
        for push in outbox.pushes {
            if !push.is_reply() {
                pushed.set(pushed.get() + 1 + push.rest.len() as u64);
            }
            let steps_before = turn.steps_up_to(push.position);
            turn.merge_up_to(steps_before.min(end), out);
            if !is_muted || !push.is_reply() {
                out.push(push.kind);
                out.extend_from_slice(&push.rest);
            }
        }
        match (&mut self.blocked, outbox.waiter) {
            (Some(blocked), Some(waiter)) => {
                blocked.waiter = Some(waiter);
                self.release_buffer();
            }
            _ if outbox.is_deferred => {}
            _ => self.blocked = None,
        }
    }

    /// Whether the shards hold anything of this connection's, which [`Self::depart`] must remove.
    pub fn has_traces(&self) -> bool {
        self.is_blocked()
            || self.client.mode().subscribed
            || self.transaction.watched_keys() > 0
            || self.client.tracking.is_on()
    }

    /// Whether the connection can be answered, or can leave, with no step on any shard.
    pub fn needs_no_shard(&self) -> bool {
        !self.has_traces()
            && !self.was_subscribed
            && !self.client.has_pushes()
            && !self.client.tracking.may_receive()
    }

    /// Adds to the turn the steps that undo the connection's waiting, watching, tracking and subscriptions.
    /// The connection must have no share in that turn.
    pub fn depart(mut self, poster: &mut Poster) {
        let plan = &mut poster.turn().0.plan;
        if let Some(waiter) = self.waiter() {
            plan.add_stop_waiting(&self.client, waiter);
        }
        self.transaction.unwatch(plan);
        plan.add_stop_tracking(&self.client);
        if self.client.mode().subscribed {
            plan.add_unsubscribe(&self.client);
        }
    }

    #[inline]
    fn waiter(&self) -> Option<&Waiter> {
        self.blocked.as_ref()?.waiter.as_deref()
    }
}

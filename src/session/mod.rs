//! One connection without its socket: bytes in, commands into a turn, bytes out.

mod backlog;
mod dispatch;

use std::sync::Arc;

use bytes::BytesMut;

pub use self::backlog::Backlog;
use self::dispatch::{Dispatch, Flow};
use crate::clients::{Client, Ending};
use crate::commands::{Args, Context};
use crate::engine::{Poster, Source};
use crate::resp::{Frame, Parser, ProtocolError};

/// A connection adds no more commands to a turn once it has this many replies in it, so that a deep
/// pipeline cannot starve the others.
const MAX_SHARE: usize = 512;
/// Past this much unsent output, a connection's commands wait for it to read.
const OUTPUT_PAUSE: usize = 4 << 20;

/// A connection's replies in a turn. Shares must be collected in the order that they were gathered.
#[must_use]
pub struct Share {
    steps: usize,
}

impl Share {
    pub fn steps(&self) -> usize {
        self.steps
    }
}

pub struct Session {
    pub client: Arc<Client>,
    pub backlog: Backlog,
    input: BytesMut,
    parser: Parser,
    /// The input holds no whole request.
    is_starved: bool,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            backlog: Backlog::default(),
            input: BytesMut::new(),
            parser: Parser::default(),
            is_starved: true,
        }
    }

    /// The buffer to append newly arrived bytes to.
    #[inline]
    pub fn input(&mut self) -> &mut BytesMut {
        self.is_starved = false;
        &mut self.input
    }

    /// Input is taken while replies wait, or a client that writes its whole pipeline before it reads
    /// would never finish writing.
    #[inline]
    pub fn wants_input(&self) -> bool {
        self.is_open() && (self.is_starved || !self.backlog.is_empty())
    }

    /// Whether [`Self::gather`] has anything to do. A client that is not reading has whichever is
    /// smaller held for it, its requests or their replies.
    #[inline]
    pub fn is_runnable(&self) -> bool {
        self.is_open()
            && !self.is_starved
            && self.backlog.len() <= OUTPUT_PAUSE.max(self.input.len())
    }

    /// Whether every whole request has been taken.
    pub fn is_starved(&self) -> bool {
        self.is_starved
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.client.mode().ending == Ending::Open
    }

    /// Adds this connection's next commands to the poster's turn.
    #[inline(never)]
    pub fn gather(&mut self, poster: &mut Poster, now_micros: u64) -> Share {
        let is_runnable = self.is_runnable();
        let (turn, engine) = poster.turn();
        let first_step = turn.plan.len();
        let context = Context {
            admin: &engine.admin,
            config: &turn.config,
            client: &self.client,
            now_micros,
        };
        let mut dispatch = Dispatch::new(&context, engine, &mut turn.plan);
        let activity = &self.client.activity;
        activity.last_active.set(context.now());

        let (mut consumed, mut commands) = (0, 0);
        let mut fault =
            (self.input.len() > dispatch.input_limit()).then_some(ProtocolError::TooMuchInput);
        let last_step = first_step
            + if is_runnable && fault.is_none() {
                MAX_SHARE
            } else {
                0
            };
        let (input, input_index) = (&mut self.input[..], turn.inputs.len() as u32);
        while dispatch.steps() < last_step && consumed < input.len() {
            let first_span = turn.spans.len();
            match self
                .parser
                .parse(input, consumed, dispatch.frame_limits(), &mut turn.spans)
            {
                Ok(Frame::Complete { end }) => consumed = end,
                unfinished => {
                    (self.is_starved, fault) = (true, unfinished.err());
                    break;
                }
            }
            let args = Args::new(input, &turn.spans[first_span..], &engine.router);
            let source = Source {
                input: input_index,
                first_span: first_span as u32,
                spans: args.len() as u32,
            };
            if !args.is_empty() {
                commands += 1;
                if dispatch.command(&args, source) == Flow::EndShare {
                    break;
                }
            }
        }

        if consumed > 0 {
            turn.inputs.push(self.input.split_to(consumed).freeze());
        }
        if let Some(fault) = fault {
            turn.plan.refuse(fault.into());
            self.client.change_mode(|mode| mode.ending = Ending::Close);
            self.input.clear();
        }
        let steps = turn.plan.len() - first_step;
        activity.commands.add(commands);
        activity.pending_input.set(self.input.len() as u64);
        poster.stats().commands.add(commands);
        self.release_buffer(consumed);
        Share { steps }
    }

    /// Appends the replies of a finished turn to `out`.
    #[inline]
    pub fn collect(&mut self, share: Share, poster: &mut Poster, out: &mut Vec<u8>) {
        poster.turn().0.plan.merge(share.steps, out);
    }

    /// The input may be a piece of the worker's read buffer, or the tail of a huge request. An idle
    /// connection must keep neither alive.
    fn release_buffer(&mut self, consumed: usize) {
        self.is_starved |= self.input.is_empty();
        if self.input.is_empty() || (self.is_starved && consumed > 0) {
            self.input = BytesMut::from(&self.input[..]);
        }
    }
}

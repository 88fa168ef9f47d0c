//! A session and its socket. Readiness is edge-triggered, so what the poller last said is kept here
//! until a read or a write proves otherwise.

use std::io::{self, IoSlice};

use bytes::{Bytes, BytesMut};
use rustix::io::Errno;
use smallvec::SmallVec;

use super::worker::{Platform, Poller, Readiness, Stream};
use crate::config::users::{Reason, Site};
use crate::primitives::scratch::Scratch;
use crate::primitives::sync::lock;
use crate::primitives::time::Millis;
use crate::session::{Intake, OutputBacklog, Session};
use crate::state::ServerState;
use crate::stats::{Stopwatch, WorkerStats};
use crate::store::keyspace::{Borrowed, BorrowedValue};

/// The most that one read takes, unless a large request is arriving.
const READ_SIZE: usize = 64 * 1024;
/// The size of a worker's read buffer, which holds the input of a whole turn.
pub const READ_BUFFER_SIZE: usize = 3 * READ_SIZE;

/// Unsent output up to this size is copied, so that the worker keeps its buffer.
const COPIED_OUTPUT: usize = 64 * 1024;
const SENT_PIECES: usize = 128;

pub struct Connection<P: Platform = Poller> {
    pub stream: P::Stream,
    pub session: Session,
    /// Whether the connection is in its worker's ready queue.
    pub is_queued: bool,
    /// Whether it has a share in a turn that has not ended. It can then be neither served, moved nor closed.
    pub is_in_turn: bool,
    pub waiting_since: Stopwatch,
    /// When the worker's timer for this connection fires, or `Millis::MAX`.
    pub timer: Millis,
    /// Replies that are kept back, to be sent together with the rest of their pipeline's replies.
    pub held: Vec<u8>,
    /// Set while no reply may be sent, to the time at which that is checked again.
    pub withheld_until: Option<Millis>,
    /// When to look again at a reply that other threads are still working on.
    asks_again_at: Millis,
    /// The total traffic in bytes when `timeout` was last checked, and when that total was first seen.
    idle_since: Option<(u64, Millis)>,
    readable: bool,
    writable: bool,
    /// The end of the input is on its way, so a short read does not mean that nothing is left.
    hung_up: bool,
    /// The client hung up while one of its commands was held, so that command must not run.
    has_given_up: bool,
    input_ended: bool,
    /// Replies are dropped, but the commands that have arrived still run.
    output_failed: bool,
}

impl<P: Platform> Connection<P> {
    pub fn new(stream: P::Stream, session: Session) -> Self {
        Self {
            stream,
            session,
            is_queued: false,
            is_in_turn: false,
            waiting_since: Stopwatch::start(),
            timer: Millis::MAX,
            held: Vec::new(),
            withheld_until: None,
            asks_again_at: 0,
            idle_since: None,
            readable: false,
            writable: true,
            hung_up: false,
            has_given_up: false,
            input_ended: false,
            output_failed: false,
        }
    }

    #[inline]
    pub fn note_readiness(&mut self, readiness: Readiness) {
        if readiness.has_hung_up && !self.hung_up {
            self.hung_up = true;
            self.has_given_up = self.session.is_given_up_at(P::now_micros() / 1000);
        }
        self.readable |= readiness.is_readable || self.hung_up;
        self.writable |= readiness.is_writable;
    }

    /// Reads once if it can and should, and returns the number of bytes.
    #[inline(always)]
    pub fn read(
        &mut self,
        shared: &mut BytesMut,
        server: &ServerState,
        stats: &WorkerStats,
    ) -> usize {
        if self.stream.expire(stats) {
            self.input_ended = true;
        }
        if !self.should_read() {
            return 0;
        }
        let intake = self.session.prepare_intake();
        let input = self.session.input();
        let result = match intake {
            Intake::Own(wanted) => self.stream.receive(input, wanted, stats),
            Intake::Borrowed(most) => {
                if shared.capacity() < input.len() + READ_SIZE
                    && !shared.try_reclaim(READ_BUFFER_SIZE)
                {
                    *shared = BytesMut::with_capacity(READ_BUFFER_SIZE);
                }
                shared.extend_from_slice(input);
                let result = self.stream.receive(shared, READ_SIZE.min(most), stats);
                *input = shared.split();
                result
            }
        };
        if let Some(users) = self.stream.take_users() {
            self.log_in(&users, server);
        }
        match result {
            Ok((received @ 1.., has_more)) => {
                self.readable = has_more || self.hung_up;
                self.session
                    .client
                    .activity
                    .input_bytes
                    .add(received as u64);
                stats.input_bytes.add(received as u64);
                stats.reads.add(1);
                return received;
            }
            Err(Errno::AGAIN) => self.readable = false,
            Err(Errno::INTR) => {}
            Ok((0, _)) | Err(_) => self.input_ended = true,
        }
        0
    }

    /// Logs the client in as the first known user that its certificate names. If there is none, that is only noted
    /// in the ACL log.
    #[cold]
    fn log_in(&self, users: &[String], server: &ServerState) {
        let client = &self.session.client;
        let logs_in = |user: &String| {
            server
                .acl
                .log_in(&server.clients, client, user.as_bytes(), |_| true)
        };
        if let Some(user) = users.last().filter(|_| !users.iter().any(logs_in)) {
            let when = (&*server.config.current(), P::now_micros() / 1000);
            let log = &server.acl.log;
            let reason = Reason::TlsCertificate;
            log.record(when, client, reason, Site::TopLevel, b"", user.as_bytes());
        }
    }

    /// Keeps the `fresh` replies back if more commands can run at once, and returns whether it did so.
    /// A pipeline whose commands each need their own turn is then still answered with one send.
    pub fn hold(&mut self, fresh: &mut Vec<u8>) -> bool {
        let holds = self.session.is_runnable()
            && self.session.backlog.is_empty()
            && self.held.len() + fresh.len() <= COPIED_OUTPUT;
        if holds {
            self.held.append(fresh);
        }
        holds
    }

    /// Moves the `fresh` replies to the backlog, and inserts each borrowed value at its place without copying it.
    #[inline(never)]
    pub fn queue_with_borrowed(&mut self, fresh: &mut Vec<u8>, borrowed: &mut Vec<BorrowedValue>) {
        let backlog = &mut self.session.backlog;
        let frame = Bytes::copy_from_slice(fresh);
        let mut start = 0;
        backlog.push(std::mem::take(&mut self.held).into());
        for BorrowedValue { at, value } in borrowed.drain(..) {
            backlog.push(frame.slice(std::mem::replace(&mut start, at)..at));
            match value {
                Borrowed::String(bytes) => backlog.push(bytes),
                Borrowed::Body(body) => {
                    backlog.push_sliced(lock(&body).take().expect("it is sent once"))
                }
            }
        }
        backlog.push(frame.slice(start..));
        fresh.clear();
    }

    /// Sends the backlog and then `fresh`, as far as the socket takes them, and empties `fresh`.
    #[inline(always)]
    pub fn write(&mut self, fresh: &mut Vec<u8>, stats: &WorkerStats) {
        if !self.held.is_empty() {
            fresh.splice(..0, std::mem::take(&mut self.held));
        }
        let mut sent = 0;
        if self.session.backlog.is_empty() && !fresh.is_empty() && self.withheld_until.is_none() {
            let result = self.stream.send(fresh);
            sent = self.note_written(result, stats);
        }
        if sent < fresh.len() || !self.session.backlog.is_empty() {
            self.write_backlog(fresh, sent, stats);
        }
        if self.should_flush() {
            let result = self.stream.flush();
            self.note_written(result.map(|()| 0), stats);
        }
        fresh.reuse();
    }

    #[cold]
    fn write_backlog(&mut self, fresh: &mut Vec<u8>, sent: usize, stats: &WorkerStats) {
        self.session
            .backlog
            .push(if fresh.len() - sent <= COPIED_OUTPUT {
                Bytes::copy_from_slice(&fresh[sent..])
            } else {
                Bytes::from(std::mem::take(fresh)).slice(sent..)
            });
        self.session.backlog.encode_ahead();
        if self.should_write() {
            let mut pieces: SmallVec<[_; SENT_PIECES]> = self
                .session
                .backlog
                .pieces()
                .take(SENT_PIECES)
                .map(IoSlice::new)
                .collect();
            let result = self.stream.send_pieces(&mut pieces);
            drop(pieces);
            let sent = self.note_written(result, stats);
            self.session.backlog.advance(sent);
            self.session.backlog.encode_ahead();
        }
        self.asks_again_at = P::now_micros() / 1000 + 1;
        if self.output_failed {
            self.session.backlog = OutputBacklog::default();
        }
        let activity = &self.session.client.activity;
        let backlog = &self.session.backlog;
        activity.pending_output.set(backlog.len() as u64);
        activity.output_pieces.set(backlog.pieces().len() as u64);
    }

    #[inline]
    fn note_written(&mut self, result: io::Result<usize>, stats: &WorkerStats) -> usize {
        match result {
            Ok(sent) => {
                self.session.client.activity.output_bytes.add(sent as u64);
                stats.output_bytes.add(sent as u64);
                stats.writes.add(1);
                return sent;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => self.output_failed = true,
        }
        0
    }

    /// Whether the connection can make progress without a new event from the poller.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.session.is_runnable()
            || self.should_read()
            || self.should_write()
            || self.session.backlog.is_paused()
            || self.should_flush()
            || self.session.client.has_pushes()
            || self.session.has_feed()
    }

    /// When the connection must be served even if no event arrives, or `Millis::MAX`.
    #[inline]
    pub fn due(&self) -> Millis {
        self.session
            .due()
            .min(self.withheld_until.unwrap_or(Millis::MAX))
            .min(if self.session.backlog.is_waiting() {
                self.asks_again_at
            } else {
                Millis::MAX
            })
            .min(self.stream.deadline())
    }

    /// Returns how long the connection has been idle. Waiting for a reply or a message does not count as idle.
    pub fn note_idle_time(&mut self, now: Millis) -> Millis {
        let session = &self.session;
        let client = &self.session.client;
        if self.is_queued
            || self.is_in_turn
            || session.is_blocked()
            || self.due() != Millis::MAX
            || client.mode().subscribed
            || client.peer.is_replica()
            || client.is_internal()
        {
            self.idle_since = None;
            return 0;
        }
        let traffic = client.activity.input_bytes.total() + client.activity.output_bytes.total();
        self.idle_since.take_if(|(earlier, _)| *earlier != traffic);
        now.saturating_sub(self.idle_since.get_or_insert((traffic, now)).1)
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        let session = &self.session;
        // Closing with input unread would reset the connection, and lose the last replies.
        let has_no_more_commands = (!session.is_open() && !self.should_read())
            || (self.input_ended && session.is_starved() && !session.is_blocked());
        self.is_abandoned()
            || (has_no_more_commands
                && ((session.backlog.is_empty() && !self.stream.has_unsent())
                    || (self.input_ended && self.withheld_until.is_some())))
    }

    /// Whether the connection is to be closed with nothing more read, run or sent.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.session.client.is_killed()
            || self.has_given_up
            || (self.input_ended && self.session.is_void_if_input_ends())
    }

    #[inline]
    fn should_read(&self) -> bool {
        self.readable && !self.input_ended && self.session.wants_input()
    }

    #[inline]
    fn should_write(&self) -> bool {
        self.writable && self.session.backlog.pieces().len() > 0 && self.withheld_until.is_none()
    }

    #[inline]
    fn should_flush(&self) -> bool {
        self.stream.has_unsent() && self.writable
    }
}

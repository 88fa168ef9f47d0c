//! A session and its socket. Readiness is edge-triggered, so what the poller last said is kept here
//! until a read or a write proves otherwise.

use std::io::{self, IoSlice};

use bytes::{Bytes, BytesMut};
use mio::event::Event;
use rustix::io::Errno;
use smallvec::SmallVec;

use super::clock;
use super::stream::ClientStream;
use crate::config::users::{Reason, Site};
use crate::primitives::scratch::Scratch;
use crate::primitives::time::Millis;
use crate::session::{Intake, OutputBacklog, Session};
use crate::state::ServerState;
use crate::stats::{Stopwatch, WorkerStats};
use crate::store::keyspace::BorrowedValue;

/// The most that one read takes, unless a large request is arriving.
const READ_SIZE: usize = 64 * 1024;
/// The size of a worker's read buffer, which has room for a turn's input.
pub const SHARED_SIZE: usize = 3 * READ_SIZE;

/// Unsent output up to this size is copied, so that the worker keeps its buffer.
const COPIED_OUTPUT: usize = 64 * 1024;
const SENT_PIECES: usize = 128;

pub struct Connection {
    pub stream: ClientStream,
    pub session: Session,
    /// Whether it is in the worker's queue of connections to look at.
    pub is_queued: bool,
    pub waiting_since: Stopwatch,
    /// When its worker's timer is set for, or `Millis::MAX`.
    pub timer: Millis,
    /// Replies that wait for those of the rest of their pipeline.
    pub held: Vec<u8>,
    /// While no reply may be sent, when to ask again.
    pub withheld_until: Option<Millis>,
    /// Its traffic in bytes when `timeout` was last checked, and since when it has been that.
    quiet: Option<(u64, Millis)>,
    readable: bool,
    writable: bool,
    /// The end of the input is on its way, so a short read does not mean that nothing is left.
    hung_up: bool,
    /// It hung up on a command that was held.
    has_given_up: bool,
    input_ended: bool,
    /// Replies are dropped, but the commands that have arrived still run.
    output_failed: bool,
}

impl Connection {
    pub fn new(stream: ClientStream, session: Session) -> Self {
        Self {
            stream,
            session,
            is_queued: false,
            waiting_since: Stopwatch::start(),
            timer: Millis::MAX,
            held: Vec::new(),
            withheld_until: None,
            quiet: None,
            readable: false,
            writable: true,
            hung_up: false,
            has_given_up: false,
            input_ended: false,
            output_failed: false,
        }
    }

    #[inline]
    pub fn note(&mut self, event: &Event) {
        if (event.is_read_closed() || event.is_error()) && !self.hung_up {
            self.hung_up = true;
            self.has_given_up = self.session.is_given_up_at(clock::now_micros() / 1000);
        }
        self.readable |= event.is_readable() || self.hung_up;
        self.writable |= event.is_writable() || event.is_write_closed();
    }

    /// Reads once if it can and should, and returns the number of bytes.
    #[inline]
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
                if shared.capacity() < input.len() + READ_SIZE && !shared.try_reclaim(SHARED_SIZE) {
                    *shared = BytesMut::with_capacity(SHARED_SIZE);
                }
                shared.extend_from_slice(input);
                let result = self.stream.receive(shared, READ_SIZE.min(most), stats);
                *input = shared.split();
                result
            }
        };
        if let Some(user) = self.stream.take_user() {
            self.log_in(user.as_bytes(), server);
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

    /// A certificate that names no user leaves the client as it was.
    #[cold]
    fn log_in(&self, user: &[u8], server: &ServerState) {
        let client = &self.session.client;
        if !server.acl.log_in(client, user, |_| true) {
            let when = (&*server.config.current(), clock::now_micros() / 1000);
            let log = &server.acl.log;
            let reason = Reason::TlsCertificate;
            log.record(when, client, reason, Site::TopLevel, b"", user);
        }
    }

    /// Keeps `fresh` back if the commands after it can run at once, and says whether it did. A
    /// pipeline of commands that each end their share then still gets one send.
    pub fn hold(&mut self, fresh: &mut Vec<u8>) -> bool {
        let holds = self.session.is_runnable()
            && self.session.backlog.is_empty()
            && self.held.len() + fresh.len() <= COPIED_OUTPUT;
        if holds {
            self.held.append(fresh);
        }
        holds
    }

    /// Moves replies to the backlog, with the strings that they have borrowed in their places.
    #[inline(never)]
    pub fn weave(&mut self, fresh: &mut Vec<u8>, borrowed: &mut Vec<BorrowedValue>) {
        let backlog = &mut self.session.backlog;
        let frame = Bytes::copy_from_slice(fresh);
        let mut start = 0;
        backlog.push(std::mem::take(&mut self.held).into());
        for BorrowedValue { at, bytes } in borrowed.drain(..) {
            backlog.push(frame.slice(std::mem::replace(&mut start, at)..at));
            backlog.push(bytes);
        }
        backlog.push(frame.slice(start..));
        fresh.clear();
    }

    /// Sends the backlog and then `fresh`, as far as the socket takes them, and empties `fresh`.
    #[inline]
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
        }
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

    /// Whether it can get on without a new event.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.session.is_runnable()
            || self.should_read()
            || self.should_write()
            || self.should_flush()
            || self.session.client.has_pushes()
            || self.session.has_feed()
    }

    /// When it needs a look even if nothing happens, or `Millis::MAX`.
    #[inline]
    pub fn due(&self) -> Millis {
        self.session
            .due()
            .min(self.withheld_until.unwrap_or(Millis::MAX))
            .min(self.stream.deadline())
    }

    /// How long it has been seen to do nothing. Waiting for a reply or a message is not idling.
    pub fn note_idle_time(&mut self, now: Millis) -> Millis {
        let session = &self.session;
        let client = &self.session.client;
        if self.is_queued
            || session.is_blocked()
            || self.due() != Millis::MAX
            || client.mode().subscribed
            || client.peer.is_replica()
        {
            self.quiet = None;
            return 0;
        }
        let traffic = client.activity.input_bytes.total() + client.activity.output_bytes.total();
        self.quiet.take_if(|(earlier, _)| *earlier != traffic);
        now.saturating_sub(self.quiet.get_or_insert((traffic, now)).1)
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

    /// Whether it is to be closed with nothing more read, run or sent.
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
        self.writable && !self.session.backlog.is_empty() && self.withheld_until.is_none()
    }

    #[inline]
    fn should_flush(&self) -> bool {
        self.stream.has_unsent() && self.writable
    }
}

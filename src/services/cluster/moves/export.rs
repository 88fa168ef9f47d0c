//! The source's side of a migration, up to the handoff: the snapshot, and the stream of later writes.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError};

use super::recorder::{CommandRecorder, PIECE_BYTES, Piece, WAITING_PIECES};
use super::{Attempt, Setback, Step};
use crate::config::Config;
use crate::engine::Logging;
use crate::primitives::time::Millis;
use crate::resp::encode_request;
use crate::state::clients::{Client, Greeting};
use crate::state::cluster::{Channel, Destination, Phase};
use crate::state::persistence::raw_records;
use crate::state::replication::check_records;
use crate::store::rdb::{DumpPayload, Writer};

pub const POLL: Duration = Duration::from_millis(1);
/// No more of the snapshot is queued while this much waits for the socket.
const QUEUED_BYTES: usize = 4 << 20;
/// The longest wait for this node's replicas to learn of the task.
const REPLICA_WAIT: Millis = 1000;

pub struct Export<'e, 'a> {
    pub(super) attempt: &'e mut Attempt<'a>,
    /// The connection of the stream.
    pub(super) client: Arc<Client>,
    greeting: Greeting,
    /// How much of the stream has been queued.
    sent: u64,
    /// The bytes of old values that writers have added to the snapshot, beyond what its walk would queue.
    excess: usize,
    over_soft_limit_since: Option<Millis>,
}

/// Tells when a count of bytes has stood still for `repl-timeout`.
struct Silence {
    bytes: u64,
    since: Millis,
}

impl Silence {
    fn new(attempt: &Attempt) -> Self {
        Self {
            bytes: 0,
            since: attempt.now(),
        }
    }

    fn is_too_long(&mut self, bytes: u64, attempt: &Attempt) -> bool {
        if std::mem::replace(&mut self.bytes, bytes) != bytes {
            self.since = attempt.now();
        }
        attempt.now() > self.since + attempt.server.config.current().replication.timeout * 1000
    }
}

impl<'e, 'a> Export<'e, 'a> {
    pub(super) fn run(attempt: &'e mut Attempt<'a>) -> Step {
        let client = with_destination(attempt, |it| Arc::clone(&it.stream.client))?;
        let mut export = Self {
            attempt,
            greeting: Greeting {
                // Atomic migration came after Redis 8.0.
                is_redis_8: true,
                ..client.peer.greet(|greeting| greeting.clone())
            },
            client,
            sent: 0,
            excess: 0,
            over_soft_limit_since: None,
        };
        tracing::info!("The {} has begun", export.attempt.task);
        export.attempt.tell_replicas();
        let outcome = export.send_all();
        let tap = &export.attempt.server.slot_moves.tap;
        (export.attempt.job_poster).run_job_with_log(
            Logging::Tapped(false),
            |_, _| (),
            |()| tap.switch(false),
        );
        outcome
    }

    fn send_all(&mut self) -> Step {
        let mut silence = Silence::new(self.attempt);
        while with_destination(self.attempt, |it| it.snapshot.is_none())? {
            self.forward()?;
            if silence.is_too_long(0, self.attempt) {
                return Err(Setback::failed("RDB channel - Connection timeout"));
            }
            self.attempt.rest(POLL);
        }
        let server = self.attempt.server;
        let replication = &server.replication;
        let notice_end = replication.ask_for_acks(&mut replication.state(), &server.clients);
        let cut_at = self.attempt.now();
        self.send_snapshot()?;
        self.await_replicas(notice_end)?;
        self.await_destination(cut_at)?;
        self.hand_off()
    }

    /// A replica that was promoted without knowing of the task would keep the moved keys for good.
    fn await_replicas(&mut self, notice_end: u64) -> Step {
        let replication = &self.attempt.server.replication;
        let deadline = self.attempt.now() + REPLICA_WAIT;
        while !(replication.state().followers.online()).all(|it| it.has_reached(notice_end))
            && self.attempt.now() < deadline
        {
            self.forward()?;
            self.attempt.rest(POLL);
        }
        Ok(())
    }

    fn send_snapshot(&mut self) -> Step {
        let config = self.attempt.server.config.current();
        let interest = Arc::new(());
        let (pieces, functions) = self.cut(&config, &interest);
        self.attempt.enter(Phase::SendingSnapshot)?;
        self.send_piece(b"+SLOTSSNAPSHOT\r\n".to_vec())?;
        self.send_piece(functions)?;
        let delay = config.persistence.save_delay;
        let mut writer = new_writer(&config);
        let mut unfinished = config.shards;
        let mut silence = Silence::new(self.attempt);
        loop {
            self.excess = pieces.len().saturating_sub(WAITING_PIECES + config.shards) * PIECE_BYTES;
            self.forward()?;
            let (queued, written, is_closed) = self.with_snapshot(|it| {
                let written = it.client.activity.output_bytes.total();
                (it.queued_bytes(), written, it.client.is_killed())
            })?;
            if unfinished == 0 && queued == 0 {
                return Ok(());
            } else if is_closed || (silence.is_too_long(written, self.attempt) && queued > 0) {
                return Err(Setback::failed(
                    "RDB channel - Failed to send slots snapshot",
                ));
            }
            let has_room = queued < QUEUED_BYTES && unfinished > 0;
            let (commands, keys) = match has_room.then(|| pieces.try_recv()) {
                Some(Ok(Piece::Commands(commands, keys))) => (commands, keys),
                Some(Ok(Piece::Large(key))) => (key.encode(&mut writer), 1),
                Some(Ok(Piece::End)) if unfinished > 1 => {
                    unfinished -= 1;
                    continue;
                }
                Some(Ok(Piece::End)) => {
                    unfinished = 0;
                    (marker("SNAPSHOT-EOF"), 0)
                }
                Some(Err(TryRecvError::Disconnected)) => {
                    return Err(Setback::Canceled("flush".into()));
                }
                Some(Err(TryRecvError::Empty)) | None => {
                    self.attempt.rest(POLL);
                    continue;
                }
            };
            if queued == 0 {
                silence.since = self.attempt.now();
            }
            self.check_destination_runs(&commands)?;
            self.send_piece(commands)?;
            let mut outcome = Ok(());
            delay.wait(keys, |_| {
                outcome = self.forward();
                outcome.is_ok().then_some(delay)
            });
            outcome?;
        }
    }

    /// Begins the snapshot and the stream at one position. Also returns the command that brings the functions.
    fn cut(&mut self, config: &Arc<Config>, interest: &Arc<()>) -> (Receiver<Piece>, Vec<u8>) {
        let (sender, pieces) = crossbeam_channel::unbounded();
        let (config, interest) = (Arc::clone(config), Arc::downgrade(interest));
        let slots = self.attempt.task.slots.clone();
        let tap = &self.attempt.server.slot_moves.tap;
        let functions = self.attempt.job_poster.run_job_with_log(
            Logging::Tapped(true),
            move |context, db| {
                for shard in db.shards() {
                    let recorder =
                        CommandRecorder::new(sender.clone(), interest.clone(), new_writer(&config));
                    shard.capture_hash_slots(Box::new(recorder), &slots);
                }
                let programs = context.server.scripting.programs();
                let has_any = programs.libraries.sources().next().is_some();
                has_any.then(|| DumpPayload::of_libraries(programs.libraries.sources()))
            },
            |functions| {
                tap.switch(true);
                functions
            },
        );
        let restore = |payload: Vec<u8>| {
            encode_request([&b"FUNCTION"[..], b"RESTORE", &payload, b"REPLACE"].into_iter())
        };
        (pieces, functions.map(restore).unwrap_or_default())
    }

    /// Sends the stream until the destination has nearly caught up.
    fn await_destination(&mut self, cut_at: Millis) -> Step {
        self.attempt.enter(Phase::SendingStream)?;
        self.excess = 0;
        let mut silence = Silence::new(self.attempt);
        let mut emptied_at = None;
        loop {
            // Invalidated keys reach the destination as DELs, and should not be left for the pause.
            while self.remove_invalidated() {
                self.forward()?;
            }
            self.forward()?;
            let now = self.attempt.now();
            let settings = &self.attempt.server.config.current().slots;
            let (applied, has_emptied) =
                with_destination(self.attempt, |it| (it.applied, it.has_emptied_buffer))?;
            if applied.is_some_and(|it| self.sent.saturating_sub(it) <= settings.handoff_lag as u64)
            {
                return Ok(());
            }
            emptied_at = emptied_at.or(has_emptied.then_some(now));
            let allowed = |at: Millis| settings.drain_timeout.max(2 * at.saturating_sub(cut_at));
            if emptied_at.is_some_and(|at| now.saturating_sub(at) > allowed(at)) {
                return Err(Setback::failed("Sync buffer drain timeout"));
            } else if silence.is_too_long(self.client.activity.input_bytes.total(), self.attempt) {
                return Err(Setback::failed("Main channel - Connection timeout"));
            }
            self.attempt.rest(POLL);
        }
    }

    /// Removes a slice of the keys that CACHE.INVALIDATE has hidden, and says whether any are left.
    pub(super) fn remove_invalidated(&mut self) -> bool {
        self.attempt.server.replication.has_invalidated()
            && (self.attempt.job_poster).run_job(|_, db| db.remove_invalidated())
    }

    /// Queues the log's new records about the slots. It fails if the attempt cannot go on.
    pub(super) fn forward(&mut self) -> Step {
        self.attempt.check()?;
        if self.client.is_killed() {
            return Err(Setback::failed("Main channel - Connection is closed"));
        }
        let records = self.attempt.server.slot_moves.tap.take();
        let mut commands = Vec::new();
        for record in raw_records(&records) {
            if (record.slot()).is_some_and(|slot| self.attempt.task.slots.contains(slot.number())) {
                commands.extend_from_slice(record.bytes());
            }
        }
        self.check_destination_runs(&commands)?;
        self.sent += commands.len() as u64;
        let waiting = self.send_stream(commands)? + self.excess;

        let limit = self.attempt.server.config.current().output_limits.replica;
        let now = self.attempt.now();
        let since = self.over_soft_limit_since.or(Some(now));
        self.over_soft_limit_since = since.filter(|_| (1..=waiting).contains(&limit.soft));
        let soft_end = (self.over_soft_limit_since).map(|it| it + limit.soft_seconds * 1000);
        if (1..waiting).contains(&limit.hard) || soft_end.is_some_and(|end| now > end) {
            let cause = "Main channel - The destination is further behind than client-output-buffer-limit allows";
            return Err(Setback::failed(cause));
        }
        Ok(())
    }

    /// Redis would skip a command that it lacks, and still take the slots over.
    fn check_destination_runs(&self, commands: &[u8]) -> Step {
        if self.greeting.is_shardine {
            return Ok(());
        }
        let config = self.attempt.server.config.current();
        check_records(&self.greeting, &config.replication, commands)
            .map_err(|cause| Setback::Failed(format!("The destination is Redis, and {cause}")))
    }

    /// Returns how many bytes of the stream wait for the socket.
    pub(super) fn send_stream(&self, commands: Vec<u8>) -> Step<usize> {
        with_destination(self.attempt, |destination| {
            if !commands.is_empty() {
                destination
                    .stream
                    .send(commands, &self.attempt.server.clients);
            }
            destination.stream.queued_bytes()
        })
    }

    fn send_piece(&self, commands: Vec<u8>) -> Step {
        self.with_snapshot(|it| it.send(commands, &self.attempt.server.clients))
    }

    fn with_snapshot<T>(&self, act: impl FnOnce(&mut Channel) -> T) -> Step<T> {
        with_destination(self.attempt, |it| it.snapshot.as_mut().map(act))?
            .ok_or(Setback::Superseded)
    }
}

fn with_destination<T>(attempt: &Attempt, act: impl FnOnce(&mut Destination) -> T) -> Step<T> {
    let mut moves = attempt.server.slot_moves.state();
    moves
        .attempt(attempt.task.attempt)
        .ok_or(Setback::Superseded)?;
    moves
        .destination
        .as_mut()
        .map(act)
        .ok_or(Setback::Superseded)
}

/// Compressing would take longer than sending the bytes that it saves.
fn new_writer(config: &Config) -> Writer {
    Writer::new(false).under(&config.data.limits)
}

pub fn marker(name: &str) -> Vec<u8> {
    encode_request(
        ["CLUSTER", "SYNCSLOTS", name]
            .into_iter()
            .map(str::as_bytes),
    )
}

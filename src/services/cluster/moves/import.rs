//! The destination's side of a migration. What arrives is run as a replica runs its primary's commands, and is logged
//! for this node's own AOF and replicas.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::source::SourceConnection;
use super::{Attempt, Setback, Step};
use crate::catalog::Flags;
use crate::engine::Lanes;
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::services::dial::Network;
use crate::services::persistence::{BatchSplitter, LogBatch, Logged, Replayer};
use crate::state::StatusFlags;
use crate::state::clients::OWN_CAPABILITY;
use crate::state::cluster::{Owner, Phase, SourceNotice};
use crate::store::keyspace::DbIndex;

const ACK_PERIOD: Millis = 100;
/// While the snapshot arrives, the stream is read this often if it was quiet, and if it was not.
const STREAM_PERIODS: [Millis; 2] = [100, 10];
/// A replica that has attached meanwhile learns of the task from the next notice.
const NOTICE_PERIOD: Millis = 1000;
/// The longest waits for this node's replicas: before the source is told to hand over, and while it holds writes.
const REPLICA_WAITS: [Millis; 2] = [10_000, 100];
/// `key-load-delay` counts this much of the buffered stream as one key.
const DELAYED_BYTES: usize = 16 * 1024;

pub struct Import<'i, 'a> {
    attempt: &'i mut Attempt<'a>,
    replayer: &'i mut Replayer,
    splitter: BatchSplitter,
    /// How much of the stream has been applied.
    applied: u64,
    acknowledged_at: Millis,
    noticed_at: Millis,
}

impl<'i, 'a> Import<'i, 'a> {
    pub(super) fn run(
        attempt: &'i mut Attempt<'a>,
        replayer: &'i mut Replayer,
        network: &dyn Network,
    ) -> Step {
        let mut import = Self {
            noticed_at: attempt.now(),
            attempt,
            replayer,
            splitter: BatchSplitter::default(),
            applied: 0,
            acknowledged_at: 0,
        };
        let (mut stream, snapshot) = import.connect(network)?;
        let outcome = import.take_snapshot(snapshot, &mut stream);
        import.attempt.server.slot_moves.input_bytes.set(0);
        outcome?;
        let last_asked_at = import.follow_stream(&mut stream)?;
        import.take_over(&mut stream, last_asked_at)
    }

    fn connect(
        &mut self,
        network: &dyn Network,
    ) -> Step<(SourceConnection<'a>, SourceConnection<'a>)> {
        let attempt = &mut *self.attempt;
        let (id, own) = (attempt.task.id, attempt.task.destination);
        let mut stream = SourceConnection::open("Main channel", attempt, network)?;
        attempt.enter(Phase::AwaitingLogin)?;
        stream.log_in(attempt)?;

        attempt.enter(Phase::AwaitingHandshake)?;
        let greeting: [&[u8]; 5] = [
            b"CONF",
            b"NODE-ID",
            own.as_bytes(),
            b"CAPA",
            OWN_CAPABILITY.as_bytes(),
        ];
        stream.send(&syncslots(&greeting))?;
        stream.expect("CONF", b"+OK", attempt)?;

        attempt.enter(Phase::AwaitingSource)?;
        let ends = attempt
            .task
            .slots
            .ranges()
            .flat_map(|it| [*it.start(), *it.end()]);
        let ends = Vec::from_iter(ends.map(|slot| slot.to_string()));
        let mut request = syncslots(&[b"SYNC", id.as_bytes()]);
        request.extend(ends.iter().map(String::as_bytes));
        stream.send(&request)?;
        stream.expect("SYNC", b"+RDBCHANNELSYNCSLOTS", attempt)?;

        attempt.enter(Phase::OpeningSnapshotChannel)?;
        let mut snapshot = SourceConnection::open("RDB channel", attempt, network)?;
        snapshot.log_in(attempt)?;
        snapshot.send(&syncslots(&[b"RDBCHANNEL", id.as_bytes()]))?;
        snapshot.expect("RDBCHANNEL", b"+SLOTSSNAPSHOT", attempt)?;
        Ok((stream, snapshot))
    }

    fn take_snapshot(
        &mut self,
        mut snapshot: SourceConnection,
        stream: &mut SourceConnection,
    ) -> Step {
        self.attempt.enter(Phase::ReceivingSnapshot)?;
        let mut stream_due = self.attempt.now() + STREAM_PERIODS[0];
        loop {
            match self.apply_next(&mut snapshot)? {
                Some(notices) if notices.contains(&SourceNotice::SnapshotEnd) => return Ok(()),
                Some(_) => {}
                None => _ = snapshot.receive(self.attempt)?,
            }
            if self.attempt.now() >= stream_due {
                let has_grown = self.buffer(stream)?;
                stream_due = self.attempt.now() + STREAM_PERIODS[usize::from(has_grown)];
            }
        }
    }

    /// Reads what the stream has, up to the buffer's limit, and says whether there was anything.
    fn buffer(&mut self, stream: &mut SourceConnection) -> Step<bool> {
        let server = self.attempt.server;
        let config = server.config.current();
        let limits = [config.slots.buffer_limit, config.output_limits.replica.hard];
        let limit = limits.into_iter().find(|&it| it > 0).unwrap_or(usize::MAX);
        let before = stream.input.len();
        // Silence only means that nobody has written to the slots.
        stream.heard_at = self.attempt.now();
        while stream.input.len() < limit && stream.receive(self.attempt)? {}
        let (moves, len) = (&server.slot_moves, stream.input.len() as u64);
        moves.input_bytes.set(len);
        moves
            .peak_input_bytes
            .set(moves.peak_input_bytes.get().max(len));
        Ok(stream.input.len() > before)
    }

    /// Applies the stream to its end. Returns a time at which that end had not arrived yet.
    fn follow_stream(&mut self, stream: &mut SourceConnection) -> Step<Millis> {
        self.attempt.enter(Phase::ApplyingBuffer)?;
        self.splitter = BatchSplitter::default();
        while self.apply_next(stream)?.is_some() {
            self.keep_alive(stream)?;
        }
        self.secure(stream, REPLICA_WAITS[0])?;
        let server = self.attempt.server;
        if server.config.current().persistence.appendonly && server.aof.is_whole() {
            server
                .aof
                .sync()
                .map_err(|cause| Setback::Failed(cause.to_string()))?;
        }
        self.attempt.enter(Phase::AwaitingStreamEnd)?;
        let mut asked_at = self.attempt.now();
        stream.heard_at = asked_at;
        let mut told = None;
        loop {
            let now = self.attempt.now();
            let has_more = stream.receive(self.attempt)?;
            while let Some(notices) = self.apply_next(stream)? {
                if notices.contains(&SourceNotice::StreamEnd) {
                    return Ok(asked_at);
                }
            }
            if !has_more {
                asked_at = now;
            }
            // The source may hold writes as soon as it has an acknowledgement, so none is sent while this node is behind.
            if !has_more && told != Some(self.applied)
                || now >= self.acknowledged_at + ACK_PERIOD && told.is_some()
            {
                let offset = told.insert(self.applied).to_string();
                let phase = Phase::AwaitingStreamEnd.name().as_bytes();
                stream.send(&syncslots(&[b"ACK", phase, offset.as_bytes()]))?;
                self.acknowledged_at = now;
            }
            self.keep_alive(stream)?;
        }
    }

    /// Shows the source that this node is still at work.
    fn keep_alive(&mut self, stream: &mut SourceConnection) -> Step {
        let now = self.attempt.now();
        if now < self.acknowledged_at + 2 * ACK_PERIOD {
            return Ok(());
        }
        self.acknowledged_at = now;
        stream.send_raw(b"\n")
    }

    /// Waits until this node's replicas have all that has arrived, since the source will delete its copy.
    fn secure(&mut self, stream: &mut SourceConnection, most: Millis) -> Step {
        let server = self.attempt.server;
        let replication = &server.replication;
        let offset = replication.ask_for_acks(&mut replication.state(), &server.clients);
        let deadline = self.attempt.now() + most;
        while !(replication.state().followers.online()).all(|it| it.has_reached(offset))
            && self.attempt.now() < deadline
        {
            self.attempt.check()?;
            self.keep_alive(stream)?;
            threads::sleep(Duration::from_micros(100));
        }
        Ok(())
    }

    /// The source's pause began no sooner than about `asked_at`. The connection stays open until the claim is in force.
    fn take_over(&mut self, stream: &mut SourceConnection, asked_at: Millis) -> Step {
        self.secure(stream, REPLICA_WAITS[1])?;
        let attempt = &mut *self.attempt;
        let server = attempt.server;
        attempt.check()?;
        if attempt.now() > asked_at + server.config.current().slots.pause_timeout.max(1000) / 2 {
            return Err(Setback::failed(
                "The source may have stopped holding writes by now",
            ));
        }
        attempt.enter(Phase::Takeover)?;
        // A write must not be acknowledged while a crash could still make this node forget that the slot is its own.
        server.status.set(StatusFlags::MOVING_SLOTS, true);
        let outcome = claim(attempt);
        server.status.set(StatusFlags::MOVING_SLOTS, false);
        outcome
    }

    /// Applies one batch, if a whole one has arrived, and returns the notices in it.
    fn apply_next(&mut self, connection: &mut SourceConnection) -> Step<Option<Vec<SourceNotice>>> {
        let next = self.splitter.next(&mut connection.input);
        let Some((mut batch, _)) = next.map_err(|cause| connection.failure(cause))? else {
            return Ok(None);
        };
        if let Some(stray) = batch.commands.iter().find(|it| !self.belongs(&batch, it)) {
            let command = batch.describe(stray);
            return Err(connection.failure(format_args!("{command} is not for these slots")));
        }
        let attempt = &*self.attempt;
        let server = attempt.server;
        if attempt.task.phase != Phase::ReceivingSnapshot {
            self.applied += batch.input.len() as u64;
            let delay = server.config.current().persistence.load_delay;
            let keys = batch.input.len().div_ceil(DELAYED_BYTES) as u64;
            if attempt.task.phase == Phase::ApplyingBuffer {
                delay.wait(keys, |_| attempt.check().ok().map(|()| delay));
            }
        }
        batch.slot_drops.clear();
        let notices = std::mem::take(&mut batch.notices);
        while server.status.get().contains(StatusFlags::CONGESTED) {
            attempt.rest(Duration::from_millis(1));
        }
        let turn = (
            server.slot_moves.begin_turn(),
            server.clients.begin_link_turn(),
        );
        attempt.check()?;
        (server.status.check_sound())
            .map_err(|it| Setback::Failed(it.text().escape_ascii().to_string()))?;
        let outcome = self.replayer.run(&connection.client, batch, Lanes::Split);
        drop(turn);
        outcome.map_err(|(_, cause)| connection.failure(cause))?;
        for shard in server
            .stats
            .shards
            .iter()
            .filter(|it| it.lacks_victims.load(Relaxed))
        {
            shard.lacks_victims.store(false, Relaxed);
        }
        if attempt.now() >= self.noticed_at + NOTICE_PERIOD {
            self.noticed_at = attempt.now();
            attempt.tell_replicas();
        }
        Ok(Some(notices))
    }

    /// Whether a command is about the task's slots, or brings the source's functions.
    #[inline]
    fn belongs(&self, batch: &LogBatch, logged: &Logged) -> bool {
        let args = batch.args(logged);
        match logged.command.slot_of(&args) {
            _ if logged.db != DbIndex::default() => false,
            Some(slot) => self.attempt.task.slots.contains(slot.number()),
            None => {
                logged.command.group == "scripting"
                    && !logged.command.flags.contains(Flags::RUNS_SCRIPT)
            }
        }
    }
}

/// Returns once the claim is saved and in force. A node that cannot save its view serves on, so the wait is limited.
fn claim(attempt: &Attempt) -> Step {
    let (server, membership) = (attempt.server, attempt.membership);
    let mut view = membership.view();
    if !view.myself().is_primary() {
        return Err(Setback::Canceled("failover".into()));
    }
    view.take_over(&attempt.task.slots);
    let epoch = view.myself().config_epoch;
    drop(view);
    membership.wake();
    let deadline = attempt.now() + server.config.current().slots.pause_timeout;
    let first = attempt.task.first_slot();
    while attempt.now() < deadline
        && (membership.synced_epoch.load(Relaxed) < epoch
            || server.routes.load().owner(first) != Owner::Myself)
    {
        attempt.rest(Duration::from_millis(1));
    }
    Ok(())
}

fn syncslots<'w>(words: &[&'w [u8]]) -> Vec<&'w [u8]> {
    [&[&b"CLUSTER"[..], b"SYNCSLOTS"], words].concat()
}

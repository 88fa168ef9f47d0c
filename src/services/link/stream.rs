//! Applies the primary's commands and acknowledges the offset. Each turn applies one batch of whole
//! transactions.

use std::convert::Infallible;

use std::time::Duration;

use super::connection::PrimaryConnection;
use super::{Error, Link};
use crate::catalog::Flags;
use crate::engine::Lanes;
use crate::primitives::sync::{MutexGuard, lock};
use crate::primitives::threads;
use crate::primitives::time::Millis;
use crate::services::persistence::{BatchSplitter, LogBatch, Logged, Replayer};
use crate::state::StatusFlags;
use crate::state::clients::{ClientId, LinkTurn};
use crate::state::cluster::{Manner, NodeId, SourceNotice};
use crate::state::replication::LinkStage;
use crate::store::keyspace::DbIndex;

const ACK_PERIOD: Millis = 1000;
/// A connection that lasts this long with nothing to apply shows that the replica is up to date.
const QUIET_MEANS_IN_SYNC: Millis = 1000;

/// What the replica has acknowledged to the primary.
#[derive(Default)]
struct Acks {
    sent_at: Millis,
    /// How far the stream is synced to the AOF.
    synced: u64,
    /// A stream offset that is not synced yet, and the AOF size up to which a sync will cover it.
    syncing: Option<(u64, u64)>,
}

/// The right to apply one batch.
struct ApplyGuard<'a> {
    /// CLIENT PAUSE does not reply while this guard exists. It is declared first so that it is dropped before
    /// the lock.
    _turn: LinkTurn<'a>,
    replayer: MutexGuard<'a, Replayer>,
}

impl Link {
    /// Applies the stream until that fails, and then records when the data was last up to date.
    pub(super) fn apply_stream(
        &self,
        connection: &mut PrimaryConnection,
        was_full: bool,
    ) -> Result<Infallible, Error> {
        let connected_at = self.now();
        let mut applied_at = was_full.then_some(connected_at);
        let Err(error) = self.apply_batches(connection, &mut applied_at);
        let now = self.now();
        let was_quiet = connection.input.is_empty() && now >= connected_at + QUIET_MEANS_IN_SYNC;
        // A connection that brought no progress must not make the replica look fresh.
        let fresh_at = match error {
            Error::Stream(..) => applied_at,
            _ => (applied_at.is_some() || was_quiet).then_some(now),
        };
        self.report(|upstream| {
            if upstream.is_up() {
                upstream.down_since = fresh_at.or(upstream.down_since).or(Some(connected_at));
            }
            upstream.attempts_before_break = upstream.attempts;
            upstream.stage = LinkStage::Down;
            upstream.is_stuck |= error.is_about_data();
        });
        Err(error)
    }

    fn apply_batches(
        &self,
        connection: &mut PrimaryConnection,
        applied_at: &mut Option<Millis>,
    ) -> Result<Infallible, Error> {
        let mut splitter = BatchSplitter::new(self.server().replication.state().history.db);
        let mut acks = Acks::default();
        connection.reset_timeout();
        self.report_up(connection.client.id);
        self.acknowledge(connection, &mut acks, true)?;
        loop {
            let next = splitter.next(&mut connection.input);
            let Some((batch, db)) = next.map_err(|cause| self.stop(cause))? else {
                connection.receive()?;
                self.acknowledge(connection, &mut acks, false)?;
                continue;
            };
            self.check_databases(&batch)?;
            batch.notices.iter().for_each(|it| self.note(it));
            let is_asked = batch.asks_for_ack;
            let successor = batch.successor;
            let mut guard = self.lock_to_apply(connection, &mut acks)?;
            self.apply(&mut guard.replayer, connection, batch, db)?;
            drop(guard);
            successor.into_iter().for_each(|id| self.take_over_if(id));
            *applied_at = Some(self.now());
            self.acknowledge(connection, &mut acks, is_asked)?;
        }
    }

    /// Remembers the slots that the primary is moving, so that a promotion does not leave their keys behind.
    fn note(&self, notice: &SourceNotice) {
        if let (SourceNotice::Task(slots), Some(membership)) =
            (notice, self.server().membership.get())
        {
            membership.view().note_moving(slots);
            membership.wake();
        }
    }

    /// Begins an election, if this is the node that a stopping primary has named.
    fn take_over_if(&self, successor: NodeId) {
        let Some(membership) = self.server().membership.get() else {
            return;
        };
        let mut view = membership.view();
        if view.myself().id == successor {
            tracing::info!("The primary is stopping, and has told this node to take its place");
            self.server().advance_view(&mut view, (self.clock)());
            // It fails only if this node is a primary already.
            _ = view.fail_over(Manner::Forced);
            membership.wake();
        }
    }

    fn report_up(&self, client: ClientId) {
        let now = self.now();
        self.report(|upstream| upstream.note_up(now, client));
    }

    /// Waits until the stream may be applied. Meanwhile the stream builds up in the primary's buffer.
    fn lock_to_apply(
        &self,
        connection: &mut PrimaryConnection,
        acks: &mut Acks,
    ) -> Result<ApplyGuard<'_>, Error> {
        let mut is_shown_down = false;
        loop {
            let replayer = lock(&self.apply_lock);
            let _turn = self.server().clients.begin_link_turn();
            let guard = ApplyGuard { _turn, replayer };
            let failure = self.log_failure();
            connection.check()?;
            match &failure {
                Some(cause) if !is_shown_down => self.report_log_failure(cause),
                None if is_shown_down => self.report_up(connection.client.id),
                _ => {}
            }
            is_shown_down = failure.is_some();
            if !is_shown_down && !self.is_held() {
                return Ok(guard);
            }
            drop(guard);
            threads::sleep(Duration::from_millis(1));
            connection.reset_timeout();
            self.acknowledge(connection, acks, false)?;
        }
    }

    /// Whether the stream must wait: for CLIENT PAUSE, a shutdown, a reload, or a snapshot whose buffers are full.
    fn is_held(&self) -> bool {
        let server = self.server();
        let holding = StatusFlags::CONGESTED | StatusFlags::STOPPING | StatusFlags::RELOADING;
        server.status.get().intersects(holding) || server.clients.pause.at(self.now()).is_some()
    }

    /// Why the AOF cannot be written, unless `replica-ignore-disk-write-errors` lets the stream go on.
    fn log_failure(&self) -> Option<String> {
        let server = self.server();
        let is_stopping = server.status.get().contains(StatusFlags::LOG_FAILED)
            && !server.config.current().replication.ignores_disk_errors;
        is_stopping.then(|| server.status.log_failure().unwrap_or_default())
    }

    /// Reports the link as down. The connection stays open, but a replica that applies nothing must not look
    /// healthy.
    fn report_log_failure(&self, cause: &str) {
        let now = self.now();
        self.report(|upstream| {
            upstream.stage = LinkStage::Down;
            upstream.down_since = Some(now);
            upstream.is_stuck = true;
            upstream.note_error(format!("the AOF cannot be written: {cause}"));
        });
    }

    /// Refuses writes to a database beyond `databases`. No client could reach those keys, and a file that held
    /// them would not load.
    fn check_databases(&self, batch: &LogBatch) -> Result<(), Error> {
        let mut commands = batch.commands.iter();
        let Some(highest) = commands.clone().map(|logged| logged.db.index()).max() else {
            return Ok(());
        };
        let data = &self.server().config.current().data;
        let count = if data.is_clustered { 1 } else { data.databases };
        if highest < count {
            return Ok(());
        }
        // Only writes to keys count. A published message belongs to no database, whichever is selected.
        let is_beyond = |logged: &&Logged| {
            logged.db.index() >= count
                && !logged.command.keys.is_empty()
                && logged.command.flags.contains(Flags::WRITE)
        };
        commands.find(is_beyond).map_or(Ok(()), |logged| {
            let command = batch.describe(logged);
            let db = logged.db.index();
            Err(self.stop(format!(
                "{command} is for database {db}, but this server has only {count}"
            )))
        })
    }

    fn stop(&self, cause: String) -> Error {
        Error::Stream(self.server().replication.state().history.offset(), cause)
    }

    fn apply(
        &self,
        replayer: &mut Replayer,
        connection: &PrimaryConnection,
        batch: LogBatch,
        db: DbIndex,
    ) -> Result<(), Error> {
        let server = self.server();
        let bytes = batch.input.clone();
        let outcome = replayer.run(&connection.client, batch, Lanes::Split);
        if let Err((_, cause)) = outcome {
            server.replication.counts.failed_commands.add(1);
            // On a writable replica, a command may fail because of a client's own keys. On a read-only one, a
            // failure means that the data has diverged.
            if server.status.get().contains(StatusFlags::READ_ONLY) {
                let error = self.stop(cause);
                self.change(|state| {
                    state.history.forget();
                    state.followers.dismiss(&server.clients);
                });
                return Err(error);
            }
            tracing::warn!("A command from the primary has not been applied: {cause}");
        }
        let mut state = server.replication.state();
        state.history.db = db;
        server
            .replication
            .extend(&mut state, &bytes, &server.clients);
        Ok(())
    }

    fn acknowledge(
        &self,
        connection: &mut PrimaryConnection,
        acks: &mut Acks,
        is_asked: bool,
    ) -> Result<(), Error> {
        let server = self.server();
        let now = self.now();
        let offset = server.replication.state().history.offset();
        let told = acks.synced;
        let latest = (offset, server.aof.appended());
        let earlier = *acks.syncing.get_or_insert(latest);
        if let Some((synced, _)) = [latest, earlier]
            .into_iter()
            .find(|(_, len)| server.aof.is_synced_up_to(*len))
        {
            acks.synced = synced;
            acks.syncing = None;
        }
        if is_asked || acks.synced > told || now.abs_diff(acks.sent_at) >= ACK_PERIOD {
            // If this link has been ended, the offsets may be those of another primary's stream.
            connection.check()?;
            acks.sent_at = now;
            let [applied, synced] = [offset, acks.synced].map(|number| number.to_string());
            connection.send(&[
                b"REPLCONF",
                b"ACK",
                applied.as_bytes(),
                b"FACK",
                synced.as_bytes(),
            ])?;
        }
        Ok(())
    }
}

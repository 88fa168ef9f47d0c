//! Applies the primary's commands, a batch of whole transactions to a turn, and says how far it is.

use std::convert::Infallible;

use std::time::Duration;

use bytes::BytesMut;

use super::wire::Wire;
use super::{Error, Link};
use crate::engine::Lanes;
use crate::keyspace::{DbIndex, Millis};
use crate::obstacles::Obstacles;
use crate::persistence::{Batch, Place};
use crate::replication::LinkStage;
use crate::resp::Parser;
use crate::sync::lock;
use crate::threads;

/// Readers wait for the shard that a turn holds.
const BATCH_BYTES: usize = 64 * 1024;
const ACK_PERIOD: Millis = 1000;

/// Cuts the stream into batches. It keeps its place within a long transaction, rather than read that again.
#[derive(Default)]
struct Cutter {
    parser: Parser,
    batch: Batch,
    place: Place,
    at: usize,
}

impl Cutter {
    /// The next batch, if a transaction is whole, and the database that is selected after it. The
    /// error is why the stream cannot be read past the last batch.
    fn next(&mut self, input: &mut BytesMut) -> Result<Option<(Batch, DbIndex)>, String> {
        let mut whole = None::<(usize, usize, DbIndex)>;
        while self.at < input.len() && whole.is_none_or(|(len, ..)| len < BATCH_BYTES) {
            match self
                .batch
                .read(&mut self.parser, input, self.at, 0, &mut self.place)
            {
                Ok(Some(end)) => self.at = end,
                Err(cause) if whole.is_none() => return Err(cause),
                Ok(None) | Err(_) => break,
            }
            if !self.place.is_in_transaction() {
                whole = Some((self.at, self.batch.commands.len(), self.place.db));
            }
        }
        Ok(whole.map(|(len, commands, db)| {
            let mut batch = std::mem::take(self).batch;
            self.place.db = db;
            batch.commands.truncate(commands);
            batch.input = input.split_to(len).freeze();
            (batch, db)
        }))
    }
}

/// What the primary has been told.
#[derive(Default)]
struct Acks {
    sent_at: Millis,
    /// How far the stream is synced to the AOF.
    synced: u64,
    /// An offset that will be, once the AOF is synced up to so many bytes.
    syncing: Option<(u64, u64)>,
}

impl Link {
    pub(super) fn apply_stream(&self, wire: &mut Wire) -> Result<Infallible, Error> {
        let (mut cutter, mut acks, now) = (Cutter::default(), Acks::default(), self.now());
        cutter.place.db = self.admin().replication.state().history.db;
        wire.excuse_silence();
        self.report(|upstream| {
            (upstream.stage, upstream.heard_at, upstream.error) = (LinkStage::Connected, now, None)
        });
        let mut is_asked = false;
        self.acknowledge(wire, &mut acks, true)?;
        loop {
            if self.must_wait() {
                threads::sleep(Duration::from_millis(1));
                wire.check()?;
                wire.excuse_silence();
            } else if let Some((batch, db)) = cutter
                .next(&mut wire.input)
                .map_err(|cause| self.stop(cause))?
            {
                is_asked = batch.asks_for_ack;
                self.apply(wire, batch, db)?;
            } else {
                wire.receive()?;
            }
            self.acknowledge(wire, &mut acks, std::mem::take(&mut is_asked))?;
        }
    }

    /// The primary's buffer takes the strain meanwhile.
    fn must_wait(&self) -> bool {
        let obstacles = self.admin().storage.obstacles();
        obstacles.intersects(Obstacles::CONGESTED | Obstacles::STOPPING)
            || (obstacles.contains(Obstacles::LOG_FAILED)
                && !self
                    .admin()
                    .config
                    .current()
                    .replication
                    .ignores_disk_errors)
    }

    fn stop(&self, cause: String) -> Error {
        Error::Stream(self.admin().replication.state().history.offset(), cause)
    }

    fn apply(&self, wire: &Wire, batch: Batch, db: DbIndex) -> Result<(), Error> {
        let (admin, bytes) = (self.admin(), batch.input.clone());
        let mut replayer = lock(&self.gate);
        wire.check()?;
        let outcome = replayer.run(&wire.client, batch, Lanes::Split);
        if let Err((_, cause)) = outcome {
            // Where clients may write too, a command can fail on their keys.
            if admin.storage.obstacles().contains(Obstacles::READ_ONLY) {
                let error = self.stop(format!("{cause}; a full sync will follow"));
                self.change(|state| {
                    state.history.forget();
                    state.followers.dismiss(&admin.clients);
                });
                return Err(error);
            }
            tracing::warn!("A command from the primary has not been applied: {cause}");
        }
        let mut state = admin.replication.state();
        state.history.db = db;
        admin.replication.extend(&mut state, &bytes, &admin.clients);
        Ok(())
    }

    fn acknowledge(&self, wire: &mut Wire, acks: &mut Acks, is_asked: bool) -> Result<(), Error> {
        let (admin, now) = (self.admin(), self.now());
        let offset = admin.replication.state().history.offset();
        let (told, latest) = (acks.synced, (offset, admin.storage.appended()));
        let earlier = *acks.syncing.get_or_insert(latest);
        if let Some((synced, _)) = [latest, earlier]
            .into_iter()
            .find(|(_, len)| admin.storage.is_synced_up_to(*len))
        {
            (acks.synced, acks.syncing) = (synced, None);
        }
        if is_asked || acks.synced > told || now.abs_diff(acks.sent_at) >= ACK_PERIOD {
            acks.sent_at = now;
            let [applied, synced] = [offset, acks.synced].map(|number| number.to_string());
            wire.send(&[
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::encode_request;

    #[test]
    fn batches_hold_whole_transactions_however_the_stream_is_cut() {
        let lines = [
            "SELECT 1", "SET a 1", "MULTI", "SET b 2", "SELECT 2", "SET c 3", "EXEC", "PING",
            "SET d 4",
        ];
        let encode = |line: &str| {
            encode_request(
                line.split(' ')
                    .map(str::as_bytes)
                    .collect::<Vec<_>>()
                    .into_iter(),
            )
        };
        let stream = lines.map(encode).concat();
        for seed in 0..200 {
            let (mut rng, mut rest) = (fastrand::Rng::with_seed(seed), &stream[..]);
            let (mut cutter, mut input, mut taken, mut seen) =
                (Cutter::default(), BytesMut::new(), Vec::new(), Vec::new());
            while let Some(piece) = rest
                .split_off(..rest.len().min(rng.usize(1..60)))
                .filter(|piece| !piece.is_empty())
            {
                input.extend_from_slice(piece);
                while let Some((batch, _)) = cutter.next(&mut input).unwrap() {
                    let key = |logged: &crate::persistence::Logged| {
                        (
                            batch.spans[logged.spans.start + 1].of(&batch.input)[0],
                            logged.db.index(),
                        )
                    };
                    let keys: Vec<_> = batch.commands.iter().map(key).collect();
                    assert_eq!(keys.contains(&(b'b', 1)), keys.contains(&(b'c', 2)));
                    seen.extend(keys);
                    taken.extend_from_slice(&batch.input);
                }
            }
            assert_eq!(seen, [(b'a', 1), (b'b', 1), (b'c', 2), (b'd', 2)]);
            assert_eq!(taken, stream);
        }
    }
}

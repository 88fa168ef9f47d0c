//! Splits the stream of a primary, or of the source of some slots, into batches of whole transactions.

use bytes::BytesMut;

use super::{LogBatch, LogState};
use crate::resp::Parser;
use crate::store::keyspace::DbIndex;

/// Batches are small, because readers wait while a batch holds their shard.
const BATCH_BYTES: usize = 64 * 1024;

/// Remembers its place within a long transaction, so that nothing is parsed
/// twice.
#[derive(Default)]
pub struct BatchSplitter {
    parser: Parser,
    batch: LogBatch,
    state: LogState,
    at: usize,
}

impl BatchSplitter {
    /// `db` is the database that is selected where the stream begins.
    pub fn new(db: DbIndex) -> Self {
        Self {
            state: LogState::in_database(db),
            ..Self::default()
        }
    }

    /// Returns the next batch of whole transactions, if there is one, and the database that is selected after
    /// it. Fails if the stream cannot be parsed past the last batch.
    pub fn next(&mut self, input: &mut BytesMut) -> Result<Option<(LogBatch, DbIndex)>, String> {
        let mut whole = None::<(usize, usize, DbIndex)>;
        while self.at < input.len() && whole.is_none_or(|(len, ..)| len < BATCH_BYTES) {
            match self
                .batch
                .read(&mut self.parser, input, self.at, 0, &mut self.state)
            {
                Ok(Some(end)) => self.at = end,
                Err(cause) if whole.is_none() => return Err(cause),
                Ok(None) | Err(_) => break,
            }
            if !self.state.is_in_transaction() {
                whole = Some((self.at, self.batch.commands.len(), self.state.db));
            }
        }
        Ok(whole.map(|(len, commands, db)| {
            let mut batch = std::mem::take(self).batch;
            self.state.db = db;
            batch.commands.truncate(commands);
            batch.input = input.split_to(len).freeze();
            (batch, db)
        }))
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
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut rest = &stream[..];
            let mut splitter = BatchSplitter::default();
            let mut input = BytesMut::new();
            let mut taken = Vec::new();
            let mut seen = Vec::new();
            while let Some(piece) = rest
                .split_off(..rest.len().min(rng.usize(1..60)))
                .filter(|piece| !piece.is_empty())
            {
                input.extend_from_slice(piece);
                while let Some((batch, _)) = splitter.next(&mut input).unwrap() {
                    let key = |logged: &crate::services::persistence::Logged| {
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

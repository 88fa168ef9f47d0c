//! Takes in the primary's snapshot. The old data stays until all of the new is known to be sound: the
//! new is loaded beside it, or where memory has no room for both, first checked in a file.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use bytes::Buf;
use crossbeam_channel::RecvTimeoutError;

use super::handshake::refusal;
use super::wire::Wire;
use super::{Error, Link};
use crate::config::SyncLoad;
use crate::number::parse_int;
use crate::persistence::{self, Install, Loader, Request};
use crate::replication::{LinkStage, Mark, ReplId};

/// What errors call it.
const NAME: &str = "the primary's snapshot";
const KEEPALIVE: Duration = Duration::from_secs(1);

/// The snapshot's bytes, as they arrive.
struct Body<'a, 'l> {
    wire: &'a mut Wire<'l>,
    end: End,
}

enum End {
    After(u64),
    /// These bytes follow it, and then nothing until the replica answers.
    Before([u8; 40]),
}

impl Read for Body<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = &mut self.wire.input;
            let ready = match &self.end {
                End::After(0) => return Ok(0),
                End::After(left) => input.len().min(*left as usize),
                End::Before(mark) if input[..] == mark[..] => {
                    input.clear();
                    self.end = End::After(0);
                    continue;
                }
                End::Before(mark) => input.len().saturating_sub(mark.len()),
            };
            if ready > 0 {
                let len = ready.min(out.len());
                input.copy_to_slice(&mut out[..len]);
                if let End::After(left) = &mut self.end {
                    *left -= len as u64;
                }
                return Ok(len);
            }
            self.wire.receive()?;
        }
    }
}

impl Link {
    pub(super) fn sync_in_full(
        &self,
        wire: &mut Wire,
        id: ReplId,
        offset: u64,
    ) -> Result<(), Error> {
        tracing::info!("Full resync from the primary, at {id}:{offset}");
        self.report(|upstream| {
            (
                upstream.stage,
                upstream.received_bytes,
                upstream.expected_bytes,
            ) = (LinkStage::Syncing, 0, 0)
        });
        let line = wire.line()?;
        let marked = line
            .strip_prefix(b"$EOF:")
            .and_then(|mark| mark.try_into().ok());
        let len = line
            .strip_prefix(b"$")
            .and_then(parse_int)
            .and_then(|len| len.try_into().ok());
        let end = marked.map(End::Before).or(len.map(End::After));
        let end = end.ok_or_else(|| refusal("PSYNC", &line))?;
        self.report(|upstream| upstream.expected_bytes = len.unwrap_or(0));

        let (config, stats) = (self.admin().config.current(), &self.admin().stats);
        let ceiling = Some(stats.process.memory_ceiling.get()).filter(|&ceiling| ceiling > 0);
        let both_fit = ceiling.is_none_or(|ceiling| stats.used_memory() < ceiling / 3);
        let (mut body, mut loader) = (Body { wire, end }, self.new_loader());
        match config.replication.sync_load {
            SyncLoad::AfterFlush => {
                self.install(body.wire, self.new_loader(), id, None, None)?;
                self.load(&mut loader, &mut body)?;
            }
            mode if both_fit || mode == SyncLoad::Beside => self.load(&mut loader, &mut body)?,
            _ => {
                let path = config
                    .dir
                    .join(format!("sync-from-primary-{}.rdb", body.wire.client.id.0));
                let (file, keys) = persistence::download(&self.files, &path, &mut body)?;
                self.install(body.wire, self.new_loader(), id, Some(keys), None)?;
                self.load(
                    &mut loader,
                    Attended {
                        file,
                        wire: body.wire,
                    },
                )?;
            }
        }
        io::copy(&mut body, &mut io::sink())?;
        let (db, keys) = (loader.stream_db(), loader.keys());
        self.install(wire, loader, id, Some(keys), Some(Mark { id, offset, db }))?;
        tracing::info!("The full sync has finished, with {keys} keys");
        Ok(())
    }

    fn new_loader(&self) -> Loader {
        Loader::new(&self.engine, self.clock)
    }

    fn load(&self, loader: &mut Loader, reader: impl Read) -> Result<(), persistence::Error> {
        loader.load_synced(reader, Path::new(NAME), &mut |offset| {
            self.report(|upstream| upstream.received_bytes = offset);
            !self.tenure.has_ended()
        })
    }

    /// Has the keeper put the loader's data in place. The old data is freed on this thread.
    fn install(
        &self,
        wire: &mut Wire,
        loader: Loader,
        from: ReplId,
        keys: Option<u64>,
        mark: Option<Mark>,
    ) -> Result<(), Error> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        let tenure = self.tenure.clone();
        let install = Install {
            loader,
            from,
            keys,
            mark,
            tenure,
            reply,
        };
        self.admin()
            .storage
            .ask(Request::Install(Box::new(install)));
        loop {
            match outcome.recv_timeout(KEEPALIVE) {
                Ok(outcome) => drop(outcome?),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(persistence::Error::Cancelled.into());
                }
                // A failure shows with the next read.
                Err(RecvTimeoutError::Timeout) => {
                    _ = wire.send_raw(b"\n");
                    continue;
                }
            }
            wire.excuse_silence();
            return Ok(());
        }
    }
}

/// A file that is read while the primary is told that the replica is alive.
struct Attended<'a, 'l, R> {
    file: R,
    wire: &'a mut Wire<'l>,
}

impl<R: Read> Read for Attended<'_, '_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        _ = self.wire.send_raw(b"\n");
        self.file.read(out)
    }
}

//! Receives the primary's snapshot. The old data is kept until the new data is known to be sound. The new data
//! is loaded beside the old if both fit in memory, and otherwise it is first checked in a file. With
//! persistence on, the snapshot also becomes the file that a restart loads.

use std::io::{self, Read};
use std::path::Path;

use bytes::Buf;

use super::connection::PrimaryConnection;
use super::handshake::refusal;
use super::{Error, Link};
use crate::config::SyncLoad;
use crate::resp::ReplyLine;
use crossbeam_channel::Sender;

use super::LinkLifetime;
use crate::primitives::threads;
use crate::services::persistence::{Copying, Download, Loader};
use crate::state::control::ControlRequest;
use crate::state::persistence::{self, files::Draft};
use crate::state::replication::{LinkStage, Mark, ReplId};

/// What error messages call the snapshot, in place of a file name.
const NAME: &str = "the primary's snapshot";

/// The snapshot's bytes, as they arrive.
struct Body<'a, 'l> {
    connection: &'a mut PrimaryConnection<'l>,
    end: End,
    /// Why the connection failed. It is kept here because the loader would report it as damaged data.
    failure: Option<io::Error>,
}

enum End {
    After(u64),
    /// This marker follows the snapshot. The primary sends nothing more until the replica answers.
    Before([u8; 40]),
}

impl Read for Body<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = &mut self.connection.input;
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
            if let Err(error) = self.connection.receive() {
                self.failure = Some(error);
                return Err(io::Error::other("the connection has failed"));
            }
        }
    }
}

/// A request to the control thread to replace a replica's data.
pub struct Install {
    pub loader: Loader,
    /// The primary's replication ID. `keys` is its number of keys, if that is known.
    pub from: ReplId,
    pub keys: Option<u64>,
    /// The snapshot's place in the stream. `None` means that the loader is empty, and only frees the old data
    /// before the new data arrives.
    pub mark: Option<Mark>,
    /// The same data in a synced file, with its length, if the replica keeps its data on disk.
    pub file: Option<(Draft, u64)>,
    pub lifetime: LinkLifetime,
    /// Receives the loader back, which then holds the old data.
    pub reply: Sender<Loader>,
}

impl Link {
    pub(super) fn sync_in_full(
        &self,
        connection: &mut PrimaryConnection,
        id: ReplId,
        offset: u64,
    ) -> Result<(), Error> {
        tracing::info!("Full resync from the primary, at {id}:{offset}");
        self.report(|upstream| {
            upstream.stage = LinkStage::Syncing;
            upstream.received_bytes = 0;
            upstream.expected_bytes = 0;
        });
        let line = connection.line()?;
        let marked = line
            .strip_prefix(b"$EOF:")
            .and_then(|mark| mark.try_into().ok());
        let len = match ReplyLine::parse(&line) {
            Ok(ReplyLine::Bulk(len)) => Some(len as u64),
            _ => None,
        };
        let end = marked.map(End::Before).or(len.map(End::After));
        let end = end.ok_or_else(|| refusal("PSYNC", &line))?;
        self.report(|upstream| upstream.expected_bytes = len.unwrap_or(0));

        let failure = None;
        let mut body = Body {
            connection,
            end,
            failure,
        };
        let mut loader = self.new_loader();
        let outcome = self.receive_snapshot(&mut body, &mut loader, id);
        let file = body.failure.map_or(Ok(outcome), Err)??;
        let db = loader.stream_db();
        let keys = loader.keys();
        let old = connection.with_keepalive(|| {
            let file = file.and_then(Download::sync);
            self.install(loader, id, Some(keys), Some(Mark { id, offset, db }), file)
        })?;
        // Free the old data in the background, so that the primary's stream is not held up.
        threads::spawn_or_run("free", move || drop(old));
        tracing::info!("The full sync has finished, with {keys} keys");
        Ok(())
    }

    /// Fills the loader. Returns the snapshot as a file, if persistence is on and one could be written.
    fn receive_snapshot(
        &self,
        body: &mut Body,
        loader: &mut Loader,
        from: ReplId,
    ) -> Result<Option<Download>, Error> {
        let config = self.server().config.current();
        let mode = config.replication.sync_load;
        let is_kept = config.persistence.is_on();
        let is_beside =
            mode == SyncLoad::Beside || (mode != SyncLoad::AfterFlush && self.both_fit_in_memory());
        let is_checked_first = !is_beside && mode != SyncLoad::AfterFlush;
        // The name must be unique: other servers may share the folder, and this server's previous link may
        // still be running.
        let run = &self.server().identity.run_id;
        let link = body.connection.client.id.0;
        let path = config
            .dir
            .join(format!("sync-from-primary-{run}-{link}.rdb"));
        let create = || Download::create(&self.files, &path);
        let mut file = (is_kept || is_checked_first).then(create).flatten();

        let mut start: Box<dyn Read> = Box::new(io::empty());
        if is_checked_first && let Some(mut download) = file.take() {
            tracing::info!("The old data leaves no room for the new, which goes to a file first");
            let Some(taken) = download.receive(&self.files, &mut *body)? else {
                body.connection.with_keepalive(|| {
                    let (reader, keys) = download.check(&self.files)?;
                    self.drop_old_data(from, Some(keys))?;
                    self.load(loader, reader)
                })?;
                return Ok(is_kept.then_some(download));
            };
            start = taken;
        }
        if !is_beside {
            body.connection
                .with_keepalive(|| self.drop_old_data(from, None))?;
        }
        let reader = start.chain(&mut *body);
        let copy = &mut file;
        self.load(loader, Copying { reader, copy })?;
        io::copy(body, &mut io::sink())?;
        Ok(file)
    }

    /// Assumes that the new data is about as large as the old.
    fn both_fit_in_memory(&self) -> bool {
        let config = self.server().config.current();
        let stats = &self.server().stats;
        let fits = |limit: u64, share| limit == 0 || stats.used_memory() < limit / share;
        fits(stats.process.memory_ceiling.get(), 3)
            && fits(config.data.eviction.maxmemory as u64, 2)
    }

    fn drop_old_data(&self, from: ReplId, keys: Option<u64>) -> Result<(), persistence::Error> {
        self.install(self.new_loader(), from, keys, None, None)
            .map(drop)
    }

    fn new_loader(&self) -> Loader {
        Loader::new(&self.engine, self.clock)
    }

    fn load(&self, loader: &mut Loader, reader: impl Read) -> Result<(), persistence::Error> {
        loader.load_synced(reader, Path::new(NAME), &mut |offset| {
            self.report(|upstream| upstream.received_bytes = offset);
            !self.lifetime.has_ended()
        })
    }

    /// Has the control thread put the loader's data in place, and returns the old data.
    fn install(
        &self,
        loader: Loader,
        from: ReplId,
        keys: Option<u64>,
        mark: Option<Mark>,
        file: Option<(Draft, u64)>,
    ) -> Result<Loader, persistence::Error> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        let lifetime = self.lifetime.clone();
        let install = Install {
            loader,
            from,
            keys,
            mark,
            file,
            lifetime,
            reply,
        };
        // If the control thread has ended, the message is dropped along with `reply`, and the receive below
        // fails.
        _ = self.installs.send(install);
        self.server().control.ask(ControlRequest::Install);
        threads::receive(&outcome).ok_or(persistence::Error::Cancelled)
    }
}

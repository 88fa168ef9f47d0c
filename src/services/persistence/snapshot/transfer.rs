//! Sends one snapshot to several replicas. The bytes go straight to their queues while they keep up. Once one
//! falls behind, the rest is spilled to a file, so that no replica holds back the primary.

use std::fmt::Display;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use std::time::Duration;

use bytes::Bytes;

use super::{Feed, Snapshot};
use crate::engine::Engine;
use crate::primitives::threads;
use crate::state::clients::ClientId;
use crate::state::persistence::files::{Draft, Error, Files, attempt};
use crate::state::replication::{Follower, ReplId, Stage};
use crate::store::rdb::Needs;

const QUEUED_BYTES: usize = 8 << 20;
/// The limit on a queue when no file can be written, as in a read-only folder.
const MAX_QUEUED_BYTES: usize = 64 << 20;
const PIECE_BYTES: u64 = 256 * 1024;
const PAUSE: Duration = Duration::from_millis(1);
/// After this many pauses in all, the snapshot spills to a file rather than wait, so that it does not hold up
/// other snapshots.
const MAX_PAUSES: u32 = 5000;

#[derive(Clone)]
pub struct Transfer {
    pub engine: Arc<Engine>,
    pub receivers: Vec<ClientId>,
    /// Whether the snapshot is sent while it is taken, rather than written to a file and sent with its length.
    pub is_streamed: bool,
    /// The RDB features that the survey found, which the receivers can load.
    pub needs: Needs,
    pub files: Files,
    /// The temporary file's name is derived from this path.
    pub path: PathBuf,
}

/// The part that has gone to a file.
#[derive(Default)]
struct Spill {
    file: Option<Draft>,
    /// Why the file could not be created.
    failure: Option<Error>,
    len: u64,
    pauses: u32,
}

impl Transfer {
    /// Returns once the snapshot is over. What is left in a file is sent by a thread for each replica.
    pub fn run(self, mut snapshot: Snapshot) {
        snapshot.allowed_needs = Some(self.needs);
        let file = if self.is_streamed {
            self.stream(&mut snapshot)
        } else {
            self.write(&mut snapshot).map(Some)
        };
        let needs = snapshot.needs;
        drop(snapshot);
        if !self.needs.covers(needs) {
            let replication = &self.engine.server.replication;
            replication.state().missed_needs = Some(needs.and(self.needs));
            return self
                .fail("a newer kind of data was written as it began, so it must begin again");
        }
        for &receiver in &self.receivers {
            let own = Self {
                receivers: vec![receiver],
                ..self.clone()
            };
            let path = file
                .as_ref()
                .map(|file| file.as_ref().map(|draft| &draft.target.path));
            match path.map(|path| path.map(|path| self.files.read(path))) {
                Ok(None) => own.finish(),
                Ok(Some(Ok(source))) => {
                    let sender = own.clone();
                    let send = move || match sender.send_file(source.reader) {
                        Ok(()) => sender.finish(),
                        Err(error) => sender.fail(&error),
                    };
                    if let Err(error) = threads::spawn("transfer", send) {
                        own.fail(format_args!("cannot start a thread: {error}"));
                    }
                }
                Ok(Some(Err(error))) => own.fail(&error),
                Err(error) => own.fail(error),
            }
        }
    }

    fn write(&self, snapshot: &mut Snapshot) -> Result<Draft, Error> {
        let draft = self.files.draft(&self.path)?;
        let len = snapshot.write_with(&draft.target, &self.engine.server.saves, |_| {})?;
        self.begin(format!("${len}\r\n")).map(|()| draft)
    }

    fn stream(&self, snapshot: &mut Snapshot) -> Result<Option<Draft>, Error> {
        let mark = ReplId::random();
        let feed = Arc::clone(&snapshot.feed);
        let mut spill = Spill::default();
        self.begin(format!("$EOF:{mark}\r\n"))?;
        let mut pass_on = |bytes: &[u8]| self.pass_on(bytes, &feed, &mut spill);
        let version = snapshot.version();
        pass_on(&version.header())?;
        let checksum = snapshot.encode(&self.engine.server.saves, &mut pass_on)?;
        pass_on(&snapshot.trailer(&checksum, version))?;
        self.each(|follower| follower.ending = Some(mark))?;
        Ok(spill.file)
    }

    fn pass_on(&self, bytes: &[u8], feed: &Feed, spill: &mut Spill) -> Result<(), Error> {
        while !self.queues_are_below(QUEUED_BYTES)? && spill.file.is_none() {
            let is_urgent = feed.is_behind();
            if (is_urgent || spill.pauses == MAX_PAUSES) && spill.failure.is_none() {
                match self.files.draft(&self.path) {
                    Ok(draft) => spill.file = Some(draft),
                    Err(error) => spill.failure = Some(error),
                }
            } else if is_urgent {
                // With no file to spill to, the queues may grow further, so that writers need not wait.
                if self.queues_are_below(MAX_QUEUED_BYTES)? {
                    break;
                }
                return Err(spill.failure.take().expect("a file has been tried"));
            } else {
                spill.pauses = MAX_PAUSES.min(spill.pauses + 1);
                threads::sleep(PAUSE);
            }
        }
        let Some(draft) = &spill.file else {
            return self.send(Bytes::copy_from_slice(bytes));
        };
        draft.target.write(spill.len, bytes)?;
        spill.len += bytes.len() as u64;
        Ok(())
    }

    fn send_file(&self, mut file: impl Read) -> Result<(), Error> {
        loop {
            let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
            if attempt(
                "read",
                &self.path,
                file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece),
            )? == 0
            {
                return Ok(());
            }
            while !self.queues_are_below(QUEUED_BYTES)? {
                threads::sleep(PAUSE);
            }
            self.send(piece.into())?;
        }
    }

    fn begin(&self, line: String) -> Result<(), Error> {
        self.each(|follower| {
            follower.stage = Stage::Receiving;
            follower.send(line.clone(), &self.engine.server.clients);
        })
    }

    fn send(&self, bytes: Bytes) -> Result<(), Error> {
        self.each(|follower| follower.send(bytes.clone(), &self.engine.server.clients))
    }

    fn queues_are_below(&self, limit: usize) -> Result<bool, Error> {
        let mut queues_are_below = true;
        self.each(|follower| queues_are_below &= follower.queued_bytes() < limit)?;
        Ok(queues_are_below)
    }

    fn finish(&self) {
        _ = self.each(|follower| follower.end_transfer(&self.engine.server.clients));
    }

    pub fn fail(&self, cause: impl Display) {
        let server = &self.engine.server;
        _ = self.each(|follower| {
            server
                .replication
                .fail_sync(follower, &cause, &server.clients)
        });
    }

    /// Calls `visit` for each receiver. Fails once they have all disconnected.
    fn each(&self, visit: impl FnMut(&mut Follower)) -> Result<(), Error> {
        self.engine.server.replication.change(|state| {
            let own = state
                .followers
                .iter_mut()
                .filter(|follower| self.receivers.contains(&follower.client.id));
            (own.map(visit).count() > 0)
                .then_some(())
                .ok_or(Error::Cancelled)
        })
    }
}

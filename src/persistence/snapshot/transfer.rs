//! Sends one snapshot to several replicas. It goes straight to their queues for as long as they keep
//! up. From where one does not, it is spilled to a file, so that no replica holds back the primary.

use std::fmt::Display;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use std::time::Duration;

use bytes::Bytes;

use super::{Feed, Snapshot};
use crate::clients::ClientId;
use crate::engine::Engine;
use crate::persistence::files::{Draft, Error, Files, attempt};
use crate::rdb::Needs;
use crate::replication::{Follower, ReplId, Stage};
use crate::threads;

const QUEUED_BYTES: usize = 8 << 20;
const PIECE_BYTES: u64 = 256 * 1024;
const PAUSE: Duration = Duration::from_millis(1);
/// After this many pauses in all, the snapshot stops waiting, since another may want its turn.
const MOST_PAUSES: u32 = 5000;

#[derive(Clone)]
pub struct Transfer {
    pub engine: Arc<Engine>,
    pub receivers: Vec<ClientId>,
    /// It is sent as it is taken, rather than with its length first.
    pub is_streamed: bool,
    pub files: Files,
    /// What its file is named after.
    pub path: PathBuf,
}

/// The part that has gone to a file.
#[derive(Default)]
struct Spill {
    file: Option<Draft>,
    len: u64,
    pauses: u32,
}

impl Transfer {
    /// Returns once the snapshot is over. What is left in a file is sent by a thread for each replica.
    pub fn run(self, snapshot: Snapshot) {
        let file = if self.is_streamed {
            self.stream(snapshot)
        } else {
            self.write(snapshot).map(Some)
        };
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
                    threads::spawn("transfer", move || match own.send_file(source.reader) {
                        Ok(()) => own.finish(),
                        Err(error) => own.fail(&error),
                    });
                }
                Ok(Some(Err(error))) => own.fail(&error),
                Err(error) => own.fail(error),
            }
        }
    }

    fn write(&self, snapshot: Snapshot) -> Result<Draft, Error> {
        let draft = self.files.draft(&self.path)?;
        let (len, needs) =
            snapshot.write_with(&draft.target, &self.engine.admin.storage, |_| {})?;
        self.turn_away_unfit(needs)?;
        self.begin(format!("${len}\r\n")).map(|()| draft)
    }

    /// The header goes before anything is known of the data, so it has the lowest version. Redis
    /// reads its newer types under that too.
    fn stream(&self, mut snapshot: Snapshot) -> Result<Option<Draft>, Error> {
        let (mark, feed, mut spill) = (
            ReplId::random(),
            Arc::clone(&snapshot.feed),
            Spill::default(),
        );
        self.begin(format!("$EOF:{mark}\r\n"))?;
        let mut pass_on = |bytes: &[u8]| self.pass_on(bytes, &feed, &mut spill);
        let version = snapshot.version_for(Needs::NOTHING);
        pass_on(&version.header())?;
        let (needs, checksum) = snapshot.encode(&self.engine.admin.storage, &mut pass_on)?;
        self.turn_away_unfit(needs)?;
        pass_on(&snapshot.trailer(&checksum, version))?;
        self.each(|follower| follower.ending = Some(mark))?;
        Ok(spill.file)
    }

    fn pass_on(&self, bytes: &[u8], feed: &Feed, spill: &mut Spill) -> Result<(), Error> {
        while !self.has_room()? && spill.file.is_none() {
            if feed.is_behind() || spill.pauses == MOST_PAUSES {
                spill.file = Some(self.files.draft(&self.path)?);
            } else {
                spill.pauses += 1;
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
            while !self.has_room()? {
                threads::sleep(PAUSE);
            }
            self.send(piece.into())?;
        }
    }

    fn begin(&self, line: String) -> Result<(), Error> {
        self.each(|follower| {
            follower.stage = Stage::Receiving;
            follower.send(line.clone(), &self.engine.admin.clients);
        })
    }

    fn send(&self, bytes: Bytes) -> Result<(), Error> {
        self.each(|follower| follower.send(bytes.clone(), &self.engine.admin.clients))
    }

    fn has_room(&self) -> Result<bool, Error> {
        let mut has_room = true;
        self.each(|follower| has_room &= follower.queued_bytes() < QUEUED_BYTES)?;
        Ok(has_room)
    }

    fn finish(&self) {
        _ = self.each(|follower| follower.end_transfer(&self.engine.admin.clients));
    }

    fn fail(&self, error: &Error) {
        _ = self.each(|follower| self.give_up(follower, error));
    }

    /// A peer drops its own data for a file that is whole, and exits if it then cannot read it.
    fn turn_away_unfit(&self, needs: Needs) -> Result<(), Error> {
        self.each(|follower| {
            if let Some(data) = follower.greeting.cannot_hold(needs) {
                self.give_up(follower, format_args!("it cannot hold {data}"));
            }
        })
    }

    fn give_up(&self, follower: &Follower, cause: impl Display) {
        let (admin, name) = (&self.engine.admin, follower.name());
        tracing::warn!("The full sync of replica {name} has failed: {cause}");
        admin.replication.counts.failed_syncs.add(1);
        admin.clients.kill(&follower.client);
    }

    /// Fails once all its replicas have gone.
    fn each(&self, visit: impl FnMut(&mut Follower)) -> Result<(), Error> {
        self.engine.admin.replication.change(|state| {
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

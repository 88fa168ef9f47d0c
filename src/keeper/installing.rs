//! Puts what a full sync has brought in the place of a replica's data.

use std::sync::Arc;

use super::Keeper;
use crate::engine::Logging;
use crate::keyspace::{Database, DbIndex};
use crate::obstacles::Obstacles;
use crate::persistence::Install;
use crate::persistence::files::{Error, beside};
use crate::persistence::snapshot::Purpose;
use crate::replication::ReplId;
use crate::sync::lock;

const KEPT_FILES: usize = 3;

impl Keeper {
    pub(super) fn install(&mut self, install: Install) {
        let Install {
            mut loader,
            from,
            keys,
            mark,
            tenure,
            reply,
        } = install;
        // Only this thread ends a tenure.
        if tenure.has_ended() {
            return;
        }
        self.cancel_job();
        if let Err(error) = keys.map_or(Ok(()), |keys| self.keep_if_wiped(from, keys)) {
            return drop(reply.send(Err(error)));
        }
        let (engine, gate) = (Arc::clone(&self.engine), Arc::clone(&self.gate));
        let (admin, _gate) = (&engine.admin, lock(&gate));
        // The old files stay as they are, until a rewrite has taken their place.
        admin.storage.appender.close();
        admin
            .storage
            .signals
            .set(Obstacles::LOADING, mark.is_none());
        admin.storage.status().load_started_at = self.now();
        let (keys, _) = loader.install(&mut self.visitor);
        if mark.is_some() {
            self.visitor
                .visit(move |_, db| db.shards()[0].stats().changes.add(keys.max(1)));
        }
        admin.replication.change(|state| {
            match mark {
                Some(mark) => state.history.restart_at(mark),
                None => state.history.forget(),
            }
            state.followers.dismiss(&admin.clients);
        });
        _ = reply.send(Ok(loader));
    }

    /// A primary that has restarted without its data would wipe out its replicas' too. So if another
    /// stream is to bring under half as many keys, the present ones are saved first.
    fn keep_if_wiped(&mut self, from: ReplId, coming: u64) -> Result<(), Error> {
        let held = self.visitor.visit(|_, db| {
            DbIndex::all()
                .flat_map(|index| db.parts(index).map(Database::len))
                .sum::<usize>() as u64
        });
        let settings = &self.config.persistence;
        let shuns_disk = self.config.replication.deletes_sync_files
            && !settings.appendonly
            && settings.save.is_empty();
        if shuns_disk || held <= 2 * coming || from == self.replication().state().history.id() {
            return Ok(());
        }
        let path = |age: usize| beside(&self.rdb_path(), "", &format!(".before-sync-{age}"));
        let paths: Vec<_> = (1..=KEPT_FILES).map(path).collect();
        let draft = self.files.draft(&paths[0])?;
        let len = self
            .cut_marked(Purpose::Rdb, Logging::Unchanged, |_| {})
            .write(&draft.target, self.storage())?;
        // A primary that keeps restarting must not push out the one file that matters.
        let len_of = |path| self.files.read(path).map_or(0, |source| source.len);
        let (oldest, newer) = paths.split_last().expect("some are kept");
        let is_spared =
            len_of(oldest) > 2 * newer.iter().map(|path| len_of(path)).fold(len, u64::max);
        (if is_spared { newer } else { &paths })
            .windows(2)
            .rev()
            .try_for_each(|pair| self.files.rename(&pair[0], &pair[1]))?;
        draft.publish(&paths[0])?;
        self.replication().counts.kept_files.add(1);
        tracing::warn!(
            "The primary has {coming} keys, and this replica had {held}. They are kept in {:?}",
            paths[0]
        );
        Ok(())
    }
}

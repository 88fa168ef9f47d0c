//! CONFIG REWRITE, ACL SAVE and ACL LOAD, which the control thread does so that no shard waits for the disk.

use std::path::Path;

use super::ControlThread;
use crate::resp::Error;
use crate::services::config_files;
use crate::state::clients::DeferredReply;
use crate::state::{ServerState, acl};

pub(super) fn rewrite(server: &ServerState, deferred: Option<DeferredReply>) {
    let config = server.config.current();
    let outcome = match config
        .file
        .as_ref()
        .map(|path| config_files::rewrite(&config, &server.acl.users(), path))
    {
        None => Err(Error::new(
            "ERR The server is running without a config file",
        )),
        Some(Ok(())) => {
            tracing::info!("The configuration file has been rewritten");
            Ok(())
        }
        Some(Err(cause)) => {
            tracing::warn!("CONFIG REWRITE has failed: {cause}");
            Err(format!("ERR Rewriting config file: {cause}").into())
        }
    };
    if let Some(deferred) = deferred {
        deferred.reply(&server.clients, |reply| outcome.and_then(|()| reply.ok()));
    }
}

pub(super) fn save_users(server: &ServerState, path: &Path, deferred: DeferredReply) {
    let outcome = acl::save_file(&server.acl.users(), path);
    deferred.reply(&server.clients, |reply| outcome.and_then(|()| reply.ok()));
}

impl ControlThread {
    pub(super) fn load_users(&mut self, path: &Path, deferred: DeferredReply) {
        let loaded = acl::read_file(&self.engine.server.config.current(), path);
        let caller = deferred.client.clone();
        let outcome = match loaded {
            Ok(loaded) => {
                self.job_poster.run_job(move |context, _| {
                    let server = context.server;
                    (server.acl).change(&server.clients, Some(&caller), |users| *users = loaded)
                });
                Ok(())
            }
            Err(error) => Err(error),
        };
        self.answer(Some(deferred), |reply| outcome.and_then(|()| reply.ok()));
    }
}

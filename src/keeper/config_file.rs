//! CONFIG REWRITE, ACL SAVE and ACL LOAD, which the keeper does so that no shard waits for the disk.

use std::path::Path;

use super::Keeper;
use crate::acl;
use crate::admin::Admin;
use crate::clients::Promise;
use crate::config;
use crate::resp::Error;

pub(super) fn rewrite(admin: &Admin, promise: Option<Promise>) {
    let config = admin.config.current();
    let outcome = match config
        .file
        .as_ref()
        .map(|path| config::rewrite(&config, &admin.acl.users(), path))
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
    if let Some(promise) = promise {
        promise.keep(&admin.clients, |reply| outcome.and_then(|()| reply.ok()));
    }
}

pub(super) fn save_users(admin: &Admin, path: &Path, promise: Promise) {
    let outcome = acl::save_file(admin, path);
    promise.keep(&admin.clients, |reply| outcome.and_then(|()| reply.ok()));
}

impl Keeper {
    pub(super) fn load_users(&mut self, path: &Path, promise: Promise) {
        let loaded = acl::read_file(&self.engine.admin, path);
        let caller = promise.client.clone();
        let outcome = match loaded {
            Ok(loaded) => {
                self.visitor.visit(move |scene, _| {
                    let admin = scene.admin;
                    (admin.acl).change(&admin.clients, Some(&caller), |users| *users = loaded)
                });
                Ok(())
            }
            Err(error) => Err(error),
        };
        self.answer(Some(promise), |reply| outcome.and_then(|()| reply.ok()));
    }
}

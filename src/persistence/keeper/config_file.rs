//! CONFIG REWRITE, which the keeper does so that no shard waits for the disk.

use crate::clients::Promise;
use crate::commands::Admin;
use crate::config;
use crate::resp::Error;

pub(super) fn rewrite(admin: &Admin, promise: Promise) {
    let config = admin.config.current();
    let outcome = match config
        .file
        .as_ref()
        .map(|path| config::rewrite(&config, path))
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
    promise.keep(&admin.clients, |reply| outcome.and_then(|()| reply.ok()));
}

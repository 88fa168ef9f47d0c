//! Threads, sockets and clocks: all the I/O that the core leaves out.

mod clock;
mod connection;
mod executor;
mod listener;
mod metrics_server;
mod packing;
mod receive;
mod supervisor;
mod system;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use self::executor::Executor;
use self::supervisor::Supervisor;
pub use self::system::machine;
use self::worker::{Poller, Worker};
use crate::config::Config;
use crate::engine::Engine;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("none of the addresses to listen on exists on this machine")]
    NoAddress,
    #[error("cannot change to the directory {0:?}: {1}")]
    Directory(PathBuf, io::Error),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// Serves until SHUTDOWN, SIGTERM or SIGINT.
pub fn serve(mut config: Config) -> Result<(), StartError> {
    let entered = std::env::set_current_dir(&config.dir).and_then(|()| std::env::current_dir());
    config.dir = entered.map_err(|error| StartError::Directory(config.dir.clone(), error))?;
    let (stop, stopped) = supervisor::stop_signal()?;
    let mut listeners = listener::bind_all(&config.bind, config.port)?;
    let metrics_listeners = match config.metrics_port {
        0 => Vec::new(),
        port => listener::bind_all(&config.metrics_bind, port)?,
    };
    let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
    tracing::info!("shardine {version} is starting, PID: {pid}");

    let executor = Executor::probe();
    let cores = system::cores_for(&config);
    let pollers = cores
        .iter()
        .map(|_| Poller::new())
        .collect::<io::Result<Vec<_>>>()?;
    let wakers = pollers.iter().map(Poller::waker).collect();
    let (port, shards) = (config.port, config.shards);
    let identity = system::identity(executor.name());
    let engine = Arc::new(Engine::new(config, identity, wakers, system::secret_seed()));
    let (inboxes, receivers) = worker::Inboxes::new(&engine, cores.len());
    let mut supervisor = Supervisor::new(Arc::clone(&engine), inboxes.clone(), cores.clone());
    supervisor.sample();

    metrics_server::start(metrics_listeners, &engine)?;
    for (index, (poller, inbox)) in pollers.into_iter().zip(receivers).enumerate() {
        // The first worker accepts every connection, and passes on those that are not to be its own.
        let listeners = std::mem::take(&mut listeners);
        let links = worker::Links {
            inbox,
            inboxes: inboxes.clone(),
            stop: stop.clone(),
        };
        let worker = Worker::new(Arc::clone(&engine), index, poller, listeners, links)?;
        executor.spawn(worker, index, cores[index].clone())?;
    }
    tracing::info!(
        "Server initialized with {shards} shards on {} workers",
        cores.len()
    );
    tracing::info!("Ready to accept connections on port {port}");

    let reason = supervisor.run(&stopped);
    tracing::info!("Stopping on {reason}");
    Ok(())
}

//! Why the server could not start.

use std::io;
use std::path::PathBuf;

use crate::config::tls;
use crate::state::persistence;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {0}: {1}")]
    Listen(String, io::Error),
    #[error("none of the addresses to listen on exists on this machine")]
    NoAddress,
    #[error("there is nothing to listen on: give a port and an address, or a unixsocket")]
    NoListener,
    #[error("port and tls-port must differ")]
    SamePort,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] tls::Error),
    #[error("cannot open the log file {0:?}: {1}")]
    Log(PathBuf, io::Error),
    /// An error that a daemon has reported to its parent.
    #[error("{0}")]
    Daemon(String),
    #[error("cannot change to the directory {0:?}: {1}")]
    Directory(PathBuf, io::Error),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
    #[error("cannot start: {0}")]
    Load(#[from] persistence::Error),
    #[error("cannot start as a Sentinel: {0}")]
    Sentinel(String),
    #[error("cannot start as a cluster node: {0}")]
    Cluster(String),
}

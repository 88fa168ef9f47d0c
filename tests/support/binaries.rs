//! Finds the programs to run. A peer that is missing is an error, never a reason to skip.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

/// The shardine binary that cargo built beside the running test or benchmark.
pub fn shardine_binary() -> PathBuf {
    if let Some(path) = env::var_os("CARGO_BIN_EXE_shardine") {
        return path.into();
    }
    // This program was not started by cargo. It is in `deps`, one folder below the server.
    let program = env::current_exe().expect("the running program has a path");
    let deps = program.parent().expect("a program is in a folder");
    deps.with_file_name("shardine")
}

/// A server that shardine is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Redis,
    Valkey,
}

impl Peer {
    /// The binary named by the peer's environment variable, or else the one on the PATH.
    pub fn locate(self) -> io::Result<PathBuf> {
        let (variable, program) = match self {
            Peer::Redis => ("SHARDINE_REDIS", "redis-server"),
            Peer::Valkey => ("SHARDINE_VALKEY", "valkey-server"),
        };
        let named = env::var_os(variable).map(PathBuf::from);
        named.or_else(|| find_on_path(program)).ok_or_else(|| {
            let advice = format!("{program} is not on the PATH: add it, or set {variable} to it");
            io::Error::new(io::ErrorKind::NotFound, advice)
        })
    }
}

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|candidate| candidate.is_file())
}

/// What `binary --version` prints.
pub fn version_of(binary: &Path) -> io::Result<String> {
    let mut command = Command::new(binary);
    let output = command.arg("--version").stdin(Stdio::null()).output();
    let output = output.map_err(|error| cannot_run(binary, &error))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Whether `binary` is Redis or Valkey, which refuse shardine's own directives. Putting a peer in
/// shardine's place shows a harness's noise and false alarms.
pub fn is_peer(binary: &Path) -> io::Result<bool> {
    let version = version_of(binary)?;
    Ok(!version.contains("shardine"))
}

pub(super) fn cannot_run(binary: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot run {}: {error}", binary.display());
    io::Error::new(error.kind(), message)
}

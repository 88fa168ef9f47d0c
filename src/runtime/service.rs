//! Running as a service: daemonizing, the pid file, and notifications to systemd.

use std::fs;
use std::io::{self, PipeWriter, Read, Write};
use std::path::{Path, PathBuf};

use fork::Fork;
use sd_notify::NotifyState;

use super::StartError;
use crate::config::{Process, Supervised};

const DAEMON_PIDFILE: &str = "/var/run/redis.pid";
/// What a daemon writes to its parent on success. Any other text is an error.
const LISTENING: &str = "\0";

/// A file that is removed when the server stops.
pub struct RemoveOnDrop(PathBuf);

impl RemoveOnDrop {
    /// The path is made absolute, because CONFIG SET may change the working directory.
    pub fn new(path: &Path) -> Self {
        Self(std::path::absolute(path).unwrap_or(path.into()))
    }
}

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!("Cannot remove {:?}: {error}", self.0);
        }
    }
}

pub struct ServiceManager {
    /// In a daemon, the pipe to its parent, until the parent has been told the outcome.
    parent: Option<PipeWriter>,
    pidfile_path: Option<PathBuf>,
    pidfile: Option<RemoveOnDrop>,
    pub is_supervised: bool,
}

impl ServiceManager {
    /// Daemonizes if the settings ask for it. The parent gets `None` once the daemon is listening. Call this
    /// before any thread is started.
    pub fn start(settings: &Process) -> Result<Option<Self>, StartError> {
        let is_under = |supervisor, variable| {
            [supervisor, Supervised::Auto].contains(&settings.supervised)
                && std::env::var_os(variable).is_some()
        };
        let mut service = Self {
            parent: None,
            pidfile_path: settings.pidfile.clone(),
            pidfile: None,
            is_supervised: is_under(Supervised::Systemd, "NOTIFY_SOCKET"),
        };
        if is_under(Supervised::Upstart, "UPSTART_JOB") {
            // Upstart takes this signal to mean that the job has started, and resumes it.
            signal_hook::low_level::raise(signal_hook::consts::SIGSTOP)?;
            return Ok(Some(service));
        }
        if !settings.daemonize || service.is_supervised {
            return Ok(Some(service));
        }
        let (mut from_child, to_parent) = io::pipe()?;
        if let Fork::Child = fork::fork()? {
            fork::setsid()?;
            fork::redirect_stdio()?;
            service.parent = Some(to_parent);
            service.pidfile_path.get_or_insert(DAEMON_PIDFILE.into());
            return Ok(Some(service));
        }
        drop(to_parent);
        let mut report = String::new();
        from_child.read_to_string(&mut report)?;
        match report.as_str() {
            LISTENING => Ok(None),
            "" => Err(StartError::Daemon(
                "the server ended before it listened".into(),
            )),
            _ => Err(StartError::Daemon(report)),
        }
    }

    /// The pid file is written only now, so that a start that fails leaves another server's alone.
    pub fn note_listening(&mut self) {
        if let Some(path) = self.pidfile_path.take() {
            match fs::write(&path, format!("{}\n", std::process::id())) {
                Ok(()) => self.pidfile = Some(RemoveOnDrop::new(&path)),
                Err(error) => tracing::warn!("Cannot write the pid file {path:?}: {error}"),
            }
        }
        self.tell_parent(LISTENING);
    }

    pub fn note_ready(&self) {
        self.notify(&[
            NotifyState::Status("Ready to accept connections"),
            NotifyState::Ready,
        ]);
    }

    /// Call this only when the shutdown can no longer be aborted, because systemd kills a service that lingers
    /// afterwards.
    pub fn note_stopping(&self) {
        self.notify(&[NotifyState::Stopping]);
    }

    pub fn note_failure(&mut self, error: &StartError) {
        self.tell_parent(&error.to_string());
    }

    fn tell_parent(&mut self, report: &str) {
        if let Some(mut parent) = self.parent.take() {
            // A parent that has gone needs no report.
            _ = parent.write_all(report.as_bytes());
        }
    }

    fn notify(&self, states: &[NotifyState]) {
        if self.is_supervised
            && let Err(error) = sd_notify::notify(states)
        {
            tracing::warn!("Cannot notify systemd: {error}");
        }
    }
}

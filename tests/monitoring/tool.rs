//! Runs Prometheus's programs. One that is missing is an error, never a reason to skip.

use std::fs;
use std::process::{Child, Command, Stdio};

use support::{die_with_this_thread, find_on_path, free_port, http_get, poll};
use tempfile::NamedTempFile;

pub fn command(program: &str) -> Command {
    let path = find_on_path(program).unwrap_or_else(|| panic!("{program} should be on the PATH"));
    let mut command = Command::new(path);
    // The exporter takes settings from the environment too.
    command.env_clear().stdin(Stdio::null());
    die_with_this_thread(&mut command);
    command
}

/// Runs the command. Returns whether it succeeded, and what it printed.
pub fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), text)
}

/// A program that serves HTTP on loopback, killed on drop.
pub struct Service {
    child: Child,
    log: NamedTempFile,
    pub port: u16,
}

impl Service {
    /// Waits until `ready_path` answers.
    pub fn start(command: &mut Command, ready_path: &str) -> Self {
        let port = free_port().unwrap();
        let log = NamedTempFile::new().unwrap();
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let child = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        let service = Self { child, log, port };
        let answer = poll(|| {
            http_get(port, ready_path)
                .ok()
                .filter(|&(status, _)| status == 200)
        });
        assert!(answer.is_some(), "it did not start:\n{}", service.log());
        service
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

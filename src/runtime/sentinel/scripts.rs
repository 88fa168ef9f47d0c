//! Runs a Sentinel's scripts as processes. There is no shell, so arguments are passed exactly as they are.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::Access;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::config::sentinel::Words;
use crate::state::sentinel::{Input, ScriptId};

/// The exit code to report if a script cannot be started. The script is not retried.
const CANNOT_RUN: i32 = 2;
/// The exit code to report if the system is short of processes or memory. The script is retried.
const TRY_AGAIN: i32 = 1;

#[derive(Default)]
pub struct Scripts(HashMap<ScriptId, Child>);

/// A bare name is a file in `dir`, and is not looked for on the PATH.
fn program(path: &[u8]) -> PathBuf {
    Path::new(".").join(OsStr::from_bytes(path))
}

pub fn is_executable(path: &[u8]) -> bool {
    let program = program(path);
    program.is_file() && rustix::fs::access(program, Access::EXEC_OK).is_ok()
}

impl Scripts {
    pub fn run(&mut self, id: ScriptId, words: &Words) -> Input {
        let mut command = Command::new(program(&words[0]));
        command.args(words[1..].iter().map(|word| OsStr::from_bytes(word)));
        match command.stdin(Stdio::null()).process_group(0).spawn() {
            Ok(child) => Input::ScriptBegan(id, self.0.entry(id).or_insert(child).id()),
            Err(error) => {
                tracing::warn!("Cannot run {:?}: {error}", command.get_program());
                let code = match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::OutOfMemory => TRY_AGAIN,
                    _ => CANNOT_RUN,
                };
                Input::ScriptEnded(id, Some(code))
            }
        }
    }

    /// Also kills whatever the script has started.
    pub fn kill(&self, id: ScriptId) {
        if let Some(child) = self.0.get(&id) {
            // The script may already have ended.
            _ = kill_process_group(Pid::from_child(child), Signal::KILL);
        }
    }

    pub fn reap(&mut self, inputs: &mut Vec<Input>) {
        self.0.retain(|&id, child| {
            let code = match child.try_wait() {
                Ok(None) => return true,
                Ok(Some(status)) => status.code(),
                Err(_) => Some(CANNOT_RUN),
            };
            inputs.push(Input::ScriptEnded(id, code));
            false
        });
    }
}

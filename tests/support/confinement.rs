//! Starts a server under limits: where io_uring cannot be had, as in a container, or files cannot grow.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Makes `io_uring_setup` fail with EPERM, as Docker's default profile does.
pub fn deny_io_uring(command: &mut Command) {
    filter_call(command, libc::SYS_io_uring_setup, DENIED);
}

/// Allows `io_uring_setup` but denies `io_uring_enter`, as some sandboxes do.
pub fn deny_entering_io_uring(command: &mut Command) {
    filter_call(command, libc::SYS_io_uring_enter, DENIED);
}

/// As a systemd unit with `SystemCallFilter=~@resources` does.
pub fn kill_on_pinning(command: &mut Command) {
    filter_call(
        command,
        libc::SYS_sched_setaffinity,
        SeccompAction::KillProcess,
    );
}

/// As when the file that is to be replaced is a mount point.
pub fn make_renaming_busy(command: &mut Command) {
    let busy = || SeccompAction::Errno(libc::EBUSY as u32);
    #[cfg(target_arch = "x86_64")]
    filter_call(command, libc::SYS_rename, busy());
    filter_call(command, libc::SYS_renameat, busy());
}

const DENIED: SeccompAction = SeccompAction::Errno(libc::EPERM as u32);

fn filter_call(command: &mut Command, call: i64, action: SeccompAction) {
    let architecture = std::env::consts::ARCH.try_into();
    let filter = SeccompFilter::new(
        BTreeMap::from([(call, Vec::new())]),
        SeccompAction::Allow,
        action,
        architecture.expect("seccompiler should know this architecture"),
    );
    let program = filter.and_then(BpfProgram::try_from);
    let program = program.expect("the filter should be valid");
    let install =
        move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error());
    // SAFETY: the closure makes two system calls on a program that was built before the fork. It
    // takes no lock and allocates nothing.
    unsafe { command.pre_exec(install) };
}

/// Leaves too little lockable memory for a ring.
pub fn limit_locked_memory(command: &mut Command) {
    const ONE_PAGE: Rlimit = Rlimit {
        current: Some(4096),
        maximum: Some(4096),
    };
    let lower = || Ok(rustix::process::setrlimit(Resource::Memlock, ONE_PAGE)?);
    // SAFETY: the closure makes one system call. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(lower) };
}

/// Makes a write fail if it would take a file past this size.
pub fn limit_file_size(command: &mut Command, bytes: u64) {
    let current = Some(bytes);
    let maximum = Some(bytes);
    let lower = move || {
        Ok(rustix::process::setrlimit(
            Resource::Fsize,
            Rlimit { current, maximum },
        )?)
    };
    // SAFETY: the closure makes one system call. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(lower) };
}

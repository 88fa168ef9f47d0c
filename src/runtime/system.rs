//! What the kernel says about the machine and this process.

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use fork::Fork;
use procfs::process::Process;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use super::clock;
use crate::config::{Config, Machine};
use crate::state::Identity;
use crate::stats::{Gauge, ProcessStats};

/// Also raises the limit on open files as far as it may go. Call it before any thread is pinned.
pub fn machine() -> Machine {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, the limit that holds is read back below.
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    Machine {
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        open_files: getrlimit(Resource::Nofile)
            .current
            .map_or(usize::MAX, |limit| limit as usize),
    }
}

/// The core of one worker.
#[derive(Clone)]
pub struct Core {
    /// `None` if the worker is not pinned.
    pub id: Option<usize>,
    /// The kernel's id for the worker's thread, once it runs.
    pub worker_thread: Arc<Gauge>,
}

impl Core {
    /// How long the worker has spent runnable but waiting for this core.
    pub fn worker_delay(&self) -> Option<Duration> {
        let process = Process::myself().ok()?;
        let thread = process
            .task_from_tid(self.worker_thread.get() as i32)
            .ok()?;
        Some(Duration::from_nanos(thread.schedstat().ok()?.run_delay))
    }
}

/// Chooses each worker's core. The first core depends on the port, so that servers on one machine take
/// different cores. Nothing is pinned under a container's CPU quota, where cores are shared and every container
/// has the same port.
pub fn cores_for(config: &Config) -> Vec<Core> {
    let allowed =
        core_affinity::get_core_ids().filter(|allowed| allowed.len() <= config.machine.cores);
    let allowed = allowed.filter(|_| config.process.pins_workers && may_pin());
    let allowed = allowed.unwrap_or_default();
    let stride = if config.workers() < allowed.len() {
        config.workers()
    } else {
        1
    };
    let mut ids = allowed
        .iter()
        .cycle()
        .skip(usize::from(config.port) * stride % allowed.len().max(1));
    let core = |_| Core {
        id: ids.next().map(|core| core.id),
        worker_thread: Arc::default(),
    };
    (0..config.workers()).map(core).collect()
}

/// A filter of system calls may kill the process that pins a thread, as Debian's unit for Redis does. So a child
/// process tries it first.
fn may_pin() -> bool {
    let status = Process::myself().and_then(|own| own.status());
    if status.is_ok_and(|status| status.seccomp == Some(0)) {
        return true;
    }
    let may_pin = match fork::fork() {
        Ok(Fork::Parent(child)) => fork::waitpid(child).is_ok_and(|status| status == 0),
        Ok(Fork::Child) => {
            // If it is killed, it leaves no core file.
            _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
            let pinned = sched_getaffinity(None).and_then(|all| sched_setaffinity(None, &all));
            signal_hook::low_level::exit(pinned.is_err().into())
        }
        Err(_) => false,
    };
    if !may_pin {
        tracing::info!("The sandbox forbids pinning threads to cores, so they are not pinned");
    }
    may_pin
}

/// How long each core has been idle. Time that the kernel calls `iowait` is idle too, and so is that of processes
/// with a lowered priority, which would give way to a worker.
///
/// procfs is not used here because it drops the cores' numbers, which have gaps while a core is offline.
pub fn idle_times() -> HashMap<usize, Duration> {
    let is_lowered = rustix::process::getpriority_process(None).is_ok_and(|nice| nice > 0);
    let core_line = |line: &str| {
        let mut words = line.strip_prefix("cpu")?.split(' ');
        let core = words.next()?.parse().ok()?;
        let mut after = |skipped| words.nth(skipped)?.parse::<u64>().ok();
        let (nice, idle, iowait) = (after(1)?, after(1)?, after(0)?);
        // If this server has a lowered priority itself, such processes are its equals.
        let nice = if is_lowered { 0 } else { nice };
        Some((core, clock_ticks(nice + idle + iowait)))
    };
    fs::read_to_string("/proc/stat")
        .unwrap_or_default()
        .lines()
        .filter_map(core_line)
        .collect()
}

pub fn sample_process(stats: &ProcessStats) {
    let both = |own: Process| Ok((own.stat()?, own.task_main_thread()?.stat()?));
    let Ok((stat, main)) = Process::myself().and_then(both) else {
        return;
    };
    let micros = |ticks| clock_ticks(ticks).as_micros() as u64;
    stats.main_user_micros.set(micros(main.utime));
    stats.main_system_micros.set(micros(main.stime));
    stats.user_micros.set(micros(stat.utime));
    stats.system_micros.set(micros(stat.stime));
    stats.resident_bytes.set(stat.rss * procfs::page_size());
}

/// The bytes of the process that are in memory, or 0 if that cannot be read.
pub fn resident_bytes() -> u64 {
    let sizes = Process::myself().and_then(|own| own.statm());
    sizes.map_or(0, |sizes| sizes.resident * procfs::page_size())
}

fn clock_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

pub fn secret_seed() -> [u64; 4] {
    // The standard library keys these from the kernel's random source.
    std::array::from_fn(|_| RandomState::new().hash_one(0))
}

pub fn identity(runtime: &'static str, is_supervised: bool) -> Identity {
    let machine = rustix::system::sysinfo();
    let uname = rustix::system::uname();
    let os = [uname.sysname(), uname.release(), uname.machine()].map(|word| word.to_string_lossy());
    Identity {
        started_at: clock::now_micros() / 1000,
        process_id: std::process::id(),
        run_id: secret_seed()
            .map(|word| format!("{:010x}", word >> 24))
            .concat(),
        os: os.join(" "),
        executable: std::env::current_exe()
            .unwrap_or_default()
            .display()
            .to_string(),
        runtime,
        is_supervised,
        system_memory: machine.totalram * u64::from(machine.mem_unit),
    }
}

//! What the kernel knows of a process: its CPU time, its memory, and the cores it may use.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::param::clock_ticks_per_second;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The time that a process's living threads have spent on a core. The scheduler counts it in
/// nanoseconds, where `/proc/PID/stat` has only hundredths of a second.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let task = task?.path();
        match fs::read_to_string(task.join("schedstat")) {
            Ok(statistics) => total += Duration::from_nanos(first_number(&statistics)?),
            Err(_) if !task.exists() => {}
            Err(error) => return Err(error).context("cannot read the scheduler's statistics"),
        }
    }
    Ok(total)
}

/// The CPU time of all the children that this process has waited for, to a clock tick.
pub fn children_cpu_time() -> Result<Duration> {
    // Fields 16 and 17 are their user and system time; the first after the name is field 3.
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, after_name) = stat.rsplit_once(')').context("stat has no name")?;
    let fields = after_name.split_whitespace().skip(16 - 3).take(2);
    let ticks: u64 = fields.map(first_number).sum::<Result<_>>()?;
    Ok(Duration::from_millis(
        ticks * 1000 / clock_ticks_per_second(),
    ))
}

/// Resident bytes, counted from the page tables; the figure in `/proc/PID/status` is an estimate.
pub fn resident_bytes(pid: u32) -> Result<u64> {
    rollup_bytes(pid, "Rss:")
}

/// The most bytes that have been resident at once.
pub fn peak_resident_bytes(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(first_number(kilobytes.context("the status has no peak")?)? * 1024)
}

/// The resident bytes of a process and its children, with a page that they share counted once.
pub fn family_bytes(pid: u32) -> Result<u64> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    // The parent comes first: if a child ends meanwhile, the sum is too low and never too high.
    let mut total = rollup_bytes(pid, "Pss:")?;
    for child in children.split_whitespace() {
        total += rollup_bytes(child.parse()?, "Pss:").unwrap_or(0);
    }
    Ok(total)
}

fn rollup_bytes(pid: u32, label: &str) -> Result<u64> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    let kilobytes = rollup.lines().find_map(|line| line.strip_prefix(label));
    Ok(
        first_number(kilobytes.with_context(|| format!("smaps_rollup has no {label} line"))?)?
            * 1024,
    )
}

fn first_number(text: &str) -> Result<u64> {
    let word = text.split_whitespace().next().unwrap_or_default();
    word.parse()
        .with_context(|| format!("no number in `{text}`"))
}

/// The cores that this thread may run on.
pub fn allowed_cores() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU)
        .filter(|&core| set.is_set(core))
        .collect())
}

/// Confines this thread to `cores`, and with it the processes that it starts from now on.
pub fn run_on(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    for &core in cores {
        set.set(core);
    }
    sched_setaffinity(None, &set).with_context(|| format!("cannot run on cores {cores:?}"))
}

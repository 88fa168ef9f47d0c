//! A million keys that expire in the same millisecond: how long they take to go, and how long
//! another client waits meanwhile.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use support::{HANG_TIMEOUT, Server, Value};

use crate::cases::{GET, MASS_EXPIRY_LATENCY_LIMIT, MASS_EXPIRY_TIME_LIMIT, STRINGS};
use crate::control::Control;
use crate::fleet::Fleet;
use crate::generator::{apply, fill};
use crate::options::Options;
use crate::report::Cost;
use crate::rounds::shuffled;
use crate::scanner::Expect::Bulk;
use crate::schedule::{Schedule, Waits};
use crate::workload::{Dataset, Limit, Placement, Workload};

const BYSTANDER: Workload = Workload {
    operation: &[("GET survivor", Bulk)],
    connections: 1,
    ..GET
};
const REQUESTS_PER_SECOND: f64 = 10_000.0;
const COUNT_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Expiry {
    elapsed: Duration,
    /// The other client's.
    waits: Waits,
}

pub fn measure(fleet: &mut Fleet, options: &Options, progress: &ProgressBar) -> Result<Vec<Cost>> {
    let dataset = options.resize(STRINGS);
    let servers = fleet.fresh(Placement::Pinned)?;
    let rounds = shuffled(options.long_rounds(), options, progress, |server| {
        expire_all(&servers[server], &dataset)
    })?;
    let seconds = |expiry: &Expiry| expiry.elapsed.as_secs_f64();
    let wait_at = |percent| move |expiry: &Expiry| expiry.waits.millis_at(percent);
    let unit = format!("s until {} keys are gone", dataset.keys);
    Ok(vec![
        Cost::of_rounds(unit, &rounds, seconds, MASS_EXPIRY_TIME_LIMIT),
        Cost::of_rounds(
            "ms, p99 of GETs meanwhile",
            &rounds,
            wait_at(99.0),
            MASS_EXPIRY_LATENCY_LIMIT,
        ),
        Cost::of_rounds(
            "ms, the longest of them",
            &rounds,
            wait_at(100.0),
            Limit::None,
        ),
    ])
}

fn expire_all(server: &Server, dataset: &Dataset) -> Result<Expiry> {
    let mut control = Control::of(server)?;
    control.run("SET survivor value")?;
    let expired_before = control.number("stats", "expired_keys")?;
    let mut bystander = Schedule::connect(server, &BYSTANDER, REQUESTS_PER_SECOND, 0)?;
    let deadline = fill_with_one_deadline(server, dataset)?;
    let left = deadline.duration_since(SystemTime::now());
    let left = left.context("the deadline came before every key had it")?;
    let start = Instant::now() + left;
    sleep(left.saturating_sub(COUNT_INTERVAL));
    while Instant::now() < start {}
    bystander.start = start;

    let elapsed = loop {
        ensure!(start.elapsed() < 4 * HANG_TIMEOUT, "the keys never went");
        control.send("DBSIZE")?;
        let count = loop {
            bystander.keep()?;
            if let Some(count) = control.read_if_ready()? {
                break count;
            }
        };
        let counted_at = start.elapsed();
        if count == Value::Int(1) {
            break counted_at;
        }
        bystander.keep_until(counted_at + COUNT_INTERVAL)?;
    };
    let expired = control.number("stats", "expired_keys")? - expired_before;
    ensure!(expired == dataset.items(), "only {expired} keys expired");
    let waits = bystander.finish()?;
    Ok(Expiry { elapsed, waits })
}

/// The time that writing the keys takes says how far ahead their deadline must be.
fn fill_with_one_deadline(server: &Server, dataset: &Dataset) -> Result<SystemTime> {
    let start = Instant::now();
    fill(server.address(), dataset)?;
    let lead = start.elapsed() * 2 + Duration::from_millis(300);
    let millis = (SystemTime::now() + lead)
        .duration_since(UNIX_EPOCH)?
        .as_millis() as u64;
    apply(
        server.address(),
        &format!("PEXPIREAT <key> {millis}"),
        0..dataset.keys,
    )?;
    Ok(UNIX_EPOCH + Duration::from_millis(millis))
}

//! What a server costs apart from speed: memory per key, memory kept after deletions, and CPU and
//! memory at rest. Every figure comes from a fresh process.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use support::Server;

use crate::cases::{
    IDLE_CPU_PERCENT_TARGET, IDLE_MEGABYTES_TARGET, MANY_STRINGS, PEAK_TARGET, RECLAIM_TARGET,
    SIZE_CHANGES,
};
use crate::control::Control;
use crate::fleet::{Fleet, each_server};
use crate::generator::{apply, fill, fill_keys};
use crate::options::Options;
use crate::process::{cpu_time, peak_resident_bytes, resident_bytes};
use crate::report::Cost;
use crate::statistics::Trio;
use crate::workload::{Dataset, Duty, Limit, MemoryCase, Placement};

/// Time for a server to finish starting, or to finish growing its tables.
const SETTLING: Duration = Duration::from_millis(500);
const IDLE_WINDOW: Duration = Duration::from_secs(3);
const RECLAIM_WINDOW: Duration = Duration::from_secs(60);

/// A figure for each size that was asked for.
pub fn memory(case: &MemoryCase, fleet: &mut Fleet, options: &Options) -> Result<Vec<Cost>> {
    let sizes = options.sizes_of(case.dataset).into_iter();
    let measure = |dataset| growth(&dataset, case.duty, case.limit, fleet);
    sizes.map(measure).collect()
}

fn growth(dataset: &Dataset, duty: Duty, limit: Limit, fleet: &mut Fleet) -> Result<Cost> {
    let servers = fleet.fresh_on_duty(Placement::Pinned, duty, dataset)?;
    let before = settled_residence(&servers)?;
    each_server(|server| fill(servers[server].address(), dataset))?;
    let after = settled_residence(&servers)?;

    let items = dataset.items();
    let item = if dataset.members == 1 {
        "key"
    } else {
        "member"
    };
    let growth = |server: usize| after[server].saturating_sub(before[server]) as f64;
    let figures = std::array::from_fn(|server| growth(server) / items as f64);
    Ok(Cost::new(
        format!("bytes of RSS per {item}, at {items}"),
        figures,
        limit,
    ))
}

fn settled_residence(servers: &Trio<Server>) -> Result<Trio<u64>> {
    sleep(SETTLING);
    each_server(|server| resident_bytes(servers[server].pid()))
}

/// How much memory is still held after nine keys in ten are deleted at random. All the servers are
/// watched until shardine meets its target, or for a minute.
pub fn reclaim(fleet: &mut Fleet, options: &Options) -> Result<Vec<Cost>> {
    let dataset = options.resize(MANY_STRINGS);
    let mut doomed: Vec<u32> = (0..dataset.keys).collect();
    fastrand::Rng::with_seed(options.seed).shuffle(&mut doomed);
    doomed.truncate(doomed.len() * 9 / 10);

    let servers = fleet.fresh(Placement::Pinned)?;
    let mut controls = each_server(|server| Control::of(&servers[server]))?;
    let idle = settled_residence(&servers)?;
    each_server(|server| fill(servers[server].address(), &dataset))?;
    let full = settled_residence(&servers)?;
    // shardine is the last to delete, so the peers have at least as long as it.
    for server in servers.iter().rev() {
        apply(server.address(), "DEL <key>", doomed.iter().copied())?;
    }

    let start = Instant::now();
    loop {
        let resident = settled_residence(&servers)?;
        let used = each_server(|server| controls[server].number("memory", "used_memory"))?;
        let ratios: Trio<f64> = std::array::from_fn(|server| {
            resident[server].saturating_sub(idle[server]) as f64 / used[server] as f64
        });
        if ratios[0] <= RECLAIM_TARGET || start.elapsed() + SETTLING > RECLAIM_WINDOW {
            let after = format!("after {:.1} s", start.elapsed().as_secs_f64());
            let megabytes = |unit: &str, bytes: Trio<u64>| {
                Cost::new(unit, bytes.map(|bytes| bytes as f64 / 1e6), Limit::None)
            };
            let unit = format!("RSS beyond idle over used_memory, {after}");
            return Ok(vec![
                megabytes("MB of RSS before deleting", full),
                megabytes(&format!("MB of RSS {after}"), resident),
                megabytes(&format!("MB of used_memory {after}"), used),
                Cost::new(unit, ratios, Limit::Figure(RECLAIM_TARGET)),
            ]);
        }
    }
}

/// The peak of resident memory while values of one size push out those of another, under a policy that evicts.
pub fn changing_sizes(fleet: &mut Fleet, options: &Options) -> Result<Vec<Cost>> {
    const LIMIT: usize = 380_000_000;
    const BATCHES: u32 = 200;
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut strings_of = |size: usize| {
        let mut value = || &*Vec::leak((0..size).map(|_| random.u8(..)).collect());
        let values = Vec::leak((0..64).map(|_| value()).collect());
        Dataset::of_records(values, (3 * LIMIT / (size + 48) / 2) as u32)
    };
    let mut measure = |&(first, second): &(usize, usize)| {
        fleet.stop();
        let datasets = [strings_of(first), strings_of(second)];
        let peaks = each_server(|server| {
            let (limit, is_peer) = (LIMIT.to_string(), fleet.is_peer(server));
            let settings = ["--maxmemory", &limit, "--maxmemory-policy", "allkeys-lru"];
            let server = fleet.start(server, Placement::Pinned, |launch| launch.args(&settings))?;
            sleep(SETTLING);
            let idle = resident_bytes(server.pid())?;
            let mut written = 0;
            for dataset in datasets
                .iter()
                .flat_map(|dataset| [dataset; BATCHES as usize])
            {
                let start = written;
                written += dataset.keys / BATCHES;
                // Redis refuses a write now and then, when its samples find no key to evict.
                let outcome = fill_keys(server.address(), dataset, start..written);
                outcome.or_else(|error| if is_peer { Ok(()) } else { Err(error) })?;
            }
            Ok((peak_resident_bytes(server.pid())? - idle) as f64 / LIMIT as f64)
        })?;
        let unit = format!("peak RSS beyond idle over maxmemory, {first} to {second} bytes");
        Ok(Cost::new(unit, peaks, Limit::Figure(PEAK_TARGET)))
    };
    SIZE_CHANGES.iter().map(&mut measure).collect()
}

/// CPU and memory of servers with default settings and no client.
pub fn idle(fleet: &mut Fleet) -> Result<Vec<Cost>> {
    let servers = fleet.fresh(Placement::Defaults)?;
    sleep(SETTLING);
    let start = Instant::now();
    let before = each_server(|server| cpu_time(servers[server].pid()))?;
    sleep(IDLE_WINDOW);

    let cpu = each_server(|server| {
        let used = cpu_time(servers[server].pid())?.saturating_sub(before[server]);
        Ok(100.0 * used.div_duration_f64(start.elapsed()))
    })?;
    let memory = each_server(|server| Ok(resident_bytes(servers[server].pid())? as f64 / 1e6))?;
    Ok(vec![
        Cost::new("% of a core", cpu, Limit::Figure(IDLE_CPU_PERCENT_TARGET)),
        Cost::new("MB of RSS", memory, Limit::Figure(IDLE_MEGABYTES_TARGET)),
    ])
}

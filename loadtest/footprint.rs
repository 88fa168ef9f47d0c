//! What a server costs apart from speed: memory per key, and CPU and memory at rest. Every figure
//! comes from a fresh process.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::cases::{IDLE_CPU_PERCENT_TARGET, IDLE_MEGABYTES_TARGET};
use crate::fleet::{Fleet, each_server};
use crate::generator::fill;
use crate::options::Options;
use crate::process::{cpu_time, resident_bytes};
use crate::report::Cost;
use crate::workload::{MemoryCase, Placement};

/// Time for a server to finish starting, or to finish growing its tables.
const SETTLING: Duration = Duration::from_millis(500);
const IDLE_WINDOW: Duration = Duration::from_secs(3);

pub fn memory(case: &MemoryCase, fleet: &mut Fleet, options: &Options) -> Result<Cost> {
    let dataset = options.resize(case.dataset);
    let servers = fleet.fresh(Placement::Pinned)?;
    let resident = || each_server(|server| resident_bytes(servers[server].pid()));
    sleep(SETTLING);
    let before = resident()?;
    each_server(|server| fill(servers[server].address(), &dataset))?;
    sleep(SETTLING);
    let after = resident()?;

    let items = dataset.items();
    let item = if dataset.members == 1 {
        "key"
    } else {
        "member"
    };
    let growth = |server: usize| after[server].saturating_sub(before[server]) as f64;
    Ok(Cost {
        unit: format!("bytes of RSS per {item}, at {items}"),
        figures: std::array::from_fn(|server| growth(server) / items as f64),
        target: case.target,
    })
}

/// CPU and memory of servers with default settings and no client.
pub fn idle(fleet: &mut Fleet) -> Result<[Cost; 2]> {
    let servers = fleet.fresh(Placement::Defaults)?;
    sleep(SETTLING);
    let start = Instant::now();
    let before = each_server(|server| cpu_time(servers[server].pid()))?;
    sleep(IDLE_WINDOW);

    let cpu = Cost {
        unit: "% of a core".to_owned(),
        figures: each_server(|server| {
            let used = cpu_time(servers[server].pid())?.saturating_sub(before[server]);
            Ok(100.0 * used.div_duration_f64(start.elapsed()))
        })?,
        target: IDLE_CPU_PERCENT_TARGET,
    };
    let memory = Cost {
        unit: "MB of RSS".to_owned(),
        figures: each_server(|server| Ok(resident_bytes(servers[server].pid())? as f64 / 1e6))?,
        target: IDLE_MEGABYTES_TARGET,
    };
    Ok([cpu, memory])
}

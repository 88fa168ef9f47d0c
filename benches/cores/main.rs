//! Simulates the real workers and engine on up to 64 cores, and checks the simulation against real threads on one
//! and two. `docs/performance.md` has the method. An argument selects the workloads whose names contain it.

mod chart;
mod disk;
mod platform;
mod rig;
mod time;
mod work;

use self::platform::SYSTEM_CALLS;
use self::rig::{Rig, Simulated};
use self::work::Work;

const WORKERS: [usize; 6] = [1, 2, 8, 16, 32, 64];

fn median_of(runs: usize, mut run: impl FnMut() -> f64) -> f64 {
    let mut results: Vec<_> = (0..runs).map(|_| run()).collect();
    results.sort_by(f64::total_cmp);
    results[runs / 2]
}

/// What it costs to take a lock that another worker used last, with the data that comes with it. It is the time
/// that two real threads lose on 64 shards, beyond what a simulation with no such cost gives.
fn measure_move_nanos(work: &Work) -> u64 {
    let pipelines = work.pipelines();
    let rig = || Rig::new(work, &pipelines, 2, 64);
    let cost = median_of(9, || {
        let Simulated { rate, moves, .. } = rig().simulate(0, None);
        2e9 * (1.0 / rig().run_on_threads() - 1.0 / rate) / moves
    });
    cost.max(0.0) as u64
}

/// Begins with all connections on one worker, as the server does, and lets the packing spread them.
fn show_spreading(work: &Work, move_nanos: u64) {
    let pipelines = work.pipelines();
    let rig = |workers| Rig::new(work, &pipelines, workers, 64);
    let work_nanos = rig(2).simulate(move_nanos, None).work_nanos;
    println!(
        "| Seconds after {} begins | Active workers | Million ops/s |",
        work.name
    );
    println!("|--:|--:|--:|");
    for (seconds, active, rate) in rig(64).simulate_spreading(move_nanos, work_nanos) {
        println!("| {seconds:.2} | {active} | {:.1} |", rate / 1e6);
    }
    println!();
}

fn main() {
    let filter = std::env::args()
        .skip(1)
        .find(|word| !word.starts_with("--"));
    let mut all = work::all();
    let move_nanos = measure_move_nanos(&all[0]);
    println!("{:?}", *SYSTEM_CALLS);
    println!(
        "Moving a cache line takes {} ns, and a lock with its data {move_nanos} ns.\n",
        *time::LINE_NANOS
    );
    show_spreading(&all[0], move_nanos);
    all.retain(|work| {
        filter
            .as_ref()
            .is_none_or(|filter| work.name.contains(filter))
    });

    let columns = WORKERS.map(|workers| workers.to_string()).join(" | ");
    println!("| Work | Million ops/s on {columns} | Real ÷ simulated on 1 | 2 |");
    println!("|---|{}", "--:|".repeat(WORKERS.len() + 2));
    let mut curves = Vec::new();
    for work in &all {
        let pipelines = work.pipelines();
        let rig = |workers| Rig::new(work, &pipelines, workers, workers);
        let rates = WORKERS.map(|workers| {
            // Two workers do the same work on as many shards, and barely crowd the caches.
            let on_two = || {
                Rig::new(work, &pipelines, 2, workers)
                    .simulate(move_nanos, None)
                    .work_nanos
            };
            rig(workers)
                .simulate(move_nanos, (workers > 2).then(on_two))
                .rate
        });
        let checks =
            [0, 1].map(|at| format!("{:.2}", rig(WORKERS[at]).run_on_threads() / rates[at]));
        let shown = rates.map(|rate| format!("{:.1}", rate / 1e6)).join(" | ");
        println!("| {} | {shown} | {} |", work.name, checks.join(" | "));
        curves.push((&work.name[..], WORKERS.into_iter().zip(rates).collect()));
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/cores.svg");
    chart::draw(path, &curves).unwrap();
    println!("\nThe chart is in {path}");
}

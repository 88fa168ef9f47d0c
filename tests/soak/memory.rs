//! Samples both servers' memory, and judges whether it stays flat.

use std::time::Duration;

use crate::soak::pair::Pair;
use crate::soak::run::Run;

/// By how much the last third's median may be above the middle third's.
const MARGIN: f64 = 0.05;
/// The mix of keys and the allocator take about ten minutes to settle.
const SHORTEST_JUDGED: Duration = Duration::from_secs(1200);
const SAMPLES: u32 = 1800;
const ROWS: usize = 15;

const COLUMNS: [&str; 4] = ["primary used", "primary RSS", "replica used", "replica RSS"];

/// Samples at even intervals, in bytes.
pub struct Series(Vec<[u64; COLUMNS.len()]>);

pub fn sample(run: &Run, pair: &Pair) -> Series {
    let mut clients = [pair.primary.client(), pair.replica.client()];
    let take = |_| {
        let infos = clients.each_mut().map(|client| client.run("INFO memory"));
        let names = ["used_memory", "used_memory_rss"];
        std::array::from_fn(|column| infos[column / 2].info_number(names[column % 2]).unwrap())
    };
    let interval = (run.length / SAMPLES).max(Duration::from_millis(100));
    Series(run.ticks_every(interval).map(take).collect())
}

impl Series {
    /// A column's values in one of `parts` equal parts of the run, sorted, in MB.
    fn part(&self, column: usize, part: usize, parts: usize) -> Vec<f64> {
        let samples = &self.0[self.0.len() * part / parts..self.0.len() * (part + 1) / parts];
        let megabytes = |sample: &[u64; 4]| sample[column] as f64 / f64::from(1 << 20);
        let mut values: Vec<_> = samples.iter().map(megabytes).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    pub fn print(&self, length: Duration) {
        let headings = COLUMNS.map(|name| format!("{name:>16}")).concat();
        println!("Memory in MB: the median, and the peak\n until{headings}");
        let rows = ROWS.min(self.0.len()).min(length.as_secs() as usize);
        for row in 0..rows {
            print!("{:>5}s", length.as_secs() as usize * (row + 1) / rows);
            for column in 0..COLUMNS.len() {
                let values = self.part(column, row, rows);
                print!("{:>10.1}{:>6.1}", median(&values), values[values.len() - 1]);
            }
            println!();
        }
    }

    pub fn assert_flat(&self, length: Duration) {
        if length < SHORTEST_JUDGED {
            return println!("Growth is judged only in a run of {SHORTEST_JUDGED:?} or more.");
        }
        for (column, name) in COLUMNS.iter().enumerate() {
            let [middle, last] = [1, 2].map(|third| median(&self.part(column, third, 3)));
            println!("{name}: {middle:.1} MB in the middle third, {last:.1} MB in the last");
            assert!(last <= middle * (1.0 + MARGIN), "{name} grows");
        }
    }
}

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

#[test]
fn peaks_and_a_warm_up_are_not_growth() {
    let level = |second: u64| {
        if second % 60 == 59 {
            900
        } else {
            second.min(200)
        }
    };
    let samples = (0..600).map(|second| [level(second) << 20; 4]);
    Series(samples.collect()).assert_flat(SHORTEST_JUDGED);
}

#[test]
#[should_panic(expected = "replica RSS grows")]
fn a_steady_leak_is_growth() {
    let samples = (0..600).map(|second| [100, 100, 100, 100 + second / 30].map(|size| size << 20));
    Series(samples.collect()).assert_flat(SHORTEST_JUDGED);
}

//! Sequences of requested keys, from a file or from a seed, and what an exact LRU makes of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::template::MAX_COUNT;

const ZIPF_KEYS: u32 = 200_000;
const ZIPF_EXPONENT: f64 = 0.9;
const ZIPF_REQUESTS: usize = 1_000_000;
/// After each period of Zipf's requests comes a scan of keys that are never asked for again.
const SCAN_PERIOD: usize = 80_000;
const SCAN_LENGTH: usize = 20_000;

const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";

#[derive(Clone)]
pub enum Source {
    Zipf,
    ZipfWithScans,
    File(PathBuf),
}

impl Source {
    pub fn name(&self) -> String {
        match self {
            Self::Zipf => "zipf".to_owned(),
            Self::ZipfWithScans => "scans".to_owned(),
            Self::File(path) => path.file_prefix().unwrap_or_default().display().to_string(),
        }
    }

    pub fn trace(&self, seed: u64) -> Result<Trace> {
        match self {
            Self::Zipf => Ok(Trace::of(zipf(ZIPF_KEYS, seed).take(ZIPF_REQUESTS))),
            Self::ZipfWithScans => {
                let mut popular = zipf(ZIPF_KEYS, seed);
                let mut unseen = ZIPF_KEYS..;
                let mut keys = Vec::new();
                while keys.len() < ZIPF_REQUESTS {
                    keys.extend(popular.by_ref().take(SCAN_PERIOD));
                    keys.extend(unseen.by_ref().take(SCAN_LENGTH));
                }
                Ok(Trace::of(keys))
            }
            Self::File(path) => {
                read(path).with_context(|| format!("cannot read {}", path.display()))
            }
        }
    }
}

pub fn zipf(keys: u32, seed: u64) -> impl Iterator<Item = u32> {
    let mut total = 0.0;
    let accumulate = |rank: u32| {
        total += f64::from(rank).powf(-ZIPF_EXPONENT);
        total
    };
    let cumulative: Vec<f64> = (1..=keys).map(accumulate).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let drawn = random.f64() * total;
        cumulative.partition_point(|&sum| sum < drawn) as u32
    })
}

fn read(path: &Path) -> Result<Trace> {
    let mut bytes = std::fs::read(path)?;
    if bytes.starts_with(XZ_MAGIC) {
        let compressed = std::mem::take(&mut bytes);
        lzma_rs::xz_decompress(&mut &compressed[..], &mut bytes)?;
    }
    let (keys, rest) = bytes.as_chunks();
    ensure!(
        !keys.is_empty() && rest.is_empty(),
        "it is not a sequence of 32-bit keys"
    );
    let trace = Trace::of(keys.iter().copied().map(u32::from_be_bytes));
    ensure!(trace.distinct <= MAX_COUNT, "it has over {MAX_COUNT} keys");
    Ok(trace)
}

pub struct Trace {
    /// Keys are numbered from zero, in order of first use.
    pub requests: Vec<u32>,
    pub distinct: u32,
}

impl Trace {
    pub fn of(keys: impl IntoIterator<Item = u32>) -> Self {
        let mut numbers = HashMap::new();
        let number = |key| {
            let next = numbers.len() as u32;
            *numbers.entry(key).or_insert(next)
        };
        Self {
            requests: keys.into_iter().map(number).collect(),
            distinct: numbers.len() as u32,
        }
    }

    pub fn percent(&self, hits: usize) -> f64 {
        100.0 * hits as f64 / self.requests.len() as f64
    }

    /// The hit ratio of an exact LRU cache of `capacity` keys, which starts empty.
    pub fn exact_lru_percent(&self, capacity: usize) -> f64 {
        // The trace itself is the queue: the victim is the first request that is its key's latest.
        let mut latest_use = vec![None; self.distinct as usize];
        let mut oldest = 0;
        let mut held = 0;
        let mut hits = 0;
        for (time, &key) in self.requests.iter().enumerate() {
            match latest_use[key as usize].replace(time) {
                Some(_) => hits += 1,
                None => held += 1,
            }
            while held > capacity {
                let candidate = &mut latest_use[self.requests[oldest] as usize];
                if candidate.take_if(|time| *time == oldest).is_some() {
                    held -= 1;
                }
                oldest += 1;
            }
        }
        self.percent(hits)
    }
}

//! Runs a target on its inputs, each under a bound on what it allocates.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use fastrand::Rng;
use tempfile::TempDir;

/// Numbers at which arithmetic goes wrong.
#[rustfmt::skip]
pub const EDGES: &[&str] = &[
    "0", "-1", "65536", "2147483647", "-2147483648", "4294967295", "4294967296", "9007199254740993",
    "9223372036854775", "4611686018427387904", "9223372036854775807", "-9223372036854775807",
    "-9223372036854775808", "18446744073709551615", "1e308", "5e-324", "inf", "-inf", "nan",
];

pub struct Target {
    /// That of its test, and of its folder in `__fuzz__`.
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if the input shows a fault.
    pub check: fn(&[u8]),
    /// The most that a check may hold at once.
    pub megabytes: u64,
    /// How many mutations `cargo test` tries.
    pub mutations: usize,
}

impl Target {
    pub fn run(&self) {
        shardine::commands::install();
        let seeds = (self.seeds)();
        match env::var_os("SHARDINE_FUZZ_FOLDER") {
            Some(folder) => write_out(&seeds, Path::new(&folder)),
            None => self.try_seeded(&seeds),
        }
        // Left to itself, bolero would add random inputs that no seed repeats.
        bolero::check!(name = self.name)
            .with_iterations(0)
            .with_shrink_time(Duration::ZERO)
            .for_each(|input: &[u8]| self.check_within_bound(input));
    }

    fn try_seeded(&self, seeds: &[Vec<u8>]) {
        let rng = &mut Rng::with_seed(1);
        let mutations = (0..self.mutations).map(|_| mutation(seeds, rng));
        for input in seeds.iter().cloned().chain(mutations) {
            let outcome = catch_unwind(|| self.check_within_bound(&input));
            assert!(outcome.is_ok(), "the input was {}", input.escape_ascii());
        }
    }

    fn check_within_bound(&self, input: &[u8]) {
        let held = allocation_counter::measure(|| (self.check)(input)).bytes_max;
        assert!(held <= self.megabytes << 20, "it held {held} bytes");
    }
}

/// Gives libFuzzer its first corpus and its dictionary.
fn write_out(seeds: &[Vec<u8>], folder: &Path) {
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(folder.join(format!("corpus/seed-{index}")), seed).unwrap();
    }
    let words: Vec<_> = EDGES.iter().map(|edge| format!("{edge:?}\n")).collect();
    fs::write(folder.join("dictionary"), words.concat()).unwrap();
}

fn mutation(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut input = rng.choice(seeds).unwrap().clone();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=input.len());
        let end = input.len().min(start + rng.usize(..3));
        let other = rng.choice(seeds).unwrap();
        let replacement = match rng.u8(..4) {
            0 => rng.choice(EDGES).unwrap().as_bytes().to_vec(),
            1 => (other
                .iter()
                .skip(rng.usize(..=other.len()))
                .take(20)
                .copied())
            .collect(),
            _ => (start..end).map(|_| rng.u8(..)).collect(),
        };
        input.splice(start..end, replacement);
    }
    input
}

/// The input in pieces, whose lengths it chooses itself.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rng = Rng::with_seed(shardine::store::rdb::Checksum::of(input));
    let most = rng.usize(1..40);
    std::iter::from_fn(move || {
        let len = rng.usize(1..=most).min(input.len());
        input.split_off(..len).filter(|piece| !piece.is_empty())
    })
}

/// For the parsers that take a path.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }

    pub fn file(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }
}

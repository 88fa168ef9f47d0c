//! Measures vector sets and search beside Redis, on texts and embeddings that the caller supplies.
//! `docs/performance.md` has the method.

mod chart;
mod documents;
mod neighbours;
mod rig;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use self::neighbours::{Corpus, Kind};
use self::rig::Contenders;

#[derive(Parser)]
struct Options {
    /// A file with one text on each line
    #[arg(long)]
    texts: PathBuf,
    /// The texts' embeddings, as little-endian 32-bit floats of length one
    #[arg(long)]
    vectors: PathBuf,
    /// A module for Redis to load. Give RedisJSON, then RediSearch
    #[arg(long = "module")]
    modules: Vec<String>,
    /// How many of the texts to store. The vectors of the last 1,000 are the queries
    #[arg(long, default_value_t = 100_000)]
    count: usize,
    /// Which of documents, sets and knn to measure
    #[arg(long, value_delimiter = ',', default_value = "documents,sets,knn")]
    parts: Vec<String>,
    /// Leave Redis out
    #[arg(long)]
    alone: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let texts = fs::read_to_string(&options.texts)?;
    let texts = Vec::from_iter(texts.lines());
    ensure!(
        texts.len() >= options.count + neighbours::QUERIES,
        "there are too few texts"
    );
    let vectors = fs::read(&options.vectors)?;
    let corpus = Corpus::new(&vectors, texts.len(), options.count);
    let contenders = Contenders::new(&options.modules, options.alone)?;
    let mut curves = Vec::new();
    for part in &options.parts {
        match &part[..] {
            "documents" => documents::measure(&contenders, &texts[..options.count])?,
            "sets" => curves.extend(neighbours::measure(&contenders, &corpus, Kind::Set)?),
            "knn" => curves.extend(neighbours::measure(&contenders, &corpus, Kind::Index)?),
            _ => anyhow::bail!("there is no part called {part}"),
        }
    }
    if !curves.is_empty() {
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/recall.svg");
        chart::draw(path, &curves)?;
        println!("The chart is in {path}");
    }
    Ok(())
}

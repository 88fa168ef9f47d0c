//! Recall against speed, for a vector set and for an index with an HNSW field.

use std::cell::OnceCell;

use anyhow::Result;
use support::Value;

use crate::chart::Curve;
use crate::rig::{self, Command, Contenders, check, command};

pub const QUERIES: usize = 1000;
const NEAREST: usize = 10;
const EFFORTS: [usize; 7] = [10, 20, 30, 50, 100, 200, 400];
const WANTED_RECALL: f64 = 0.95;

#[derive(Clone, Copy)]
pub enum Kind {
    Set,
    Index,
}

pub struct Corpus<'a> {
    stored: Vec<&'a [u8]>,
    queries: Vec<&'a [u8]>,
    truth: OnceCell<Vec<Vec<usize>>>,
}

fn floats(vector: &[u8]) -> Vec<f32> {
    vector
        .as_chunks()
        .0
        .iter()
        .map(|it| f32::from_le_bytes(*it))
        .collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [0.0; 16];
    for (a, b) in a.chunks(16).zip(b.chunks(16)) {
        sums.iter_mut()
            .zip(a.iter().zip(b))
            .for_each(|(sum, (a, b))| *sum += a * b);
    }
    sums.iter().sum()
}

impl<'a> Corpus<'a> {
    pub fn new(bytes: &'a [u8], vectors: usize, count: usize) -> Self {
        let all = Vec::from_iter(bytes.chunks(bytes.len() / vectors));
        Self {
            stored: all[..count].to_vec(),
            queries: all[vectors - QUERIES..].to_vec(),
            truth: OnceCell::new(),
        }
    }

    /// Each query's true nearest neighbours, from a comparison with every vector.
    fn truth(&self) -> &[Vec<usize>] {
        self.truth.get_or_init(|| {
            let queries = Vec::from_iter(self.queries.iter().map(|it| floats(it)));
            let mut best = vec![vec![(f32::MIN, 0); NEAREST]; QUERIES];
            for (number, vector) in self.stored.iter().map(|it| floats(it)).enumerate() {
                for (query, best) in queries.iter().zip(&mut best) {
                    let similarity = dot(query, &vector);
                    if similarity > best[0].0 {
                        best[0] = (similarity, number);
                        best.sort_by(|a, b| a.0.total_cmp(&b.0));
                    }
                }
            }
            Vec::from_iter(best.iter().map(|best| best.iter().map(|it| it.1).collect()))
        })
    }

    fn recall(&self, replies: &[Value]) -> f64 {
        let hits = |(reply, truth): (&Value, &Vec<usize>)| {
            let found = reply.as_items().expect("it is a list").iter();
            let numbers = found.filter_map(|it| it.as_str()?.strip_prefix("v:")?.parse().ok());
            numbers.filter(|it| truth.contains(it)).count()
        };
        replies.iter().zip(self.truth()).map(hits).sum::<usize>() as f64
            / (QUERIES * NEAREST) as f64
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Set => "VSIM",
            Kind::Index => "KNN",
        }
    }

    fn add(self, number: usize, vector: &[u8]) -> Command {
        match self {
            Kind::Set => command(&format!("VADD set FP32 ? v:{number}"), &[vector]),
            Kind::Index => command(&format!("HSET v:{number} v ?"), &[vector]),
        }
    }

    /// Redis is told to use no thread for a search, which is its fastest way on one core.
    fn query(self, effort: usize, vector: &[u8], is_redis: bool) -> Command {
        let threads = if is_redis { "NOTHREAD" } else { "" };
        match self {
            Kind::Set => command(
                &format!("VSIM set FP32 ? COUNT {NEAREST} EF {effort} {threads}"),
                &[vector],
            ),
            Kind::Index => {
                let query = format!("*=>[KNN {NEAREST} @v $q EF_RUNTIME {effort} AS d]");
                command(
                    "FT.SEARCH i ? PARAMS 2 q ? SORTBY d NOCONTENT DIALECT 2",
                    &[query.as_bytes(), vector],
                )
            }
        }
    }
}

/// The rate at the wanted recall, read off the line between the points on either side of it.
fn rate_at_wanted_recall(points: &[(f64, f64)]) -> f64 {
    match points.iter().position(|it| it.0 >= WANTED_RECALL) {
        None => f64::NAN,
        Some(0) => points[0].1,
        Some(at) => {
            let (below, above) = (points[at - 1], points[at]);
            below.1 * (above.1 / below.1).powf((WANTED_RECALL - below.0) / (above.0 - below.0))
        }
    }
}

pub fn measure(contenders: &Contenders, corpus: &Corpus, kind: Kind) -> Result<Vec<Curve>> {
    let adds = Vec::from_iter(
        corpus
            .stored
            .iter()
            .enumerate()
            .map(|(number, it)| kind.add(number, it)),
    );
    println!(
        "| {} | Adds a second | MB | Queries a second at {WANTED_RECALL} | Recall and rate at EF {EFFORTS:?} |",
        kind.name()
    );
    println!("|---|--:|--:|--:|---|");
    let mut curves = Vec::new();
    for contender in &contenders.0 {
        let server = contender.start()?;
        let mut client = server.client();
        if let Kind::Index = kind {
            let dimensions = corpus.stored[0].len() / 4;
            check(client.run(&format!(
                "FT.CREATE i SCHEMA v VECTOR HNSW 6 TYPE FLOAT32 DIM {dimensions} DISTANCE_METRIC COSINE"
            )));
        }
        let adding = rig::rate_of_writes(&server, &adds);
        let memory = rig::resident_megabytes(&server);
        let points = EFFORTS.map(|effort| {
            let query = |it: &&[u8]| kind.query(effort, it, contender.name == "Redis");
            let queries = Vec::from_iter(corpus.queries.iter().map(query));
            let replies = Vec::from_iter(queries.iter().map(|it| check(client.call(it))));
            (
                corpus.recall(&replies),
                rig::rate_of_queries(&server, &queries),
            )
        });
        let shown = points
            .map(|(recall, rate)| format!("{recall:.3} {rate:.0}"))
            .join(", ");
        let rate = rate_at_wanted_recall(&points);
        println!(
            "| {} | {adding:.0} | {memory:.0} | {rate:.0} | {shown} |",
            contender.name
        );
        if contender.cores == 1 {
            let name = format!("{}: {}", kind.name(), contender.name);
            curves.push((name, points.to_vec()));
        }
    }
    println!();
    Ok(curves)
}

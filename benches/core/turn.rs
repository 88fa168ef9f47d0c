//! A whole turn on one thread, from a pipeline's bytes to its replies.

use std::sync::Arc;
use std::task::Waker;

use criterion::{BenchmarkId, Criterion, Throughput};
use shardine::engine::Poster;
use shardine::session::Session;
use support::{encode_command, never_waits, new_engine, new_session, run_session_turn};

use crate::{NOW_MILLIS, key_name};

const DEPTH: usize = 128;
const KEYS: usize = 100_000;

struct Rig {
    poster: Poster,
    session: Session,
    replies: Vec<u8>,
}

impl Rig {
    fn new(shards: usize) -> Self {
        let engine = new_engine(shards, vec![Waker::noop().clone()], 1);
        Self {
            poster: Poster::new(Arc::clone(&engine), 0),
            session: new_session(&engine.server),
            replies: Vec::new(),
        }
    }

    fn serve(&mut self, pipeline: &[u8]) {
        self.replies.clear();
        self.session.input().extend_from_slice(pipeline);
        while self.session.is_runnable() {
            run_session_turn(
                &mut self.poster,
                &mut self.session,
                NOW_MILLIS * 1000,
                &mut self.replies,
                never_waits,
            );
        }
        assert_ne!(self.replies[0], b'-');
    }
}

/// Pipelines of one command that between them use every key, where the template has `KEY`.
fn pipelines(template: &str) -> Vec<Vec<u8>> {
    let mut numbers: Vec<usize> = (0..KEYS).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    let mut keys = numbers.into_iter().cycle().map(key_name);
    let mut fill_in = |word: &str| match word {
        "KEY" => keys.next().unwrap(),
        _ => word.to_owned(),
    };
    let mut pipelines = vec![Vec::new(); KEYS.div_ceil(DEPTH)];
    for pipeline in &mut pipelines {
        for _ in 0..DEPTH {
            let args: Vec<_> = template.split(' ').map(&mut fill_in).collect();
            encode_command(pipeline, &args);
        }
    }
    pipelines
}

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("turn");
    group.throughput(Throughput::Elements(DEPTH as u64));
    let cases = [
        ("set", pipelines("SET KEY value")),
        ("get", pipelines("GET KEY")),
        ("split mget", pipelines("MGET KEY KEY KEY KEY")),
        ("rendezvous", pipelines("COPY KEY KEY REPLACE")),
    ];
    for shards in [1, 2, 64] {
        let mut rig = Rig::new(shards);
        cases[0].1.iter().for_each(|pipeline| rig.serve(pipeline));
        for (name, pipelines) in &cases {
            let mut pipelines = pipelines.iter().cycle();
            let id = BenchmarkId::new(*name, format!("{shards} shards"));
            group.bench_function(id, |bencher| {
                bencher.iter(|| rig.serve(pipelines.next().unwrap()));
            });
        }
    }
    group.finish();
}

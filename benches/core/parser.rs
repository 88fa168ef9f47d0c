//! Finding the requests in a pipeline.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use shardine::resp::{Frame, FrameLimits, Parser};
use support::encode_command;

use crate::key_name;

const DEPTH: usize = 64;
const LIMITS: FrameLimits = FrameLimits::Authenticated {
    max_bulk_len: 512 << 20,
};

fn pipeline(args: &[&str]) -> Vec<u8> {
    let mut request = Vec::new();
    encode_command(&mut request, args);
    request.repeat(DEPTH)
}

pub fn bench(criterion: &mut Criterion) {
    let key = key_name(1);
    let mut group = criterion.benchmark_group("parser");
    group.throughput(Throughput::Elements(DEPTH as u64));
    for (name, mut input) in [
        ("get", pipeline(&["GET", &key])),
        ("set 1 KB", pipeline(&["SET", &key, &"v".repeat(1024)])),
        (
            "mget 10",
            pipeline(&[&["MGET"], &[key.as_str(); 10][..]].concat()),
        ),
        ("inline", b"PING\r\n".repeat(DEPTH)),
    ] {
        let mut parser = Parser::default();
        let mut spans = Vec::new();
        let mut parse_all = || {
            spans.clear();
            let mut start = 0;
            while let Ok(Frame::Complete { end }) =
                parser.parse(&mut input, start, LIMITS, &mut spans)
            {
                start = end;
            }
            assert_eq!(start, input.len());
            black_box(&spans);
        };
        group.bench_function(name, |bencher| bencher.iter(&mut parse_all));
    }
    group.finish();
}

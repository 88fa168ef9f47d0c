//! Tests of the load generator's pure parts. This is a target of its own, because a benchmark
//! without a harness runs no tests.
//! The modules are public because only the benchmark uses all of them. Its build reports any dead code.

pub mod cases;
pub mod hits;
pub mod report;
pub mod scanner;
pub mod selection;
pub mod statistics;
pub mod sweep;
pub mod template;
pub mod trace;
pub mod workload;

use report::{Cost, Report, Timing};
use scanner::{Expect, Scanner};
use statistics::{Sample, Spread, Summary, Trio};
use template::{Axis, MAX_COUNT, Template};
use trace::{Source, Trace};
use workload::{Limit, Target};

/// Renders with the numbers 1, 2, 3 and so on, and with spaces for line ends.
fn render_counting(template: &mut Template) -> String {
    let mut count = 0;
    let bytes = template.render(|_| {
        count += 1;
        count
    });
    String::from_utf8_lossy(bytes).replace("\r\n", " ")
}

#[test]
fn placeholders_become_keys_members_numbers_and_values() {
    let commands = ["ZADD <key> <score> <member>", "SET {<same-key>}:x <value>"];
    let mut template = Template::parse(commands, 3).unwrap();
    assert_eq!(
        render_counting(&mut template),
        "*4 $4 ZADD $16 key:000000000001 $8 10000002 $16 mem:000000000003 \
         *3 $3 SET $20 {key:000000000001}:x $3 vvv "
    );
}

#[test]
fn each_operation_of_a_pipeline_draws_its_own_keys() {
    let mut pipeline = Template::parse(["GET <key>"], 0).unwrap().repeated(2);
    assert_eq!(
        render_counting(&mut pipeline),
        "*2 $3 GET $16 key:000000000001 *2 $3 GET $16 key:000000000002 "
    );
}

#[test]
fn digits_agree_with_the_standard_formatter() {
    let mut template = Template::parse(["<member>"], 0).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let every_half = (0..10_000).flat_map(|half| [half, half * 10_000]);
    for number in every_half.chain((0..10_000).map(|_| random.u32(..MAX_COUNT))) {
        let rendered = template.render(|axis| {
            assert_eq!(axis, Axis::Member);
            number
        });
        assert_eq!(
            rendered,
            format!("*1\r\n$16\r\nmem:{number:012}\r\n").as_bytes()
        );
    }
}

#[test]
fn a_mistyped_placeholder_is_refused() {
    for command in ["GET <kye>", "GET <key", "GET <key><key>"] {
        assert!(Template::parse([command], 0).is_err(), "{command}");
    }
}

#[test]
fn every_case_has_valid_templates_and_a_name_of_its_own() {
    let mut names = std::collections::HashSet::new();
    for case in cases::speed(1) {
        let commands = case.workload.operation.iter().map(|(command, _)| *command);
        Template::parse(commands.chain([case.workload.dataset.fill]), 1).unwrap();
        assert!(names.insert(case.name), "{}", case.name);
    }
    for case in cases::MEMORY {
        Template::parse([case.dataset.fill], 1).unwrap();
        assert!(names.insert(case.name), "{}", case.name);
    }
}

#[test]
fn an_operation_completes_at_its_last_byte_however_input_is_split() {
    let expected = [Expect::Status, Expect::Positive, Expect::Any, Expect::Array];
    let operation = b"+OK\r\n:12\r\n$-1\r\n*3\r\n$0\r\n\r\n*2\r\n:0\r\n*0\r\n$6\r\n\r\n-x\r\n\r\n";
    let input = operation.repeat(3);
    for size in 1..=input.len() {
        let mut scanner = Scanner::new(&expected);
        let mut fed = 0;
        let mut completed = 0;
        for piece in input.chunks(size) {
            fed += piece.len();
            completed += scanner.feed(piece).unwrap();
            assert_eq!(completed, fed / operation.len(), "in pieces of {size}");
        }
    }
}

#[test]
fn errors_misses_and_wrong_types_void_a_run() {
    let refused = [
        (Expect::Status, "-ERR no\r\n"),
        (Expect::Status, ":1\r\n"),
        (Expect::Integer, "+OK\r\n"),
        (Expect::Positive, ":0\r\n"),
        (Expect::Positive, ":-2\r\n"),
        (Expect::Bulk, "$-1\r\n"),
        (Expect::Bulk, "$x\r\n"),
        (Expect::Array, "*0\r\n"),
        (Expect::Array, "*-1\r\n"),
        (Expect::Array, "*2\r\n$1\r\na\r\n$-1\r\n"),
        (Expect::Any, "*1\r\n-ERR inside\r\n"),
        (Expect::Any, "+OK\n"),
    ];
    for (expect, reply) in refused {
        let outcome = Scanner::new(&[expect]).feed(reply.as_bytes());
        assert!(outcome.is_err(), "{reply:?} passed as {expect:?}");
    }
}

#[test]
fn the_median_of_an_even_count_lies_between_the_middle_two() {
    assert_eq!(Spread::of([9.0, 1.0, 2.0]).median, 2.0);
    let spread = Spread::of([9.0, 1.0, 4.0, 2.0]);
    assert_eq!(
        (spread.lowest, spread.median, spread.highest),
        (1.0, 3.0, 9.0)
    );
}

fn round(rates: Trio<f64>) -> Trio<Sample> {
    rates.map(|rate| Sample {
        ops_per_second: rate,
        cpu_nanos_per_op: 1200.0 / rate,
        client_busy: 0.5,
    })
}

#[test]
fn the_ratio_is_to_the_better_peer_of_each_round() {
    let rounds = [[40.0, 10.0, 20.0], [30.0, 10.0, 5.0], [20.0, 5.0, 5.0]];
    let summary = Summary::of(&rounds.map(round));
    assert_eq!(summary.rate_ratio, Spread::of([2.0, 3.0, 4.0]));
    assert_eq!(summary.cpu_ratio, summary.rate_ratio);
    assert_eq!(
        summary.medians.map(|sample| sample.ops_per_second),
        [30.0, 10.0, 5.0]
    );
}

#[test]
fn a_ratio_must_reach_its_target_and_a_cost_stay_within_it() {
    let timing = |target| Timing {
        name: "speed".to_owned(),
        summary: Summary::of(&[round([20.0, 10.0, 5.0])]),
        target: Some(target),
        family: None,
    };
    let cost = |limit| {
        (
            "memory".to_owned(),
            Cost::new("bytes", [70.0, 97.0, 84.0], limit),
        )
    };
    let limits = [
        Limit::Figure(68.0),
        Limit::Figure(70.0),
        Limit::OfPeer(0.8),
        Limit::OfPeer(0.9),
    ];
    let report = Report {
        timings: [Target::Rate(2.0), Target::Rate(2.1), Target::Cpu(2.1)]
            .map(timing)
            .into(),
        costs: limits.map(cost).into(),
        ..Report::default()
    };
    let expected = ["yes", "NO", "NO", "NO", "yes", "NO", "yes"];
    assert_eq!(verdicts(&report.to_string()), expected);
}

fn verdicts(tables: &str) -> Vec<&str> {
    let cells = tables.split('|').map(str::trim);
    cells.filter(|cell| ["yes", "NO"].contains(cell)).collect()
}

#[test]
fn hit_ratios_are_held_to_exact_lru_and_to_the_other_policies() {
    let judged = |margin_over_lru, [lru, lfu, adaptive]: [f64; 3]| {
        let point = |(policy, hit_percent)| hits::Point {
            server: 0,
            policy,
            budget: 1,
            hit_percent,
            keys_held: 1,
            exact_lru_percent: 50.0,
        };
        let points = hits::Policy::ALL.into_iter().zip([lru, lfu, adaptive]);
        let points = points.map(point).collect();
        let name = String::new();
        let curves = hits::Curves {
            name,
            margin_over_lru,
            points,
        };
        verdicts(&curves.to_string()).join(" ")
    };
    assert_eq!(judged(None, [49.1, 52.0, 51.6]), "yes yes");
    assert_eq!(judged(None, [48.9, 52.0, 51.4]), "NO NO");
    assert_eq!(judged(Some(3.0), [50.0, 52.0, 52.9]), "yes NO");
}

#[test]
fn exact_lru_agrees_with_a_plain_list() {
    let mut random = fastrand::Rng::with_seed(1);
    let trace = Trace::of((0..3000).map(|_| random.u32(..8) * random.u32(..8)));
    for capacity in [0, 1, 2, 7, 20, 100] {
        let mut recent = Vec::new();
        let mut hits = 0;
        for &key in &trace.requests {
            hits += u32::from(recent.contains(&key));
            recent.retain(|&held| held != key);
            recent.insert(0, key);
            recent.truncate(capacity);
        }
        let percent = 100.0 * f64::from(hits) / 3000.0;
        assert_eq!(trace.exact_lru_percent(capacity), percent, "{capacity}");
    }
}

#[test]
fn a_trace_file_is_read_plain_or_compressed_and_refused_if_cut() {
    let read = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Source::File(file.path().to_owned()).trace(0)
    };
    let plain = [u32::MAX, 7, u32::MAX].map(u32::to_be_bytes).concat();
    let mut compressed = Vec::new();
    lzma_rs::xz_compress(&mut &plain[..], &mut compressed).unwrap();
    for bytes in [&plain, &compressed] {
        assert_eq!(read(bytes).unwrap().requests, [0, 1, 0]);
        assert!(read(&bytes[..bytes.len() - 1]).is_err());
    }
    assert!(read(b"").is_err());
}

#[test]
fn the_sweep_is_ranked_and_its_mean_leaves_out_other_cases_and_those_with_no_peer() {
    let timing = |(name, family, rates): (&str, _, _)| Timing {
        name: name.to_owned(),
        summary: Summary::of(&[round(rates)]),
        target: None,
        family,
    };
    let timings = [
        ("headline", None, [100.0, 1.0, 1.0]),
        ("ours", Some("cache"), [1.0, 0.0, 0.0]),
        ("quick", Some("set"), [8.0, 1.0, 0.0]),
        ("slow", Some("set"), [2.0, 1.0, 1.0]),
    ];
    let text = Report {
        timings: timings.map(timing).into(),
        ..Report::default()
    }
    .to_string();
    assert!(
        ["headline", "slow", "quick", "ours"]
            .map(|name| text.find(name).unwrap())
            .is_sorted()
    );
    assert!(text.ends_with("4.00× | 2.00× `slow` |\n"), "{text}");
}

#[test]
fn the_sweep_has_every_data_command_and_its_sizes_follow_the_seed() {
    sweep::check_coverage().unwrap();
    let sizes = |seed| {
        sweep::entries(seed)
            .iter()
            .map(|entry| entry.dataset)
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes(1), sizes(1));
    assert_ne!(sizes(1), sizes(2));
}

#[test]
fn a_whole_name_selects_one_case_and_a_fragment_several() {
    let names = ["get-p1", "get-p16", "set-p16"];
    let select = |filter: &str| selection::select(&names, &[filter.to_owned()]);
    assert_eq!(select("get-p1").unwrap(), ["get-p1"]);
    assert_eq!(select("p16").unwrap(), ["get-p16", "set-p16"]);
    assert!(select("del").is_err());
    assert_eq!(selection::select(&names, &[]).unwrap(), names);
}

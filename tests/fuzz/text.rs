//! Requests, and glob patterns.

use shardine::primitives::glob::{matches, matches_ignoring_case};
use shardine::resp::{Frame, FrameLimits, Parser, ProtocolError, encode_request, split_words};

use crate::fuzz::commands::line;
use crate::fuzz::harness::{Target, pieces};

type Requests = Vec<Vec<Vec<u8>>>;

const GENEROUS: FrameLimits = FrameLimits::Authenticated {
    max_bulk_len: 512 << 20,
};

#[test]
fn requests() {
    let target = Target {
        name: "requests",
        seeds: request_seeds,
        check: check_requests,
        megabytes: 4,
        mutations: 3000,
    };
    target.run();
}

fn request_seeds() -> Vec<Vec<u8>> {
    let long = [b'x'; 120];
    let requests: [&[&[u8]]; _] = [
        &[b"PING"],
        &[b"SET", b"a \"b\"\r\n\xff", &long],
        &[&b""[..]; 12],
        &[],
    ];
    let forms = |words: &[&[u8]]| [encode_request(words.iter().copied()), line(words).into()];
    let mut seeds: Vec<_> = requests.into_iter().flat_map(forms).collect();
    seeds.push(seeds.concat());
    seeds
}

fn check_requests(input: &[u8]) {
    for limits in [GENEROUS, FrameLimits::Unauthenticated] {
        assert_eq!(parse(pieces(input), limits), parse([input], limits));
    }
    for words in parse([input], GENEROUS).0 {
        assert_eq!(split_words(line(&words).as_bytes()).as_ref(), Some(&words));
        let encoded = encode_request(words.iter().map(Vec::as_slice));
        assert_eq!(parse([&encoded[..]], GENEROUS), (vec![words], None));
    }
}

fn parse<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    limits: FrameLimits,
) -> (Requests, Option<ProtocolError>) {
    let mut parser = Parser::default();
    let mut buffer = Vec::new();
    let mut start = 0;
    let mut requests = Requests::new();
    let mut spans = Vec::new();
    for piece in pieces {
        buffer.extend_from_slice(piece);
        loop {
            match parser.parse(&mut buffer, start, limits, &mut spans) {
                Ok(Frame::Complete { end }) => start = end,
                Ok(Frame::Incomplete) => break,
                Err(error) => return (requests, Some(error)),
            }
            requests.push(
                spans
                    .drain(..)
                    .map(|span| span.of(&buffer).into())
                    .collect(),
            );
        }
        let awaited = parser.awaited(&buffer[start..]);
        assert!(awaited.is_none_or(|bulk| start + bulk.end + 2 > buffer.len()));
    }
    (requests, None)
}

/// An input is a pattern and a text, on a line each.
#[test]
fn glob() {
    const SEEDS: [&str; 3] = [
        "user:*:[a-c]?\nuser:12:bx",
        "*a*[^x\\]]\\*\nbanana*",
        "[z-a\nM",
    ];
    let target = Target {
        name: "glob",
        seeds: || SEEDS.map(Vec::from).into(),
        check: check_glob,
        megabytes: 1,
        mutations: 3000,
    };
    target.run();
}

fn check_glob(input: &[u8]) {
    // Short enough to stay within the limit on stars.
    let input = &input[..input.len().min(1000)];
    let mut lines = input.splitn(2, |&byte| byte == b'\n');
    let pattern = lines.next().unwrap();
    let text = lines.next().unwrap_or_default();
    let escaped: Vec<_> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(matches(&escaped, text));
    assert_eq!(
        matches_ignoring_case(pattern, text),
        matches(&pattern.to_ascii_lowercase(), &text.to_ascii_lowercase())
    );
    // A star takes any start. An empty text has rules of its own, so that end is tried with a byte before it.
    let is_end_matched = (0..text.len()).any(|at| matches(pattern, &text[at..]))
        || matches(&[b"?", pattern].concat(), b"x");
    assert!(text.is_empty() || matches(&[b"*", pattern].concat(), text) == is_end_matched);
}

use fastrand::Rng;

use super::*;
use crate::resp::{Encoder, Protocol};

const LIMITS: FrameLimits = FrameLimits::Authenticated {
    max_bulk_len: 512 << 20,
};

type Request = Vec<Vec<u8>>;

/// Parses `input` as it arrives in pieces whose sizes `piece` chooses.
fn parse_in_pieces(
    input: &[u8],
    mut piece: impl FnMut() -> usize,
) -> (Vec<Request>, Option<ProtocolError>) {
    let mut parser = Parser::default();
    let mut buffer = Vec::new();
    let mut requests = Vec::new();
    let mut rest = input;
    while !rest.is_empty() {
        let arrived;
        (arrived, rest) = rest.split_at(piece().min(rest.len()));
        buffer.extend_from_slice(arrived);
        loop {
            let mut spans = Vec::new();
            match parser.parse(&mut buffer, 0, LIMITS, &mut spans) {
                Ok(Frame::Complete { end }) => {
                    requests.push(spans.iter().map(|span| span.of(&buffer).to_vec()).collect());
                    buffer.drain(..end);
                }
                Ok(Frame::Incomplete) => break assert!(spans.is_empty()),
                Err(error) => return (requests, Some(error)),
            }
        }
    }
    (requests, None)
}

fn parse_whole(input: &[u8]) -> (Vec<Request>, Option<ProtocolError>) {
    parse_in_pieces(input, || usize::MAX)
}

#[test]
fn binary_requests_survive_any_split() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..200 {
        let mut arg = || (0..rng.usize(..300)).map(|_| rng.u8(..)).collect();
        let requests: Vec<Request> = (0..6)
            .map(|n| (0..n * 3).map(|_| arg()).collect())
            .collect();
        let mut input = Vec::new();
        let mut encoder = Encoder::new(&mut input, Protocol::Resp2);
        for request in &requests {
            encoder.array(request.len());
            request.iter().for_each(|arg| encoder.bulk(arg));
        }
        let most = rng.usize(1..200);
        let parsed = parse_in_pieces(&input, || rng.usize(1..=most));
        assert_eq!(parsed, (requests, None));
    }
}

#[test]
fn garbage_reads_the_same_however_it_is_split() {
    let words = [
        "*", "$", "1", "2", "0", "-", "\r\n", "\r", "\n", "a", " ", "\"", "'", "\\",
    ];
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let input: String = (0..rng.usize(..16))
            .map(|_| rng.choice(words).unwrap())
            .collect();
        let by_byte = parse_in_pieces(input.as_bytes(), || 1);
        assert_eq!(by_byte, parse_whole(input.as_bytes()), "{input:?}");
    }
}

#[test]
fn inline_requests_are_unquoted() {
    let (requests, error) =
        parse_whole(b"\r\n set  \"a b\\x41\\n\\\"\" 'it\\'s\\n' x\"y z\" \"\"\n");
    let words: [&[u8]; 5] = [b"set", b"a bA\n\"", b"it's\\n", b"xy z", b""];
    assert_eq!(requests, [vec![], words.map(<[u8]>::to_vec).to_vec()]);
    assert_eq!(error, None);
}

#[test]
fn malformed_frames_name_their_fault() {
    use ProtocolError::*;
    let long = "1".repeat(MAX_LINE + 1);
    let cases = [
        ("*2147483648\r\n".to_owned(), InvalidCount),
        ("*x\r\n".to_owned(), InvalidCount),
        ("*1\n".to_owned(), InvalidCount),
        ("*1\r\n$-1\r\n".to_owned(), InvalidLength),
        ("*1\r\n$01\r\n".to_owned(), InvalidLength),
        ("*1\r\n$536870913\r\n".to_owned(), InvalidLength),
        ("*1\r\n:1\r\n".to_owned(), ExpectedBulk(b':')),
        ("*1\r\n$1\r\nabc".to_owned(), UnterminatedBulk),
        ("get \"a\n".to_owned(), UnbalancedQuotes),
        ("get 'a'b\n".to_owned(), UnbalancedQuotes),
        (format!("{long}\n"), InlineTooBig),
        (format!("*{long}"), CountLineTooBig),
        (format!("*1\r\n${long}"), LengthLineTooBig),
    ];
    for (input, error) in cases {
        assert_eq!(parse_whole(input.as_bytes()), (vec![], Some(error)));
    }
}

#[test]
fn a_declared_count_allocates_nothing() {
    let mut spans = Vec::new();
    let mut input = b"*2147483647\r\n$536870912\r\n".to_vec();
    let frame = Parser::default().parse(&mut input, 0, LIMITS, &mut spans);
    assert_eq!((frame, spans.capacity()), (Ok(Frame::Incomplete), 0));
}

//! Threads that send seeded pipelines on a few keys, and note when each operation left and was answered.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::{Client, Protocol, Server, Value, Wrapping};

use super::model::{LISTING, LISTS, STRINGS};
use super::{History, Operation};
use crate::server::{fill, words};

const CONNECTIONS: usize = 4;
const PIPELINES: usize = 100;
/// With this many other keys, KEYS walks in slices.
const OTHER_KEYS: usize = 17_000;
/// It is proven to use only its keys. It runs two commands, and wastes some time between them.
const DECLARED: &str = "
    local first = redis.pcall(ARGV[1], KEYS[1])
    for _ = 1, ARGV[4] do end
    return {first, redis.pcall(ARGV[2], KEYS[2], ARGV[3])}";

/// The commands that are sent for an operation.
type Request = Vec<Vec<String>>;

pub fn prepare(client: &mut Client) {
    fill(client, "other", 0..OTHER_KEYS, "");
    let library = format!(
        "#!lua name=library\nredis.register_function('f', function(KEYS, ARGV) {DECLARED} end)"
    );
    assert!(!client.call(&["FUNCTION", "LOAD", &library]).is_error());
}

pub fn record(server: &Server, seed: u64) -> History {
    let mut rng = Rng::with_seed(seed);
    server
        .client()
        .call(&[&["DEL"][..], &STRINGS, &LISTS].concat());
    let origin = Instant::now();
    let clients = [(); CONNECTIONS].map(|()| server.client().speaking(Protocol::Resp3));
    let start = &Barrier::new(CONNECTIONS);
    thread::scope(|scope| {
        let threads = clients.map(|mut client| {
            let mut rng = rng.fork();
            scope.spawn(move || {
                start.wait();
                let pipelines = (0..PIPELINES).map(|_| exchange(&mut client, &mut rng, origin));
                pipelines.flatten().collect()
            })
        });
        threads.map(|thread| thread.join().unwrap()).into()
    })
}

/// Sends one pipeline, and reads its replies.
fn exchange(client: &mut Client, rng: &mut Rng, origin: Instant) -> Vec<Operation> {
    let depth = rng.choice([1, 1, 2, 4, 8]).unwrap();
    let mut pipeline: Vec<_> = (0..depth).map(|_| operation(rng)).collect();
    // A pipeline that comes in several writes may be spread over several turns.
    for piece in pipeline.chunks_mut(rng.usize(1..=depth)) {
        let sent = origin.elapsed();
        piece
            .iter_mut()
            .for_each(|(operation, _)| operation.sent = sent);
        let commands = piece.iter().flat_map(|(_, request)| request.clone());
        client.try_send_all(&commands.collect::<Vec<_>>()).unwrap();
    }
    let answer = |(mut operation, _): (Operation, _)| {
        operation.replies = operation.wrapping.read(client, operation.lines.len());
        operation.answered = origin.elapsed();
        if operation.lines[0] == LISTING
            && let Some([Value::Array(keys)]) = operation.replies.as_deref_mut()
        {
            keys.sort();
        }
        operation
    };
    pipeline.into_iter().map(answer).collect()
}

fn operation(rng: &mut Rng) -> (Operation, Request) {
    let mut request = None;
    let several = |rng: &mut Rng| (0..rng.usize(2..5)).map(|_| command(rng)).collect();
    let (wrapping, lines) = match rng.usize(..16) {
        0 => {
            let key = rng.choice([STRINGS.as_slice(), &LISTS].concat()).unwrap();
            (Wrapping::Bare, vec![format!("WATCH {key}")])
        }
        1 | 2 => (Wrapping::Transaction, several(rng)),
        3 => (Wrapping::Script, several(rng)),
        4 | 5 => {
            let (lines, call) = declared_script(rng);
            request = Some(vec![call]);
            (Wrapping::Script, lines)
        }
        6 if rng.usize(..8) == 0 => (Wrapping::Bare, vec![LISTING.into()]),
        _ => (Wrapping::Bare, vec![command(rng)]),
    };
    let request = request.unwrap_or_else(|| {
        let commands = wrapping.wrap(lines.iter().map(String::as_str)).into_iter();
        commands
            .map(|command| command.into_iter().map(String::from).collect())
            .collect()
    });
    let operation = Operation {
        wrapping,
        lines,
        replies: None,
        sent: Duration::ZERO,
        answered: Duration::ZERO,
    };
    (operation, request)
}

/// The commands that [`DECLARED`] is to run, and the call of it as a script or a function. Now and then it is slow
/// enough for other turns to be parked.
fn declared_script(rng: &mut Rng) -> (Vec<String>, Vec<String>) {
    let mut choose = |on_string, on_list| match rng.bool() {
        true => (on_string, rng.choice(STRINGS).unwrap()),
        false => (on_list, rng.choice(LISTS).unwrap()),
    };
    let ((first, key), (second, other)) = (choose("GET", "LPOP"), choose("SET", "RPUSH"));
    let value = rng.u32(..);
    let loops = if rng.usize(..30) == 0 { 3_000_000 } else { 0 };
    let program = rng.choice([["EVAL", DECLARED], ["FCALL", "f"]]).unwrap();
    let arguments = words(&format!("2 {key} {other} {first} {second} {value} {loops}"));
    (
        vec![
            format!("{first} {key}"),
            format!("{second} {other} {value}"),
        ],
        program
            .map(String::from)
            .into_iter()
            .chain(arguments)
            .collect(),
    )
}

/// Values are all but unique, so a read names the write that it saw. Pops outnumber pushes, so
/// lists stay short.
fn command(rng: &mut Rng) -> String {
    let [key, second, third] = [(); 3].map(|()| rng.choice(STRINGS).unwrap());
    let [list, other] = [(); 2].map(|()| rng.choice(LISTS).unwrap());
    let value = rng.u32(..);
    match rng.usize(..19) {
        0..3 => format!("GET {key}"),
        3 | 4 => format!("SET {key} {value}"),
        5 | 6 => format!("INCR {key}"),
        7 => format!("APPEND {key} x{value}"),
        8 => format!("MSET {key} {value}1 {second} {value}2 {third} {value}3"),
        9 => format!("MGET {key} {second}"),
        10 => format!("MGET {}", STRINGS.join(" ")),
        11 => format!("DEL {key} {second}"),
        12 => format!("RENAME {key} {second}"),
        13 | 14 => format!("RPUSH {list} {value}"),
        15..18 => format!("LPOP {list}"),
        _ => format!("LMOVE {list} {other} LEFT RIGHT"),
    }
}

//! How long other clients wait while one reads every key, or the whole of a large collection.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use support::{HANG_TIMEOUT, Server};

use crate::fleet::{Fleet, each_server};
use crate::report::{table, verdict};
use crate::statistics::Spread;
use crate::workload::{Dataset, Duty, Placement};

const ITEMS: u32 = 1_500_000;
/// The longest wait, as a share of the better peer's.
const TARGET: f64 = 0.05;
const ROUNDS: usize = 5;
const SET: &str = "SADD big <member>";

/// Each read, and the command that adds one item to what it reads.
const READS: &[(&str, &str)] = &[
    ("KEYS *", "SET <member> <value>"),
    ("SMEMBERS big", SET),
    ("DUMP big", SET),
    ("HGETALL big", "HSET big <member> <value>"),
    ("LRANGE big 0 -1", "RPUSH big <member>"),
    (
        "ZRANGE big 0 -1 WITHSCORES",
        "ZADD big <score> <same-member>",
    ),
    ("XRANGE big - +", "XADD big * field <member>"),
];

pub fn measure(fleet: &mut Fleet, progress: &ProgressBar) -> Result<String> {
    let mut rows = Vec::new();
    for &(read, fill) in READS {
        progress.set_message(read);
        let servers = fleet.holding(
            Dataset::new(fill, 1).members(ITEMS),
            Placement::Pinned,
            Duty::None,
        )?;
        let round = |_| {
            each_server(|server| Ok(longest_wait(&servers[server], read)?.as_secs_f64() * 1000.0))
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect::<Result<_>>()?;
        let waits =
            [0, 1, 2].map(|server| Spread::of(rounds.iter().map(|round| round[server])).median);
        let share = waits[0] / waits[1].min(waits[2]);
        let mut row = vec![read.to_owned()];
        row.extend(waits.map(|wait| format!("{wait:.1}")));
        row.extend([format!("{share:.3}"), verdict(share <= TARGET)]);
        rows.push(row);
    }
    let met = format!("{TARGET} met");
    Ok(table(
        &[
            "During",
            "Longest wait, ms: shardine",
            "Redis",
            "Valkey",
            "Share",
            &met,
        ],
        &rows,
    ))
}

/// One thread drains the large reply, and all the while sends GETs one at a time on another connection.
fn longest_wait(server: &Server, read: &str) -> Result<Duration> {
    const END: &[u8] = b"+PONG\r\n";
    let [reader, other] = [(); 2].map(|()| TcpStream::connect(server.address()));
    let (mut reader, mut other) = (reader?, other?);
    reader.write_all(format!("{read}\r\nPING\r\n").as_bytes())?;
    reader.set_nonblocking(true)?;
    other.set_nonblocking(true)?;
    let mut buffer = vec![0; 64 * 1024];
    let (mut tail, mut total) = (Vec::new(), 0);
    let mut longest = Duration::ZERO;
    let mut sent_at = None;
    let start = Instant::now();
    while !tail.ends_with(END) || sent_at.is_some() {
        ensure!(start.elapsed() < HANG_TIMEOUT, "it stopped replying");
        if sent_at.is_none() {
            other.write_all(b"GET other\r\n")?;
            sent_at = Some(Instant::now());
        }
        let received = read_some(&mut reader, &mut buffer)?;
        total += received.len();
        tail.extend(&received[received.len().saturating_sub(END.len())..]);
        if !read_some(&mut other, &mut buffer)?.is_empty() {
            longest = longest.max(sent_at.take().map_or(Duration::ZERO, |at| at.elapsed()));
        }
    }
    ensure!(total > ITEMS as usize, "{read} gave only {total} bytes");
    Ok(longest)
}

fn read_some<'a>(stream: &mut TcpStream, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    match stream.read(buffer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(&[]),
        len => Ok(&buffer[..len?]),
    }
}

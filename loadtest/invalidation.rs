//! Deleting a million keys among five million: CACHE.INVALIDATE here, and SCAN with UNLINK on the peers. Also the
//! memory that tags take.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use support::{Server, Value};

use crate::cases::STRINGS;
use crate::control::Control;
use crate::fleet::Fleet;
use crate::generator::{apply, fill};
use crate::process::resident_bytes;
use crate::report::table;
use crate::statistics::Spread;
use crate::workload::Placement;

const KEYS: u32 = 5_000_000;
const PREFIX: &str = "key:000002";
const UNDER_PREFIX: Range<u32> = 2_000_000..3_000_000;
const KEPT: i64 = 4_000_000;
const ROUNDS: usize = 5;
/// Waits are also watched for this long after the last key has gone, since memory is compacted then.
const AFTERMATH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Prefix,
    Tag,
    Scan,
}

impl Way {
    /// The tag is on every fifth key, so its keys are scattered in memory.
    fn keys(self) -> impl Iterator<Item = u32> {
        match self {
            Self::Tag => (0..KEYS).step_by(5),
            _ => UNDER_PREFIX.step_by(1),
        }
    }

    /// The command that follows a reply, or `None` once all the keys have gone. `cursor` is SCAN's, and is empty at
    /// its end.
    fn next(self, reply: Option<&Value>, cursor: &mut String) -> Option<String> {
        match (self, reply) {
            (Self::Prefix, None) => Some(format!("CACHE.INVALIDATE PREFIX {PREFIX}")),
            (Self::Tag, None) => Some("CACHE.INVALIDATE TAG doomed".into()),
            (Self::Prefix | Self::Tag, Some(reply)) => {
                (reply.as_int() != Some(KEPT)).then(|| "DBSIZE".into())
            }
            (Self::Scan, _) => {
                if let Some([next, keys]) = reply.and_then(Value::as_items) {
                    *cursor = next.as_str().filter(|&it| it != "0").unwrap_or("").into();
                    let keys = Vec::from_iter(keys.as_items()?.iter().filter_map(Value::as_str));
                    if !keys.is_empty() {
                        return Some(format!("UNLINK {}", keys.join(" ")));
                    }
                }
                (!cursor.is_empty()).then(|| format!("SCAN {cursor} MATCH {PREFIX}* COUNT 1000"))
            }
        }
    }
}

pub fn measure(fleet: &mut Fleet, progress: &ProgressBar) -> Result<String> {
    let servers = fleet.fresh(Placement::Pinned)?;
    for server in &servers {
        fill(server.address(), &STRINGS.with_items(KEYS))?;
    }
    let mut rows = Vec::new();
    for (name, server, way) in [
        ("shardine, by prefix", 0, Way::Prefix),
        ("shardine, by tag", 0, Way::Tag),
        ("Redis, SCAN and UNLINK", 1, Way::Scan),
        ("Valkey, SCAN and UNLINK", 2, Way::Scan),
    ] {
        progress.set_message(name);
        let rounds = (0..ROUNDS).map(|_| round(&servers[server], way));
        let rounds: Vec<_> = rounds.collect::<Result<_>>()?;
        let median =
            |at: usize| Spread::of(rounds.iter().map(|it| it[at].as_secs_f64() * 1e3)).median;
        let figures = (0..7).map(|at| format!("{:.2}", median(at)));
        rows.push([name.to_owned()].into_iter().chain(figures).collect());
    }
    let headings = [
        "Milliseconds",
        "Server time",
        "Until no key is seen",
        "Until all are freed",
        "Others' longest wait meanwhile",
        "At rest",
        "In the next 2 s",
        "At rest",
    ];
    Ok(table(&headings, &rows) + "\n" + &tag_memory(&servers[0])?)
}

/// Deletes the keys while another client sends GETs one at a time, and then writes them again.
fn round(server: &Server, way: Way) -> Result<[Duration; 7]> {
    let (mut deleter, mut other) = (Control::of(server)?, Control::of(server)?);
    if way == Way::Tag {
        apply(server.address(), "CACHE.TAG <key> doomed", way.keys())?;
    }
    deleter.run("CONFIG RESETSTAT")?;
    let mut cursor = "0".to_owned();
    let (start, mut first_reply, mut longest) = (Instant::now(), None, Duration::ZERO);
    let mut next = way.next(None, &mut cursor);
    while let Some(command) = next {
        deleter.send(&command)?;
        let reply = loop {
            longest = longest.max(longest_wait(&mut other, Duration::ZERO)?);
            if let Some(reply) = deleter.read_if_ready()? {
                break reply;
            }
        };
        first_reply.get_or_insert_with(|| start.elapsed());
        next = way.next(Some(&reply), &mut cursor);
    }
    let freed = start.elapsed();
    if deleter.keys_held()? != KEPT as u64 {
        bail!("the wrong keys were deleted");
    }
    let unseen = first_reply.filter(|_| way != Way::Scan).unwrap_or(freed);
    let afterwards = longest_wait(&mut other, AFTERMATH)?;
    let server_time = server_time(&mut deleter)?;
    let usual = longest_wait(&mut other, freed)?;
    let usual_afterwards = longest_wait(&mut other, AFTERMATH)?;
    let refill = format!("SETNX <key> {}", "v".repeat(STRINGS.value_size));
    apply(server.address(), &refill, way.keys())?;
    Ok([
        server_time,
        unseen,
        freed,
        longest,
        usual,
        afterwards,
        usual_afterwards,
    ])
}

/// Sends GETs one at a time for this long, and at least one.
fn longest_wait(client: &mut Control, span: Duration) -> Result<Duration> {
    let (start, mut longest) = (Instant::now(), Duration::ZERO);
    loop {
        let sent_at = Instant::now();
        client.send("GET other")?;
        while client.read_if_ready()?.is_none() {}
        longest = longest.max(sent_at.elapsed());
        if start.elapsed() >= span {
            return Ok(longest);
        }
    }
}

/// The time of the deleting commands, as INFO commandstats has it.
fn server_time(control: &mut Control) -> Result<Duration> {
    let info = control.run("INFO commandstats")?;
    let micros = |name: &str| {
        let figures = info.info_field(&format!("cmdstat_{name}"))?;
        let micros = figures.split(',').find_map(|it| it.strip_prefix("usec="));
        micros?.parse::<u64>().ok()
    };
    let all = ["cache.invalidate", "scan", "unlink"]
        .into_iter()
        .filter_map(micros);
    let total = all.reduce(|sum, more| sum + more);
    Ok(Duration::from_micros(total.context("INFO has no times")?))
}

/// Gives every key more and more tags.
fn tag_memory(server: &Server) -> Result<String> {
    let settled = || {
        sleep(AFTERMATH);
        resident_bytes(server.pid())
    };
    let mut rows = Vec::new();
    let mut before = settled()?;
    for (name, command, count) in [
        ("One that all keys share", "CACHE.TAG <key> a", 1),
        ("Three more such", "CACHE.TAG <key> b c d", 3),
        (
            "One of 16 bytes for each key",
            "CACHE.TAG <key> <same-key>",
            1,
        ),
    ] {
        apply(server.address(), command, 0..KEYS)?;
        let after = settled()?;
        let growth = after.saturating_sub(std::mem::replace(&mut before, after));
        let each = growth as f64 / f64::from(KEYS * count);
        rows.push(vec![name.to_owned(), format!("{each:.1}")]);
    }
    Ok(table(
        &["Tags", "Bytes of RSS for each tag of a key"],
        &rows,
    ))
}

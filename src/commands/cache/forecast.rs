//! CACHE.FORECAST, which warns that many keys are about to expire together.

use crate::catalog::{Args, Categories, Flags};
use crate::commands::{Command, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::stats::tally;
use crate::store::keyspace::{Db, FORECAST_SAMPLES};

const MAX_INTERVALS: i64 = 10_000;

pub const COMMANDS: &[Command] = &[
    Command::new("cache.forecast", -1, Handler::Keyspace(forecast))
        .flags(Flags::READONLY)
        .categories(Categories::KEYSPACE)
        .doc(
            "[INTERVAL milliseconds] [COUNT count]",
            "Estimates how many of the database's keys expire in each coming interval.",
        ),
];

fn forecast(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut interval = 60_000;
    let mut count = 60;
    let mut options = args.options(1);
    while let Some(option) = options.keyword() {
        match &*option {
            b"INTERVAL" => interval = options.int_within(1..=i64::MAX)?.cast_unsigned(),
            b"COUNT" => count = options.int_within(1..=MAX_INTERVALS)?.cast_unsigned(),
            _ => return Err(Error::SYNTAX),
        }
    }
    let index = db.index();
    let now = db.now();
    let horizon = now.saturating_add(interval.saturating_mul(count));
    let expiring: usize = db.parts(index).map(|part| part.expiring()).sum();
    let mut counts = vec![0.0; count as usize];
    let mut cohorts = Vec::new();
    for shard in db.shards() {
        let samples =
            (FORECAST_SAMPLES * shard.database(index).expiring()).div_ceil(expiring.max(1));
        if samples > 0 {
            shard.forecast(&[index], horizon, samples, &mut cohorts);
            tally(&cohorts, now, &mut counts, |lifetime| {
                (lifetime / interval) as usize
            });
            cohorts.clear();
        }
    }
    let mut out = reply.array(counts.len());
    counts
        .iter()
        .for_each(|keys| out.count(keys.round() as usize));
    out.done()
}

//! The TDIGEST commands that read a digest, with RedisBloom's replies.

use std::sync::Arc;

use smallvec::SmallVec;

use super::digest::{Centroid, Digest};
use super::{NO_KEY, TDigest, merge_shared};
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::sketch::{READ, reply_with_fields};
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[
    Command::read("tdigest.min", 2, |db, args, reply| {
        extreme(db, args, reply, |it| it.min)
    })
    .fast()
    .keys(READ)
    .doc("key", "Returns the least value of a t-digest."),
    Command::read("tdigest.max", 2, |db, args, reply| {
        extreme(db, args, reply, |it| it.max)
    })
    .fast()
    .keys(READ)
    .doc("key", "Returns the greatest value of a t-digest."),
    Command::read("tdigest.quantile", -3, quantile)
        .fast()
        .keys(READ)
        .doc(
            "key quantile [quantile ...]",
            "Estimates the value below which each fraction of the values lies.",
        ),
    Command::read("tdigest.cdf", -3, cdf).fast().keys(READ).doc(
        "key value [value ...]",
        "Estimates the fraction of the values that lie below each value.",
    ),
    Command::read("tdigest.rank", -3, |db, args, reply| {
        rank(db, args, reply, Order::Ascending)
    })
    .fast()
    .keys(READ)
    .doc(
        "key value [value ...]",
        "Estimates how many values lie below each value.",
    ),
    Command::read("tdigest.revrank", -3, |db, args, reply| {
        rank(db, args, reply, Order::Descending)
    })
    .fast()
    .keys(READ)
    .doc(
        "key value [value ...]",
        "Estimates how many values lie above each value.",
    ),
    Command::read("tdigest.byrank", -3, |db, args, reply| {
        by_rank(db, args, reply, Order::Ascending)
    })
    .fast()
    .keys(READ)
    .doc(
        "key rank [rank ...]",
        "Estimates the value at each rank, counted from the least.",
    ),
    Command::read("tdigest.byrevrank", -3, |db, args, reply| {
        by_rank(db, args, reply, Order::Descending)
    })
    .fast()
    .keys(READ)
    .doc(
        "key rank [rank ...]",
        "Estimates the value at each rank, counted from the greatest.",
    ),
    Command::read("tdigest.trimmed_mean", 4, trimmed_mean)
        .keys(READ)
        .doc(
            "key low-quantile high-quantile",
            "Estimates the mean of the values between two quantiles.",
        ),
    Command::read("tdigest.info", 2, info)
        .fast()
        .keys(READ)
        .doc("key", "Describes a t-digest."),
];

#[derive(Clone, Copy)]
enum Order {
    Ascending,
    Descending,
}

fn extreme(db: &mut Db, args: Args, reply: Reply, pick: fn(&Digest) -> f64) -> Outcome {
    let digest = db.get::<TDigest>(args.key(1))?.ok_or(NO_KEY)?.current();
    reply.double(if digest.weight > 0 {
        pick(&digest)
    } else {
        f64::NAN
    })
}

/// Parses every argument after the key, and then answers each. An answer merges the digest only if it needs to.
#[inline]
fn answer_each(
    db: &mut Db,
    args: Args,
    reply: Reply,
    parse: impl Fn(&[u8]) -> Result<f64, Error>,
    answer: impl Fn(&mut Arc<Digest>, f64, &mut Encoder),
) -> Outcome {
    let mut digest = db.get::<TDigest>(args.key(1))?.ok_or(NO_KEY)?.current();
    let numbers: SmallVec<[f64; 16]> = args.from(2).map(parse).collect::<Result<_, _>>()?;
    let mut out = reply.array(numbers.len());
    for &number in &numbers {
        answer(&mut digest, number, &mut out);
    }
    out.done()
}

fn quantile(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let parse = |text: &[u8]| match parse_double(text) {
        Some(fraction @ 0.0..=1.0) => Ok(fraction),
        Some(_) => Err(Error::new("ERR T-Digest: quantile should be in [0,1]")),
        None => Err(Error::new("ERR T-Digest: error parsing quantile")),
    };
    answer_each(db, args, reply, parse, |digest, fraction, out| {
        merge_shared(digest);
        out.double(digest.quantile(fraction));
    })
}

fn cdf(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let parse =
        |text: &[u8]| parse_double(text).ok_or(Error::new("ERR T-Digest: error parsing cdf"));
    answer_each(db, args, reply, parse, |digest, value, out| {
        merge_shared(digest);
        out.double(digest.fraction_below(value));
    })
}

fn rank(db: &mut Db, args: Args, reply: Reply, order: Order) -> Outcome {
    let parse =
        |text: &[u8]| parse_double(text).ok_or(Error::new("ERR T-Digest: error parsing value"));
    answer_each(db, args, reply, parse, |digest, value, out| {
        let total = digest.weight as f64;
        let rank = match order {
            _ if digest.weight == 0 => -2.0,
            Order::Ascending if value < digest.min => -1.0,
            Order::Descending if value > digest.max => -1.0,
            _ if value < digest.min || value > digest.max => total,
            _ => {
                merge_shared(digest);
                let below = digest.fraction_below(value) * total;
                // In either order, a rank that ends in a half is rounded down.
                match order {
                    Order::Ascending => below.trunc() + f64::from(below.fract() > 0.5),
                    Order::Descending => total - below.round(),
                }
            }
        };
        out.int(rank as i64);
    })
}

fn by_rank(db: &mut Db, args: Args, reply: Reply, order: Order) -> Outcome {
    let parse = |text: &[u8]| match parse_int(text) {
        Some(rank @ 0..) => Ok(rank as f64),
        Some(_) => Err(Error::new("ERR T-Digest: rank needs to be non negative")),
        None => Err(Error::new("ERR T-Digest: error parsing rank")),
    };
    answer_each(db, args, reply, parse, |digest, rank, out| {
        let total = digest.weight as f64;
        let (first, beyond, ascending_rank) = match order {
            Order::Ascending => (digest.min, f64::INFINITY, rank),
            Order::Descending => (digest.max, f64::NEG_INFINITY, total - rank - 1.0),
        };
        out.double(match rank {
            _ if digest.weight == 0 => f64::NAN,
            0.0 => first,
            _ if rank >= total => beyond,
            _ => {
                merge_shared(digest);
                digest.quantile(ascending_rank / total)
            }
        });
    })
}

fn trimmed_mean(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let value = db.get::<TDigest>(args.key(1))?.ok_or(NO_KEY)?;
    let low = parse_double(args.get(2))
        .ok_or(Error::new("ERR T-Digest: error parsing low_cut_percentile"))?;
    let high = parse_double(args.get(3)).ok_or(Error::new(
        "ERR T-Digest: error parsing high_cut_percentile",
    ))?;
    if ![low, high].iter().all(|cut| (0.0..=1.0).contains(cut)) {
        return Err(Error::new(
            "ERR T-Digest: low_cut_percentile and high_cut_percentile should be in [0,1]",
        ));
    }
    if low >= high {
        return Err(Error::new(
            "ERR T-Digest: low_cut_percentile should be lower than high_cut_percentile",
        ));
    }
    reply.double(value.merged().trimmed_mean(low, high))
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let digest = db.get::<TDigest>(args.key(1))?.ok_or(NO_KEY)?.current();
    // The size is what RedisBloom would report. MEMORY USAGE has the size here.
    let size = 80 + digest.capacity() * size_of::<Centroid>();
    let fields = [
        ("Compression", digest.compression),
        ("Capacity", digest.capacity() as u64),
        ("Merged nodes", digest.merged as u64),
        ("Unmerged nodes", digest.unmerged() as u64),
        ("Merged weight", digest.merged_weight),
        ("Unmerged weight", digest.weight - digest.merged_weight),
        ("Observations", digest.weight),
        ("Total compressions", digest.merges),
        ("Memory usage", size as u64),
    ];
    reply_with_fields(reply, &fields)
}

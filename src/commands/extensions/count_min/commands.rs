//! The CMS commands, with RedisBloom's replies. As there, a change sends no keyspace event.

use smallvec::SmallVec;

use super::counters::CountMin;
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::sketch::{
    Grid, INSERTED, MAX_BYTES, MERGED, READ, UPDATED, reply_with_fields,
};
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Exists, Stored};

const NO_KEY: Error = Error::new("CMS: key does not exist");

pub const COMMANDS: &[Command] = &[
    Command::write("cms.initbydim", 4, |db, args, reply| {
        create(db, args, reply, given_dimensions)
    })
    .denyoom()
    .fast()
    .keys(INSERTED)
    .doc(
        "key width depth",
        "Creates a count-min sketch of a given size.",
    ),
    Command::write("cms.initbyprob", 4, |db, args, reply| {
        create(db, args, reply, dimensions_for_error)
    })
    .denyoom()
    .fast()
    .keys(INSERTED)
    .doc(
        "key error probability",
        "Creates a count-min sketch of a given accuracy.",
    ),
    Command::write("cms.incrby", -4, increment)
        .denyoom()
        .keys(UPDATED)
        .doc(
            "key item increment [item increment ...]",
            "Adds to the counts of items, and returns their estimates.",
        ),
    Command::read("cms.query", -3, query)
        .keys(READ)
        .doc("key item [item ...]", "Estimates the counts of items."),
    Command::write("cms.merge", -4, merge)
        .denyoom()
        .keys(MERGED)
        .doc(
            "destination numkeys key [key ...] [WEIGHTS weight [weight ...]]",
            "Replaces a sketch's counts by the sum of other sketches.",
        ),
    Command::read("cms.info", 2, info)
        .fast()
        .keys(READ)
        .doc("key", "Describes a count-min sketch."),
];

/// Reads a width and a depth from the arguments.
type Dimensions = fn(Args) -> Result<(i64, i64), Error>;

fn given_dimensions(args: Args) -> Result<(i64, i64), Error> {
    let positive = |at| parse_int(args.get(at)).filter(|&number| number > 0);
    Ok((
        positive(2).ok_or(Error::new("CMS: invalid width"))?,
        positive(3).ok_or(Error::new("CMS: invalid depth"))?,
    ))
}

fn dimensions_for_error(args: Args) -> Result<(i64, i64), Error> {
    let fraction = |at| parse_double(args.get(at)).filter(|&it| it > 0.0 && it < 1.0);
    let error = fraction(2).ok_or(Error::new("CMS: invalid overestimation value"))?;
    let chance = fraction(3).ok_or(Error::new("CMS: invalid prob value"))?;
    // Each row halves the chance. Single precision gives the depth that RedisBloom chooses.
    let depth = (chance as f32).log10() / 0.5f32.log10();
    Ok(((2.0 / error).ceil() as i64, depth.ceil() as i64))
}

fn create(db: &mut Db, args: Args, reply: Reply, dimensions: Dimensions) -> Outcome {
    let key = args.key(1);
    if db.check::<Exists>(key)?.is_some() {
        return Err(Error::new("CMS: key already exists"));
    }
    let (width, depth) = dimensions(args)?;
    if width.checked_mul(depth).is_none_or(|cells| cells < 1) {
        return Err(Error::new("CMS: invalid init arguments"));
    }
    let grid = Grid::new(width.cast_unsigned(), depth.cast_unsigned())
        .filter(|&grid| CountMin::array_len(grid) <= MAX_BYTES)
        .ok_or(Error::new("CMS: Insufficient memory to create the key"))?;
    db.has_room_in(key, CountMin::heap_bytes_for(grid))?;
    let mut edit = db.edit::<CountMin>(key, Event::NONE)?;
    edit.put(CountMin::new(grid).into_object(), None);
    // A depth that comes from a logarithm could differ on another machine.
    edit.log_on_key("CMS.INITBYDIM", |record| _ = record.int(width).int(depth));
    reply.ok()
}

fn increment(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity("cms.incrby"));
    }
    let mut edit = db.edit::<CountMin>(args.key(1), Event::NONE)?;
    if !edit.exists() {
        return Err(NO_KEY);
    }
    let mut increments = SmallVec::<[u64; 16]>::new();
    for (_, text) in args.pairs(2) {
        let number = parse_int(text).ok_or(Error::new("CMS: Cannot parse number"))?;
        let number = u64::try_from(number).or(Err(Error::new("CMS: Number cannot be negative")))?;
        increments.push(number);
    }
    let sketch = edit.change();
    let mut out = reply.array(increments.len());
    for ((item, _), &increment) in args.pairs(2).zip(&increments) {
        match sketch.add(item, increment) {
            u32::MAX => out.error(&Error::new("CMS: INCRBY overflow")),
            estimate => out.int(estimate.into()),
        }
    }
    out.done()
}

fn query(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let sketch = db.get::<CountMin>(args.key(1))?.ok_or(NO_KEY)?;
    let mut out = reply.array(args.len() - 2);
    for item in args.from(2) {
        out.int(sketch.estimate(item).into());
    }
    out.done()
}

/// Checks the form of CMS.MERGE, and returns the number of its sources.
fn source_count(args: Args) -> Result<usize, Error> {
    let count = match parse_int(args.get(2)).ok_or(Error::new("CMS: invalid numkeys"))? {
        count @ 1.. => count as usize,
        _ => return Err(Error::new("CMS: Number of keys must be positive")),
    };
    let rest = args.len() - 3;
    match (0..rest).find(|at| args.is(3 + at, "WEIGHTS")) {
        None if count == rest => Ok(count),
        None => Err(Error::new("CMS: wrong number of keys")),
        Some(at) if at == count && rest == 2 * count + 1 => Ok(count),
        Some(_) => Err(Error::new("CMS: wrong number of keys/weights")),
    }
}

fn merge(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    // With a bad count the command has no keys, so that is checked before any key is looked at.
    let count = source_count(args)?;
    let key = args.key(1);
    let grid = db.check::<CountMin>(key)?.ok_or(NO_KEY)?.grid;
    let mut weights = Vec::with_capacity(count);
    for at in 3..3 + count {
        let weight = args.optional(at + count + 1).map_or(Some(1), parse_int);
        weights.push(weight.ok_or(Error::new("CMS: invalid weight value"))?);
        if db.get::<CountMin>(args.key(at))?.ok_or(NO_KEY)?.grid != grid {
            return Err(Error::new("CMS: width/depth is not equal"));
        }
    }
    db.has_room_for(CountMin::heap_bytes_for(grid))?;
    let mut sources = Vec::with_capacity(count);
    for (at, weight) in (3..).zip(weights) {
        sources.push((db.peek::<CountMin>(args.key(at))?.ok_or(NO_KEY)?, weight));
    }
    let merged = CountMin::weighted_sum(grid, &sources).ok_or(Error::new("CMS: MERGE overflow"))?;
    *db.edit::<CountMin>(key, Event::NONE)?.change() = merged;
    reply.ok()
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let sketch = db.get::<CountMin>(args.key(1))?.ok_or(NO_KEY)?;
    let fields = [
        ("width", sketch.grid.width() as u64),
        ("depth", sketch.grid.depth() as u64),
        ("count", sketch.total),
    ];
    reply_with_fields(reply, &fields)
}

//! Rate limiting by the generic cell rate algorithm. A key holds the time at which its bucket will be
//! full again, in nanoseconds since the Unix epoch, and expires then.

use crate::catalog::{Args, Categories, KeySpec, KeyUse};
use crate::commands::Command;
use crate::primitives::number::parse_int;
use crate::primitives::time::Deadline;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Str};

/// Nanoseconds. No time or duration is over half of this type's range, so any two can be added.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;

pub const COMMANDS: &[Command] = &[Command::write("cl.throttle", -5, throttle)
    .denyoom()
    .fast()
    .categories(Categories::STRING)
    .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
    .doc(
        "key max-burst count seconds [quantity]",
        "Takes from a bucket that refills at a steady rate, and says whether the caller is limited.",
    )];

struct Bucket {
    size: u64,
    /// The time that one token takes to come back.
    interval: Nanos,
    /// The time that an empty bucket takes to fill.
    depth: Nanos,
}

impl Bucket {
    /// Fails if the rate is over one a nanosecond, or a time would not fit a signed integer.
    fn new(burst: u64, count: u64, seconds: u64, now: Nanos) -> Option<Self> {
        let size = burst + 1;
        let interval = seconds.checked_mul(SECOND)? / count;
        let depth = interval.checked_mul(size)?;
        let fits = interval > 0 && i64::try_from(now.checked_add(depth)?).is_ok();
        fits.then_some(Self {
            size,
            interval,
            depth,
        })
    }
}

fn throttle(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 6 {
        return Err(Error::arity("cl.throttle"));
    }
    let number = |at, least| {
        args.int_within(at, least..=i64::MAX)
            .map(i64::cast_unsigned)
    };
    let now = db.now() * MILLISECOND;
    let bucket = Bucket::new(number(2, 0)?, number(3, 1)?, number(4, 1)?, now)
        .ok_or(Error::new("ERR the rate or the burst is out of range"))?;
    let quantity = if args.len() == 6 { args.int(5)? } else { 1 };

    let mut value = db.edit::<Str>(args.key(1), Event::string("set"))?;
    let full_at = value.get().map_or(Some(0), parse_int);
    let full_at = full_at.ok_or(Error::NOT_INTEGER)?.max(0).cast_unsigned();
    let mut owed = full_at.saturating_sub(now);
    let cost = quantity.unsigned_abs().saturating_mul(bucket.interval);
    let owed_after = match quantity {
        // A negative quantity gives tokens back, until the bucket is full.
        ..0 => Some(owed.saturating_sub(cost)),
        _ => (cost <= bucket.depth).then(|| owed + cost),
    };
    let seconds = |span: Nanos| span.div_ceil(SECOND).cast_signed();
    let (is_limited, retry_after) = match owed_after {
        // More than the bucket holds will never be allowed.
        None => (true, -1),
        Some(after) if after > bucket.depth => (true, seconds(after - bucket.depth)),
        Some(after) => {
            owed = after;
            (false, -1)
        }
    };
    if !is_limited && quantity < 0 && owed == 0 {
        value.set_event(Event::DEL);
        if value.remove() {
            value.log_on_key("DEL", |_| {});
        }
    } else if !is_limited && quantity != 0 {
        let deadline = Deadline((now + owed).div_ceil(MILLISECOND));
        let mut digits = itoa::Buffer::new();
        value.add_event(Event::EXPIRE);
        value.store_string(digits.format(now + owed).as_bytes(), Some(deadline));
    }
    let remaining = bucket.depth.saturating_sub(owed) / bucket.interval;
    reply.ints([
        is_limited.into(),
        bucket.size.cast_signed(),
        remaining.cast_signed(),
        retry_after,
        seconds(owed),
    ])
}

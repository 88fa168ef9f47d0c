//! The TDIGEST commands that change a digest, with RedisBloom's replies. As there, they send no keyspace event.

use std::ops::Range;

use smallvec::SmallVec;

use super::digest::{Centroid, DEFAULT_COMPRESSION, Digest};
use super::{NO_KEY, TDigest};
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::sketch::{INSERTED, MERGED, UPDATED};
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Stored};

const WRONG_KEYWORD: Error = Error::new("ERR T-Digest: wrong keyword");
const OVERFLOW: Error = Error::new("ERR T-Digest: overflow detected");

pub const COMMANDS: &[Command] = &[
    Command::write("tdigest.create", -2, create)
        .denyoom()
        .fast()
        .keys(INSERTED)
        .doc(
            "key [COMPRESSION compression]",
            "Creates an empty t-digest.",
        ),
    Command::write("tdigest.add", -3, add)
        .denyoom()
        .keys(INSERTED)
        .doc("key value [value ...]", "Adds values to a t-digest."),
    Command::write("tdigest.reset", 2, reset)
        .denyoom()
        .fast()
        .keys(UPDATED)
        .doc("key", "Empties a t-digest."),
    Command::write("tdigest.merge", -4, merge)
        .denyoom()
        .keys(MERGED)
        .doc(
            "destination numkeys key [key ...] [COMPRESSION compression] [OVERRIDE]",
            "Adds the values of other t-digests to one, which is created if need be.",
        ),
];

fn compression(text: &[u8]) -> Result<u64, Error> {
    match parse_int(text) {
        Some(compression @ 1..) => Ok(compression.cast_unsigned()),
        Some(_) => Err(Error::new(
            "ERR T-Digest: compression parameter needs to be a positive integer",
        )),
        None => Err(Error::new(
            "ERR T-Digest: error parsing compression parameter",
        )),
    }
}

fn create(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if !matches!(args.len(), 2 | 4) {
        return Err(Error::arity("tdigest.create"));
    }
    let key = args.key(1);
    if db.check::<TDigest>(key)?.is_some() {
        return Err(Error::new("ERR T-Digest: key already exists"));
    }
    let compression = match args.optional(3) {
        None => DEFAULT_COMPRESSION,
        Some(text) if args.is(2, "COMPRESSION") => compression(text)?,
        Some(_) => return Err(WRONG_KEYWORD),
    };
    let bytes = Digest::full_bytes(compression);
    db.has_room_in(
        key,
        bytes.ok_or(Error::new("ERR T-Digest: allocation failed"))?,
    )?;
    let value = TDigest::new(Digest::new(compression));
    db.edit::<TDigest>(key, Event::NONE)?
        .put(value.into_object(), None);
    reply.ok()
}

fn add(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, count) = (args.key(1), args.len() - 2);
    let mut edit = db.edit::<TDigest>(key, Event::NONE)?;
    let (can_take, growth) = {
        let digest = edit.get().ok_or(NO_KEY)?.current();
        (digest.can_take(count as u64), digest.growth_for(count))
    };
    let mut values = SmallVec::<[f64; 16]>::with_capacity(count);
    for text in args.from(2) {
        let value =
            parse_double(text).ok_or(Error::new("ERR T-Digest: error parsing val parameter"))?;
        if !value.is_finite() {
            return Err(Error::new(
                "ERR T-Digest: val parameter needs to be a finite number",
            ));
        }
        values.push(value);
    }
    if !can_take {
        return Err(OVERFLOW);
    }
    if growth > 0 {
        drop(edit);
        db.has_room_in(key, growth)?;
        edit = db.edit::<TDigest>(key, Event::NONE)?;
    }
    edit.change().change(|digest| {
        for &mean in &values {
            digest.add(Centroid { mean, weight: 1 });
        }
    });
    reply.ok()
}

fn reset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<TDigest>(args.key(1), Event::NONE)?;
    let compression = edit.get().ok_or(NO_KEY)?.current().compression;
    *edit.change() = TDigest::new(Digest::new(compression));
    reply.ok()
}

struct MergeOptions {
    sources: Range<usize>,
    compression: Option<u64>,
    /// Whether the destination's own values are dropped.
    overrides: bool,
}

fn source_places(args: Args) -> Result<Range<usize>, Error> {
    match parse_int(args.get(2)) {
        None => Err(Error::new("ERR T-Digest: error parsing numkeys")),
        Some(..=0) => Err(Error::new(
            "ERR T-Digest: numkeys needs to be a positive integer",
        )),
        Some(count) if count as usize > args.len() - 3 => Err(Error::arity("tdigest.merge")),
        Some(count) => Ok(3..3 + count as usize),
    }
}

fn merge_options(
    args: Args,
    sources: Range<usize>,
    is_replaying: bool,
) -> Result<MergeOptions, Error> {
    let mut merge = MergeOptions {
        compression: None,
        overrides: false,
        sources,
    };
    let mut options = args.options(merge.sources.end);
    while let Some(option) = options.keyword() {
        match &*option {
            b"OVERRIDE" => merge.overrides = true,
            b"COMPRESSION" if merge.compression.is_none() => {
                let text = options.value().map_err(|_| Error::arity("tdigest.merge"))?;
                merge.compression = Some(compression(text)?);
            }
            // RedisBloom ignores other words beside a known option, so a Redis primary may send some.
            _ if is_replaying => {}
            _ => return Err(WRONG_KEYWORD),
        }
    }
    Ok(merge)
}

fn merge(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    // With a bad count the command has no keys, so that is checked before any key is looked at.
    let sources = source_places(args)?;
    let key = args.key(1);
    let own = db.check::<TDigest>(key)?.map(|it| it.current().compression);
    let options = merge_options(args, sources, db.is_replaying())?;
    let own = own.filter(|_| !options.overrides);
    let mut highest = 0;
    for at in options.sources.clone() {
        let source = db.get::<TDigest>(args.key(at))?.ok_or(NO_KEY)?;
        highest = highest.max(source.current().compression);
    }
    let compression = options.compression.or(own).unwrap_or(highest);
    let bytes = Digest::full_bytes(compression).ok_or(Error::new(
        "ERR T-Digest: allocation of destination digest failed",
    ))?;
    db.has_room_in(key, bytes)?;
    let mut merged = Digest::new(compression);
    for at in own.map(|_| 1).into_iter().chain(options.sources) {
        let source = db.peek::<TDigest>(args.key(at))?.ok_or(NO_KEY)?.merged();
        if !merged.can_take(source.weight) {
            return Err(OVERFLOW);
        }
        merged.merge();
        source.centroids.iter().for_each(|&it| merged.add(it));
    }
    // As in RedisBloom, the destination is a new value, without the old one's deadline.
    db.edit::<TDigest>(key, Event::NONE)?
        .put(TDigest::new(merged).into_object(), None);
    reply.ok()
}

//! Adding places and reading them by name. Every position is parsed before the first is written.

use smallvec::SmallVec;

use super::{READ, parse_point, parse_unit, write_distance, write_point};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::records::log_in_decimal;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::geo::Point;
use crate::store::types::sorted_set::SortedSet;

pub const COMMANDS: &[Command] = &[
    Command::write("geoadd", -5, geoadd)
        .denyoom()
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
        .doc(
            "key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]",
            "Adds places or moves them.",
        ),
    Command::read("geopos", -2, geopos).keys(READ).doc(
        "key [member [member ...]]",
        "Returns the longitudes and latitudes of places.",
    ),
    Command::read("geohash", -2, geohash).keys(READ).doc(
        "key [member [member ...]]",
        "Returns the standard geohashes of places.",
    ),
    Command::read("geodist", -4, geodist).keys(READ).doc(
        "key member1 member2 [M | KM | FT | MI]",
        "Returns the distance between two places.",
    ),
];

fn geoadd(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut may_add = true;
    let mut may_move = true;
    let mut counts_moves = false;
    let mut first = 2;
    loop {
        if args.is(first, "NX") {
            may_move = false;
        } else if args.is(first, "XX") {
            may_add = false;
        } else if args.is(first, "CH") {
            counts_moves = true;
        } else {
            break;
        }
        first += 1;
    }
    let left = args.len() - first;
    if left == 0 || !left.is_multiple_of(3) || !(may_add || may_move) {
        return Err(Error::SYNTAX);
    }
    let mut places = SmallVec::<[(&[u8], f64); 8]>::new();
    for at in (first..args.len()).step_by(3) {
        places.push((args.get(at + 2), parse_point(&args, at)?.score()));
    }

    let limits = db.limits();
    let mut added = 0;
    let mut value = db.edit::<SortedSet>(args.key(1), Event::sorted_set("zadd"))?;
    let changed = value.attempt(|set| {
        set.prepare(places.len(), limits);
        let mut changed = 0;
        for &(member, score) in &places {
            set.update(member, limits, |old| {
                let changes = old.map_or(may_add, |old| may_move && old != score);
                added += usize::from(changes && old.is_none());
                changed += usize::from(changes);
                changes.then_some(score)
            });
        }
        changed
    });
    drop(value);
    if changed > 0 {
        log_in_decimal(db, args, |at| at >= first && (at - first) % 3 < 2);
    }
    reply.count(if counts_moves { changed } else { added })
}

#[inline]
fn locate(set: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    set?.score(member).map(Point::from_score)
}

fn geopos(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let set = db.get::<SortedSet>(args.key(1))?;
    let mut out = reply.array(args.len() - 2);
    for member in args.from(2) {
        match locate(set, member) {
            Some(point) => write_point(&mut out, point),
            None => out.null_array(),
        }
    }
    out.done()
}

fn geohash(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let set = db.get::<SortedSet>(args.key(1))?;
    let mut out = reply.array(args.len() - 2);
    for member in args.from(2) {
        match locate(set, member) {
            Some(point) => out.bulk(&point.geohash()),
            None => out.null(),
        }
    }
    out.done()
}

fn geodist(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let unit = match args.len() {
        4 => 1.0,
        5 => parse_unit(args.get(4))?,
        _ => return Err(Error::SYNTAX),
    };
    let set = db.get::<SortedSet>(args.key(1))?;
    let (Some(from), Some(to)) = (locate(set, args.get(2)), locate(set, args.get(3))) else {
        return reply.null();
    };
    let mut out = reply.encoder();
    write_distance(&mut out, from.distance(to) / unit);
    out.done()
}

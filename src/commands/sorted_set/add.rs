//! Adding members and changing scores. Every score is parsed before the first is written.

use smallvec::SmallVec;

use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::commands::records::log_in_decimal;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event};
use crate::store::types::sorted_set::SortedSet;

pub const COMMANDS: &[Command] = &[
    Command::write("zadd", -4, |db, args, reply| {
        add(db, args, reply, Modes::empty())
    })
    .denyoom()
    .fast()
    .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
    .doc(
        "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
        "Adds members or changes their scores.",
    ),
    Command::write("zincrby", 4, |db, args, reply| {
        add(db, args, reply, Modes::INCR)
    })
    .denyoom()
    .fast()
    .keys(&[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)])
    .doc(
        "key increment member",
        "Adds to a member's score, which starts from 0.",
    ),
];

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct Modes: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Modes {
    #[inline]
    fn named(word: &[u8]) -> Option<Self> {
        // Nearly always the word is already the first score.
        if !word.first()?.is_ascii_alphabetic() {
            return None;
        }
        Self::from_name(str::from_utf8(&Keyword::new(word)).ok()?)
    }

    #[inline]
    fn check(self, pairs: usize) -> Result<(), Error> {
        let exclusive = self & (Self::NX | Self::GT | Self::LT);
        Err(Error::new(if self.contains(Self::NX | Self::XX) {
            "ERR XX and NX options at the same time are not compatible"
        } else if exclusive.bits().count_ones() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.contains(Self::INCR) && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// The score that a member is to have, unless a condition fails. It is NaN if an increment
    /// adds opposite infinities.
    #[inline]
    fn score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else {
            return (!self.contains(Self::XX)).then_some(given);
        };
        let new = if self.contains(Self::INCR) {
            old + given
        } else {
            given
        };
        let refused = self.contains(Self::NX)
            || (self.contains(Self::GT) && new <= old)
            || (self.contains(Self::LT) && new >= old);
        (!refused).then_some(new)
    }
}

#[inline]
fn add(db: &mut Db, args: Args, reply: Reply, mut modes: Modes) -> Outcome {
    let mut first = 2;
    while let Some(mode) = args.optional(first).and_then(Modes::named) {
        modes |= mode;
        first += 1;
    }
    if first == args.len() || !(args.len() - first).is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let pairs = args.pairs(first);
    modes.check(pairs.len())?;
    let mut scores = SmallVec::<[f64; 8]>::new();
    for at in (first..args.len()).step_by(2) {
        scores.push(args.double(at)?);
    }

    let limits = db.limits();
    let increments = modes.contains(Modes::INCR);
    let event = Event::sorted_set(if increments { "zincr" } else { "zadd" });
    let mut added = 0;
    let mut last_score = None;
    let changed = db.edit::<SortedSet>(args.key(1), event)?.attempt(|set| {
        set.prepare(pairs.len(), limits);
        let mut changed = 0;
        for ((_, member), &given) in pairs.zip(&scores) {
            set.update(member, limits, |old| {
                last_score = modes.score(old, given);
                let new = last_score.filter(|&new| !new.is_nan() && old != Some(new))?;
                added += usize::from(old.is_none());
                changed += 1;
                Some(new)
            });
        }
        changed
    });
    if changed > 0 {
        log_in_decimal(db, args, |at| at >= first && (at - first).is_multiple_of(2));
    }
    match last_score {
        _ if !increments => reply.count(if modes.contains(Modes::CH) {
            changed
        } else {
            added
        }),
        Some(score) if score.is_nan() => {
            Err(Error::new("ERR resulting score is not a number (NaN)"))
        }
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

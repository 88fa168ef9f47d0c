//! The BF commands, with the replies that clients expect of RedisBloom.

use std::num::NonZeroU16;

use super::filter::{Bloom, Design, Refusal};
use crate::catalog::{Args, KeySpec, KeyUse, Keyword, Options};
use crate::commands::Command;
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Key, Object, Stored};
use crate::store::types::added::AddedValue;

const READ: &[KeySpec] = &[KeySpec::at(1, KeyUse::RO_ACCESS)];
const ADDED: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_INSERT)];

const NOT_FOUND: Error = Error::new("ERR not found");
const MAX_EXPANSION: u16 = 32_768;

pub const COMMANDS: &[Command] = &[
    Command::write("bf.reserve", -4, reserve)
        .denyoom()
        .fast()
        .keys(ADDED)
        .doc(
            "key error-rate capacity [EXPANSION expansion] [NONSCALING]",
            "Creates an empty Bloom filter.",
        ),
    Command::write("bf.add", 3, add)
    .denyoom()
    .fast()
    .keys(ADDED)
    .doc("key item", "Adds an item to a filter, and says whether it was new."),
    Command::write("bf.madd", -3, |db, args, reply| {
        add_several(db, args, 2, Some(Design::default()), reply)
    })
    .denyoom()
    .fast()
    .keys(ADDED)
    .doc("key item [item ...]", "Adds several items to a filter."),
    Command::write("bf.insert", -4, insert)
        .denyoom()
        .fast()
        .keys(ADDED)
        .doc(
            "key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] \
             ITEMS item [item ...]",
            "Adds items to a filter, which is created with these settings if need be.",
        ),
    Command::read("bf.exists", 3, |db, args, reply| {
        exists(db, args, reply.encoder())
    })
    .fast()
    .keys(READ)
    .doc("key item", "Says whether an item may have been added to a filter."),
    Command::read("bf.mexists", -3, |db, args, reply| {
        exists(db, args, reply.array(args.len() - 2))
    })
    .fast()
    .keys(READ)
    .doc("key item [item ...]", "Says of each item whether it may have been added."),
    Command::read("bf.info", -2, info).fast().keys(READ).doc(
        "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
        "Describes a filter.",
    ),
    Command::read("bf.card", 2, |db, args, reply| {
        reply.count(db.get::<Bloom>(args.key(1))?.map_or(0, Bloom::item_count))
    })
    .fast()
    .keys(READ)
    .doc("key", "Counts the items that a filter has taken for new."),
];

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(match refusal {
            Refusal::Full => "ERR non scaling filter is full",
            Refusal::TooLarge => "ERR filter would exceed the limit of 1 GB or 1024 sub-filters",
        })
    }
}

fn error_rate(text: &[u8]) -> Result<f64, Error> {
    let rate = parse_double(text).ok_or(Error::new("ERR bad error rate"))?;
    let rate = Design::is_error_rate(rate).then_some(rate);
    rate.ok_or(Error::new("ERR (0 < error rate range < 1)"))
}

fn capacity(text: &[u8]) -> Result<u64, Error> {
    match parse_int(text).ok_or(Error::new("ERR bad capacity"))? {
        capacity @ 1.. => Ok(capacity.cast_unsigned()),
        _ => Err(Error::new("ERR (capacity should be larger than 0)")),
    }
}

/// The options that BF.RESERVE and BF.INSERT share.
#[derive(Default)]
struct Scaling {
    /// An expansion of 0 means NONSCALING.
    expansion: Option<u16>,
    is_fixed: bool,
}

impl Scaling {
    fn read(&mut self, option: &[u8], options: &mut Options) -> Result<(), Error> {
        match option {
            b"NONSCALING" => self.is_fixed = true,
            b"EXPANSION" => {
                let text = options.value().or(Err(Error::new("ERR no expansion")))?;
                let expansion = parse_int(text).and_then(|number| number.try_into().ok());
                let expansion = expansion.filter(|&expansion| expansion <= MAX_EXPANSION);
                self.expansion = Some(expansion.ok_or(Error::new("ERR bad expansion"))?);
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn expansion(&self) -> Result<Option<NonZeroU16>, Error> {
        match (self.expansion, self.is_fixed) {
            (Some(1..), true) => Err(Error::new("ERR Nonscaling filters cannot expand")),
            (None, false) => Ok(Design::default().expansion),
            (expansion, _) => Ok(expansion.and_then(NonZeroU16::new)),
        }
    }
}

fn reserve(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let error_rate = error_rate(args.get(2))?;
    let capacity = capacity(args.get(3))?;
    let mut options = args.options(4);
    let mut scaling = Scaling::default();
    while let Some(option) = options.keyword() {
        scaling.read(&option, &mut options)?;
    }
    let design = Design {
        error_rate,
        capacity,
        expansion: scaling.expansion()?,
    };
    if db.check::<Bloom>(args.key(1))?.is_some() {
        return Err(Error::new("ERR item exists"));
    }
    let filter = make(db, args.key(1), design, 0)?;
    db.edit::<Bloom>(args.key(1), Event::module("bf.reserve"))?
        .put(filter, None);
    reply.ok()
}

/// A new filter, if `maxmemory` allows for it and its first items.
fn make(db: &mut Db, key: Key, design: Design, items: usize) -> Result<Object, Error> {
    db.has_room_in(key, design.bytes_for(items)?)?;
    Ok(Bloom::new(design)?.into_object())
}

fn insert(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut design = Design::default();
    let mut scaling = Scaling::default();
    let mut creates = true;
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        match &*option {
            b"ITEMS" => break,
            b"CAPACITY" => design.capacity = capacity(options.value()?)?,
            b"ERROR" => design.error_rate = error_rate(options.value()?)?,
            b"NOCREATE" => creates = false,
            other => scaling.read(other, &mut options)?,
        }
    }
    if options.remaining() == 0 {
        return Err(Error::arity("bf.insert"));
    }
    design.expansion = scaling.expansion()?;
    add_several(
        db,
        args,
        options.position(),
        creates.then_some(design),
        reply,
    )
}

fn add(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut out = reply.encoder();
    add_items(db, args, 2, Some(Design::default()), &mut out)?;
    out.done()
}

fn add_several(
    db: &mut Db,
    args: Args,
    first: usize,
    design: Option<Design>,
    reply: Reply,
) -> Outcome {
    let mut out = reply.encoder();
    let mut added = Ok(0);
    out.counted(Encoder::array, |out| {
        added = add_items(db, args, first, design, out);
        *added.as_ref().unwrap_or(&0)
    });
    added.and_then(|_| out.done())
}

/// Answers for each item up to the first that the filter refuses, and says how many that is. Memory
/// is checked beforehand, so the outcome depends only on the filter and the command can be logged as
/// it was sent.
#[inline]
fn add_items(
    db: &mut Db,
    args: Args,
    first: usize,
    design: Option<Design>,
    out: &mut Encoder,
) -> Result<usize, Error> {
    let key = args.key(1);
    let mut items = args.from(first);
    let count = items.len();
    let new = match db
        .check::<Bloom>(key)?
        .map(|filter| filter.growth_for(count))
    {
        Some(0) => None,
        Some(growth) => db.has_room_in(key, growth).map(|()| None)?,
        None => Some(make(db, key, design.ok_or(NOT_FOUND)?, count)?),
    };
    let mut edit = db.edit::<Bloom>(key, Event::module("bf.add"))?;
    if let Some(filter) = new {
        edit.put(filter, None);
    }
    let (answered, _) = edit.attempt(|filter| {
        let mut answered = 0;
        let mut has_changed = false;
        while answered < count {
            for item in filter.look_ahead(&mut items) {
                answered += 1;
                match filter.insert(item) {
                    Ok(is_new) => {
                        out.boolean(is_new);
                        has_changed |= is_new;
                    }
                    Err(refusal) => {
                        out.error(&refusal.into());
                        return (answered, has_changed);
                    }
                }
            }
        }
        (answered, has_changed)
    });
    Ok(answered)
}

#[inline]
fn exists(db: &mut Db, args: Args, mut out: Encoder) -> Outcome {
    let mut items = args.from(2);
    let Some(filter) = db.get::<Bloom>(args.key(1))? else {
        items.for_each(|_| out.boolean(false));
        return out.done();
    };
    while items.len() > 0 {
        for item in filter.look_ahead(&mut items) {
            out.boolean(filter.contains(item));
        }
    }
    out.done()
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("bf.info"));
    }
    let filter = db.get::<Bloom>(args.key(1))?.ok_or(NOT_FOUND)?;
    let expansion = filter.design().expansion.map(|times| times.get().into());
    let statistics = [
        ("CAPACITY", "Capacity", Some(filter.capacity() as usize)),
        ("SIZE", "Size", Some(filter.heap_bytes())),
        ("FILTERS", "Number of filters", Some(filter.layers().len())),
        (
            "ITEMS",
            "Number of items inserted",
            Some(filter.item_count()),
        ),
        ("EXPANSION", "Expansion rate", expansion),
    ];
    let write = |out: &mut Encoder, statistic| match statistic {
        Some(statistic) => out.count(statistic),
        None => out.null(),
    };
    let mut out = reply.encoder();
    if let Some(asked) = args.optional(2).map(Keyword::new) {
        let found = statistics
            .iter()
            .find(|(name, ..)| name.as_bytes() == &*asked);
        let (_, label, statistic) = found.ok_or(Error::new("ERR Invalid information value"))?;
        out.lone_field(label);
        write(&mut out, *statistic);
        return out.done();
    }
    out.map(statistics.len());
    for (_, label, statistic) in statistics {
        out.status(label);
        write(&mut out, statistic);
    }
    out.done()
}

//! Idempotent production: XADD's IDMP options, and the commands that manage what it remembers.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{BOOKKEEPING, ids};
use crate::commands::{Args, Command, KeySpec, KeyUse};
use crate::keyspace::Db;
use crate::resp::{Error, Outcome, Reply};
use crate::types::stream::{Stream, Window};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_UPDATE)];

pub const COMMANDS: &[Command] = &[
    Command::write("xcfgset", -2, xcfgset).fast().keys(KEY).doc(
        "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
        "Sets how long, and how many, idempotent IDs a stream remembers.",
    ),
    Command::write("xidmprecord", 5, xidmprecord)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc(
            "key pid iid stream-id",
            "Attaches an idempotent ID to an entry that exists.",
        ),
];

/// How XADD is to recognise an entry that it has added before.
#[derive(Clone, Copy)]
pub struct Retry<'a> {
    producer: &'a [u8],
    /// The idempotent ID, unless it is to come from the entry's content.
    name: Option<&'a [u8]>,
}

impl<'a> Retry<'a> {
    pub fn parse(
        earlier: Option<Self>,
        producer: &'a [u8],
        name: Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        let fault = match (earlier, producer, name) {
            (Some(_), ..) => "IDMP/IDMPAUTO specified multiple times",
            (_, [], None) => "IDMPAUTO requires a non-empty producer ID",
            (_, [], _) => "IDMP requires a non-empty producer ID",
            (.., Some([])) => "IDMP requires a non-empty idempotent ID",
            _ => return Ok(Self { producer, name }),
        };
        Err(format!("ERR syntax error, {fault}").into())
    }

    /// The producer, and the idempotent ID of an entry with these fields.
    pub fn names(
        self,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> (&'a [u8], Cow<'a, [u8]>) {
        let from_content = || {
            // A sum does not depend on the order of the fields, and repeated ones do not cancel.
            let hashes = fields.map(|(name, value)| xxh3_128_with_seed(value, xxh3_64(name)));
            Cow::Owned(hashes.fold(0, u128::wrapping_add).to_le_bytes().to_vec())
        };
        (
            self.producer,
            self.name.map_or_else(from_content, Cow::Borrowed),
        )
    }
}

fn xcfgset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?;
    let old = key.get().ok_or(Error::NO_SUCH_KEY)?.idempotency().window();
    if args.len() == 2 {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let (mut seconds, mut ids) = (None, None);
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        let (setting, name, max, unit) = match &*option {
            _ if options.remaining() == 0 => return Err(Error::SYNTAX),
            b"IDMP-DURATION" => (
                &mut seconds,
                "IDMP-DURATION",
                Window::MAX.seconds,
                "seconds",
            ),
            b"IDMP-MAXSIZE" => (&mut ids, "IDMP-MAXSIZE", Window::MAX.ids, "entries"),
            _ => return Err(Error::SYNTAX),
        };
        if setting.is_some() {
            return Err(format!("ERR {name} specified multiple times").into());
        }
        match usize::try_from(options.int()?) {
            Ok(value) if (1..=max).contains(&value) => *setting = Some(value),
            _ => return Err(format!("ERR {name} must be between 1 and {max} {unit}").into()),
        }
    }
    let window = Window {
        seconds: seconds.unwrap_or(old.seconds),
        ids: ids.unwrap_or(old.ids),
    };
    if window != old {
        key.change().idempotency_mut().set_window(window);
    }
    reply.ok()
}

fn xidmprecord(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (now, is_replaying) = (db.now(), db.is_replaying());
    let (producer, name, id) = (args.get(2), args.get(3), ids::exact(args.get(4))?);
    if producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    }
    if name.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let mut key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?;
    let stream = key.get().ok_or(Error::NO_SUCH_KEY)?;
    if stream.log().get(id).is_none() {
        return Err(Error::new("ERR No such message in stream"));
    }
    match stream.idempotency().find(producer, name, now) {
        Some(known) if known == id => {}
        // A log records an ID again once it has lapsed, which a quick replay does not wait for.
        Some(_) if !is_replaying => {
            return Err(Error::new(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
        _ => key
            .change()
            .idempotency_mut()
            .record(producer, name, id, now),
    }
    reply.ok()
}

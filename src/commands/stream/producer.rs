//! Idempotent production: XADD's IDMP options, and the commands that manage what it remembers.

use std::borrow::Cow;

use xxhash_rust::xxh3::Xxh3Default;

use super::{BOOKKEEPING, ids};
use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::stream::{Stream, Window};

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
        let from_content = || Cow::Owned(digest(fields).to_vec());
        (
            self.producer,
            self.name.map_or_else(from_content, Cow::Borrowed),
        )
    }
}

/// The name that IDMPAUTO gives an entry, whatever the order of its fields. It is stored in files and sent
/// to replicas, so it must be the same as Redis's for a retry to be recognised after a move.
fn digest<'a>(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> [u8; 16] {
    let hashes = fields.map(|(name, value)| {
        let mut hasher = Xxh3Default::new();
        for part in [name, &(name.len() as u64).to_le_bytes(), value] {
            hasher.update(part);
        }
        hasher.digest128()
    });
    // Each half is summed by itself, and mixed with the other half's parity.
    let mut sums = [0_u64; 2];
    let mut parity = 0;
    for hash in hashes {
        sums[0] = sums[0].wrapping_add(hash as u64);
        sums[1] = sums[1].wrapping_add((hash >> 64) as u64);
        parity ^= hash;
    }
    let low = sums[0] ^ ((parity >> 64) as u64).rotate_left(1);
    let high = sums[1] ^ (parity as u64).rotate_left(1);
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

fn xcfgset(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?;
    let old = key.get().ok_or(Error::NO_SUCH_KEY)?.idempotency().window();
    if args.len() == 2 {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let mut seconds = None;
    let mut ids = None;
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
    let now = db.now();
    let is_replaying = db.is_replaying();
    let producer = args.get(2);
    let name = args.get(3);
    let id = ids::exact(args.get(4))?;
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
        // A log records an ID again once it has expired. A replay runs faster, so the ID may still be
        // remembered.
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

#[cfg(test)]
mod tests {
    use super::digest;

    #[test]
    fn digests_are_those_that_redis_stores() {
        let of = |fields: &[(&str, &str)]| {
            let fields = fields
                .iter()
                .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
            u128::from_be_bytes(digest(fields))
        };
        assert_eq!(of(&[("ab", "cde")]), 0x7f8274fdb7d1e17b48134ce29e206cff);
        assert_eq!(
            of(&[("f", "v"), ("ab", "cde")]),
            0x29ee01537c8821f8e087445f2bad8466
        );
        assert_eq!(
            of(&[("f", "v"), ("f", "v")]),
            0x9a79073b2d2a35cba229f103f1b26a64
        );
    }
}

//! DUMP and RESTORE, which carry a value between servers in the RDB format.

use std::cell::RefCell;

use super::relocate::order_arrival;
use crate::catalog::{Args, Categories, Flags, KeySpec, KeyUse, Tip};
use crate::commands::{Command, hash};
use crate::primitives::threads;
use crate::primitives::time::Deadline;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Exists, Key, Metadata, Object, Usage, Value};
use crate::store::rdb::{Decoded, DumpPayload, FaultKind, Writer};
use crate::store::types::Limits;

const RESTORED: &[KeySpec] = &[KeySpec::at(1, KeyUse::OW_UPDATE)];
const BAD_DATA: Error = Error::new("ERR Bad data format");

pub const COMMANDS: &[Command] = &[
    Command::read("dump", 2, dump)
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .tips(&[Tip::RandomOutput])
        .doc("key", "Gives a key's value in the form that RESTORE takes."),
    restoring("restore", "Creates a key from what DUMP gave."),
    restoring(
        "restore-asking",
        "RESTORE into a slot that is being imported.",
    )
    .flags(Flags::ASKING),
];

const fn restoring(name: &'static str, summary: &'static str) -> Command {
    Command::write(name, -4, restore)
        .denyoom()
        .categories(Categories::DANGEROUS)
        .keys(RESTORED)
        .doc(
            "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
            summary,
        )
}

/// Reuses the thread's writer, since making one takes longer than writing a small value.
fn with_writer<T>(limits: &Limits, write: impl FnOnce(&mut Writer) -> T) -> T {
    thread_local! {
        static WRITER: RefCell<Writer> = RefCell::new(Writer::new(true));
    }
    WRITER.with_borrow_mut(|writer| write(writer.reset(limits)))
}

/// A value's bytes in a payload, without the type before it and the version and checksum after.
pub fn serialized_len(value: Value, limits: &Limits) -> usize {
    with_writer(limits, |writer| DumpPayload::write(writer, value)).len() - 11
}

fn dump(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let limits = db.limits();
    let slicing = db.slicing();
    let metadata = db.metadata(args.key(1));
    let payload = move |value: Value, limits: &Limits| {
        with_writer(limits, |writer| {
            DumpPayload::write_with(writer, value, &metadata)
        })
    };
    let value = match db.get::<Any>(args.key(1))? {
        None => return reply.null(),
        Some(value) if slicing.applies(value.items(), 0) => value.to_object(),
        Some(value) => return reply.bulk(&payload(value, limits)),
    };
    // The reply begins with its length, so it cannot be sent in slices. Another thread encodes it instead.
    let limits = limits.clone();
    db.reply_in_slices(reply.encoder(), |out| async move {
        out.expect(value.heap_bytes());
        // No thread is started until the connection's earlier replies have been sent.
        out.wait().await;
        let pending = threads::spawn_or_run("dump", move || payload(value.view(), &limits));
        while !pending.is_ready() {
            out.wait().await;
        }
        out.expect(0);
        out.finish_with_bulk(pending.wait().into()).await;
    })
}

#[derive(Default)]
struct RestoreOptions {
    replaces: bool,
    is_absolute: bool,
    usage: Usage,
}

impl RestoreOptions {
    fn parse(args: Args) -> Result<Self, Error> {
        const BAD_IDLE_TIME: Error = Error::new("ERR Invalid IDLETIME value, must be >= 0");
        const BAD_FREQUENCY: Error = Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255");

        let mut parsed = Self::default();
        let mut options = args.options(4);
        while let Some(option) = options.keyword() {
            match (&*option, parsed.usage) {
                (b"REPLACE", _) => parsed.replaces = true,
                (b"ABSTTL", _) => parsed.is_absolute = true,
                (b"IDLETIME", Usage::Fresh | Usage::Idle(_)) => {
                    parsed.usage = Usage::Idle(options.int()?.try_into().or(Err(BAD_IDLE_TIME))?);
                }
                (b"FREQ", Usage::Fresh | Usage::Frequency(_)) => {
                    let counter = options.int()?.try_into().or(Err(BAD_FREQUENCY))?;
                    parsed.usage = Usage::Frequency(counter);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(parsed)
    }

    fn deadline(&self, ttl: i64, db: &mut Db, key: Key) -> Result<Option<Deadline>, Error> {
        match ttl {
            ..0 => Err(Error::new("ERR Invalid TTL value, must be >= 0")),
            0 => Ok(None),
            _ if self.is_absolute => Ok(Some(Deadline(ttl.cast_unsigned()))),
            _ => {
                // As in Redis, a time that overflows has passed.
                let time = ttl.checked_add_unsigned(db.now()).unwrap_or(0);
                Ok(Some(db.jittered(key, Deadline(time.cast_unsigned()))))
            }
        }
    }
}

fn restore(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let key = args.key(1);
    let limits = db.limits();
    let options = RestoreOptions::parse(args)?;
    if !options.replaces && db.check::<Exists>(key)?.is_some() {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let deadline = options.deadline(args.int(2)?, db, key)?;
    let payload = DumpPayload::open(args.get(3))
        .map_err(|_| Error::new("ERR DUMP payload version or checksum are wrong"))?;
    db.shard(key.address.shard())
        .stats()
        .checked_payloads
        .add(1);
    let (object, metadata) = decode(payload, limits)?;
    if deadline.is_some_and(|deadline| db.is_due(deadline.0)) {
        let mut old = db.edit::<Any>(key, Event::DEL)?;
        if old.remove() {
            old.log_on_key("DEL", |_| {});
        }
        return reply.ok();
    }

    let first_notice = db.exec().notices.len();
    let mut target = db.destination(key, Event::generic("restore"), &object)?;
    match object.view() {
        // Redis and Valkey cannot read each other's payload of such a hash, but both have these commands.
        Value::Hash(hash) if hash.next_deadline().is_some() => {
            if target.exists() {
                target.log_on_key("DEL", |_| {});
            }
            target.adopt(object, deadline);
            if let Some((Value::Hash(hash), mut log)) = target.value_and_log() {
                hash::log_whole(&mut log, hash);
            }
            if let Some(deadline) = deadline {
                target.log_on_key("PEXPIREAT", |record| _ = record.int(deadline.0));
            }
        }
        value => {
            target.log_on_key("RESTORE", |record| {
                record.int(deadline.map_or(0, |deadline| deadline.0));
                record.word(with_writer(limits, |writer| match value {
                    // Decoding may have corrected the stream's history, which other servers would not do.
                    value @ Value::Stream(_) => DumpPayload::write(writer, value),
                    value => payload.to_portable(writer, value),
                }));
                record.words(options.replaces.then_some("REPLACE"));
                record.words(deadline.map(|_| "ABSTTL"));
                match options.usage {
                    Usage::Fresh => {}
                    Usage::Idle(seconds) => _ = record.word("IDLETIME").int(seconds),
                    Usage::Frequency(counter) => _ = record.word("FREQ").int(counter),
                }
            });
            target.adopt(object, deadline);
        }
    }
    target.put_metadata(&metadata);
    target.log_metadata();
    target.log_blessing();
    target.set_usage(options.usage);
    drop(target);
    order_arrival(&mut db.exec().notices[first_notice..]);
    reply.ok()
}

/// Decodes a payload. Expired fields are kept here, and then expire in the usual way, so that their removal is
/// logged.
fn decode(payload: DumpPayload, limits: &Limits) -> Result<(Object, Metadata), Error> {
    let (encoded, metadata) = payload.value_and_metadata().map_err(|cause| match cause {
        FaultKind::Unsupported(_) => format!("ERR Bad data format: {cause}").into(),
        _ => BAD_DATA,
    })?;
    match encoded.decode(limits, 0) {
        Ok(Decoded::String(string)) => Ok((Object::String(string.into_owned()), metadata)),
        Ok(Decoded::Object(object)) => Ok((object, metadata)),
        Ok(Decoded::Empty) | Err(_) => Err(BAD_DATA),
    }
}

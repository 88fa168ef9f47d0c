//! XGROUP, and what all commands that act for a consumer have in common.

use super::add::change_or_create;
use super::ids;
use super::records::{Journal, log_cursor, write_cursor};
use crate::catalog::{Args, KeySpec, KeyUse, clipped};
use crate::commands::{Command, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event};
use crate::store::types::stream::{
    ConsumerId, Cursor, Delivery, EntryLog, Group, History, Stream, StreamId,
};

const CREATE_CONSUMER: Event = group_event("xgroup-createconsumer");
const NO_KEY: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

pub const COMMANDS: &[Command] =
    &[
        Command::new("xgroup", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Manages consumer groups."),
    ];

const SUBCOMMANDS: &[Command] = &[
    Command::write("xgroup|create", -5, create)
        .denyoom()
        .keys(&[KeySpec::at(2, KeyUse::RW_INSERT)])
        .doc(
            "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
            "Creates a group that reads on from an ID.",
        ),
    Command::write("xgroup|setid", -5, setid)
        .keys(&[KeySpec::at(2, KeyUse::RW_UPDATE)])
        .doc(
            "key group <id | $> [ENTRIESREAD entries-read]",
            "Makes a group read on from another ID.",
        ),
    Command::write("xgroup|destroy", 4, destroy)
        .keys(&[KeySpec::at(2, KeyUse::RW_DELETE)])
        .doc("key group", "Deletes a group."),
    Command::write("xgroup|createconsumer", 5, createconsumer)
        .denyoom()
        .keys(&[KeySpec::at(2, KeyUse::RW_INSERT)])
        .doc("key group consumer", "Adds a consumer to a group."),
    Command::write("xgroup|delconsumer", 5, delconsumer)
        .keys(&[KeySpec::at(2, KeyUse::RW_DELETE)])
        .doc(
            "key group consumer",
            "Deletes a consumer and its pending entries.",
        ),
    Command::help("xgroup|help"),
];

const fn group_event(name: &'static str) -> Event {
    Event::stream(name).unwatched().waking_nobody()
}

/// The error of XGROUP and XINFO for a stream that lacks a group.
pub fn no_group(key: &[u8], group: &[u8]) -> Error {
    let parts: [&[u8]; _] = [
        b"NOGROUP No such consumer group '",
        clipped(group, usize::MAX),
        b"' for key name '",
        clipped(key, usize::MAX),
        b"'",
    ];
    parts.concat().into()
}

/// The error of other commands for a missing group or stream.
pub fn no_key_or_group(key: &[u8], group: &[u8], ending: &str) -> Error {
    let parts: [&[u8]; _] = [
        b"NOGROUP No such key '",
        clipped(key, usize::MAX),
        b"' or consumer group '",
        clipped(group, usize::MAX),
        b"'",
    ];
    Error::quoting("", &parts.concat(), ending)
}

/// The error for a subcommand whose options are malformed.
pub fn bad_subcommand(args: Args, container: &str) -> Error {
    let opening = "ERR unknown subcommand or wrong number of arguments for '";
    Error::quoting(opening, args.get(1), &format!("'. Try {container} HELP."))
}

/// A consumer and its group, while a command acts for that consumer.
pub struct ActiveConsumer<'a> {
    pub group: &'a mut Group,
    pub log: &'a EntryLog,
    pub consumer: ConsumerId,
    pub now: u64,
    /// Whether anything has changed beyond the time at which the consumer was last seen.
    pub changed: bool,
    /// The changes to log, if there is a log.
    journal: Option<&'a mut Journal>,
}

impl ActiveConsumer<'_> {
    /// Makes an entry pending for this consumer.
    #[inline]
    pub fn take(&mut self, id: StreamId, time: u64, count: u64) {
        let delivery = Delivery {
            consumer: self.consumer,
            time,
            count,
        };
        self.group.deliver(id, delivery);
        if let Some(journal) = &mut self.journal {
            journal.delivered.push((id, delivery));
        }
    }

    /// Removes a deleted entry from the pending list.
    pub fn drop_pending(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.changed = true;
            if let Some(journal) = &mut self.journal {
                journal.dropped.push(id);
            }
        }
    }

    /// Notes that the consumer received an entry.
    pub fn mark_active(&mut self) {
        let now = self.now;
        self.group
            .update_consumer(self.consumer, |consumer| consumer.active_time = Some(now));
        self.changed = true;
    }
}

/// Runs `work` for a consumer, created if need be, of a group that exists.
#[inline]
pub fn as_consumer<R>(
    key: &mut Edit<Stream>,
    (group, name): (&[u8], &[u8]),
    now: u64,
    work: impl FnOnce(&mut ActiveConsumer) -> R,
) -> R {
    let mut created = false;
    let mut journal = key.is_logging().then(Journal::default);
    let (result, _) = key.attempt(|stream| {
        let outcome = stream.with_group(group, |group, log| {
            let known = group.consumer_id(name);
            created = known.is_none();
            let consumer = known.unwrap_or_else(|| group.create_consumer(name, now));
            group.update_consumer(consumer, |consumer| consumer.seen_time = now);
            let cursor = group.cursor;
            let mut member = ActiveConsumer {
                group,
                log,
                consumer,
                now,
                changed: created,
                journal: journal.as_mut(),
            };
            let outcome = (work(&mut member), member.changed);
            if let Some(journal) = &mut journal {
                journal.is_new_consumer = created;
                journal.moved_to = Some(group.cursor).filter(|&moved| moved != cursor);
            }
            outcome
        });
        outcome.expect("the caller found the group")
    });
    if created {
        key.set_event(CREATE_CONSUMER);
    }
    if let Some(journal) = &journal {
        journal.log(key, (group, name));
    }
    result
}

/// The options of CREATE and SETID.
#[derive(Default)]
struct Placement {
    make_stream: bool,
    entries_read: Option<u64>,
}

impl Placement {
    fn parse(args: Args) -> Result<Self, Error> {
        let mut placement = Self::default();
        let mut options = args.options(5);
        while let Some(option) = options.keyword() {
            match &*option {
                b"MKSTREAM" if args.is(1, "create") => placement.make_stream = true,
                b"ENTRIESREAD" if options.remaining() > 0 => match options.int()? {
                    ..-1 => {
                        return Err(Error::new(
                            "ERR value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                    read => placement.entries_read = u64::try_from(read).ok(),
                },
                _ => return Err(bad_subcommand(args, "XGROUP")),
            }
        }
        Ok(placement)
    }

    /// The cursor at the end of a stream.
    fn at_end_of(&self, history: History) -> Cursor {
        Cursor {
            last_id: history.last_id,
            entries_read: self
                .entries_read
                .map(|read| read.min(history.entries_added)),
        }
    }
}

fn create(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let placement = Placement::parse(args)?;
    let limits = db.limits();
    let mut key = db.edit::<Stream>(args.key(2), group_event("xgroup-create"))?;
    if !key.exists() && !placement.make_stream {
        return Err(NO_KEY);
    }
    if args.len() > 8 {
        return Err(bad_subcommand(args, "XGROUP"));
    }
    let history = key.get().map(|stream| *stream.log().history());
    let mut cursor = placement.at_end_of(history.unwrap_or_default());
    if args.get(4) != b"$" {
        cursor.last_id = ids::exact(args.get(4))?;
    }
    if key
        .get()
        .and_then(|stream| stream.group(args.get(3)))
        .is_some()
    {
        return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
    }
    if !key.exists() {
        // WATCH ignores changes to groups, but not the creation of the key.
        key.set_event(Event::stream("xgroup-create"));
    }
    change_or_create(&mut key, limits).create_group(args.get(3), cursor);
    key.log(|record| {
        record.words(["XGROUP", "CREATE"]).word(args.get(2));
        write_cursor(record, args.get(3), cursor);
        record.words(history.is_none().then_some("MKSTREAM"));
    });
    reply.ok()
}

/// Opens the stream of a subcommand that needs its group to exist.
fn open_group<'a>(db: &'a mut Db, args: Args<'a>, event: Event) -> Result<Edit<'a, Stream>, Error> {
    let key = db.edit::<Stream>(args.key(2), event)?;
    match key.get().ok_or(NO_KEY)?.group(args.get(3)) {
        Some(_) => Ok(key),
        None => Err(no_group(args.get(2), args.get(3))),
    }
}

fn setid(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let placement = Placement::parse(args)?;
    let mut key = open_group(db, args, group_event("xgroup-setid"))?;
    if args.len() > 7 {
        return Err(bad_subcommand(args, "XGROUP"));
    }
    let last_id = match args.get(4) {
        b"$" => None,
        text => Some(ids::exact_or_extreme(text)?),
    };
    let cursor = key.change().with_group(args.get(3), |group, log| {
        group.cursor = placement.at_end_of(*log.history());
        group.cursor.last_id = last_id.unwrap_or(group.cursor.last_id);
        group.cursor
    });
    if let (Some(cursor), Some((stream, mut log))) = (cursor, key.value_and_log()) {
        log_cursor(&mut log, args.get(3), cursor, stream.log().history());
    }
    reply.ok()
}

fn destroy(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    // The group's blocked readers wake, to find it gone.
    let event = Event::stream("xgroup-destroy").unwatched();
    let mut key = db.edit::<Stream>(args.key(2), event)?;
    key.get().ok_or(NO_KEY)?;
    reply.flag(key.attempt(|stream| stream.destroy_group(args.get(3))))
}

fn createconsumer(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let name = args.get(4);
    let now = db.now();
    let create = |group: &mut Group, _: &EntryLog| {
        let is_new = group.consumer_id(name).is_none();
        is_new.then(|| group.create_consumer(name, now))
    };
    let mut key = open_group(db, args, CREATE_CONSUMER)?;
    reply.flag(
        key.attempt(|stream| stream.with_group(args.get(3), create)?)
            .is_some(),
    )
}

fn delconsumer(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let delete = |group: &mut Group, _: &EntryLog| group.delete_consumer(args.get(4));
    let mut key = open_group(db, args, group_event("xgroup-delconsumer"))?;
    reply.count(
        key.attempt(|stream| stream.with_group(args.get(3), delete)?)
            .unwrap_or(0),
    )
}

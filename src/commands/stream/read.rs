//! Following streams, alone with XREAD or as one of a group with XREADGROUP.

use smallvec::SmallVec;

use super::BOOKKEEPING;
use super::entries::{write_entries, write_entry, write_id_and_fields};
use super::group::{ActiveConsumer, as_consumer, no_key_or_group};
use super::ids::{self, Ids};
use crate::catalog::{Args, Begin, Find, Flags, KeySpec, KeyUse, Keyword};
use crate::commands::blocking::{parse_millis, wait_or_time_out};
use crate::commands::{Command, Handler};
use crate::primitives::number::parse_int;
use crate::primitives::time::Deadline;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Key, Wait};
use crate::store::types::stream::{Delivery, EntryLog, Stream, StreamEntry, StreamId};

pub const COMMANDS: &[Command] = &[
    Command::new("xread", -4, Handler::Blocking(xread))
        .flags(Flags::READONLY.union(Flags::BLOCKING))
        .keys(&[streams_from(1)])
        .key_finder(find_keys)
        .doc(
            "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
            "Returns the entries after an ID in each of several streams, or waits for some.",
        ),
    Command::blocking("xreadgroup", -7, xreadgroup)
        .keys(&[streams_from(4)])
        .key_finder(find_keys)
        .doc(
            "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] \
             STREAMS key [key ...] id [id ...]",
            "Delivers new, idle or its own pending entries to a consumer, or waits for some.",
        ),
];

const fn streams_from(from: usize) -> KeySpec {
    KeySpec {
        usage: KeyUse::RO_ACCESS,
        begin: Begin::Keyword {
            keyword: "STREAMS",
            from,
        },
        find: Find::Range {
            last: -1,
            step: 1,
            limit: 2,
        },
    }
}

/// Steps over the options, since a group or a consumer may itself be called `streams`.
fn find_keys(args: &Args, found: &mut dyn FnMut(usize, KeyUse)) {
    let mut at = 1;
    while let Some(word) = args.optional(at) {
        at += match &*Keyword::new(word) {
            b"NOACK" => 1,
            b"COUNT" | b"BLOCK" | b"CLAIM" => 2,
            b"GROUP" => 3,
            b"STREAMS" if (args.len() - at) % 2 == 1 => {
                let count = (args.len() - at) / 2;
                return (at + 1..=at + count).for_each(|at| found(at, KeyUse::RO_ACCESS));
            }
            _ => return,
        };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Alone,
    InGroup,
}

#[derive(Default)]
struct Request<'a> {
    /// The most entries to take from each stream.
    most: usize,
    /// The BLOCK option, with its deadline unless it waits for ever.
    block: Option<Option<Deadline>>,
    /// The names of the group and the consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    /// Pending entries that have been idle this long are delivered before new ones.
    claim_idle: Option<u64>,
    /// The position of the first key.
    keys: usize,
}

impl<'a> Request<'a> {
    fn parse(args: Args<'a>, reader: Reader, now: u64) -> Result<Self, Error> {
        let group_only = |option| match reader {
            Reader::InGroup => Ok(()),
            Reader::Alone => Err(Error::from(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))),
        };
        let mut request = Self {
            most: usize::MAX,
            ..Self::default()
        };
        let mut options = args.options(1);
        loop {
            match (
                &*options.keyword().ok_or(Error::SYNTAX)?,
                options.remaining(),
            ) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", _) => {
                    let count = options.int()?;
                    request.most = if count > 0 {
                        count as usize
                    } else {
                        usize::MAX
                    };
                }
                (b"BLOCK", _) => request.block = Some(parse_millis(options.value()?, now)?),
                (b"GROUP", 2..) => {
                    group_only("GROUP")?;
                    request.member = Some((options.value()?, options.value()?));
                }
                (b"NOACK", _) => {
                    group_only("NOACK")?;
                    request.no_ack = true;
                }
                (b"CLAIM", 1..) => {
                    group_only("CLAIM")?;
                    request.claim_idle = Some(parse_min_idle(options.value()?)?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        request.keys = options.position();
        match reader {
            _ if options.remaining().is_multiple_of(2) => Ok(request),
            Reader::Alone => Err(Error::new(
                "ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified.",
            )),
            Reader::InGroup => Err(Error::new(
                "ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified.",
            )),
        }
    }

    fn wait(&self, args: Args) -> Option<Wait> {
        Some(Wait::new(
            self.keys..self.keys.midpoint(args.len()),
            "stream",
            self.block?,
        ))
    }

    /// Each key with the text of its ID.
    fn streams(&self, args: Args<'a>) -> impl Iterator<Item = (Key<'a>, &'a [u8])> {
        let ids = self.keys.midpoint(args.len());
        args.keys(self.keys..ids).zip(args.from(ids))
    }
}

fn parse_min_idle(text: &[u8]) -> Result<u64, Error> {
    match parse_int(text) {
        None => Err(Error::new(
            "ERR min-idle-time is not an integer or out of range",
        )),
        Some(..0) => Err(Error::new("ERR min-idle-time must be a positive integer")),
        Some(millis) => Ok(millis.unsigned_abs()),
    }
}

fn xread(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = Request::parse(args, Reader::Alone, db.now())?;
    let mut ready = SmallVec::<[(Key, StreamId); 4]>::new();
    for (key, text) in request.streams(args) {
        let log = db.get::<Stream>(key)?.map(Stream::log);
        let after = last_seen(text, log)?;
        if log
            .and_then(EntryLog::last)
            .is_some_and(|last| last.id > after)
        {
            ready.push((key, after));
        }
    }
    if ready.is_empty() {
        let Some(mut wait) = request.wait(args) else {
            return reply.null_array();
        };
        // When the command runs again, `$` must still mean the ID that is last now.
        for (at, (key, text)) in (wait.keys.end..).zip(request.streams(args)) {
            if text == b"$" {
                let after = last_seen(text, db.peek::<Stream>(key)?.map(Stream::log))?;
                wait.replacements.push((at, after.text().to_vec()));
            }
        }
        return wait_or_time_out(db, wait, reply);
    }
    let mut out = reply.encoder();
    out.nested_map(ready.len());
    for (key, after) in ready {
        let stream = db.peek::<Stream>(key)?.expect("it was just found");
        begin_stream(&mut out, key);
        write_entries(&mut out, stream.log().after(after), request.most);
    }
    out.done()
}

/// The ID after which XREAD starts.
fn last_seen(text: &[u8], log: Option<&EntryLog>) -> Result<StreamId, Error> {
    let id = match text {
        b"$" => log.map(|log| log.history().last_id),
        b"+" => log.and_then(|log| log.last()?.id.previous()),
        b">" => {
            return Err(Error::new(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
            ));
        }
        _ => Some(ids::exact(text)?),
    };
    Ok(id.unwrap_or_default())
}

fn begin_stream(out: &mut Encoder, key: Key) {
    out.nested_map_entry();
    out.bulk(key.name);
}

fn xreadgroup(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.now();
    let request = Request::parse(args, Reader::InGroup, now)?;
    let names = request
        .member
        .ok_or(Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    let mut reads = SmallVec::<[(Key, Option<StreamId>); 4]>::new();
    for (key, text) in request.streams(args) {
        if db
            .get::<Stream>(key)?
            .and_then(|stream| stream.group(names.0))
            .is_none()
        {
            return Err(no_key_or_group(
                key.name,
                names.0,
                " in XREADGROUP with GROUP option",
            ));
        }
        reads.push((key, history_after(text)?));
    }

    // What is delivered with NOACK is never delivered again.
    let is_last_chance = request.no_ack && reads.iter().any(|(_, history)| history.is_none());
    let mut out = if is_last_chance {
        reply.unbounded()
    } else {
        reply
    }
    .encoder();
    let mut served = 0;
    let mut retry_at = None;
    let header = |out: &mut Encoder, count| {
        if count > 0 {
            out.nested_map(count)
        }
    };
    out.counted(header, |out| {
        for (key, history) in reads {
            let mut stream = db
                .edit::<Stream>(key, BOOKKEEPING)
                .expect("its type was checked");
            served += usize::from(as_consumer(
                &mut stream,
                names,
                now,
                |member| match history {
                    Some(after) => {
                        begin_stream(out, key);
                        redeliver(member, after, request.most, out);
                        true
                    }
                    None if deliver(member, &request, key, out) => true,
                    None => {
                        retry_at = first_claimable(member, &request)
                            .into_iter()
                            .chain(retry_at)
                            .min();
                        false
                    }
                },
            ));
        }
        served
    });
    match request.wait(args).filter(|_| served == 0) {
        Some(mut wait) => {
            wait.wakes_on_delete = true;
            wait.retry_at = retry_at;
            wait_or_time_out(db, wait, out.into_reply())
        }
        None if served == 0 => out.into_reply().null_array(),
        None => out.done(),
    }
}

/// When an entry that is pending now will have been idle for long enough to be claimed.
fn first_claimable(member: &mut ActiveConsumer, request: &Request) -> Option<u64> {
    let min_idle = request.claim_idle?;
    let log = member.log;
    let (delivered, _) = member
        .group
        .pending_by_age()
        .find(|&(_, id)| log.get(id).is_some())?;
    Some(delivered.saturating_add(min_idle))
}

/// The ID after which a consumer rereads its own pending entries, or `None` for new entries.
fn history_after(text: &[u8]) -> Result<Option<StreamId>, Error> {
    let symbol = match text {
        b">" => return Ok(None),
        b"$" | b"+" => char::from(text[0]),
        _ => return ids::exact(text).map(Some),
    };
    Err(format!(
        "ERR The {symbol} ID is meaningless in the context of XREADGROUP: you want to read the \
         history of this consumer by specifying a proper ID, or use the > ID to get new messages. \
         The {symbol} ID would just return an empty result set."
    )
    .into())
}

/// Delivers a consumer's pending entries again. As in Redis, the new counts and times do not count as a change
/// to the key, but they are logged.
fn redeliver(member: &mut ActiveConsumer, after: StreamId, most: usize, out: &mut Encoder) {
    let pending = member.group.consumer(member.consumer).pending_from(after);
    let ids: Ids = pending.skip_while(|&id| id == after).take(most).collect();
    out.array(ids.len());
    for id in ids {
        if let Some(entry) = member.log.get(id) {
            deliver_again(member, id);
            write_entry(out, entry);
        } else {
            out.array(2);
            out.bulk(&id.text());
            out.null_array();
        }
    }
}

/// Counts another delivery of a pending entry, and returns the one before it.
fn deliver_again(member: &mut ActiveConsumer, id: StreamId) -> Delivery {
    let old = member.group.delivery(id).expect("the entry is pending");
    member.take(id, member.now, old.next_count());
    old
}

/// Delivers idle entries, then new ones. If there are none, it writes nothing and returns false.
fn deliver(member: &mut ActiveConsumer, request: &Request, key: Key, out: &mut Encoder) -> bool {
    let log = member.log;
    let now = member.now;
    let mut idle = Vec::new();
    if let Some(min_idle) = request.claim_idle {
        let oldest = member.group.pending_by_age();
        let due = oldest.take_while(|&(time, _)| now.saturating_sub(time) >= min_idle);
        idle.extend(due.filter_map(|(_, id)| log.get(id)).take(request.most));
    }
    let new = log.after(member.group.cursor.last_id);
    let new_count = new.count_up_to(request.most - idle.len());
    if idle.len() + new_count == 0 {
        return false;
    }
    if !idle.is_empty() || !request.no_ack {
        member.mark_active();
    }
    member.changed = true;

    begin_stream(out, key);
    out.array(idle.len() + new_count);
    for entry in idle {
        let old = deliver_again(member, entry.id);
        write_with_history(out, entry, now.saturating_sub(old.time), old.count);
    }
    for entry in new.take(new_count) {
        member.group.cursor.advance(entry.id, log);
        if !request.no_ack {
            member.take(entry.id, now, 1);
        }
        match request.claim_idle {
            Some(_) => write_with_history(out, entry, 0, 0),
            None => write_entry(out, entry),
        }
    }
    true
}

fn write_with_history(out: &mut Encoder, entry: StreamEntry, idle: u64, deliveries: u64) {
    out.array(4);
    write_id_and_fields(out, entry);
    out.int(idle.cast_signed());
    out.int(deliveries.cast_signed());
}

//! Taking over pending entries from other consumers. An entry that has been deleted stops being pending.

use super::BOOKKEEPING;
use super::entries::write_entry;
use super::group::{ActiveConsumer, as_consumer, no_key_or_group};
use super::ids::{self, Ids};
use crate::catalog::{Args, KeySpec, KeyUse, Tip};
use crate::commands::Command;
use crate::primitives::number::parse_int;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit};
use crate::store::types::stream::{Delivery, Stream, StreamEntry, StreamId};

pub const COMMANDS: &[Command] = &[
    Command::write("xclaim", -6, xclaim).fast().keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)]).tips(&[Tip::RandomOutput]).doc(
        "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] \
         [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
        "Hands the named pending entries to a consumer, if they have been idle long enough.",
    ),
    Command::write("xautoclaim", -6, xautoclaim).fast().keys(&[KeySpec::at(1, KeyUse::RW_DELETE)]).tips(&[Tip::RandomOutput]).doc(
        "key group consumer min-idle-time start [COUNT count] [JUSTID]",
        "Scans for pending entries that have been idle long enough, and hands them to a consumer.",
    ),
];

/// XAUTOCLAIM looks at no more than this many pending entries for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;

/// The options that decide how entries are claimed.
struct Claim {
    min_idle: u64,
    time: u64,
    retry_count: Option<u64>,
    just_ids: bool,
}

impl Claim {
    fn new(args: Args, now: u64, command: &str) -> Result<Self, Error> {
        let min_idle = int(args.get(4), "min-idle-time", command)?;
        Ok(Self {
            min_idle: min_idle.max(0).unsigned_abs(),
            time: now,
            retry_count: None,
            just_ids: false,
        })
    }

    /// Gives the consumer an entry that has been delivered `count` times.
    fn transfer(&self, member: &mut ActiveConsumer, id: StreamId, count: u64) {
        let count = (count + u64::from(!self.just_ids)).min(Delivery::MAX_COUNT);
        member.take(id, self.time, self.retry_count.unwrap_or(count));
        member.mark_active();
    }

    fn write(&self, out: &mut Encoder, entry: StreamEntry) {
        if self.just_ids {
            out.bulk(&entry.id.text());
        } else {
            write_entry(out, entry);
        }
    }
}

fn int(text: &[u8], what: &str, command: &str) -> Result<i64, Error> {
    parse_int(text).ok_or_else(|| format!("ERR Invalid {what} argument for {command}").into())
}

pub fn open_group<'a>(db: &'a mut Db, args: Args<'a>) -> Result<Edit<'a, Stream>, Error> {
    let key = db.edit::<Stream>(args.key(1), BOOKKEEPING)?.reading();
    match key.get().and_then(|stream| stream.group(args.get(2))) {
        Some(_) => Ok(key),
        None => Err(no_key_or_group(args.get(1), args.get(2), "")),
    }
}

fn xclaim(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.now();
    let is_replaying = db.is_replaying();
    let mut key = open_group(db, args)?;
    let mut claim = Claim::new(args, now, "XCLAIM")?;
    let ids: Ids = args
        .from(5)
        .map_while(|text| ids::exact(text).ok())
        .collect();
    let mut force = false;
    let mut last_id = StreamId::MIN;
    let mut options = args.options(5 + ids.len());
    while let Some(option) = options.keyword() {
        let has_value = options.remaining() > 0;
        let mut int = |what| int(options.value()?, what, "XCLAIM");
        // A time that is not in the past counts as now, since clients compute these with their own clocks. A
        // log's times stay as they are, even if this server's clock is behind its writer's.
        let in_past = |time: Option<u64>| {
            time.filter(|&time| time <= now || is_replaying)
                .unwrap_or(now)
        };
        match &*option {
            b"FORCE" => force = true,
            b"JUSTID" => claim.just_ids = true,
            b"IDLE" if has_value => {
                claim.time = in_past(now.checked_sub_signed(int("IDLE option")?))
            }
            b"TIME" if has_value => claim.time = in_past(int("TIME option")?.try_into().ok()),
            b"RETRYCOUNT" if has_value => {
                claim.retry_count = int("RETRYCOUNT option")?.try_into().ok()
            }
            b"LASTID" if has_value => last_id = ids::exact(options.value()?)?,
            _ => {
                return Err(Error::quoting(
                    "ERR Unrecognized XCLAIM option '",
                    options.last(),
                    "'",
                ));
            }
        }
    }

    let mut out = reply.encoder();
    as_consumer(&mut key, (args.get(2), args.get(3)), now, |member| {
        if last_id > member.group.cursor.last_id {
            member.group.cursor.last_id = last_id;
            member.changed = true;
        }
        out.counted(Encoder::array, |out| {
            let mut claimed = 0;
            for &id in &ids {
                let Some(entry) = member.log.get(id) else {
                    member.drop_pending(id);
                    continue;
                };
                match member.group.delivery(id) {
                    Some(old) if old.idle(now) >= claim.min_idle => {
                        claim.transfer(member, id, old.count)
                    }
                    None if force => claim.transfer(member, id, 1),
                    _ => continue,
                }
                claim.write(out, entry);
                claimed += 1;
            }
            claimed
        });
    });
    out.done()
}

fn xautoclaim(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    const BAD_COUNT: Error = Error::new("ERR COUNT must be > 0");
    const MAX_COUNT: usize = i64::MAX as usize / 16;

    let now = db.now();
    let mut claim = Claim::new(args, now, "XAUTOCLAIM")?;
    let start = ids::start(args.get(5))?;
    let mut most = 100;
    let mut options = args.options(6);
    while let Some(option) = options.keyword() {
        match &*option {
            b"COUNT" => most = options.count(1, BAD_COUNT)?,
            b"JUSTID" => claim.just_ids = true,
            _ => return Err(Error::SYNTAX),
        }
        if most > MAX_COUNT {
            return Err(BAD_COUNT);
        }
    }

    let mut key = open_group(db, args)?;
    let mut out = reply.array(3);
    as_consumer(&mut key, (args.get(2), args.get(3)), now, |member| {
        let mut idle = Vec::new();
        let mut gone = Ids::new();
        let mut next = StreamId::MIN;
        for (attempt, (id, delivery)) in member.group.pending_from(start).enumerate() {
            if attempt == most * ATTEMPTS_PER_CLAIM || idle.len() + gone.len() == most {
                next = id;
                break;
            }
            match member.log.get(id) {
                None => gone.push(id),
                Some(entry) if delivery.idle(now) >= claim.min_idle => {
                    idle.push((entry, delivery.count))
                }
                Some(_) => {}
            }
        }
        out.bulk(&next.text());
        out.array(idle.len());
        for (entry, count) in idle {
            claim.transfer(member, entry.id, count);
            claim.write(&mut out, entry);
        }
        out.array(gone.len());
        for id in gone {
            member.drop_pending(id);
            out.bulk(&id.text());
        }
    });
    out.done()
}

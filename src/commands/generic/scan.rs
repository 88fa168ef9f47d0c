//! Listing keys a page at a time, and picking one at random.

use fastrand::Rng;

use crate::catalog::{Args, Flags, Tip};
use crate::commands::scan_options::{ScanOptions, reply_with_page};
use crate::commands::{Command, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::stats::Stats;
use crate::store::keyspace::{
    Database, Db, DbIndex, Entry, Exists, ExpiryMode, ShardId, ShardSet, Slot,
};

pub const COMMANDS: &[Command] = &[
    Command::new("scan", -2, Handler::Chosen(scan, shards_to_scan))
        .flags(Flags::READONLY)
        .tips(&[Tip::RandomOutput, Tip::SpecialRequest, Tip::SpecialResponse])
        .doc(
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists keys a page at a time.",
        ),
    Command::new("randomkey", 1, Handler::Keyspace(randomkey))
        .flags(Flags::READONLY)
        .tips(&[Tip::RandomOutput, Tip::ToAllShards, Tip::SpecialResponse])
        .doc("", "Returns a key at random."),
];

/// The cursor's shard, and those after it for as long as their keys would not fill the page. So a small database
/// is listed in one call, as in Redis.
fn shards_to_scan(args: &Args, stats: &Stats, db: DbIndex) -> ShardSet {
    let parsed =
        ScanOptions::cursor(args.get(1)).and_then(|cursor| Ok((cursor, parse_scan(args)?.0.count)));
    let (cursor, count) = parsed.unwrap_or_default();
    let mut keys = 0;
    let first = (cursor % stats.shards.len() as u64) as usize;
    let shards = (0..).map(ShardId).zip(&stats.shards).skip(first);
    let needed = shards.take_while(|(_, shard)| {
        let is_needed = keys <= count as u64;
        keys += shard.databases.read(db.index(), |it| &it.keys);
        is_needed
    });
    needed.map(|(id, _)| id).collect()
}

/// SCAN's options, and the value of TYPE.
fn parse_scan<'a>(args: &Args<'a>) -> Result<(ScanOptions<'a>, Option<&'a [u8]>), Error> {
    let mut type_name = None;
    let options = ScanOptions::parse(args, 2, |keyword, options| {
        if keyword == b"TYPE" {
            type_name = Some(options.value()?);
        }
        Ok(keyword == b"TYPE")
    })?;
    Ok((options, type_name))
}

fn scan(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let cursor = ScanOptions::cursor(args.get(1))?;
    let (options, type_name) = parse_scan(&args)?;
    let is_listed = |entry: Entry| {
        let has_type = |name: &[u8]| name.eq_ignore_ascii_case(entry.type_name().as_bytes());
        options.matches(entry.key()) && type_name.is_none_or(has_type)
    };
    let scan_part = |part: &Database, cursor, count, visit: &mut dyn FnMut(Entry)| {
        part.scan(cursor, count, visit)
    };
    reply_with_keys(
        db,
        (args, reply),
        (cursor, options.count),
        scan_part,
        is_listed,
    )
}

/// Replies with a page of keys, which `scan_part` finds in one shard after another. The cursor is a shard's own cursor
/// times the number of shards, plus the shard.
pub(super) fn reply_with_keys(
    db: &Db,
    (args, reply): (Args, Reply),
    (cursor, count): (u64, usize),
    scan_part: impl Fn(&Database, u64, usize, &mut dyn FnMut(Entry)) -> u64,
    is_listed: impl Fn(Entry) -> bool,
) -> Outcome {
    let shards = args.router().shards() as u64;
    reply_with_page(reply, |items| {
        let mut within = cursor / shards;
        let mut visited = 0;
        let mut listed = 0;
        for shard in cursor % shards..shards {
            let id = ShardId(shard as u16);
            if !db.holds(id) {
                return (shard, listed);
            }
            let part = db.shard(id).database(db.index());
            if visited >= count && !part.is_empty() {
                return (shard, listed);
            }
            within = scan_part(part, within, count.saturating_sub(visited), &mut |entry| {
                visited += 1;
                if !db.has_expired(entry) && is_listed(entry) && !db.unserved().has_key(entry.key())
                {
                    items.bulk(entry.key());
                    listed += 1;
                }
            });
            if within != 0 {
                return (within * shards + shard, listed);
            }
        }
        (0, listed)
    })
}

const HELD_ATTEMPTS: usize = 1000;

fn randomkey(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut rng = db.rng();
    // Each expired key that is drawn is deleted, so the loop ends. Where keys may not be deleted, it gives up
    // after some attempts.
    for attempt in 0.. {
        if attempt == HELD_ATTEMPTS && db.exec().expiry_mode != ExpiryMode::All {
            break;
        }
        let total: usize = db.parts(db.index()).map(Database::len).sum();
        if db.parts(db.index()).all(|part| part.keys() == 0) {
            return reply.null();
        }
        let mut place = rng.usize(..total);
        let holds_place = |part: &&Database| {
            place
                .checked_sub(part.len())
                .map(|rest| place = rest)
                .is_none()
        };
        let entry = db
            .parts(db.index())
            .find(holds_place)
            .and_then(|part| part.random(&mut rng));
        let drawn = entry.expect("the place lies in a shard with keys").key();
        let name = match db.unserved().has_key(drawn) {
            true => served_key(db, &mut rng),
            false => Some(drawn),
        };
        let Some(name) = name.map(<[u8]>::to_vec) else {
            break;
        };
        if db.check::<Exists>(args.other_key(&name))?.is_some() {
            return reply.bulk(&name);
        }
    }
    reply.null()
}

/// A key of the first slot that has any, from a random one on, among the slots that this node serves.
#[cold]
fn served_key<'d>(db: &'d Db, rng: &mut Rng) -> Option<&'d [u8]> {
    let first = rng.usize(..Slot::COUNT);
    let slots = Slot::all().skip(first).chain(Slot::all().take(first));
    let mut served = slots.filter(|slot| !db.unserved().contains(slot.number()));
    served.find_map(|slot| db.keys_in_slot(slot).next())
}

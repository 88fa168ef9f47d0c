//! XNACK: giving pending entries back to their group, for any consumer to claim at once.

use super::claim::open_group;
use super::ids;
use crate::catalog::{Args, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::Db;
use crate::store::types::stream::Delivery;

pub const COMMANDS: &[Command] = &[Command::write("xnack", -7, xnack)
    .fast()
    .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
    .doc(
        "key group <SILENT | FAIL | FATAL> IDS numids id [id ...] [RETRYCOUNT count] [FORCE]",
        "Takes pending entries from their consumers, for any other to claim.",
    )];

struct Release {
    ids: ids::Ids,
    /// Computes an entry's new count of deliveries from the old.
    recount: fn(u64) -> u64,
    retry_count: Option<u64>,
    force: bool,
}

impl Release {
    fn parse(args: Args) -> Result<Self, Error> {
        let recount: fn(u64) -> u64 = match &*Keyword::new(args.get(3)) {
            b"SILENT" => |count| count.saturating_sub(1),
            b"FAIL" => |count| count,
            b"FATAL" => |_| Delivery::MAX_COUNT,
            _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let mut positions = None;
        let mut retry_count = None;
        let mut force = false;
        let mut options = args.options(4);
        while let Some(option) = options.keyword() {
            match (&*option, options.remaining()) {
                (b"FORCE", _) => force = true,
                (b"RETRYCOUNT", 1..) => {
                    let negative = Error::new("ERR Invalid RETRYCOUNT value, must be >= 0");
                    retry_count = Some(u64::try_from(options.int()?).or(Err(negative))?);
                }
                (b"IDS", 1..) => {
                    let not_positive = Error::new("ERR numids must be a positive integer");
                    let count = match options.int().map(i32::try_from) {
                        Ok(Ok(count @ 1..)) => count as usize,
                        _ => return Err(not_positive),
                    };
                    if count > options.remaining() {
                        return Err(Error::new("ERR number of IDs doesn't match numids"));
                    }
                    let first = options.position();
                    positions = Some(first..first + count);
                    options = args.options(first + count);
                }
                _ => {
                    let opening = "ERR Unrecognized XNACK option '";
                    return Err(Error::quoting(opening, options.last(), "'"));
                }
            }
        }
        let positions = positions.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?;
        Ok(Self {
            ids: ids::all(args, positions)?,
            recount,
            retry_count,
            force,
        })
    }
}

fn xnack(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut key = open_group(db, args)?;
    let release = Release::parse(args)?;
    reply.count(key.attempt(|stream| {
        let released = stream.with_group(args.get(2), |group, log| {
            let mut released = 0;
            for &id in &release.ids {
                let count = match group.delivery(id) {
                    Some(old) => old.count,
                    None if release.force && log.get(id).is_some() => 0,
                    None => continue,
                };
                let count = release.retry_count.unwrap_or((release.recount)(count));
                group.deliver(id, Delivery::released(count));
                released += 1;
            }
            released
        });
        released.unwrap_or(0)
    }))
}

//! Giving keys tags and grace periods, and invalidating all keys with a tag or a prefix.

use super::leases::grace;
use crate::catalog::{Args, Categories, Flags, KeySpec, KeyUse, Registry, Tip};
use crate::commands::records::log_wrapped;
use crate::commands::{Command, Context, Handler};
use crate::config::users::Site;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, Selection, StrLen, check_tags};

pub const COMMANDS: &[Command] = &[
    Command::new("cache.invalidate", -3, Handler::Server(invalidate))
        .flags(Flags::WRITE)
        .categories(Categories::KEYSPACE)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .doc(
            "<PREFIX prefix | TAG tag [tag ...]>",
            "Deletes at once every key that has a prefix, or any of some tags.",
        ),
    Command::write("cache.tag", -3, tag)
        .denyoom()
        .categories(Categories::KEYSPACE)
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
        .doc(
            "key tag [tag ...]",
            "Gives a key tags, and returns how many were new to it.",
        ),
    Command::read("cache.tags", 2, tags)
        .categories(Categories::KEYSPACE)
        .keys(&[KeySpec::at(1, KeyUse::RO_ACCESS)])
        .doc("key", "Lists a key's tags."),
    Command::write("cache.stale", 3, stale)
        .denyoom()
        .fast()
        .categories(Categories::STRING)
        .keys(&[KeySpec::at(1, KeyUse::RW_UPDATE)])
        .doc(
            "key milliseconds",
            "Lets CACHE.GET serve a string as stale for this long after it expires.",
        ),
];

fn tag(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    check_tags(args.from(2))?;
    let added = (db.edit::<Any>(args.key(1), Event::generic("tag"))?).add_tags(args.from(2))?;
    if added > 0 {
        log_wrapped(db, args);
    }
    reply.count(added)
}

fn tags(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let now = db.expiry_clock();
    let entry = db.inspect(args.key(1));
    let entry = entry.filter(|it| !it.plain().is_some_and(|value| value.has_lapsed(now)));
    let mut tags: Vec<_> = entry.into_iter().flat_map(|it| it.tags()).collect();
    tags.sort_unstable();
    let mut out = reply.array(tags.len());
    tags.into_iter().for_each(|tag| out.bulk(tag));
    out.done()
}

fn stale(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let grace = grace(&mut args.options(2), "cache.stale")?;
    let exists = db.check::<StrLen>(args.key(1))?.is_some();
    if exists {
        (db.edit::<Any>(args.key(1), Event::generic("stale"))?).set_grace(grace);
        log_wrapped(db, args);
    }
    reply.flag(exists)
}

fn invalidate(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let selection = match args.len() {
        _ if args.is(1, "tag") => {
            args.from(2)
                .try_for_each(|tag| check_tags([tag].into_iter()))?;
            Selection::Tags(args.from(2).collect())
        }
        3 if args.is(1, "prefix") => match args.get(2) {
            [] => {
                return Err(Error::new(
                    "ERR the prefix is empty; use FLUSHDB to delete every key",
                ));
            }
            prefix => Selection::Prefix(prefix.into()),
        },
        _ => return Err(Error::SYNTAX),
    };
    if context.client.is_restricted() && !db.is_replaying() {
        check_rights(context, db, &selection)?;
    }
    if context.server.slot_moves.is_importing() {
        db.invalidate_served_keys(&selection);
        return reply.ok();
    }
    context.server.replication.note_invalidation();
    log_wrapped(db, args);
    db.invalidate_keys(&selection);
    reply.ok()
}

/// The user must be allowed to write every key that could have the prefix, or every key that has the tags now.
fn check_rights(context: &Context, db: &mut Db, selection: &Selection) -> Result<(), Error> {
    let user = context.client.user();
    let command = Registry::get().find(b"cache.invalidate");
    let keys = user.writable_keys(db.index(), command.expect("it is running"));
    let is_allowed =
        |tag: &[u8]| db.all_tagged(tag, |it| keys.has_all_under(it), |it| keys.has(it));
    let refused = match selection {
        Selection::Prefix(prefix) => (!keys.has_all_under(prefix)).then_some(&**prefix),
        Selection::Tags(tags) => tags.iter().copied().find(|tag| !is_allowed(tag)),
    };
    let Some(object) = refused else {
        return Ok(());
    };
    let site = match db.exec().is_in_script {
        true => Site::Lua,
        false => Site::TopLevel,
    };
    Err(context.refuse_keys(object, site))
}

//! The commands that create, change and drop indexes and their aliases. RediSearch logs them under the names that
//! begin with an underscore, which do nothing if the change has been made already.

use std::sync::Arc;

use super::gather::{all_shards, arguments, check_rights};
use crate::catalog::{Args, Categories, Flags, Registry};
use crate::commands::extensions::search::indexes::Indexes;
use crate::commands::extensions::search::schema::Schema;
use crate::commands::extensions::search::value::Text;
use crate::commands::extensions::search::words::Words;
use crate::commands::{Command, Context, Handler, ServerHandler};
use crate::config::users::Site;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Db, Event, INDEXED_DB};

/// A command indexes older keys for this long before it replies, so that a small index is complete at once.
const FIRST_SCAN_NANOS: u64 = 4_000_000;
const NO_INDEX: Error = Error::new("Unknown Index name");
const NO_ALIAS: Error = Error::new("Alias does not exist");
const ALIAS_EXISTS: Error = Error::new("Alias already exists");
const CREATE_SYNTAX: &str = "index [ON <HASH | JSON>] [PREFIX count prefix [prefix ...]] [FILTER expression] \
    [LANGUAGE language] [SCORE score] [SCORE_FIELD field] [STOPWORDS count [word ...]] [SKIPINITIALSCAN] \
    SCHEMA field [AS name] <TEXT | TAG | NUMERIC | GEO | VECTOR algorithm count attribute> [option ...]";
const ALTER_SYNTAX: &str = "index [SKIPINITIALSCAN] SCHEMA ADD field [AS name] type [option ...]";
const LOGGED: &str =
    "Is what RediSearch sends its replicas, and does nothing if there is nothing to do.";

const fn defining(name: &'static str, arity: i32, handler: ServerHandler) -> Command {
    Command::new(name, arity, Handler::Server(handler)).flags(Flags::WRITE)
}

pub const COMMANDS: &[Command] = &[
    defining("ft.create", -3, create).denyoom().doc(
        CREATE_SYNTAX,
        "Creates an index of hashes or JSON documents.",
    ),
    defining("ft.alter", -5, alter)
        .denyoom()
        .doc(ALTER_SYNTAX, "Adds fields to an index."),
    defining("ft.dropindex", -2, drop_index)
        .categories(Categories::DANGEROUS)
        .doc(
            "index [DD]",
            "Drops an index, and with DD deletes its keys too.",
        ),
    defining("ft.aliasadd", 3, |context, db, args, reply| {
        alias(context, db, args, reply, false)
    })
    .denyoom()
    .doc("alias index", "Gives an index another name."),
    defining("ft.aliasupdate", 3, |context, db, args, reply| {
        alias(context, db, args, reply, true)
    })
    .denyoom()
    .doc(
        "alias index",
        "Gives an index another name, which any other index loses.",
    ),
    defining("ft.aliasdel", 2, drop_alias).doc("alias", "Removes an alias."),
    defining(
        "ft._createifnx",
        -3,
        |context, db, args, reply| match find(context, db, args.get(1)) {
            Ok(schema) if *schema.name == *args.get(1) => reply.ok(),
            _ => create(context, db, args, reply),
        },
    )
    .denyoom()
    .doc(CREATE_SYNTAX, LOGGED),
    defining("ft._alterifnx", -5, |context, db, args, reply| {
        unless_done(
            reply,
            |error| error.text().starts_with(b"Duplicate field"),
            |it| alter(context, db, args, it),
        )
    })
    .denyoom()
    .doc(ALTER_SYNTAX, LOGGED),
    defining("ft._dropindexifx", -2, |context, db, args, reply| {
        unless_done(
            reply,
            |error| *error == NO_INDEX,
            |it| drop_index(context, db, args, it),
        )
    })
    .categories(Categories::DANGEROUS)
    .doc("index [DD]", LOGGED),
    defining("ft._aliasaddifnx", 3, |context, db, args, reply| {
        unless_done(
            reply,
            |error| *error == ALIAS_EXISTS,
            |it| alias(context, db, args, it, false),
        )
    })
    .denyoom()
    .doc("alias index", LOGGED),
    defining("ft._aliasdelifx", 2, |context, db, args, reply| {
        unless_done(
            reply,
            |error| *error == NO_ALIAS,
            |it| drop_alias(context, db, args, it),
        )
    })
    .doc("alias", LOGGED),
];

/// Replies OK in place of the error that says that a change has been made already.
fn unless_done(
    reply: Reply,
    is_done: impl Fn(&Error) -> bool,
    run: impl FnOnce(Reply) -> Outcome,
) -> Outcome {
    let mut out = reply.encoder();
    match run(out.item()) {
        Err(error) if is_done(&error) => out.status("OK"),
        outcome => _ = outcome?,
    }
    out.done()
}

/// The schema of the index that has this name or alias, if the client may use it.
fn find(context: &Context, db: &mut Db, name: &[u8]) -> Result<Arc<Schema>, Error> {
    let is_replaying = db.is_replaying();
    let (indexes, _) = db.indexer::<Indexes>(all_shards(db)[0]).ok_or(NO_INDEX)?;
    let schema = &indexes.all[indexes.resolve(name).ok_or(NO_INDEX)?].schema;
    if !is_replaying {
        check_rights(context, schema)?;
    }
    Ok(Arc::clone(schema))
}

fn create(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let schema = Arc::new(Schema::parse(&arguments(args))?);
    if !db.is_replaying() {
        db.settings().check_standalone("Search")?;
        if db.index() != INDEXED_DB {
            return Err(Error::new("Cannot create index on db != 0"));
        }
        check_rights(context, &schema)?;
    }
    db.change_indexers(|indexes: &mut Indexes, keys| {
        let index = indexes.create(&schema)?;
        if !schema.skips_initial_scan {
            index.begin_scan();
            index.scan_for(FIRST_SCAN_NANOS / keys.shards() as u64, keys);
        }
        Ok::<_, Error>(())
    })?;
    reply.ok()
}

fn alter(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let all = arguments(args);
    let words = &mut Words::new(&all);
    let (old, scans) = (
        find(context, db, words.value()?)?,
        !words.eat("skipinitialscan"),
    );
    if !(words.eat("schema") && words.eat("add")) {
        return Err(Error::new("ALTER must be followed by SCHEMA ADD"));
    }
    let schema = Arc::new(old.with_fields(words.rest)?);
    db.change_indexers(|indexes: &mut Indexes, keys| {
        let place = indexes.place_of(&schema.name).ok_or(NO_INDEX)?;
        let index = &mut indexes.all[place];
        index.alter(Arc::clone(&schema));
        if scans {
            index.begin_scan();
            index.scan_for(FIRST_SCAN_NANOS / keys.shards() as u64, keys);
        }
        Ok::<_, Error>(())
    })?;
    reply.ok()
}

fn drop_index(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let deletes_keys = args.is(2, "dd");
    // redis-py sends an empty argument in place of DD.
    if args
        .from(2 + usize::from(deletes_keys))
        .any(|it| !it.is_empty())
    {
        return Err(Error::new("Unknown argument"));
    }
    let schema = find(context, db, args.get(1))?;
    if deletes_keys && context.client.is_restricted() && !db.is_replaying() {
        let (user, command) = (context.client.user(), Registry::get().identify(&args)?);
        let writable = user.writable_keys(INDEXED_DB, command);
        if !schema.prefixes.iter().all(|it| writable.has_all_under(it)) {
            return Err(context.refuse_keys(&schema.name, Site::TopLevel));
        }
    }
    let mut doomed = Vec::<Text>::new();
    db.change_indexers(|indexes: &mut Indexes, keys| {
        let place = indexes.place_of(&schema.name).ok_or(NO_INDEX)?;
        let index = &mut indexes.all[place];
        if deletes_keys {
            index.scan_for(u64::MAX, keys);
            doomed.extend(index.docs.all.iter().map(|doc| index.docs.key(doc).into()));
        }
        indexes.remove(place);
        Ok::<_, Error>(())
    })?;
    // A replica's index may still be incomplete, so it is told which keys to delete.
    db.log(|record| _ = record.word("FT._DROPINDEXIFX").word(&schema.name));
    let selected = db.index();
    db.select(INDEXED_DB);
    for name in &doomed {
        let mut edit = db.edit::<Any>(args.other_key(name), Event::DEL)?;
        if edit.remove() {
            edit.log_on_key("DEL", |_| {});
        }
    }
    db.select(selected);
    reply.ok()
}

fn alias(context: &Context, db: &mut Db, args: Args, reply: Reply, may_move: bool) -> Outcome {
    let (alias, name) = (args.get(1), args.get(2));
    let schema = find(context, db, name);
    if schema
        .as_ref()
        .map_or_else(|it| *it == NO_INDEX, |it| *it.name != *name)
    {
        return Err(Error::new(
            "Unknown index name (or name is an alias itself)",
        ));
    }
    schema?;
    if may_move {
        find(context, db, alias)
            .map(drop)
            .or_else(|it| if it == NO_INDEX { Ok(()) } else { Err(it) })?;
    }
    db.change_indexers(|indexes: &mut Indexes, _| {
        match indexes.aliases.iter_mut().find(|it| *it.0 == *alias) {
            Some(_) if !may_move => return Err(ALIAS_EXISTS),
            Some(known) => known.1 = name.into(),
            None => indexes.aliases.push((alias.into(), name.into())),
        }
        Ok(())
    })?;
    reply.ok()
}

fn drop_alias(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let alias = args.get(1);
    find(context, db, alias).map_err(|it| if it == NO_INDEX { NO_ALIAS } else { it })?;
    db.change_indexers(|indexes: &mut Indexes, _| {
        let place = indexes.aliases.iter().position(|it| *it.0 == *alias);
        place
            .map(|at| _ = indexes.aliases.remove(at))
            .ok_or(NO_ALIAS)
    })?;
    reply.ok()
}

//! BLESS: keeping a key from eviction.

use super::scan::reply_with_keys;
use crate::catalog::{Args, Categories, Flags, KeySpec, KeyUse, Tip};
use crate::commands::records::{NO_EVICT, log_wrapped};
use crate::commands::scan_options::ScanOptions;
use crate::commands::{Command, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Any, Database, Db, Entry, Event};

const DEFAULT_COUNT: usize = 1024;

pub const COMMANDS: &[Command] =
    &[
        Command::new("bless", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Keeps keys from eviction."),
    ];

const CHANGED: &[KeySpec] = &[KeySpec::at(2, KeyUse::RW_UPDATE)];

const SUBCOMMANDS: &[Command] = &[
    Command::write("bless|set", 4, |db, args, reply| {
        change(db, args, reply, true)
    })
    .denyoom()
    .fast()
    .categories(Categories::DANGEROUS)
    .keys(CHANGED)
    .doc(
        "key NO-EVICT",
        "Keeps a key from eviction until it is deleted.",
    ),
    Command::write("bless|clear", 4, |db, args, reply| {
        change(db, args, reply, false)
    })
    .fast()
    .categories(Categories::DANGEROUS)
    .keys(CHANGED)
    .doc("key NO-EVICT", "Lets a key be evicted again."),
    Command::read("bless|get", 3, get)
        .fast()
        .keys(&[KeySpec::at(2, KeyUse::RO)])
        .doc("key", "Lists a key's blessings."),
    Command::new("bless|scan", -4, Handler::Keyspace(scan))
        .flags(Flags::READONLY)
        .tips(&[Tip::RandomOutput, Tip::SpecialRequest, Tip::SpecialResponse])
        .doc(
            "cursor NO-EVICT [COUNT count]",
            "Lists the blessed keys a page at a time.",
        ),
    Command::help("bless|help"),
];

fn check_kind(args: &Args) -> Result<(), Error> {
    args.is(3, NO_EVICT).then_some(()).ok_or(Error::SYNTAX)
}

fn change(db: &mut Db, args: Args, reply: Reply, is_blessed: bool) -> Outcome {
    check_kind(&args)?;
    let event = Event::generic(if is_blessed { "bless" } else { "unbless" });
    let mut edit = db.edit::<Any>(args.key(2), event)?;
    if !edit.exists() {
        return Err(Error::NO_SUCH_KEY);
    }
    let is_new = edit.set_blessed(is_blessed);
    drop(edit);
    if is_new {
        log_wrapped(db, args);
    }
    reply.flag(is_new)
}

fn get(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let entry = db.inspect(args.key(2)).ok_or(Error::NO_SUCH_KEY)?;
    let mut out = reply.array(entry.is_blessed().into());
    if entry.is_blessed() {
        out.bulk(NO_EVICT.as_bytes());
    }
    out.done()
}

fn scan(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let cursor = ScanOptions::cursor(args.get(2))?;
    check_kind(&args)?;
    let mut count = DEFAULT_COUNT;
    let mut options = args.options(4);
    while let Some(option) = options.keyword() {
        match &*option {
            b"COUNT" => count = ScanOptions::count(&mut options)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let scan_part = |part: &Database, cursor, count, visit: &mut dyn FnMut(Entry)| {
        part.scan_blessed(cursor, count, visit)
    };
    reply_with_keys(db, (args, reply), (cursor, count), scan_part, |entry| {
        entry.is_blessed()
    })
}

//! MIGRATE's arguments. `services::migrate` does the work.

use std::time::Duration;

use crate::catalog::{Args, Begin, Categories, Flags, KeySpec, KeyUse, Keyword, Tip, Traits};
use crate::commands::{Command, Context, Handler};
use crate::resp::{Error, Outcome, Reply};
use crate::state::cluster::Migration;
use crate::store::keyspace::Db;

const USE: KeyUse = KeyUse::RW_ACCESS_DELETE;
const LISTED: KeySpec = KeySpec {
    begin: Begin::Keyword {
        keyword: "KEYS",
        from: 6,
    },
    ..KeySpec::range(0, -1, 1, USE.union(KeyUse::INCOMPLETE))
};

pub const COMMANDS: &[Command] = &[Command::new("migrate", -6, Handler::Server(migrate))
    .flags(Flags::WRITE.union(Flags::MOVABLEKEYS))
    .categories(Categories::DANGEROUS)
    .keys(&[KeySpec::at(3, USE), LISTED])
    .key_finder(|args, found| Options::parse(args).map_or(3..4, |options| options.keys).for_each(|at| found(at, USE)))
    .tips(&[Tip::RandomOutput]).traits(Traits::MIGRATES_KEYS).secret_if(|args, at| args.follows(at, "auth", 1) || args.follows(at, "auth2", 2)).doc(
        "host port <key | \"\"> destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
        "Moves keys to another server.",
    )];

/// MIGRATE's options. Each range gives positions among the arguments.
struct Options {
    is_copy: bool,
    replaces: bool,
    credentials: std::ops::Range<usize>,
    keys: std::ops::Range<usize>,
}

impl Options {
    fn parse(args: &Args) -> Result<Self, Error> {
        let mut options = Self {
            is_copy: false,
            replaces: false,
            credentials: 0..0,
            keys: 3..4,
        };
        let mut at = 6;
        while at < args.len() {
            let word = Keyword::new(args.get(at));
            at += 1;
            match (&*word, args.len() - at) {
                (b"COPY", _) => options.is_copy = true,
                (b"REPLACE", _) => options.replaces = true,
                (b"AUTH", 1..) => (options.credentials, at) = (at..at + 1, at + 1),
                (b"AUTH2", 2..) => (options.credentials, at) = (at..at + 2, at + 2),
                (b"KEYS", _) if args.get(3).is_empty() => {
                    options.keys = at..args.len();
                    at = args.len();
                }
                (b"KEYS", _) => {
                    return Err(Error::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn migrate(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let Options {
        is_copy,
        replaces,
        credentials,
        keys,
    } = Options::parse(&args)?;
    let millis = args.int(5)?;
    let target_db = args.int(4)?;
    let mut keys: Vec<_> = keys.map(|at| args.get(at).to_vec()).collect();
    keys.sort_unstable();
    keys.dedup();
    let migration = Migration {
        host: String::from_utf8_lossy(args.get(1)).into_owned(),
        port: args.int_within(2, 0..=u16::MAX.into())? as u16,
        timeout: Duration::from_millis(if millis > 0 { millis as u64 } else { 1000 }),
        credentials: credentials.map(|at| args.get(at).to_vec()).collect(),
        source_db: db.index(),
        target_db,
        keys,
        is_copy,
        replaces,
    };
    let refusal = Error::new(
        "ERR MIGRATE would hold up all shards within a transaction or a script, and is not allowed there",
    );
    context
        .server
        .migrations
        .order(migration, context.defer().ok_or(refusal)?);
    reply.encoder().done()
}

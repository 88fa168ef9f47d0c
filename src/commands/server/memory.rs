//! MEMORY USAGE: what one key costs.

use crate::commands::{Args, Command, Handler, KeySpec, KeyUse};
use crate::keyspace::{Any, Db};
use crate::resp::{Error, Outcome, Reply};

pub const COMMANDS: &[Command] =
    &[
        Command::new("memory", -2, Handler::Container(SUBCOMMANDS, None))
            .doc("", "Reports on the use of memory."),
    ];

const SUBCOMMANDS: &[Command] = &[
    Command::read("memory|usage", -3, usage)
        .keys(&[KeySpec::at(2, KeyUse::RO)])
        .doc(
            "key [SAMPLES count]",
            "Returns the bytes of a key, its value and its place in the index. Sizes are kept up to date, so no sample is needed.",
        ),
    Command::help("memory|help"),
];

fn usage(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        if &*option != b"SAMPLES" || options.int()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    let key = args.key(2);
    db.check::<Any>(key)?;
    let database = db.shard(key.address.shard()).database(db.index());
    match database.bytes_of(key) {
        Some(bytes) => reply.count(bytes),
        None => reply.null(),
    }
}

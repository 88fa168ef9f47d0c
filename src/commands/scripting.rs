//! SCRIPT FLUSH and FUNCTION FLUSH, which tools send to put a server in a known state. No script can
//! be loaded, and libraries only from a file.

use super::server::flush_mode;
use super::{Args, Categories, Command, Context, Family, Flags, Handler};
use crate::keyspace::Db;
use crate::resp::{Error, Outcome, Reply};
use crate::sync::lock;

pub const FAMILY: Family = Family {
    group: "scripting",
    category: Categories::SCRIPTING,
    tables: &[COMMANDS],
};

const COMMANDS: &[Command] = &[
    Command::new("script", -2, Handler::Container(SCRIPT, None))
        .doc("", "Manages the script cache."),
    Command::new("function", -2, Handler::Container(FUNCTION, None))
        .doc("", "Manages function libraries."),
];

const SCRIPT: &[Command] = &[
    Command::new("script|flush", -2, Handler::Session(flush))
        .flags(Flags::NOSCRIPT)
        .doc("[ASYNC | SYNC]", "Leaves the script cache empty."),
    Command::help("script|help"),
];

const FUNCTION: &[Command] = &[
    Command::new("function|flush", -2, Handler::Server(flush_libraries))
        .flags(Flags::WRITE.union(Flags::NOSCRIPT))
        .doc("[ASYNC | SYNC]", "Leaves no function library loaded."),
    Command::help("function|help"),
];

fn flush_libraries(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let replied = flush(context, args, reply)?;
    *lock(&context.admin.libraries) = Default::default();
    db.shards()[0].stats().changes.add(1);
    db.log(|record| _ = record.words(["FUNCTION", "FLUSH"]));
    Ok(replied)
}

fn flush(_: &Context, args: Args, reply: Reply) -> Outcome {
    if args.len() > 3 && args.is_command("function") {
        return Err(args.subcommand_misuse());
    }
    let refusal = |_| {
        let container = String::from_utf8_lossy(args.command()).to_uppercase();
        let verb = if container == "SCRIPT" {
            "support"
        } else {
            "supports"
        };
        Error::from(format!(
            "ERR {container} FLUSH only {verb} SYNC|ASYNC option"
        ))
    };
    flush_mode(&args.slice(1..args.len())).map_err(refusal)?;
    reply.ok()
}

//! FT.CONFIG, which gives RediSearch's names to the directives of search.

use crate::catalog::{Args, Flags};
use crate::commands::{Command, Context, Handler};
use crate::config::{ConfigChange, Setting};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[Command::new("ft.config", -3, Handler::Server(config))
    .flags(Flags::ADMIN.union(Flags::NOSCRIPT))
    .doc(
        "<GET option | SET option value>",
        "Reads or changes a directive of search, by its name in RediSearch.",
    )];

const OPTIONS: [(&str, &str); 7] = [
    ("DEFAULT_DIALECT", "search-default-dialect"),
    ("MAXAGGREGATERESULTS", "search-max-aggregate-results"),
    ("MAXEXPANSIONS", "search-max-prefix-expansions"),
    ("MAXPREFIXEXPANSIONS", "search-max-prefix-expansions"),
    ("MAXSEARCHRESULTS", "search-max-search-results"),
    ("MINPREFIX", "search-min-prefix"),
    ("TIMEOUT", "search-timeout"),
];

fn config(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let current = context.server.config.current();
    match args.len() {
        3 if args.is(1, "get") => {
            let asked = Vec::from_iter(
                OPTIONS
                    .iter()
                    .filter(|it| args.is(2, it.0) || args.is(2, "*")),
            );
            let mut out = reply.encoder();
            out.nested_map(asked.len());
            for (name, directive) in asked {
                let setting = Setting::find(directive.as_bytes()).expect("it is a directive");
                out.nested_map_entry();
                out.status(name);
                out.bulk(&setting.get(&current));
            }
            out.done()
        }
        4 if args.is(1, "set") => {
            let option = OPTIONS.iter().find(|it| args.is(2, it.0));
            let (name, directive) = option.ok_or(Error::new("Invalid option"))?;
            let value = match args.get(3) {
                b"-1" if name.ends_with("RESULTS") => b"9223372036854775807",
                value => value,
            };
            let change =
                ConfigChange::new(current, false, [(directive.as_bytes(), value)].into_iter())?;
            context.server.commit(&change)?;
            reply.ok()
        }
        _ => Err(Error::SYNTAX),
    }
}

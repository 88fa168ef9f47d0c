//! COMMAND: the command tables, as clients read them.

use super::command_docs;
use crate::catalog::{
    Args, Begin, Categories, CommandSpec, Find, Flags, KeySpec, KeyUse, Keyword, Registry, Tip,
    Traits,
};
use crate::commands::table::SessionHandler;
use crate::commands::{Command, Context, Handler};
use crate::primitives::glob;
use crate::resp::{Encoder, Error, Outcome, Reply};

pub const COMMANDS: &[Command] =
    &[
        Command::new("command", -1, Handler::Container(SUBCOMMANDS, Some(info)))
            .flags(Flags::ANY_TIME)
            .categories(Categories::CONNECTION)
            .tips(&[Tip::RandomOrder])
            .traits(Traits::IN_SENTINEL)
            .doc("", "Describes every command."),
    ];

const SUBCOMMANDS: &[Command] = &[
    query("command|count", 2, count).doc("", "Counts the commands."),
    query("command|docs", -2, command_docs::docs)
        .tips(&[Tip::RandomOrder])
        .doc(
            "[command-name [command-name ...]]",
            "Returns commands' summaries and arguments.",
        ),
    query("command|getkeys", -3, getkeys).doc(
        "command [arg [arg ...]]",
        "Picks the keys out of a command.",
    ),
    query("command|getkeysandflags", -3, getkeysandflags).doc(
        "command [arg [arg ...]]",
        "Picks the keys out of a command, with what it does to each.",
    ),
    query("command|info", -2, info)
        .tips(&[Tip::RandomOrder])
        .doc(
            "[command-name [command-name ...]]",
            "Returns commands' arity, flags and key positions.",
        ),
    query("command|list", -2, list)
        .tips(&[Tip::RandomOrder])
        .doc(
            "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
            "Lists the commands' names.",
        ),
    Command::help("command|help").categories(Categories::CONNECTION),
];

const fn query(name: &'static str, arity: i32, handler: SessionHandler) -> Command {
    Command::new(name, arity, Handler::Session(handler))
        .flags(Flags::ANY_TIME)
        .categories(Categories::CONNECTION)
}

/// The commands named from argument 2 on, or if none is named, all but subcommands.
pub(super) fn asked_for(args: &Args) -> Vec<Option<&'static CommandSpec>> {
    let all = Registry::served().offered();
    if args.len() <= 2 {
        return all
            .filter(|command| !command.is_subcommand())
            .map(Some)
            .collect();
    }
    let find = |name: &[u8]| all.clone().find(|command| command.is_named(name));
    args.from(2).map(find).collect()
}

fn count(_: &Context, args: Args, reply: Reply) -> Outcome {
    reply.count(asked_for(&args).len())
}

fn info(_: &Context, args: Args, reply: Reply) -> Outcome {
    let commands = asked_for(&args);
    let mut out = reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => describe(&mut out, command),
            None => out.null(),
        }
    }
    out.done()
}

fn describe(out: &mut Encoder, command: &CommandSpec) {
    out.array(10);
    out.bulk(command.name.as_bytes());
    out.int(command.arity.into());
    status_set(
        out,
        command
            .flags
            .iter_names()
            .map(|(name, _)| name.to_lowercase()),
    );
    legacy_key_range(command.keys)
        .into_iter()
        .for_each(|number| out.int(number as i64));
    status_set(
        out,
        command
            .categories
            .names()
            .map(|name| format!("@{}", name.to_lowercase())),
    );
    out.set(command.tips.len());
    for tip in command.tips {
        out.bulk(tip.name().as_bytes());
    }
    out.set(command.keys.len());
    command
        .keys
        .iter()
        .for_each(|spec| describe_key_spec(out, spec));
    let subcommands = Registry::get().subcommands(command);
    match subcommands.len() {
        0 => out.set(0),
        len => out.array(len),
    }
    subcommands.for_each(|subcommand| describe(out, subcommand));
}

fn status_set(out: &mut Encoder, names: impl Iterator<Item = String>) {
    out.counted(Encoder::set, |items| {
        names.map(|name| items.status(&name)).count()
    });
}

fn describe_key_use(out: &mut Encoder, usage: KeyUse) {
    let spelled = |name: &str| {
        if name.len() == 2 {
            name.to_owned()
        } else {
            name.to_lowercase()
        }
    };
    status_set(out, usage.iter_names().map(|(name, _)| spelled(name)));
}

/// The first key, the last and the step, over the keys whose positions are fixed and adjacent.
fn legacy_key_range(specs: &[KeySpec]) -> [isize; 3] {
    let ranges = specs
        .iter()
        .filter_map(|spec| match (spec.begin, spec.find) {
            (Begin::Index(first), Find::Range { last, step, .. }) => {
                let first = first as isize;
                Some([
                    first,
                    if last < 0 { last } else { first + last },
                    step as isize,
                ])
            }
            _ => None,
        });
    ranges
        .reduce(|[first, _, step], [_, last, _]| [first, last, step])
        .unwrap_or_default()
}

fn describe_key_spec(out: &mut Encoder, spec: &KeySpec) {
    let open = |out: &mut Encoder, field: &str, kind: &str, details: usize| {
        out.field(field).map(2);
        out.field("type").bulk(kind.as_bytes());
        out.field("spec").map(details);
    };
    out.map(3);
    describe_key_use(out.field("flags"), spec.usage);
    match spec.begin {
        Begin::Index(index) => {
            open(out, "begin_search", "index", 1);
            out.field("index").count(index);
        }
        Begin::Keyword { keyword, from } => {
            open(out, "begin_search", "keyword", 2);
            out.field("keyword").bulk(keyword.to_uppercase().as_bytes());
            out.field("startfrom").count(from);
        }
    }
    match spec.find {
        Find::Range { last, step, limit } => {
            open(out, "find_keys", "range", 3);
            out.field("lastkey").int(last as i64);
            out.field("keystep").count(step);
            out.field("limit").count(limit);
        }
        Find::Counted { step } => {
            open(out, "find_keys", "keynum", 3);
            out.field("keynumidx").int(0);
            out.field("firstkey").int(1);
            out.field("keystep").count(step);
        }
    }
}

fn list(_: &Context, args: Args, reply: Reply) -> Outcome {
    let mut commands: Vec<_> = Registry::served().offered().collect();
    if args.len() > 2 {
        if args.len() != 5 || !args.is(2, "filterby") {
            return Err(Error::SYNTAX);
        }
        let wanted = args.get(4);
        match &*Keyword::new(args.get(3)) {
            b"MODULE" => commands.clear(),
            b"PATTERN" => commands
                .retain(|command| glob::matches_ignoring_case(wanted, command.name.as_bytes())),
            b"ACLCAT" => {
                let is_wanted = |name: &str| wanted.eq_ignore_ascii_case(name.as_bytes());
                commands.retain(|command| command.categories.names().any(is_wanted));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    reply.bulks(commands.iter().map(|command| command.name))
}

/// The keys of the command that begins at argument 2.
fn keys_of<'a>(args: &Args<'a>) -> Result<Vec<(&'a [u8], KeyUse)>, Error> {
    let args = args.slice(2..args.len());
    let command = Registry::served()
        .identify(&args)
        .or(Err(Error::new("ERR Invalid command specified")))?;
    if command
        .keys
        .iter()
        .all(|spec| spec.usage.contains(KeyUse::NOT_KEY))
    {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !command.accepts(args.len()) {
        return Err(Error::new(
            "ERR Invalid number of arguments specified for command",
        ));
    }
    let mut keys = Vec::new();
    if !command.for_each_key(&args, |at, usage| keys.push((args.get(at), usage))) {
        keys.clear();
    }
    if keys.is_empty() && !command.flags.contains(Flags::RUNS_SCRIPT) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

fn getkeys(_: &Context, args: Args, reply: Reply) -> Outcome {
    reply.bulks(keys_of(&args)?.into_iter().map(|(key, _)| key))
}

fn getkeysandflags(_: &Context, args: Args, reply: Reply) -> Outcome {
    let keys = keys_of(&args)?;
    let mut out = reply.array(keys.len());
    for (key, usage) in keys {
        out.array(2);
        out.bulk(key);
        describe_key_use(&mut out, usage - KeyUse::VARIABLE_FLAGS);
    }
    out.done()
}

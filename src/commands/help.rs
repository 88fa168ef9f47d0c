//! The HELP subcommand of every container, written from the command tables.

use super::context::Context;
use super::table::{Command, Handler};
use crate::catalog::{Args, Flags, Registry};
use crate::resp::{Error, Outcome, Reply};

impl Command {
    /// The entry for `container|help`.
    pub const fn help(name: &'static str) -> Self {
        Self::new(name, 2, Handler::Session(help))
            .flags(Flags::ANY_TIME)
            .doc("", "Lists the subcommands.")
    }
}

pub fn help(_: &Context, args: Args, reply: Reply) -> Outcome {
    let registry = Registry::get();
    let container = Registry::by_real_name(args.command()).ok_or(Error::SYNTAX)?;
    let subcommands = registry.subcommands(container);
    let mut lines = reply.array(1 + 2 * subcommands.len());
    let name = container.name.to_uppercase();
    lines.status(&format!(
        "{name} <subcommand> [<argument> ...], where the subcommand is one of:"
    ));
    for command in subcommands {
        let usage = format!("{} {}", command.short_name().to_uppercase(), command.syntax);
        lines.status(usage.trim_end());
        lines.status(&format!("    {}", command.summary));
    }
    lines.done()
}

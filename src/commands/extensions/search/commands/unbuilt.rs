//! RediSearch's other commands, which are refused by name.

use crate::commands::extensions::search::words::unsupported;
use crate::commands::{Command, Handler};

const fn refused(name: &'static str) -> Command {
    Command::new(
        name,
        -1,
        Handler::Session(|_, args, _| Err(unsupported(args.command()))),
    )
    .doc("", "Is not supported, and gives an error.")
}

pub const COMMANDS: &[Command] = &[
    refused("ft.sugadd"),
    refused("ft.sugget"),
    refused("ft.sugdel"),
    refused("ft.suglen"),
    refused("ft.spellcheck"),
    refused("ft.dictadd"),
    refused("ft.dictdel"),
    refused("ft.dictdump"),
    refused("ft.synupdate"),
    refused("ft.syndump"),
    refused("ft.profile"),
    refused("ft.hybrid"),
];

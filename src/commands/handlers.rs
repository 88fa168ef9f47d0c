//! Gathers the families' tables into one, installs its descriptions in the catalog, and finds the entry that
//! belongs to a description.

use std::sync::{LazyLock, OnceLock};

use super::{Command, FAMILIES, Family, Handler, extensions};
use crate::catalog::{CommandSpec, Description, Flags, Registry, Traits};
use crate::config::Config;

struct Table {
    /// In the order of their ids.
    entries: Vec<Command>,
    /// For each entry, the ids of its subcommands.
    subcommands: Vec<Vec<u16>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table {
        entries: Vec::new(),
        subcommands: Vec::new(),
    };
    for family in FAMILIES.iter().copied().chain(extensions::families()) {
        for entry in family.tables.iter().copied().flatten() {
            table.add(&family, *entry);
        }
    }
    table
});
static SENTINEL_ENTRIES: OnceLock<Vec<Command>> = OnceLock::new();

impl Table {
    /// Adds an entry after its subcommands, and returns its id.
    fn add(&mut self, family: &Family, mut entry: Command) -> u16 {
        let description = &mut entry.description;
        let mut subcommands = Vec::new();
        description.group = family.group;
        match entry.handler {
            Handler::Container(table, _) => {
                let inherited = description.traits & Traits::KEEPS_CACHING_CHOICE;
                let add = |sub: &Command| self.add(family, sub.traits(inherited));
                subcommands.extend(table.iter().map(add));
            }
            handler => {
                description.categories |= family.category;
                describe_handler(description, handler);
            }
        }
        self.entries.push(entry);
        self.subcommands.push(subcommands);
        self.entries.len() as u16 - 1
    }
}

/// Adds to a description what follows from the kind of its handler.
fn describe_handler(description: &mut Description, handler: Handler) {
    if let Handler::Split(_, merge) = handler {
        description.merge = Some(merge);
        description.tips = merge.tips();
    }
    if let Handler::Keys(_)
    | Handler::Split(..)
    | Handler::Blocking(_)
    | Handler::Session(_)
    | Handler::Broker(_) = handler
        && description.needs_all_shards.is_none()
    {
        description.traits |= Traits::CONFINED;
    }
    match handler {
        Handler::Blocking(_) => description.traits |= Traits::MAY_BLOCK,
        Handler::Keys(_) | Handler::Split(..) if description.flags.contains(Flags::FAST) => {
            description.traits |= Traits::BRIEF
        }
        _ => {}
    }
}

/// Makes the commands known to the catalog, and the added types to the store. It must be called before a
/// configuration or an RDB is read, since those name commands and types. Calling it again does nothing.
pub fn install() -> &'static Registry {
    Registry::install(|| {
        extensions::install();
        let descriptions = TABLE.entries.iter().map(|entry| entry.description);
        descriptions.zip(TABLE.subcommands.clone()).collect()
    })
}

/// Chooses which commands clients may call, and by which names. It is called once, before any client is served.
pub fn serve(config: &Config) {
    let is_sentinel = config.sentinel.is_some();
    Registry::serve(&config.renames, is_sentinel);
    if is_sentinel {
        let adapt = |entry: &Command| Command {
            handler: entry.sentinel_handler.unwrap_or(entry.handler),
            ..*entry
        };
        SENTINEL_ENTRIES.get_or_init(|| TABLE.entries.iter().map(adapt).collect());
    }
}

#[inline(always)]
pub fn entry_of(command: &CommandSpec) -> &'static Command {
    let entries = SENTINEL_ENTRIES.get().unwrap_or_else(|| &TABLE.entries);
    &entries[usize::from(command.id)]
}

#[inline(always)]
pub fn handler_of(command: &CommandSpec) -> Handler {
    entry_of(command).handler
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_of_pubsub_says_which_channels_need_a_right() {
        for command in Registry::get().all() {
            let is_pubsub = command.flags.contains(Flags::PUBSUB);
            assert_eq!(is_pubsub, command.channels.is_some(), "{}", command.name);
        }
    }

    #[test]
    fn a_command_that_takes_a_password_says_which_arguments_to_hide() {
        for command in Registry::get().all() {
            let takes_one = command.syntax.contains("password");
            assert!(
                !takes_one || command.is_secret.is_some(),
                "{}",
                command.name
            );
        }
    }

    #[test]
    fn a_command_that_runs_lua_says_how_it_names_the_program() {
        for command in Registry::get().all() {
            let runs_lua = command.flags.contains(Flags::RUNS_SCRIPT);
            assert_eq!(runs_lua, command.program.is_some(), "{}", command.name);
        }
    }
}

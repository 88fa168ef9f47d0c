//! `rename-command`: the names that clients know commands by.

use std::collections::BTreeMap;

use super::Registry;

/// For each renamed command, its name in lower case. An empty one means that it is not served.
#[derive(Clone, Debug, Default)]
pub struct Renames(BTreeMap<&'static str, Vec<u8>>);

impl Renames {
    /// Records one `rename-command`. `old` is the command's name after any earlier renames. An error never
    /// quotes the new name, which is often a secret.
    pub fn add(&mut self, old: &[u8], new: &[u8]) -> Result<(), String> {
        let Some(command) = self.command_called(old) else {
            let old = String::from_utf8_lossy(old).to_lowercase();
            let nearest = commands().min_by_key(|name| strsim::damerau_levenshtein(name, &old));
            return Err(match nearest.expect("there are commands") {
                same if same == old => format!("'{same}' has been renamed already"),
                nearest => format!("there is no such command; did you mean '{nearest}'?"),
            });
        };
        if self
            .command_called(new)
            .is_some_and(|other| other != command)
        {
            return Err("another command has that name".into());
        }
        self.0.insert(command, new.to_ascii_lowercase());
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each command that is served under a new name, with that name.
    pub fn served(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        let names = self.0.iter().map(|(&real, new)| (real, new.as_slice()));
        names.filter(|(real, new)| !new.is_empty() && real.as_bytes() != *new)
    }

    /// The name by which clients call `command`. It is empty if the command is disabled.
    pub fn name_of(&self, command: &'static str) -> &[u8] {
        self.0
            .get(command)
            .map_or(command.as_bytes(), Vec::as_slice)
    }

    fn command_called(&self, name: &[u8]) -> Option<&'static str> {
        commands()
            .find(|command| !name.is_empty() && self.name_of(command).eq_ignore_ascii_case(name))
    }
}

fn commands() -> impl Iterator<Item = &'static str> {
    let own = Registry::get()
        .all()
        .iter()
        .filter(|command| !command.is_subcommand());
    own.map(|command| command.name)
}

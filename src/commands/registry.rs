//! Finds a command by its name, in any letter case. Files use the real names, and clients those
//! that `rename-command` leaves, in a registry of their own with the same ids. A Sentinel serves
//! only a few commands, and only a Sentinel serves SENTINEL.

use std::ops::Deref;
use std::sync::{LazyLock, OnceLock};

use super::args::Args;
use super::key_spec::{Begin, Find, KeyUse};
use super::renames::Renames;
use super::table::{Categories, Command, Family, Flags, Handler};
use super::{FAMILIES, sentinel};
use crate::config::Config;
use crate::resp::Error;

const SLOTS: usize = 2048;

/// A command with what follows from its table entry worked out.
pub struct Registered {
    command: Command,
    /// The name that finds it, or nothing if it is not served.
    called: Box<[u8]>,
    /// Its place in [`Registry::all`].
    pub id: u16,
    pub group: &'static str,
    pub subcommands: Vec<u16>,
    /// The position of its key, if it always has exactly one.
    pub only_key: Option<usize>,
    /// Its time depends on no more than the size of its arguments and its reply.
    pub is_brief: bool,
    /// Its reply is short, or is one string that it borrows if that is long.
    pub has_small_reply: bool,
}

impl Deref for Registered {
    type Target = Command;

    #[inline]
    fn deref(&self) -> &Command {
        &self.command
    }
}

impl Registered {
    /// The name without its container's.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or(self.name)
    }

    #[inline(never)]
    pub fn is_named(&self, name: &[u8]) -> bool {
        name.eq_ignore_ascii_case(&self.called)
    }

    pub fn is_subcommand(&self) -> bool {
        self.name.contains('|')
    }
}

pub struct Registry {
    commands: Vec<Registered>,
    /// Open addressing.
    slots: Box<[Slot; SLOTS]>,
}

#[derive(Clone, Copy)]
struct Slot {
    sketch: u64,
    /// The name's length if that and the sketch determine it, or else one that no name has.
    sure_len: u32,
    id: u16,
}

static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| Registry::build(&Renames::default(), for_data));
static RENAMED: OnceLock<Registry> = OnceLock::new();

impl Registry {
    /// Under the real names.
    #[inline]
    pub fn get() -> &'static Self {
        &REGISTRY
    }

    /// Under the names that clients use.
    #[inline]
    pub fn served() -> &'static Self {
        RENAMED.get().unwrap_or_else(Self::get)
    }

    /// Once in a process, before any client is served.
    pub fn serve(config: &Config) {
        if config.sentinel.is_some() {
            RENAMED.get_or_init(|| Self::build(&config.renames, sentinel::adapted));
        } else if !config.renames.is_empty() {
            RENAMED.get_or_init(|| Self::build(&config.renames, for_data));
        }
    }

    /// A command, or a subcommand by `container|name`, whether or not it is served.
    pub fn by_real_name(name: &[u8]) -> Option<&'static Registered> {
        let mut commands = Self::get().commands.iter();
        commands.find(|command| name.eq_ignore_ascii_case(command.name.as_bytes()))
    }

    /// The real name, in any letter case, of the command that a client calls `name`.
    #[inline]
    pub fn real_name(name: &[u8]) -> &[u8] {
        let renamed = RENAMED.get().and_then(|registry| registry.find(name));
        renamed.map_or(name, |command| command.name.as_bytes())
    }

    /// The commands and subcommands that can be found.
    pub fn offered(&self) -> impl Iterator<Item = &Registered> + Clone {
        self.commands
            .iter()
            .filter(|command| !command.called.is_empty())
    }

    /// Every command and subcommand.
    pub fn all(&self) -> &[Registered] {
        &self.commands
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&Registered> {
        let sketch = sketch(name);
        let mut at = first_slot(sketch);
        loop {
            let slot = self.slots[at];
            let command = self.commands.get(usize::from(slot.id))?;
            if slot.sketch == sketch
                && (slot.sure_len as usize == name.len() || command.is_named(name))
            {
                return Some(command);
            }
            at = (at + 1) % SLOTS;
        }
    }

    pub fn subcommands<'a>(
        &'a self,
        of: &'a Registered,
    ) -> impl ExactSizeIterator<Item = &'a Registered> {
        of.subcommands
            .iter()
            .map(|&id| &self.commands[usize::from(id)])
    }

    pub fn find_subcommand<'a>(
        &'a self,
        of: &'a Registered,
        name: &[u8],
    ) -> Option<&'a Registered> {
        self.subcommands(of)
            .find(|sub| name.eq_ignore_ascii_case(sub.short_name().as_bytes()))
    }

    /// The command or subcommand that a request names, whatever its number of arguments.
    #[inline(always)]
    pub fn identify(&self, args: &Args) -> Result<&Registered, Error> {
        let command = self
            .find(args.get(0))
            .ok_or_else(|| unknown_command(args))?;
        if command.subcommands.is_empty() || args.len() < 2 {
            return Ok(command);
        }
        self.find_subcommand(command, args.get(1)).ok_or_else(|| {
            let advice = format!("'. Try {} HELP.", command.name.to_uppercase());
            Error::quoting(
                "ERR unknown subcommand '",
                clipped(args.get(1), 128),
                &advice,
            )
        })
    }

    /// `adapt` gives a command as it is served, if it is.
    fn build(renames: &Renames, adapt: fn(Command) -> Option<Command>) -> Self {
        let mut registry = Self {
            commands: Vec::new(),
            slots: Box::new(
                [Slot {
                    sketch: 0,
                    sure_len: 0,
                    id: u16::MAX,
                }; SLOTS],
            ),
        };
        for family in FAMILIES {
            for command in family.tables.iter().copied().flatten() {
                let served = adapt(*command);
                let name = served.map_or(&[][..], |_| renames.name_of(command.name));
                let id = registry.add(family, served.unwrap_or(*command), name);
                if name.is_empty() {
                    continue;
                }
                let mut at = first_slot(sketch(name));
                while registry.slots[at].id != u16::MAX {
                    at = (at + 1) % SLOTS;
                }
                let is_sure =
                    (3..=8).contains(&name.len()) && name.iter().all(u8::is_ascii_alphabetic);
                let sure_len = if is_sure { name.len() as u32 } else { u32::MAX };
                registry.slots[at] = Slot {
                    sketch: sketch(name),
                    sure_len,
                    id,
                };
            }
        }
        registry
    }

    fn add(&mut self, family: &Family, mut command: Command, called: &[u8]) -> u16 {
        let mut subcommands = Vec::new();
        match command.handler {
            Handler::Container(table, _) => {
                let name = |sub: &Command| if called.is_empty() { "" } else { sub.name };
                subcommands.extend(
                    table
                        .iter()
                        .map(|sub| self.add(family, *sub, name(sub).as_bytes())),
                )
            }
            _ => command.categories |= family.category,
        }
        command.categories |= implied_categories(command.flags);
        let is_fixed = |spec: &super::KeySpec| {
            matches!(
                (spec.begin, spec.find),
                (Begin::Index(_), Find::Range { .. })
            )
        };
        if !command.keys.iter().all(is_fixed) {
            command.flags |= Flags::MOVABLEKEYS;
        }
        let only_key = match command.keys {
            [spec] if command.needs_all_shards.is_none() => match (spec.begin, spec.find) {
                (Begin::Index(at), Find::Range { last: 0, .. }) => Some(at),
                _ => None,
            },
            _ => None,
        };
        let id = self.commands.len() as u16;
        let is_brief = matches!(command.handler, Handler::Keys(_) | Handler::Split(..))
            && (command.flags.contains(Flags::FAST)
                || ["set", "setex", "psetex", "mset", "del"].contains(&command.name));
        let has_small_reply = is_brief
            && !command.keys.is_empty()
            && match command.categories.contains(Categories::STRING) {
                true => only_key.is_some() || command.flags.contains(Flags::WRITE),
                false => !command
                    .keys
                    .iter()
                    .any(|spec| spec.usage.contains(KeyUse::ACCESS)),
            };
        self.commands.push(Registered {
            is_brief,
            has_small_reply,
            command,
            called: called.into(),
            id,
            group: family.group,
            subcommands,
            only_key,
        });
        id
    }
}

fn for_data(command: Command) -> Option<Command> {
    (command.name != "sentinel").then_some(command)
}

fn implied_categories(mut flags: Flags) -> Categories {
    // As in Redis, the right to read keys does not include running read-only scripts.
    if flags.contains(Flags::RUNS_SCRIPT) {
        flags -= Flags::READONLY;
    }
    let implications = [
        (Flags::WRITE, Categories::WRITE),
        (Flags::READONLY, Categories::READ),
        (Flags::ADMIN, Categories::ADMIN | Categories::DANGEROUS),
        (Flags::PUBSUB, Categories::PUBSUB),
        (Flags::BLOCKING, Categories::BLOCKING),
    ];
    let implied = implications
        .into_iter()
        .filter(|(flag, _)| flags.contains(*flag));
    let speed = if flags.contains(Flags::FAST) {
        Categories::FAST
    } else {
        Categories::SLOW
    };
    implied.fold(speed, |all, (_, category)| all | category)
}

/// A name's two ends, which cover all of one up to eight bytes long, with letters in lower case.
#[inline(always)]
fn sketch(name: &[u8]) -> u64 {
    let ends = match (name.first_chunk(), name.last_chunk(), name) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        }
        (.., &[first, second, third]) => u32::from_le_bytes([first, second, third, 0]).into(),
        _ => 0,
    };
    ends | u64::from_le_bytes([0x20; 8])
}

#[inline]
fn first_slot(sketch: u64) -> usize {
    (sketch.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize
}

/// As much of an argument as Redis quotes: up to a NUL, and at most `limit` bytes.
pub(super) fn clipped(text: &[u8], limit: usize) -> &[u8] {
    let text = &text[..text.len().min(limit)];
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

#[cold]
fn unknown_command(args: &Args) -> Error {
    let mut text = [b"ERR unknown command '", clipped(args.get(0), 128), b"'"].concat();
    if args.len() > 1 {
        text.extend_from_slice(b", with args beginning with: ");
    }
    let limit = text.len() + 128;
    for arg in args.from(1) {
        if text.len() >= limit {
            break;
        }
        text.extend([b"'", clipped(arg, limit - text.len()), b"' "].concat());
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_found_in_any_letter_case_and_is_documented() {
        let registry = Registry::get();
        for command in registry.all() {
            assert!(
                !command.summary.is_empty(),
                "{} has no summary",
                command.name
            );
            if !command.is_subcommand() && command.name != "sentinel" {
                for name in [command.name.to_owned(), command.name.to_uppercase()] {
                    let found = registry.find(name.as_bytes()).map(|found| found.id);
                    assert_eq!(found, Some(command.id), "{name}");
                }
            }
        }
    }

    #[test]
    fn near_misses_are_not_found() {
        for name in [
            "",
            "ge",
            "gett",
            "\0get",
            "get\0",
            "g\x05t",
            "incrbyfloaT_",
            "incrbyflxat",
        ] {
            assert!(Registry::get().find(name.as_bytes()).is_none(), "{name:?}");
        }
    }
}

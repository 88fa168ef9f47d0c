//! Finds a command by its name, in any letter case. Files use the real names, and clients those
//! that `rename-command` leaves, in a registry of their own with the same ids. A Sentinel serves
//! only a few commands, and only a Sentinel serves SENTINEL.

use std::ops::Deref;
use std::sync::OnceLock;

use super::{Args, Begin, Categories, Description, Find, Flags, KeySpec, KeyUse, Renames, Traits};
use crate::resp::Error;
use crate::store::keyspace::Slot;

const SLOTS: usize = 2048;

/// A command's description, with what follows from it worked out.
#[derive(Clone)]
pub struct CommandSpec {
    description: Description,
    /// The name by which clients call the command. It is empty if the command is disabled.
    called: Box<[u8]>,
    /// The command's index in [`Registry::all`].
    pub id: u16,
    pub subcommands: Vec<u16>,
    /// The position of the command's key, if it always has exactly one.
    pub only_key: Option<usize>,
    /// Whether the reply needs little memory: it is short, or is one string, which is not copied if it is
    /// long.
    pub has_small_reply: bool,
}

impl Deref for CommandSpec {
    type Target = Description;

    #[inline]
    fn deref(&self) -> &Description {
        &self.description
    }
}

impl CommandSpec {
    fn new(id: u16, mut description: Description, subcommands: Vec<u16>) -> Self {
        let keys = description.keys;
        let flags = description.flags;
        description.categories |= implied_categories(flags);
        let is_fixed = |spec: &KeySpec| {
            matches!(
                (spec.begin, spec.find),
                (Begin::Index(_), Find::Range { .. })
            )
        };
        if !keys.iter().all(is_fixed) {
            description.flags |= Flags::MOVABLEKEYS;
        }
        let only_key = match keys {
            [spec] if description.needs_all_shards.is_none() => match (spec.begin, spec.find) {
                (Begin::Index(at), Find::Range { last: 0, .. }) => {
                    (at < description.arity.unsigned_abs() as usize).then_some(at)
                }
                _ => None,
            },
            _ => None,
        };
        let returns_little = match description.categories.contains(Categories::STRING) {
            true => only_key.is_some() || flags.contains(Flags::WRITE),
            false => !keys.iter().any(|spec| spec.usage.contains(KeyUse::ACCESS)),
        };
        Self {
            has_small_reply: description.has(Traits::BRIEF) && returns_little,
            description,
            called: Box::default(),
            id,
            subcommands,
            only_key,
        }
    }

    /// A subcommand's name without its container's, such as `get` for `config|get`.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or(self.name)
    }

    #[inline(never)]
    pub fn is_named(&self, name: &[u8]) -> bool {
        name.eq_ignore_ascii_case(&self.called)
    }

    /// The hash slot of its first key or shard channel.
    #[inline]
    pub fn slot_of(&self, args: &Args) -> Option<Slot> {
        let mut slot = None;
        self.for_each_key(args, |at, _| {
            _ = slot.get_or_insert_with(|| Slot::of(args.get(at)))
        });
        slot
    }

    pub fn is_subcommand(&self) -> bool {
        self.name.contains('|')
    }
}

pub struct Registry {
    commands: Vec<CommandSpec>,
    /// A hash table of the names, with open addressing.
    slots: Box<[NameSlot; SLOTS]>,
}

#[derive(Clone, Copy)]
struct NameSlot {
    sketch: u64,
    /// The name's length, if the length and the sketch together identify the name. Otherwise a length that no
    /// name has, which forces a full comparison.
    sure_len: u32,
    id: u16,
}

static REGISTRY: OnceLock<Registry> = OnceLock::new();
static RENAMED: OnceLock<Registry> = OnceLock::new();

impl Registry {
    /// Builds the process's registry on the first call. `commands` gives each command's description with the
    /// ids of its subcommands, where an id is an index in that list.
    pub fn install(commands: impl FnOnce() -> Vec<(Description, Vec<u16>)>) -> &'static Self {
        REGISTRY.get_or_init(|| {
            let commands = (0..).zip(commands());
            let commands =
                commands.map(|(id, (own, subcommands))| CommandSpec::new(id, own, subcommands));
            Self::build(commands.collect(), &Renames::default(), false)
        })
    }

    /// The registry with every command under its real name, whatever `rename-command` says.
    #[inline]
    pub fn get() -> &'static Self {
        #[cfg(test)]
        crate::commands::install();
        REGISTRY
            .get()
            .expect("the commands are installed at the start")
    }

    /// The registry that clients see, after `rename-command`.
    #[inline]
    pub fn served() -> &'static Self {
        RENAMED.get().unwrap_or_else(Self::get)
    }

    /// Sets the names that clients see. Call it once in a process, before any client is served.
    pub fn serve(renames: &Renames, is_sentinel: bool) {
        if is_sentinel || !renames.is_empty() {
            RENAMED.get_or_init(|| Self::build(Self::get().commands.clone(), renames, is_sentinel));
        }
    }

    #[inline]
    pub fn by_id(id: u16) -> &'static CommandSpec {
        &Self::get().commands[usize::from(id)]
    }

    /// A command, or a subcommand by `container|name`, whether or not it is served.
    pub fn by_real_name(name: &[u8]) -> Option<&'static CommandSpec> {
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
    pub fn offered(&self) -> impl Iterator<Item = &CommandSpec> + Clone {
        self.commands
            .iter()
            .filter(|command| !command.called.is_empty())
    }

    /// Every command and subcommand.
    pub fn all(&self) -> &[CommandSpec] {
        &self.commands
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&CommandSpec> {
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
        of: &'a CommandSpec,
    ) -> impl ExactSizeIterator<Item = &'a CommandSpec> {
        of.subcommands
            .iter()
            .map(|&id| &self.commands[usize::from(id)])
    }

    pub fn find_subcommand<'a>(
        &'a self,
        of: &'a CommandSpec,
        name: &[u8],
    ) -> Option<&'a CommandSpec> {
        self.subcommands(of)
            .find(|sub| name.eq_ignore_ascii_case(sub.short_name().as_bytes()))
    }

    /// The command or subcommand that a request names, whatever its number of arguments.
    #[inline(always)]
    pub fn identify(&self, args: &Args) -> Result<&CommandSpec, Error> {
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

    /// Gives each command the name that it is served under, if it is served.
    fn build(mut commands: Vec<CommandSpec>, renames: &Renames, is_sentinel: bool) -> Self {
        let mut slots = Box::new([NameSlot::EMPTY; SLOTS]);
        for id in 0..commands.len() {
            let command = &commands[id];
            if command.is_subcommand() {
                continue;
            }
            let is_served = match is_sentinel {
                true => command.has(Traits::IN_SENTINEL),
                false => !command.has(Traits::NOT_FOR_DATA),
            };
            let name = if is_served {
                renames.name_of(command.name)
            } else {
                &[]
            };
            for sub in command.subcommands.clone() {
                let sub = &mut commands[usize::from(sub)];
                sub.called = if name.is_empty() { "" } else { sub.name }
                    .as_bytes()
                    .into();
            }
            commands[id].called = name.into();
            if !name.is_empty() {
                let mut at = first_slot(sketch(name));
                while slots[at].id != NameSlot::EMPTY.id {
                    at = (at + 1) % SLOTS;
                }
                slots[at] = NameSlot::new(name, id as u16);
            }
        }
        Self { commands, slots }
    }
}

impl NameSlot {
    const EMPTY: Self = Self {
        sketch: 0,
        sure_len: 0,
        id: u16::MAX,
    };

    fn new(name: &[u8], id: u16) -> Self {
        let is_sure = (3..=8).contains(&name.len()) && name.iter().all(u8::is_ascii_alphabetic);
        Self {
            sketch: sketch(name),
            sure_len: if is_sure { name.len() as u32 } else { u32::MAX },
            id,
        }
    }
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

/// Packs the first and last bytes of a name into one number, in lower case. It covers the whole of a name of
/// up to eight bytes.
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
pub fn clipped(text: &[u8], limit: usize) -> &[u8] {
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
            if !command.is_subcommand() && !command.has(Traits::NOT_FOR_DATA) {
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

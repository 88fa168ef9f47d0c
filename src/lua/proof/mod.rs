//! Tries to prove that a script uses only the keys that it is given, so that it needs only their shards.
//!
//! The proof reads the bytecode that Lua's own compiler made, so it cannot misread the source. It follows every
//! path at once, keeping for each variable a description of all the values that it could hold, until nothing
//! changes. Whatever it does not know how to follow, such as a metatable, ends the attempt.
//!
//! A function library is proven as a whole. Its functions must also keep no state between calls, because each shard
//! runs them on a copy of its own.

mod bytecode;
mod calls;
mod flow;
mod heap;
mod library;
mod value;

use self::calls::NamedByArgument;
use self::flow::Analysis;
use super::ProgramKind;
use crate::catalog::Args;

/// Why a script needs all shards, and the line that shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub line: u32,
    pub cause: String,
}

/// What a script may do besides reading its keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    pub writes: bool,
    pub uses_channels: bool,
}

/// What is known of the commands that a script can call.
#[derive(Default)]
pub struct Proof {
    /// Set if the script may call a command that needs more than the shards of that command's keys.
    unconfined: Option<Obstacle>,
    /// Set if it may use a key that is not an element of KEYS.
    undeclared_key: Option<Obstacle>,
    named_by_arguments: Vec<NamedByArgument>,
    effects: Effects,
}

impl Proof {
    /// A larger script is not examined, so that no worker spends long on one.
    pub const MOST_SOURCE_BYTES: usize = 64 * 1024;

    /// `bytecode` is a dump of a script's or a library's code, or `None` if that is too large.
    pub fn of(bytecode: Option<&[u8]>, kind: ProgramKind) -> Self {
        let main = bytecode.and_then(bytecode::Function::read);
        let too_large = || Obstacle {
            line: 1,
            cause: flow::TOO_LARGE.into(),
        };
        let proof = main
            .ok_or_else(too_large)
            .and_then(|main| Analysis::prove(&main, kind));
        proof.unwrap_or_else(|obstacle| Self {
            unconfined: Some(obstacle),
            ..Self::default()
        })
    }

    /// Why no run of the script is confined to the shards of its keys. `is_held_to_slot` says that the server
    /// refuses the script any key outside the hash slot of its declared ones.
    #[inline]
    pub fn obstacle(&self, is_held_to_slot: bool) -> Option<&Obstacle> {
        let undeclared_key = self.undeclared_key.as_ref().filter(|_| !is_held_to_slot);
        undeclared_key.or(self.unconfined.as_ref())
    }

    /// What a run with this ARGV may do, if it needs only the shards of its keys.
    #[inline]
    pub fn confines(&self, argv: &Args, is_held_to_slot: bool) -> Option<Effects> {
        if self.obstacle(is_held_to_slot).is_some() {
            return None;
        }
        let mut effects = self.effects;
        let mut calls = self.named_by_arguments.iter();
        calls
            .all(|call| call.is_confined(argv, &mut effects))
            .then_some(effects)
    }

    /// The first line that takes a command's name from ARGV. Such a script is judged again for each run.
    pub fn line_of_named_command(&self) -> Option<u32> {
        self.named_by_arguments.first().map(|call| call.line)
    }
}

#[cfg(test)]
mod tests;

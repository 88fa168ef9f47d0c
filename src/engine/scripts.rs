//! Decides which shards a script or a function gets: those of its keys if it is proven to need no others, and otherwise all.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::plan::{Plan, ReplyHandling};
use super::routing::Request;
use super::step::{ScriptStep, StepKind};
use crate::catalog::{Args, CommandSpec, Flags, ProgramName};
use crate::commands::ServerHandler;
use crate::lua::{Effects, Function, LibraryChange, Proof, Script, ScriptFlags, Scripting, Sha};
use crate::primitives::number::parse_int;
use crate::primitives::sync::ReadGuard;
use crate::state::clients::{Broker, Client};
use crate::store::keyspace::ShardSet;

/// A poster forgets the scripts that it knows when there are this many.
const MOST_KNOWN: usize = 1024;

/// A poster's own view of the script cache and the functions, so that posters share no lock for each script.
pub struct KnownScripts {
    scripting: Arc<Scripting>,
    scripts: IndexMap<Sha, Arc<Script>, ahash::RandomState>,
    /// An earlier step of this turn may change the cache. Later scripts then hold all shards, so that they find
    /// the cache as the commands before them leave it.
    may_be_stale: bool,
    functions: HashMap<Box<[u8]>, (Arc<Proof>, ScriptFlags), ahash::RandomState>,
    /// How many changes of the libraries had ended when `functions` was begun, and when this turn first used it.
    functions_as_of: u64,
    turn_as_of: Option<u64>,
    /// Held if this turn may change the libraries.
    change: Option<LibraryChange>,
}

impl KnownScripts {
    pub fn new(scripting: Arc<Scripting>) -> Self {
        Self {
            scripting,
            scripts: IndexMap::default(),
            may_be_stale: false,
            functions: HashMap::default(),
            functions_as_of: 0,
            turn_as_of: None,
            change: None,
        }
    }

    pub fn fresh(&self) -> Self {
        Self::new(Arc::clone(&self.scripting))
    }

    pub fn expect_library_change(&mut self) {
        (self.change).get_or_insert_with(|| self.scripting.library_changes.begin());
    }

    #[inline]
    pub fn end_turn(&mut self) {
        self.may_be_stale = false;
        self.turn_as_of = None;
        self.change = None;
    }

    /// Returns the digest of the script that a request runs, if that is quick to find. If the run needs only the
    /// shards of its keys, it also returns what the run may do.
    #[inline]
    fn judge(&mut self, command: &CommandSpec, args: &Args) -> (Option<Sha>, Option<Effects>) {
        let digest = match command.program {
            Some(ProgramName::Digest) => Sha::parse(args.get(1)),
            Some(ProgramName::Source) if args.get(1).len() <= Proof::MOST_SOURCE_BYTES => {
                Some(Sha::of(args.get(1)))
            }
            _ => None,
        };
        let found = match command.program {
            Some(ProgramName::Function) => self.find_function(args.get(1)),
            _ => {
                (digest.and_then(|sha| self.find(sha))).map(|script| (script.proof(), script.flags))
            }
        };
        let Some((proof, flags)) = found else {
            self.may_be_stale |= command.program != Some(ProgramName::Function);
            return (digest, None);
        };
        let keys = parse_int(args.get(2)).and_then(|keys| usize::try_from(keys).ok());
        let effects = keys
            .filter(|&keys| keys <= args.len() - 3)
            .and_then(|keys| {
                let is_held_to_slot =
                    args.router().is_clustered() && keys > 0 && !flags.may_cross_slots();
                proof.confines(&args.slice(3 + keys..args.len()), is_held_to_slot)
            });
        (digest, effects)
    }

    fn find_function(&mut self, name: &[u8]) -> Option<(&Proof, ScriptFlags)> {
        let ended = self.scripting.library_changes.ended();
        if std::mem::replace(&mut self.functions_as_of, ended) != ended {
            self.functions.clear();
        }
        self.turn_as_of.get_or_insert(ended);
        let key = &Function::key_of(name)[..];
        if !self.functions.contains_key(key) {
            let programs = self.scripting.programs_if_idle()?;
            let (library, function) = programs.libraries.find(name)?;
            (self.functions).insert(key.into(), (Arc::clone(&library.proof), function.flags));
        }
        let (proof, flags) = &self.functions[key];
        Some((proof, *flags))
    }

    #[inline]
    fn find(&mut self, sha: Sha) -> Option<&Script> {
        if self.may_be_stale {
            return None;
        }
        let known = self.scripts.get_full(&sha);
        let at = match known.filter(|(.., script)| script.is_cached()) {
            Some((at, ..)) => at,
            None => {
                let script = Arc::clone(self.scripting.programs_if_idle()?.cache.find(&sha)?);
                if self.scripts.len() == MOST_KNOWN {
                    self.scripts.clear();
                }
                self.scripts.insert_full(sha, script).0
            }
        };
        Some(&self.scripts[at])
    }
}

impl Plan {
    /// Whether a request of a command that runs Lua would get only the shards of its keys.
    pub fn confines(&mut self, command: &CommandSpec, args: &Args) -> bool {
        let was_stale = self.scripts.may_be_stale;
        let (_, effects) = self.scripts.judge(command, args);
        self.scripts.may_be_stale = was_stale;
        effects.is_some()
    }

    /// Gives all shards to the turn's functions, if their libraries may change before they run. Otherwise the result
    /// keeps that from happening, and must be held until the turn has its place.
    #[inline]
    pub(super) fn secure_functions<'a>(
        &mut self,
        scripting: &'a Scripting,
    ) -> Option<ReadGuard<'a, u64>> {
        let held = scripting.library_changes.hold_at(self.scripts.turn_as_of?);
        if held.is_none() {
            self.unconfine_functions();
        }
        held
    }

    pub fn add_script(
        &mut self,
        handler: ServerHandler,
        client: &Arc<Client>,
        request: Request,
        has_room: bool,
    ) {
        // With one worker nothing could run in parallel, so the work of judging is spared.
        let (digest, effects) = match self.stats.workers.len() {
            1 => (None, None),
            _ => self.scripts.judge(request.command, request.args),
        };
        // Of the commands that run no program, only those that change libraries are writes.
        if request.command.program.is_none() && request.command.flags.contains(Flags::WRITE) {
            self.scripts.expect_library_change();
        }
        let mut step = request.step(None);
        if effects.is_none_or(|effects| effects.writes)
            && !request.command.flags.contains(Flags::READONLY)
        {
            step.source.tag = step.source.tag.writing();
        }
        match effects {
            Some(effects) => {
                step = self.meet_on_keys(request, step).0;
                if effects.uses_channels {
                    let shard = self.publishing_shard();
                    if step.address.shard().index() >= Broker::SHARDS
                        || step.source.tag.is_floating()
                    {
                        self.meet_from(self.len(), ShardSet::from_iter([shard]));
                    }
                }
            }
            None => {
                self.meet_on_all();
                self.may_publish();
                // Its first key, if it declares one, is prefetched.
                if request.command.program.is_some() && request.args.len() > 3 {
                    step = step.on_key(3, request.args.address(3));
                }
            }
        }
        let script = ScriptStep {
            handler,
            client: Arc::clone(client),
            has_room,
            routes: self.script_routes.clone(),
            digest,
            is_confined: effects.is_some(),
            may_publish: effects.is_none_or(|effects| effects.uses_channels),
        };
        self.push_with_kind(StepKind::Script(script), step, ReplyHandling::Send);
    }
}

//! Decides which shards a script gets: those of its keys if it is proven to need no others, and otherwise all.

use std::sync::Arc;

use indexmap::IndexMap;

use super::plan::{Plan, ReplyHandling};
use super::routing::Request;
use super::step::{ScriptStep, StepKind};
use crate::catalog::{Args, CommandSpec, Flags, ProgramName};
use crate::commands::ServerHandler;
use crate::lua::{Effects, Proof, Script, Scripting, Sha};
use crate::primitives::number::parse_int;
use crate::state::clients::{Broker, Client};
use crate::store::keyspace::ShardSet;

/// A poster forgets the scripts that it knows when there are this many.
const MOST_KNOWN: usize = 1024;

/// A poster's own view of the script cache, so that posters share no lock for each script.
pub struct KnownScripts {
    scripting: Arc<Scripting>,
    scripts: IndexMap<Sha, Arc<Script>, ahash::RandomState>,
    /// An earlier step of this turn may change the cache. Later scripts then hold all shards, so that they find
    /// the cache as the commands before them leave it.
    pub may_be_stale: bool,
}

impl KnownScripts {
    pub fn new(scripting: Arc<Scripting>) -> Self {
        Self {
            scripting,
            scripts: IndexMap::default(),
            may_be_stale: false,
        }
    }

    pub fn fresh(&self) -> Self {
        Self::new(Arc::clone(&self.scripting))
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
        let Some(script) = digest.and_then(|sha| self.find(sha)) else {
            self.may_be_stale |= command.program != Some(ProgramName::Function);
            return (digest, None);
        };
        let keys = parse_int(args.get(2)).and_then(|keys| usize::try_from(keys).ok());
        let effects = keys
            .filter(|&keys| keys <= args.len() - 3)
            .and_then(|keys| {
                let is_held_to_slot =
                    args.router().is_clustered() && keys > 0 && !script.flags.may_cross_slots();
                (script.proof()).confines(&args.slice(3 + keys..args.len()), is_held_to_slot)
            });
        (digest, effects)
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

    pub fn add_script(
        &mut self,
        handler: ServerHandler,
        client: &Arc<Client>,
        request: Request,
        has_room: bool,
    ) {
        let (digest, effects) = self.scripts.judge(request.command, request.args);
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

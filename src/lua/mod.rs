//! Lua scripts and functions. This knows the language, and a [`Host`] runs the commands that a script calls.
//! Each shard has an interpreter for scripts. Functions share one, unless they are proven to keep no state.

mod bit;
mod cache;
mod from_reply;
mod interpreter;
mod json;
mod libraries;
mod library_changes;
mod msgpack;
mod packing;
mod program;
mod proof;
mod random;
mod redis_api;
mod registration;
mod run;
mod runner;
mod running;
mod sandbox;
mod shebang;
mod stack;
mod state;
mod to_reply;

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;

pub use self::cache::{Cache, Retention, Script, Sha};
pub use self::libraries::{Clash, Function, Libraries, Library, Loading};
pub use self::library_changes::{LibraryChange, LibraryChanges};
pub use self::program::{Invocation, Program};
pub use self::proof::{Effects, Proof};
pub use self::run::{Failure, Host, LargeRuns};
pub use self::runner::{Runner, Setting};
pub use self::running::{ProgramKind, Running, ScriptProgress};
pub use self::shebang::{ScriptFlags, of_script};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::resp::Error;
use crate::stats::{Counter, Gauge};
use crate::store::keyspace::ShardId;

#[derive(Default)]
struct ShardSlot {
    runner: Mutex<Runner>,
    running: Running,
    /// What the runner's interpreters held when it was last used.
    script_bytes: Gauge,
    function_bytes: Gauge,
}

pub struct Scripting {
    /// This is held for long only by a thread that holds all shards, so no other step waits long for it.
    programs: Mutex<Programs>,
    shards: Box<[CachePadded<ShardSlot>]>,
    /// The clock by which cached scripts grow old, and how many have ever been evicted.
    clock: AtomicU64,
    evictions: AtomicU64,
    large_run: Mutex<()>,
    is_abandoned: AtomicBool,
    pub library_changes: LibraryChanges,
    pub stats: ScriptStats,
}

#[derive(Default)]
pub struct Programs {
    pub cache: Cache,
    pub libraries: Libraries,
}

/// Counts of scripts and functions, kept outside the lock so that they can be read while a script runs.
#[derive(Default)]
pub struct ScriptStats {
    pub scripts: Gauge,
    pub evicted_scripts: Counter,

    pub libraries: Gauge,
    pub functions: Gauge,
    /// What the shared interpreter of functions holds, and what is held outside the interpreters.
    shared_vm_bytes: Gauge,
    pub script_bytes: Gauge,
    pub function_bytes: Gauge,
}

/// The lock on the scripts and libraries. Dropping it updates their counts.
pub struct Locked<'a>(MutexGuard<'a, Programs>, &'a ScriptStats);

impl Scripting {
    pub fn new(shards: usize) -> Self {
        Self {
            programs: Mutex::default(),
            shards: (0..shards).map(|_| CachePadded::default()).collect(),
            clock: AtomicU64::new(0),
            evictions: AtomicU64::new(0),
            large_run: Mutex::default(),
            is_abandoned: AtomicBool::new(false),
            library_changes: LibraryChanges::default(),
            stats: ScriptStats::default(),
        }
    }

    /// The caller must hold the shard.
    #[inline]
    pub fn with_runner<T>(&self, shard: ShardId, work: impl FnOnce(&mut Runner) -> T) -> T {
        let slot = &self.shards[shard.index()];
        let mut runner = lock(&slot.runner);
        let result = work(&mut runner);
        slot.script_bytes.set(runner.used_bytes() as u64);
        (slot.function_bytes).set(runner.libraries.interpreter_bytes() as u64);
        result
    }

    /// What the interpreters of scripts hold together.
    pub fn script_vm_bytes(&self) -> u64 {
        self.shards.iter().map(|slot| slot.script_bytes.get()).sum()
    }

    pub fn function_vm_bytes(&self) -> u64 {
        let copies = self.shards.iter().map(|slot| slot.function_bytes.get());
        self.stats.shared_vm_bytes.get() + copies.sum::<u64>()
    }

    /// Drops the shards' copies of the libraries, and lets `change` have the originals. The caller must hold all
    /// shards, in a turn that has begun a [`LibraryChange`].
    pub fn change_libraries<T>(&self, change: impl FnOnce(&mut Libraries) -> T) -> T {
        for shard in (0..self.shards.len() as u16).map(ShardId) {
            self.with_runner(shard, |runner| runner.libraries = Libraries::default());
        }
        change(&mut self.programs().libraries)
    }

    /// The memory that each of several scripts may use at once. The shares come to a quarter of the limit.
    #[inline]
    fn share_of(&self, memory_limit: usize) -> usize {
        memory_limit / (4 * self.shards.len())
    }

    #[inline]
    pub fn large_runs(&self, memory_limit: usize) -> LargeRuns<'_> {
        LargeRuns {
            share: self.share_of(memory_limit),
            lock: &self.large_run,
        }
    }

    /// The caller must hold [`Self::programs`], which makes it the counter's only writer.
    fn note_evictions(&self, count: u64) {
        self.stats.evicted_scripts.add(count);
        self.evictions.fetch_add(count, Relaxed);
    }

    /// Empties the script cache, and returns what is left to be freed. The caller must hold all shards.
    pub fn take_scripts(&self) -> impl Send + use<> {
        let shards = (0..self.shards.len() as u16).map(ShardId);
        let runners = shards.map(|shard| self.with_runner(shard, std::mem::take));
        (runners.collect::<Vec<_>>(), self.programs().cache.take())
    }

    /// The record of the program that is running with this as its first shard.
    #[inline]
    pub fn running_on(&self, shard: ShardId) -> &Running {
        &self.shards[shard.index()].running
    }

    /// Each program that is running, with its first shard.
    pub fn running(&self) -> impl Iterator<Item = (ShardId, ScriptProgress)> {
        let slots = (0..).map(ShardId).zip(&self.shards);
        slots.filter_map(|(shard, slot)| Some((shard, slot.running.progress()?)))
    }

    /// Kills the program of this kind that has run longest, of those that have not been killed.
    pub fn kill(&self, kind: ProgramKind) -> Result<(), Error> {
        let rank = |(shard, progress): &(ShardId, ScriptProgress)| {
            let is_alive = !self.running_on(*shard).is_killed();
            (is_alive, progress.kind == kind, progress.elapsed)
        };
        let longest = self.running().max_by_key(rank);
        self.running_on(longest.map(|(shard, _)| shard).unwrap_or_default())
            .kill(kind)
    }

    /// The server is to stop without waiting for the programs that are running.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    #[inline]
    pub fn programs(&self) -> Locked<'_> {
        Locked(lock(&self.programs), &self.stats)
    }

    /// Locks the scripts and libraries without waiting, for a thread that holds no shard. Returns `None`
    /// while they are in use.
    pub fn programs_if_idle(&self) -> Option<MutexGuard<'_, Programs>> {
        self.programs.try_lock().ok()
    }
}

impl Deref for Locked<'_> {
    type Target = Programs;

    fn deref(&self) -> &Programs {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Programs {
        &mut self.0
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let Programs {
            cache, libraries, ..
        } = &*self.0;
        let stats = self.1;
        for (gauge, figure) in [
            (&stats.scripts, cache.count()),
            (&stats.libraries, libraries.iter().len()),
            (&stats.functions, libraries.function_count()),
            (&stats.shared_vm_bytes, libraries.interpreter_bytes()),
            (&stats.script_bytes, cache.bytes()),
            (&stats.function_bytes, libraries.text_bytes()),
        ] {
            gauge.set(figure as u64);
        }
    }
}

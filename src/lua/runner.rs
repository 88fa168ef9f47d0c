//! One shard's interpreter for scripts, with the scripts that it has compiled, and its copies of function libraries.
//! A program runs on the first shard that it holds, so no two threads ever want the same interpreter.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexMap;

use super::cache::{Retention, Script, Sha};
use super::interpreter::Interpreter;
use super::libraries::Libraries;
use super::program::Program;
use super::proof::Proof;
use super::run::{Buffers, Run, Timeout};
use super::running::ProgramKind;
use super::sandbox::Purpose;
use super::stack::Kept;
use super::{Scripting, shebang};
use crate::resp::Error;

/// What a caller of [`Runner`]'s methods knows.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub scripting: &'a Scripting,
    pub memory_limit: usize,
    /// Scripts on other shards may be running too.
    pub is_parallel: bool,
}

/// A script that a [`Runner`] has just made ready. It is good until that runner is next changed.
pub struct Prepared(usize);

#[derive(Default)]
pub struct Runner {
    /// Made on first need.
    interpreter: Option<Interpreter>,
    compiled: IndexMap<Sha, (Arc<Script>, Kept), ahash::RandomState>,
    /// How many scripts the cache had evicted when those were last dropped from here.
    evictions_seen: u64,
    buffers: Buffers,
    /// Copies of the libraries whose functions have run here in parallel with other shards.
    pub(super) libraries: Libraries,
}

impl Runner {
    pub(super) fn used_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::used_bytes)
    }

    /// Makes a script ready to run here, if it is cached.
    #[inline]
    pub fn prepare(&mut self, sha: &Sha, setting: Setting) -> Result<Option<Prepared>, Error> {
        match self.compiled.get_full(sha) {
            Some((at, _, (script, _))) if script.is_cached() => Ok(Some(Prepared(at))),
            _ => self.compile_cached(sha, setting),
        }
    }

    #[cold]
    fn compile_cached(&mut self, sha: &Sha, setting: Setting) -> Result<Option<Prepared>, Error> {
        let Some((script, code)) = setting.scripting.programs().cache.code(sha) else {
            return Ok(None);
        };
        let (function, _) = self.compile(&code, false, setting)?;
        Ok(Some(self.keep(script, function, setting)))
    }

    #[inline]
    pub fn program(
        &mut self,
        Prepared(at): Prepared,
        scripting: &Scripting,
    ) -> (&Script, Program<'_>) {
        let (script, function) = &self.compiled[at];
        script.note_use(scripting.clock.load(Relaxed));
        let program = Program {
            flags: script.flags,
            kind: ProgramKind::Script,
            name: &script.sha.0,
            function,
            interpreter: self.interpreter.as_mut().expect("it compiled the script"),
            buffers: &mut self.buffers,
        };
        (script, program)
    }

    /// The function must belong to a library that is proven to keep no state.
    #[inline]
    pub fn function(&mut self, name: &[u8], setting: Setting) -> Result<Program<'_>, Error> {
        if self.libraries.find(name).is_none() {
            self.copy_library(name, setting)?;
        }
        let found = self.libraries.program(name);
        Ok(found.expect("a copy has the library's functions").1)
    }

    #[cold]
    fn copy_library(&mut self, function: &[u8], setting: Setting) -> Result<(), Error> {
        if self.libraries.interpreter_bytes() > setting.scripting.share_of(setting.memory_limit) {
            self.libraries = Libraries::default();
        }
        let programs = setting.scripting.programs();
        let found = programs.libraries.find(function);
        let source = found.expect("the poster has found it").0.source.clone();
        drop(programs);
        self.libraries.load_copy(&source, setting.memory_limit)
    }

    /// Caches a script until the next flush.
    pub fn load(&mut self, source: &[u8], setting: Setting) -> Result<Sha, Error> {
        let sha = Sha::of(source);
        if !setting.scripting.programs().cache.retain(&sha) {
            self.add(sha, source, Retention::Lasting, setting)?;
        }
        Ok(sha)
    }

    /// Compiles a script that is not in the cache, and adds it.
    #[cold]
    pub fn add(
        &mut self,
        sha: Sha,
        source: &[u8],
        retention: Retention,
        setting: Setting,
    ) -> Result<Prepared, Error> {
        let scripting = setting.scripting;
        let (flags, code) = shebang::of_script(source)?;
        // Cached scripts may take half of Lua's memory, which leaves half for running them.
        let is_full = |own: &Self| {
            own.used_bytes() + scripting.stats.script_bytes.get() as usize
                > setting.memory_limit / 2
        };
        if is_full(self) {
            let mut programs = scripting.programs();
            scripting.note_evictions(programs.cache.evict_half());
            drop(programs);
            self.drop_evicted(scripting);
            self.interpreter.iter_mut().for_each(Interpreter::collect);
            if retention == Retention::Lasting && is_full(self) {
                return Err(Error::new(
                    "OOM the script cache has reached half of 'lua-memory-limit'. Use SCRIPT FLUSH.",
                ));
            }
        }
        let dumps = source.len() <= Proof::MOST_SOURCE_BYTES;
        let (function, bytecode) = self.compile(code, dumps, setting)?;
        let mut programs = scripting.programs();
        // Later uses of any script count as later than this arrival.
        let arrival = scripting.clock.fetch_add(2, Relaxed) + 1;
        let script = Script::new(sha, flags, bytecode);
        let parts = source.split_at(source.len() - code.len());
        let (script, evicted) = programs.cache.add(script, parts, retention, arrival);
        scripting.note_evictions(evicted);
        drop(programs);
        Ok(self.keep(script, function, setting))
    }

    /// Returns the function, and if `dumps` is set its bytecode.
    fn compile(
        &mut self,
        code: &[u8],
        dumps: bool,
        setting: Setting,
    ) -> Result<(Kept, Option<Vec<u8>>), Error> {
        if setting.is_parallel
            && self.used_bytes() > setting.scripting.share_of(setting.memory_limit)
        {
            // Every shard may come to compile every script, so each keeps only its share of them.
            *self = Self::default();
        }
        let run = Run::new(None, Timeout::Endless, setting.memory_limit);
        let interpreter =
            (self.interpreter).get_or_insert_with(|| Interpreter::new(Purpose::Scripts));
        let compiled = interpreter.enter(&run, |stack, _| {
            Ok(match stack.compile(code, c"@user_script") {
                true => Ok((dumps.then(|| stack.dump()), stack.keep(stack.top()))),
                false => Err(stack.text(stack.top()).unwrap_or_default().to_vec()),
            })
        });
        interpreter.maintain();
        let (bytecode, function) =
            (compiled.unwrap_or_else(|failure| Err(failure.text))).map_err(|cause| {
                Error::quoting("ERR Error compiling script (new function): ", &cause, "")
            })?;
        Ok((function, bytecode))
    }

    fn keep(&mut self, script: Arc<Script>, function: Kept, setting: Setting) -> Prepared {
        let evictions = setting.scripting.evictions.load(Relaxed) - self.evictions_seen;
        if evictions as usize > self.compiled.len() / 16 {
            self.drop_evicted(setting.scripting);
        }
        let (at, replaced) = self.compiled.insert_full(script.sha, (script, function));
        if let Some((interpreter, (_, function))) = self.interpreter.as_mut().zip(replaced) {
            interpreter.release([function].into_iter());
        }
        Prepared(at)
    }

    fn drop_evicted(&mut self, scripting: &Scripting) {
        self.evictions_seen = scripting.evictions.load(Relaxed);
        if let Some(interpreter) = &mut self.interpreter {
            let evicted = self
                .compiled
                .extract_if(.., |_, (script, _)| !script.is_cached());
            interpreter.release(evicted.map(|(_, (_, function))| function));
        }
    }
}

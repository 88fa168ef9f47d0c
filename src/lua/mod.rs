//! Lua scripts and functions. This knows the language; what a script's commands do is its [`Host`]'s
//! business. A script holds all shards, so one interpreter serves all scripts, and one all functions.

mod bit;
mod cache;
mod from_reply;
mod interpreter;
mod json;
mod libraries;
mod msgpack;
mod packing;
mod random;
mod redis_api;
mod registration;
mod run;
mod running;
mod sandbox;
mod shebang;
mod stack;
mod state;
mod to_reply;

use std::ops::{Deref, DerefMut};

pub use self::cache::{Cache, Retention, Sha};
use self::interpreter::{ARGUMENT_LISTS, Interpreter};
pub use self::libraries::{Clash, Libraries, Library, Loading};
use self::run::{Buffers, Run, Timeout};
pub use self::run::{Failure, Host};
pub use self::running::{ProgramKind, Running, ScriptProgress};
pub use self::shebang::{ScriptFlags, of_script};
use self::stack::{Fault, Kept, Stack};
use self::to_reply::Conversion;
use crate::catalog::Args;
use crate::primitives::scratch::{KEPT_BYTES, Scratch};
use crate::primitives::sync::{Mutex, MutexGuard, lock};
use crate::resp::Encoder;
use crate::stats::{Counter, Gauge};

#[derive(Default)]
pub struct Scripting {
    /// Only a thread that holds all shards waits for this lock, so the wait is never long.
    programs: Mutex<Programs>,
    pub running: Running,
    pub stats: ScriptStats,
}

#[derive(Default)]
pub struct Programs {
    pub cache: Cache,
    pub libraries: Libraries,
    buffers: Buffers,
}

/// Counts of scripts and functions, kept outside the lock so that they can be read while a script runs.
#[derive(Default)]
pub struct ScriptStats {
    pub scripts: Gauge,
    pub evicted_scripts: Counter,

    pub libraries: Gauge,
    pub functions: Gauge,
    /// What each interpreter holds, and what is held beside it.
    pub script_vm_bytes: Gauge,
    pub function_vm_bytes: Gauge,
    pub script_bytes: Gauge,
    pub function_bytes: Gauge,
}

/// The lock on the scripts and libraries. Dropping it updates their counts.
pub struct Locked<'a>(MutexGuard<'a, Programs>, &'a ScriptStats);

impl Scripting {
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
            (&stats.script_vm_bytes, cache.interpreter_bytes()),
            (&stats.function_vm_bytes, libraries.interpreter_bytes()),
            (&stats.script_bytes, cache.table_bytes()),
            (&stats.function_bytes, libraries.text_bytes()),
        ] {
            gauge.set(figure as u64);
        }
    }
}

/// A script or a function, ready to be run.
pub struct Program<'a> {
    pub flags: ScriptFlags,
    kind: ProgramKind,
    name: &'a [u8],
    function: &'a Kept,
    interpreter: &'a mut Interpreter,
    buffers: &'a mut Buffers,
}

impl Programs {
    #[inline]
    pub fn script<'a>(&'a mut self, sha: &'a Sha) -> Option<Program<'a>> {
        let (script, interpreter) = self.cache.find(*sha)?;
        Some(Program {
            flags: script.flags,
            kind: ProgramKind::Script,
            name: &sha.0,
            function: &script.function,
            interpreter,
            buffers: &mut self.buffers,
        })
    }

    #[inline]
    pub fn function(&mut self, name: &[u8]) -> Option<Program<'_>> {
        let (function, interpreter) = self.libraries.find(name)?;
        Some(Program {
            flags: function.flags,
            kind: ProgramKind::Function,
            name: function.name.as_bytes(),
            function: &function.callback,
            interpreter,
            buffers: &mut self.buffers,
        })
    }
}

/// A command that runs a program. Its keys begin at argument 3.
pub struct Invocation<'a> {
    pub args: &'a Args<'a>,
    pub keys: usize,
    pub running: &'a Running,
    pub memory_limit: usize,
}

impl Program<'_> {
    /// Writes one reply, and says whether that is an error which a command gave, and INFO has counted.
    pub fn run(self, invocation: Invocation, host: &mut dyn Host, out: &mut Encoder) -> bool {
        let Invocation {
            args,
            keys,
            running,
            memory_limit,
        } = invocation;
        let lists = [3..3 + keys, 3 + keys..args.len()];
        let start = out.written().len();
        let run = Run::new(Some(host), Timeout::UntilKilled(running), memory_limit);
        run.buffers.replace(std::mem::take(self.buffers));
        self.interpreter.make_room(args.extent(), memory_limit);
        running.begin(self.kind, args);
        let outcome = self.interpreter.enter(&run, |stack, sandbox| {
            stack.check_room(args.extent())?;
            let globals = stack.push_globals();
            let handler = sandbox.push_error_handler(stack);
            let function = stack.push_kept(self.function);
            for (name, range) in ARGUMENT_LISTS.into_iter().zip(lists) {
                let push = |stack: &mut Stack| push_list(stack, &args.slice(range));
                match self.kind {
                    ProgramKind::Script => stack.set_field(globals, name, push),
                    ProgramKind::Function => push(stack),
                }
            }
            stack.check_room(0)?;
            if !stack.try_call(function, Some(handler)) {
                return Err(Fault::Thrown);
            }
            Conversion::write(stack, function, out)
        });
        let outcome = match running.end() {
            Ok(()) => outcome,
            Err(killed) => Err(Failure {
                location: outcome.map_or_else(|failure| failure.location, |_| run.location.take()),
                ..killed.into()
            }),
        };
        self.interpreter.maintain();
        *self.buffers = run.buffers.take();
        self.buffers.reply.reuse();
        if self.buffers.request.bytes.capacity() > KEPT_BYTES {
            self.buffers.request = Default::default();
        }
        outcome.unwrap_or_else(|failure| {
            let text = failure.describe(self.name);
            out.rewrite(start..out.written().len(), |out| out.line(b'-', &text));
            failure.is_counted
        })
    }
}

#[inline]
fn push_list(stack: &mut Stack, words: &Args) {
    let table = stack.push_array(words.len());
    for (index, word) in (1..).zip(words.from(0)) {
        stack.push_string(word);
        stack.set_item(table, index);
    }
}

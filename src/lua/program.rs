//! Runs a script or a function, and writes its result as a reply.

use super::interpreter::{ARGUMENT_LISTS, Interpreter};
use super::run::{Buffers, Failure, Host, LargeRuns, Run, Timeout};
use super::running::{ProgramKind, Running};
use super::shebang::ScriptFlags;
use super::stack::{Fault, Kept, Stack};
use super::to_reply::Conversion;
use crate::catalog::Args;
use crate::primitives::scratch::{KEPT_BYTES, Scratch};
use crate::resp::Encoder;

/// A script or a function, ready to be run.
pub struct Program<'a> {
    pub flags: ScriptFlags,
    pub(super) kind: ProgramKind,
    pub(super) name: &'a [u8],
    pub(super) function: &'a Kept,
    pub(super) interpreter: &'a mut Interpreter,
    pub(super) buffers: &'a mut Buffers,
}

/// A command that runs a program. Its keys begin at argument 3.
pub struct Invocation<'a> {
    pub args: &'a Args<'a>,
    pub keys: usize,
    pub running: &'a Running,
    pub memory_limit: usize,
    /// Set if other scripts may be running too.
    pub large_runs: Option<LargeRuns<'a>>,
}

impl Program<'_> {
    /// Writes one reply, and says whether that is an error which a command gave, and INFO has counted.
    pub fn run(self, invocation: Invocation, host: &mut dyn Host, out: &mut Encoder) -> bool {
        let Invocation {
            args,
            keys,
            running,
            memory_limit,
            large_runs,
        } = invocation;
        let lists = [3..3 + keys, 3 + keys..args.len()];
        let start = out.written().len();
        let mut run = Run::new(Some(host), Timeout::UntilKilled(running), memory_limit);
        run.large_runs = large_runs;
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
        if run.is_large() {
            self.interpreter.collect();
        }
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

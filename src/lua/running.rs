//! The script that is running on a shard, as other threads see it.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use crate::catalog::Args;
use crate::primitives::sync::{Mutex, lock};
use crate::resp::{Error, StoredRequests};
use crate::stats::Stopwatch;

const READING: u8 = 0;
const WRITING: u8 = 1;
const KILLED: u8 = 2;
/// FUNCTION STATS shows this much of a command.
const SHOWN_WORDS: usize = 32;
const SHOWN_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProgramKind {
    Script,
    Function,
}

impl ProgramKind {
    pub fn busy(self) -> Error {
        Error::new(match self {
            Self::Script => {
                "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
            }
            Self::Function => {
                "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
            }
        })
    }
}

#[derive(Clone, Copy)]
pub struct ScriptProgress {
    pub kind: ProgramKind,
    /// Tells this run from the next on the same shard.
    pub number: u64,
    pub elapsed: Duration,
}

#[derive(Default)]
struct Current {
    run: Option<(ProgramKind, Stopwatch)>,
    number: u64,
    /// The start of the command that called the function, if this is one.
    command: StoredRequests,
}

#[derive(Default)]
pub struct Running {
    current: Mutex<Current>,
    phase: AtomicU8,
}

impl Running {
    pub const KILLED: Error = Error::new("ERR Script killed by user with SCRIPT KILL...");

    #[inline]
    pub(super) fn begin(&self, kind: ProgramKind, args: &Args) {
        let mut current = lock(&self.current);
        current.run = Some((kind, Stopwatch::start()));
        current.number += 1;
        self.phase.store(READING, Relaxed);
        if kind == ProgramKind::Function {
            current.command.clear();
            for word in args.from(0).take(SHOWN_WORDS) {
                current.command.push(&word[..word.len().min(SHOWN_BYTES)]);
            }
        }
    }

    /// Fails if the script was killed, even too late to notice, since its killer has been told so.
    #[inline]
    pub(super) fn end(&self) -> Result<(), Error> {
        lock(&self.current).run = None;
        match self.is_killed() {
            true => Err(Self::KILLED),
            false => Ok(()),
        }
    }

    /// Notes that the script is about to write, after which it cannot be killed. Fails if it has already been
    /// killed.
    pub fn begin_writing(&self) -> Result<(), Error> {
        match self
            .phase
            .compare_exchange(READING, WRITING, AcqRel, Acquire)
        {
            Err(KILLED) => Err(Self::KILLED),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn is_killed(&self) -> bool {
        self.phase.load(Acquire) == KILLED
    }

    pub fn progress(&self) -> Option<ScriptProgress> {
        let current = lock(&self.current);
        let (kind, mut since) = current.run?;
        Some(ScriptProgress {
            kind,
            number: current.number,
            elapsed: Duration::from_nanos(since.lap()),
        })
    }

    /// The start of the command that called the running function.
    pub fn command(&self) -> Vec<Vec<u8>> {
        let command = &lock(&self.current).command;
        let words = command.spans.iter().map(|span| span.of(&command.bytes));
        words.map(<[u8]>::to_vec).collect()
    }

    /// This only sets a flag, which the script polls. No other thread touches its interpreter.
    pub fn kill(&self, wanted: ProgramKind) -> Result<(), Error> {
        let current = lock(&self.current);
        let idle = Error::new("NOTBUSY No scripts in execution right now.");
        let (kind, _) = current.run.ok_or(idle)?;
        if kind != wanted && self.phase.load(Acquire) != WRITING {
            return Err(kind.busy());
        }
        if self
            .phase
            .compare_exchange(READING, KILLED, AcqRel, Acquire)
            == Err(WRITING)
        {
            return Err(Error::new(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. You can \
                 either wait the script termination or kill the server in a hard way using the SHUTDOWN \
                 NOSAVE command.",
            ));
        }
        Ok(())
    }
}

//! Compiled scripts by their digests, and the interpreter that they share. Those that only EVAL has
//! brought are evicted, least recently used first; those that were loaded stay until a flush.

use std::collections::{BTreeMap, HashMap};

use sha1::{Digest, Sha1};

use super::interpreter::Interpreter;
use super::run::{Run, Timeout};
use super::sandbox::Purpose;
use super::shebang::{self, ScriptFlags};
use super::stack::Kept;
use crate::resp::Error;

const EVICTABLE_SCRIPTS: usize = 500;

/// A script's SHA1 digest, in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha(pub [u8; 40]);

impl Sha {
    pub fn of(text: &[u8]) -> Self {
        let digest = Sha1::digest(text);
        let digit =
            |at: usize| b"0123456789abcdef"[usize::from(digest[at / 2] >> (4 - at % 2 * 4) & 15)];
        Self(std::array::from_fn(digit))
    }

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    Evictable,
    Lasting,
}

pub(super) struct Script {
    pub function: Kept,
    pub flags: ScriptFlags,
    tenure: Retention,
    used_at: u64,
}

#[derive(Default)]
pub struct Cache {
    /// Made on first need.
    interpreter: Option<Interpreter>,
    scripts: HashMap<Sha, Script, ahash::RandomState>,
    /// The scripts that may be evicted, ordered by last use. A time here may be out of date, and is corrected
    /// when its script comes up for eviction.
    evictable: BTreeMap<u64, Sha>,
    clock: u64,
}

impl Cache {
    pub fn count(&self) -> usize {
        self.scripts.len()
    }

    pub fn table_bytes(&self) -> usize {
        self.scripts.capacity() * size_of::<(Sha, Script)>()
    }

    pub fn interpreter_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::used_bytes)
    }

    pub fn flags(&self, sha: Sha) -> Option<ScriptFlags> {
        self.scripts.get(&sha).map(|script| script.flags)
    }

    #[inline]
    pub(super) fn find(&mut self, sha: Sha) -> Option<(&Script, &mut Interpreter)> {
        let script = self.scripts.get_mut(&sha)?;
        self.clock += 1;
        script.used_at = self.clock;
        Some((script, self.interpreter.as_mut()?))
    }

    /// Compiles a script unless it is here. Returns its digest, and how many others were evicted.
    pub fn add(
        &mut self,
        source: &[u8],
        tenure: Retention,
        memory_limit: usize,
    ) -> Result<(Sha, u64), Error> {
        let sha = Sha::of(source);
        if let Some(script) = self.scripts.get_mut(&sha) {
            if tenure == Retention::Lasting && script.tenure != tenure {
                script.tenure = tenure;
                self.evictable.retain(|_, other| *other != sha);
            }
            return Ok((sha, 0));
        }
        let (flags, code) = shebang::of_script(source)?;
        // Cached scripts may take half of Lua's memory, which leaves half for running them.
        let room = memory_limit / 2;
        let mut evicted = 0;
        if self.interpreter_bytes() > room {
            evicted += (0..self.evictable.len().div_ceil(2))
                .map(|_| self.evict())
                .sum::<u64>();
            self.interpreter.iter_mut().for_each(Interpreter::collect);
            if tenure == Retention::Lasting && self.interpreter_bytes() > room {
                return Err(Error::new(
                    "OOM the script cache has reached half of 'lua-memory-limit'. Use SCRIPT FLUSH.",
                ));
            }
        }
        let run = Run::new(None, Timeout::Endless, memory_limit);
        let interpreter = self
            .interpreter
            .get_or_insert_with(|| Interpreter::new(Purpose::Scripts));
        let compiled = interpreter.enter(&run, |stack, _| {
            match stack.compile(code, c"@user_script") {
                true => Ok(Ok(stack.keep(stack.top()))),
                false => Ok(Err(stack.text(stack.top()).unwrap_or_default().to_vec())),
            }
        });
        interpreter.maintain();
        let function = compiled
            .unwrap_or_else(|failure| Err(failure.text))
            .map_err(|cause| {
                Error::quoting("ERR Error compiling script (new function): ", &cause, "")
            })?;
        self.clock += 1;
        if tenure == Retention::Evictable {
            if self.evictable.len() == EVICTABLE_SCRIPTS {
                evicted += self.evict();
            }
            self.evictable.insert(self.clock, sha);
        }
        let used_at = self.clock;
        self.scripts.insert(
            sha,
            Script {
                function,
                flags,
                tenure,
                used_at,
            },
        );
        Ok((sha, evicted))
    }

    /// Returns how many it evicted, which is one unless there is none.
    fn evict(&mut self) -> u64 {
        while let Some((filed_at, sha)) = self.evictable.pop_first() {
            match self.scripts[&sha].used_at {
                used_at if used_at > filed_at => _ = self.evictable.insert(used_at, sha),
                _ => {
                    let function = self.scripts.remove(&sha).map(|script| script.function);
                    let interpreter = self.interpreter.as_mut().expect("it compiled the script");
                    interpreter.release(function.into_iter());
                    return 1;
                }
            }
        }
        0
    }
}

//! Scripts by their digests. Those that only EVAL has brought are evicted, least recently used first, and those
//! that were loaded stay until a flush. Each shard's [`Runner`](super::runner::Runner) compiles them for itself.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use sha1::{Digest, Sha1};

use super::proof::Proof;
use super::running::ProgramKind;
use super::shebang::ScriptFlags;
use crate::primitives::sync::{Mutex, lock};
use crate::stats::Counter;

const EVICTABLE_SCRIPTS: usize = 500;

/// A script's SHA1 digest, in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sha(pub [u8; 40]);

/// Sixteen digits are enough, because making two digests agree in them takes billions of attempts.
impl Hash for Sha {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.0.first_chunk().copied().map_or(0, u128::from_ne_bytes));
    }
}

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

/// What the threads share of a script. It outlasts the script's stay in the cache.
pub struct Script {
    pub sha: Sha,
    pub flags: ScriptFlags,
    /// How often it has run while holding all shards.
    pub serial_runs: Counter,
    is_cached: AtomicBool,
    /// The cache's clock when it was last used.
    used_at: AtomicU64,
    /// Kept until the proof is made. A script that is sent only once never needs one.
    bytecode: Mutex<Option<Vec<u8>>>,
    proof: OnceLock<Proof>,
}

impl Script {
    pub(super) fn new(sha: Sha, flags: ScriptFlags, bytecode: Option<Vec<u8>>) -> Self {
        Self {
            sha,
            flags,
            serial_runs: Counter::default(),
            is_cached: AtomicBool::new(true),
            used_at: AtomicU64::new(0),
            bytecode: Mutex::new(bytecode),
            proof: OnceLock::new(),
        }
    }

    #[inline]
    pub fn is_cached(&self) -> bool {
        self.is_cached.load(Relaxed)
    }

    #[inline]
    pub fn proof(&self) -> &Proof {
        self.proof.get().unwrap_or_else(|| {
            let mut bytecode = lock(&self.bytecode);
            (self.proof).get_or_init(|| Proof::of(bytecode.take().as_deref(), ProgramKind::Script))
        })
    }

    /// The clock moves only when a script is added, so threads that share a script seldom write to it.
    #[inline]
    pub(super) fn note_use(&self, clock: u64) {
        if self.used_at.load(Relaxed) != clock {
            self.used_at.store(clock, Relaxed);
        }
    }
}

struct Entry {
    script: Arc<Script>,
    /// The source is the shebang, if it has one, and then the code.
    shebang: Box<[u8]>,
    code: Arc<[u8]>,
    retention: Retention,
    bytes: usize,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.script.is_cached.store(false, Relaxed);
    }
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Sha, Entry, ahash::RandomState>,
    /// The scripts that may be evicted, by their last use and then their arrival. A last use here may be out of
    /// date, and is corrected when its script comes up for eviction.
    evictable: BTreeMap<(u64, u64), Sha>,
    entry_bytes: usize,
}

impl Cache {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<(Sha, Entry)>() + self.entry_bytes
    }

    pub fn find(&self, sha: &Sha) -> Option<&Arc<Script>> {
        self.entries.get(sha).map(|entry| &entry.script)
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Arc<Script>> {
        self.entries.values().map(|entry| &entry.script)
    }

    pub fn source(&self, sha: &Sha) -> Option<Vec<u8>> {
        let entry = self.entries.get(sha)?;
        Some([&*entry.shebang, &entry.code].concat())
    }

    /// A script with its code, which is its source without a shebang.
    pub(super) fn code(&self, sha: &Sha) -> Option<(Arc<Script>, Arc<[u8]>)> {
        let entry = self.entries.get(sha)?;
        Some((Arc::clone(&entry.script), Arc::clone(&entry.code)))
    }

    /// Keeps a script until the next flush, and says whether it is here.
    pub(super) fn retain(&mut self, sha: &Sha) -> bool {
        let Some(entry) = self.entries.get_mut(sha) else {
            return false;
        };
        if std::mem::replace(&mut entry.retention, Retention::Lasting) == Retention::Evictable {
            self.evictable.retain(|_, other| other != sha);
        }
        true
    }

    /// Returns the script, which is another's if that was added first, and how many others were evicted.
    pub(super) fn add(
        &mut self,
        script: Script,
        (shebang, code): (&[u8], &[u8]),
        retention: Retention,
        clock: u64,
    ) -> (Arc<Script>, u64) {
        if let Some(earlier) = self.find(&script.sha) {
            return (Arc::clone(earlier), 0);
        }
        let mut evicted = 0;
        if retention == Retention::Evictable {
            if self.evictable.len() == EVICTABLE_SCRIPTS {
                evicted = self.evict();
            }
            self.evictable.insert((clock, clock), script.sha);
        }
        script.note_use(clock);
        let bytecode = lock(&script.bytecode).as_ref().map_or(0, Vec::capacity);
        let script = Arc::new(script);
        let entry = Entry {
            script: Arc::clone(&script),
            shebang: shebang.into(),
            code: code.into(),
            retention,
            bytes: size_of::<Script>() + shebang.len() + code.len() + bytecode,
        };
        self.entry_bytes += entry.bytes;
        self.entries.insert(script.sha, entry);
        (script, evicted)
    }

    /// Returns how many it evicted.
    pub(super) fn evict_half(&mut self) -> u64 {
        (0..self.evictable.len().div_ceil(2))
            .map(|_| self.evict())
            .sum()
    }

    /// Returns how many it evicted, which is one unless there is none.
    fn evict(&mut self) -> u64 {
        while let Some(((filed_at, arrival), sha)) = self.evictable.pop_first() {
            let used_at = self.entries[&sha].script.used_at.load(Relaxed);
            if used_at <= filed_at {
                self.entry_bytes -= self.entries.remove(&sha).map_or(0, |entry| entry.bytes);
                return 1;
            }
            self.evictable.insert((used_at, arrival), sha);
        }
        0
    }

    /// Marks every script as gone, since the cache itself may be dropped later.
    pub(super) fn take(&mut self) -> Self {
        self.scripts()
            .for_each(|script| script.is_cached.store(false, Relaxed));
        std::mem::take(self)
    }
}

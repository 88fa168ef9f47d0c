//! The log records that several families share. Each states an outcome in a command that Redis and
//! Valkey both have, and that gives the same result whenever it is replayed.

use crate::catalog::Args;
use crate::primitives::number::parse_double;
use crate::primitives::time::Deadline;
use crate::state::persistence::wrap;
use crate::store::keyspace::{Any, Db, Edit, Event, Key, Object, Slot, Value};
use crate::store::types::Collection;
use crate::store::types::sorted_set::SortedSet;

/// The only kind of blessing that BLESS has.
pub(super) const NO_EVICT: &str = "NO-EVICT";

/// Whether a valid number or bound is hexadecimal or has blanks, which Valkey refuses.
pub(super) fn is_spelled_oddly(number: &[u8]) -> bool {
    number
        .iter()
        .any(|byte| matches!(byte, b'x' | b'X' | ..=b' '))
}

/// Whether every server reads a word as the same number, if it is one at all.
pub(super) fn is_read_alike(word: &[u8]) -> bool {
    parse_double(word).is_none_or(|number| !is_spelled_oddly(word) && !number.is_subnormal())
}

/// Logs the command as it was sent, so that further records can follow it.
pub(super) fn log_command(db: &mut Db, args: Args) {
    db.log(|record| _ = record.words(args.real_words()));
}

/// Logs the command wrapped, so that Redis and Valkey pass over it.
pub(super) fn log_wrapped(db: &mut Db, args: Args) {
    db.log(|record| wrap(record, args.real_words()));
}

/// A name for a key that holds a partial result while a log is replayed. The records that make the key
/// also delete it, within one transaction, so no client sees it. It is in the slot of `beside`.
pub(super) fn scratch_key(db: &mut Db, beside: &[u8]) -> String {
    let mut tag = 0_u32;
    if db.settings().is_clustered {
        let slot = Slot::of(beside);
        let mut digits = itoa::Buffer::new();
        while Slot::of(digits.format(tag).as_bytes()) != slot {
            tag += 1;
        }
    }
    format!("scratch:{{{tag}}}:{:016x}", db.rng().u64(..))
}

/// Follows a logged command that another server may run with a different outcome for these members of
/// a sorted set. Each is given the score that it has here, or is removed if it has none.
pub(super) fn log_corrections(db: &mut Db, key: Key, members: &[Vec<u8>]) {
    if members.is_empty() {
        return;
    }
    let Ok(mut edit) = db.edit::<SortedSet>(key, Event::NONE) else {
        return;
    };
    if let Some((set, mut log)) = edit.value_and_log() {
        let scored = members
            .iter()
            .filter_map(|member| Some((member, set.score(member)?)));
        log.batches("ZADD", scored, |record, (member, score)| {
            record.double(score).word(member);
        });
        let absent = members.iter().filter(|member| set.score(member).is_none());
        log.batches("ZREM", absent, |record, member| _ = record.word(member));
    }
}

/// Logs the command with its numbers in decimal, if any is not. `is_number` gives their positions.
#[inline]
pub(super) fn log_in_decimal(db: &mut Db, args: Args, is_number: impl Fn(usize) -> bool) {
    let is_odd = |at: usize| is_number(at) && is_spelled_oddly(args.get(at));
    if db.is_logging() && (0..args.len()).any(is_odd) {
        db.log(|record| {
            for (at, word) in args.real_words().enumerate() {
                match parse_double(word).filter(|_| is_odd(at)) {
                    Some(number) => record.double(number),
                    None => record.word(word),
                };
            }
        });
    }
}

impl<T> Edit<'_, T> {
    /// Deletes the key for a command that is not itself DEL, and says whether it existed.
    #[inline]
    pub fn delete(&mut self) -> bool {
        let existed = self.remove();
        if existed {
            self.log_on_key("DEL", |_| {});
        }
        existed
    }

    /// Gives an existing key a deadline, or deletes the key if `is_due`.
    #[inline]
    pub(super) fn expire_at(&mut self, deadline: Deadline, is_due: bool) {
        if is_due {
            self.set_event(Event::DEL);
            self.delete();
        } else {
            self.set_deadline(Some(deadline));
            self.log_on_key("PEXPIREAT", |record| _ = record.int(deadline.0));
        }
    }

    /// Logs the key's tags and grace period, after a record that has overwritten it.
    #[inline]
    pub(super) fn log_metadata(&mut self) {
        if !self.is_logging() {
            return;
        }
        let (metadata, key) = (self.metadata(), self.key().name);
        if !metadata.tags.is_empty() {
            let words = [b"CACHE.TAG", key].into_iter().chain(metadata.tags());
            self.log(|record| wrap(record, words));
        }
        if let Some(grace) = metadata.grace {
            let grace = grace.to_string();
            self.log(|record| wrap(record, [b"CACHE.STALE", key, grace.as_bytes()].into_iter()));
        }
    }

    /// Logs the key's blessing if it has one, after records that may have deleted the key and made it again.
    #[inline]
    pub(super) fn log_blessing(&mut self) {
        if self.is_logging() && self.is_blessed() {
            let words = [b"BLESS", &b"SET"[..], self.key().name, NO_EVICT.as_bytes()];
            self.log(|record| wrap(record, words.into_iter()));
        }
    }

    /// Logs a pop as the plain command, though it may have blocked or chosen among several keys.
    #[inline]
    pub(super) fn log_pop(&mut self, command: &str, count: usize) {
        self.log_on_key(command, |record| {
            if count > 1 {
                record.int(count);
            }
        });
    }

    /// As [`Self::put_string`], and logs it.
    #[inline(always)]
    pub(super) fn store_string(&mut self, string: &[u8], deadline: Option<Deadline>) {
        self.put_string(string, deadline);
        self.log_string(string, deadline);
    }

    #[inline(always)]
    pub(super) fn log_string(&mut self, string: &[u8], deadline: Option<Deadline>) {
        self.log_on_key("SET", |record| {
            record.word(string);
            if let Some(deadline) = deadline {
                record.word("PXAT").int(deadline.0);
            }
        });
    }
}

impl Edit<'_, Any> {
    /// Stores a list or a sorted set, and logs all of it. This is for a result that is empty, or that
    /// no commands are certain to compute on another server.
    pub(super) fn store_result(&mut self, result: Object) {
        if self.exists() {
            self.log_on_key("DEL", |_| {});
        }
        self.put(result, None);
        let Some((value, mut log)) = self.value_and_log() else {
            return;
        };
        match value {
            Value::List(list) => {
                log.batches("RPUSH", list.range(0..list.len()), |record, element| {
                    record.word(element);
                });
            }
            Value::SortedSet(set) => log.batches("ZADD", set.iter(), |record, (member, score)| {
                record.double(score).word(member);
            }),
            _ => unreachable!("no command stores such a result"),
        }
        self.log_blessing();
    }
}

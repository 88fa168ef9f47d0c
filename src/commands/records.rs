//! The log records that several families share. Each states an outcome in a command that Redis and
//! Valkey both have, and that gives the same result whenever it is replayed.

use super::Args;
use crate::keyspace::{Any, Db, Deadline, Edit, Event, Object, Value};
use crate::number::parse_double;
use crate::types::Collection;

/// Whether a valid number or bound is hexadecimal or has blanks, which Valkey refuses.
pub(super) fn is_spelled_oddly(number: &[u8]) -> bool {
    number
        .iter()
        .any(|byte| matches!(byte, b'x' | b'X' | ..=b' '))
}

/// Logs the command with its numbers in decimal, if any is not. `is_number` gives their positions.
#[inline]
pub(super) fn log_in_decimal(db: &mut Db, args: Args, is_number: impl Fn(usize) -> bool) {
    let is_odd = |at: usize| is_number(at) && is_spelled_oddly(args.get(at));
    if db.is_logging() && (0..args.len()).any(is_odd) {
        db.log(|record| {
            for (at, word) in args.from(0).enumerate() {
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

    /// Gives a key that exists a deadline, or deletes it if that `is_due`.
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

    /// Logs the plain form of a pop from one end, whatever it waited for or chose among.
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
    /// Stores a string, list or sorted set that another server might compute differently, and logs
    /// the result itself.
    pub(super) fn store_result(&mut self, result: Object) {
        if self.exists() && !matches!(result, Object::String(_)) {
            self.log_on_key("DEL", |_| {});
        }
        self.put(result, None);
        let Some((value, mut log)) = self.value_and_log() else {
            return;
        };
        match value {
            Value::String(string) => log.record("SET", |record| _ = record.word(string)),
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
    }
}

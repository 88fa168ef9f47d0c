//! How BITOP is logged. Valkey has only AND, OR, XOR and NOT, so the newer operations are logged as
//! several of those. Each gives a result as long as its longest source, as the newer ones do.

use crate::catalog::Args;
use crate::commands::records::scratch_key;
use crate::store::keyspace::Db;
use crate::store::types::bitmap::Operation;

/// Logs a BITOP whose result is not empty. AND, OR, XOR and NOT are left to be logged as they were sent.
pub(super) fn log_bitop(db: &mut Db, args: Args, operation: Operation) {
    use Operation::{And, AndOr, Diff, Diff1, Not, One, Or, Xor};

    if matches!(operation, And | Or | Xor | Not) {
        return;
    }
    let destination = args.get(2);
    let sources = args.from(3).collect::<Vec<_>>();
    let first = sources[0];
    let others = &sources[1..];
    let mut log = BitopLog {
        db,
        destination,
        scratch_keys: Vec::new(),
    };
    match operation {
        AndOr => {
            let any = log.partial("OR", others);
            log.bitop("AND", destination, &[first, &any]);
        }
        Diff1 => {
            let all = log.partial("OR", &sources);
            log.bitop("XOR", destination, &[first, &all]);
        }
        Diff => {
            let shared = log.partial("OR", others);
            log.bitop("AND", &shared, &[first, &shared]);
            log.bitop("XOR", destination, &[first, &shared]);
        }
        _ if sources.len() <= 2 => log.bitop("XOR", destination, &sources),
        _ => {
            debug_assert_eq!(operation, One);
            let seen = log.partial("OR", &sources[..2]);
            let repeated = log.partial("AND", &sources[..2]);
            let shared = log.new_scratch_key();
            for source in &sources[2..] {
                log.bitop("AND", &shared, &[&seen, source]);
                log.bitop("OR", &repeated, &[&repeated, &shared]);
                log.bitop("OR", &seen, &[&seen, source]);
            }
            log.bitop("XOR", destination, &[&seen, &repeated]);
        }
    }
    if !log.scratch_keys.is_empty() {
        log.db
            .log(|record| _ = record.word("DEL").words(&log.scratch_keys));
    }
}

struct BitopLog<'a, 'd> {
    db: &'a mut Db<'d>,
    destination: &'a [u8],
    scratch_keys: Vec<Vec<u8>>,
}

impl BitopLog<'_, '_> {
    fn bitop(&mut self, operation: &str, target: &[u8], sources: &[&[u8]]) {
        self.db.log(|record| {
            record
                .words(["BITOP", operation])
                .word(target)
                .words(sources);
        });
    }

    /// Logs an operation into a new scratch key, and returns that key.
    fn partial(&mut self, operation: &str, sources: &[&[u8]]) -> Vec<u8> {
        let key = self.new_scratch_key();
        self.bitop(operation, &key, sources);
        key
    }

    fn new_scratch_key(&mut self) -> Vec<u8> {
        let key = scratch_key(self.db, self.destination).into_bytes();
        self.scratch_keys.push(key.clone());
        key
    }
}

//! The longest common subsequence of two strings, worked out 64 cells of the table at a time.

use crate::catalog::{Args, KeySpec, KeyUse};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Str};

pub const COMMANDS: &[Command] = &[Command::read("lcs", -3, lcs)
    .keys(&[KeySpec::range(1, 1, 1, KeyUse::RO_ACCESS)])
    .doc(
        "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
        "Finds the longest common subsequence of two strings.",
    )];

/// A stretch of the subsequence that is unbroken in both strings.
struct Match {
    starts: [usize; 2],
    len: usize,
}

fn lcs(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let max_bytes = db.settings().max_string_len;
    let strings = db.get_all::<Str>(args.keys(1..3));
    let strings =
        strings.map_err(|_| Error::new("ERR The specified keys must contain string values"))?;
    let [first, second] = [strings[0], strings[1]].map(Option::unwrap_or_default);

    let mut only_len = false;
    let mut with_indices = false;
    let mut with_match_len = false;
    let mut min_match_len = 0;
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        match &*option {
            b"LEN" => only_len = true,
            b"IDX" => with_indices = true,
            b"WITHMATCHLEN" => with_match_len = true,
            b"MINMATCHLEN" => min_match_len = options.int()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    if only_len && with_indices {
        return Err(Error::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    // This is Redis's limit, for a table of four bytes a cell. Here it limits the time.
    if (first.len() + 1).saturating_mul(second.len() + 1) > max_bytes / 4 {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }

    let mut matches = find_matches(first, second);
    let len = matches.iter().map(|found| found.len).sum();
    if only_len {
        return reply.count(len);
    }
    if !with_indices {
        let pieces = matches
            .iter()
            .rev()
            .map(|found| &first[found.starts[0]..][..found.len]);
        return reply.bulk(&pieces.collect::<Vec<_>>().concat());
    }
    matches.retain(|found| found.len >= min_match_len);
    let mut out = reply.map(2);
    out.bulk(b"matches");
    out.array(matches.len());
    for found in matches {
        out.array(2 + usize::from(with_match_len));
        for start in found.starts {
            out.array(2);
            out.count(start);
            out.count(start + found.len - 1);
        }
        if with_match_len {
            out.count(found.len);
        }
    }
    out.bulk(b"len");
    out.count(len);
    out.done()
}

/// The matches from last to first. Among equally long subsequences, this picks the one Redis does.
fn find_matches(first: &[u8], second: &[u8]) -> Vec<Match> {
    let words = second.len().div_ceil(64);
    let table = fill_table(first, second, words);
    let mut matches = Vec::new();
    let mut row = first.len();
    let mut column = second.len();
    while row > 0 && column > 0 {
        let backwards = first[..row].iter().rev().zip(second[..column].iter().rev());
        let len = backwards.take_while(|(left, right)| left == right).count();
        if len > 0 {
            row -= len;
            column -= len;
            let starts = [row, column];
            matches.push(Match { starts, len });
        } else if table[row * words + (column - 1) / 64] >> ((column - 1) % 64) & 1 == 0 {
            row -= 1;
        } else {
            column -= 1;
        }
    }
    matches
}

/// A row of `words` for each prefix of `first`. A bit is clear where taking in that byte of
/// `second` lengthens the common subsequence, so one addition carries a row to the next.
fn fill_table(first: &[u8], second: &[u8], words: usize) -> Vec<u64> {
    // Only bytes of `first` get a mask of their places in `second`; the others share mask 0.
    let mut mask_starts = [0; 256];
    let mut masks = vec![0u64; words];
    for &byte in first {
        if mask_starts[usize::from(byte)] == 0 {
            mask_starts[usize::from(byte)] = masks.len();
            masks.resize(masks.len() + words, 0);
        }
    }
    for (place, &byte) in second.iter().enumerate() {
        masks[mask_starts[usize::from(byte)] + place / 64] |= 1 << (place % 64);
    }

    let mut table = vec![u64::MAX; (first.len() + 1) * words];
    for (index, &byte) in first.iter().enumerate() {
        let mask = &masks[mask_starts[usize::from(byte)]..][..words];
        let (above, row) = table[index * words..].split_at_mut(words);
        let mut carry = false;
        for ((cell, &above), &mask) in row.iter_mut().zip(&*above).zip(mask) {
            let sum;
            (sum, carry) = above.carrying_add(above & mask, carry);
            *cell = sum | (above & !mask);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain_len(first: &[u8], second: &[u8]) -> usize {
        let mut row = vec![0; second.len() + 1];
        for left in first {
            let above = row.clone();
            for (index, right) in second.iter().enumerate() {
                let diagonal = above[index] + usize::from(left == right);
                row[index + 1] = diagonal.max(row[index]).max(above[index + 1]);
            }
        }
        row[second.len()]
    }

    #[test]
    fn finds_a_subsequence_as_long_as_the_plain_table_does() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..300 {
            let mut random = || -> Vec<u8> { (0..rng.u8(..)).map(|_| rng.u8(..5)).collect() };
            let first = random();
            let second = random();
            let matches = find_matches(&first, &second);
            for Match { starts, len } in &matches {
                assert_eq!(first[starts[0]..][..*len], second[starts[1]..][..*len]);
            }
            let len: usize = matches.iter().map(|found| found.len).sum();
            assert_eq!(len, plain_len(&first, &second));
        }
    }
}

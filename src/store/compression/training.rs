//! Turns a pool of samples into dictionaries. The samples are divided by the prefixes of their keys. Each part
//! trains a challenger, which is adopted only if it clearly beats the dictionary that its values get now.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::codec::{self, Encoder};
use super::dictionary::{Current, Dictionary, Fit, Maturity, WHOLE};
use super::samples::{DRAFT_SAMPLES, Pool, Sample};
use crate::primitives::time::Millis;
use crate::stats::DictionaryStats;
use crate::store::prefix;

/// One sample in this many is kept out of training, to judge the challenger by.
const HELD_OUT: usize = 6;
/// A dictionary is an eighth of the size of its samples, within these bounds.
const DICTIONARY_BYTES: (usize, usize) = (1024, 64 * 1024);
/// A challenger must make values smaller by one part in this many.
const LEAST_GAIN: usize = 16;

/// Divides samples whose keys share their first `len` bytes. Each longer prefix that has enough of them becomes a
/// part, and the rest stay together.
pub(super) fn divide(samples: Vec<&Sample>, len: usize) -> Vec<Vec<&Sample>> {
    let mut by_prefix = BTreeMap::<&[u8], Vec<&Sample>>::new();
    for sample in samples {
        let prefix = prefix::extended(&sample.key, len);
        by_prefix.entry(prefix).or_default().push(sample);
    }
    let mut parts = Vec::new();
    let mut rest = Vec::new();
    for (prefix, samples) in by_prefix {
        match prefix.len() > len && samples.len() >= DRAFT_SAMPLES {
            true => parts.extend(divide(samples, prefix.len())),
            false => rest.extend(samples),
        }
    }
    if parts.is_empty() || rest.len() >= DRAFT_SAMPLES {
        parts.push(rest);
    }
    parts
}

/// Trains a dictionary on one part of a pool, and returns it if it should be adopted. `incumbent` finds the
/// dictionary that a key's value gets now. Without room for another, that is only measured.
pub(super) fn challenge<'a>(
    pool: &Pool,
    part: &[&Sample],
    incumbent: impl Fn(&[u8]) -> Option<&'a Current>,
    has_room: bool,
    now: Millis,
    stats: &DictionaryStats,
) -> Option<Current> {
    let first: &[u8] = &part.first()?.key;
    let keys = part.iter().map(|sample| &*sample.key);
    let prefix = keys.fold(first, prefix::shared);
    let incumbent = incumbent(first)?;

    let held_out = || part.iter().step_by(HELD_OUT).map(|sample| &*sample.value);
    let to_beat = mean_size(&incumbent.encoder, held_out());
    if !has_room {
        incumbent.fit.confirm(to_beat);
        return None;
    }
    let others = part.iter().enumerate().filter(|(at, _)| at % HELD_OUT != 0);
    let others = others.map(|(_, sample)| &*sample.value);
    let size = others.clone().map(<[u8]>::len).sum::<usize>() / 8;
    let trained = codec::train(others, size.clamp(DICTIONARY_BYTES.0, DICTIONARY_BYTES.1));
    stats.trainings.add(1);

    // Without a dictionary that is as mature as these samples allow, the values would be sampled for ever.
    let maturity = match pool.maturity {
        Maturity::Blank => Maturity::Draft,
        Maturity::Draft | Maturity::Full => Maturity::Full,
    };
    let (encoder, decoder) = trained.unwrap_or_default();
    let size = mean_size(&encoder, held_out());
    if incumbent.maturity >= maturity && size + to_beat / LEAST_GAIN >= to_beat {
        incumbent.fit.confirm(to_beat);
        return None;
    }
    let dictionary = Dictionary::trained(pool.group.form, decoder, pool.started_at, stats);
    Some(Current {
        group: pool.group,
        prefix: prefix.into(),
        dictionary: Arc::new(dictionary),
        _claim: Some(stats.bytes.claim(encoder.bytes())),
        encoder,
        maturity,
        adopted_at: now,
        fit: Fit::new(size),
    })
}

/// The mean size of the values once they are compressed, as a share of [`WHOLE`].
fn mean_size<'a>(encoder: &Encoder, values: impl ExactSizeIterator<Item = &'a [u8]>) -> usize {
    let count = values.len();
    let mut frame = Vec::new();
    let sizes = values.map(|value| {
        encoder.compress(value, &mut frame);
        frame.len() * WHOLE / value.len()
    });
    sizes.sum::<usize>() / count
}

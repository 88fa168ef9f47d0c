//! Dictionaries. The half that decompresses lives as long as any value needs it. The half that compresses lives
//! only while the library offers it for new values.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use fastrand::Rng;

use super::codec::{Decoder, Encoder};
use crate::primitives::time::Millis;
use crate::stats::{Claim, DictionaryStats};

/// Sizes are compared as compressed bytes for each 1,024 plain ones.
pub(super) const WHOLE: usize = 1024;
/// One value in this many is sampled after a dictionary is adopted. The period doubles, up to the second
/// number, whenever the samples fail to give a better dictionary.
const SAMPLING_PERIODS: (u32, u32) = (16, 1024);

const VALUE_STEP: usize = 32;

/// The type of a compressed value. All the values of a dictionary have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Added,
}

impl Form {
    pub(super) const ALL: [Self; 6] = [
        Self::String,
        Self::List,
        Self::Set,
        Self::SortedSet,
        Self::Hash,
        Self::Added,
    ];
}

/// Values of different groups never share a dictionary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Group {
    pub db: usize,
    /// See [`super::Audiences::of`].
    pub audience: u64,
    pub form: Form,
}

pub struct Dictionary {
    form: Form,
    decoder: Decoder,
    /// When the oldest sample in it was taken. A blank dictionary has none.
    pub(super) sampled_at: Option<Millis>,
    is_retired: AtomicBool,
    is_outgrown: AtomicBool,
    /// Each shard adds its values in whole steps, so that shards seldom write here.
    value_steps: AtomicUsize,
    _claim: Option<Claim>,
}

impl Dictionary {
    /// A dictionary with no content, for values that no trained one covers.
    pub(super) fn blank(form: Form) -> Self {
        Self {
            form,
            decoder: Decoder::default(),
            sampled_at: None,
            is_retired: AtomicBool::new(false),
            is_outgrown: AtomicBool::new(false),
            value_steps: AtomicUsize::new(0),
            _claim: None,
        }
    }

    pub(super) fn trained(
        form: Form,
        decoder: Decoder,
        sampled_at: Millis,
        stats: &DictionaryStats,
    ) -> Self {
        Self {
            _claim: Some(stats.bytes.claim(decoder.bytes())),
            decoder,
            sampled_at: Some(sampled_at),
            ..Self::blank(form)
        }
    }

    pub fn form(&self) -> Form {
        self.form
    }

    pub fn is_blank(&self) -> bool {
        self.sampled_at.is_none()
    }

    /// Whether its values must be compressed again with another, so that it can be freed.
    #[inline]
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    /// Whether it was retired for a much better one, so that compressing its values again frees memory.
    #[inline]
    pub fn is_outgrown(&self) -> bool {
        self.is_outgrown.load(Relaxed)
    }

    pub(super) fn outgrow(&self) {
        self.retire();
        self.is_outgrown.store(true, Relaxed);
    }

    /// Notes that one shard's values in one database have gone from `before` to `after`.
    #[inline]
    pub fn count_values(&self, before: usize, after: usize) {
        let steps = (after / VALUE_STEP).wrapping_sub(before / VALUE_STEP);
        if steps != 0 {
            self.value_steps.fetch_add(steps, Relaxed);
        }
    }

    pub(super) fn rough_values(&self) -> usize {
        self.value_steps.load(Relaxed) * VALUE_STEP
    }

    pub(super) fn bytes(&self) -> usize {
        self.decoder.bytes()
    }

    pub fn decompress(&self, frame: &[u8]) -> Vec<u8> {
        self.decoder.decompress(frame)
    }
}

/// How much a dictionary has learnt from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Maturity {
    Blank,
    /// A few samples, so that the values need not wait for more.
    Draft,
    Full,
}

/// A dictionary that new values are compressed with.
pub(super) struct Current {
    pub group: Group,
    /// What the keys of its samples began with.
    pub prefix: Box<[u8]>,
    pub dictionary: Arc<Dictionary>,
    pub encoder: Encoder,
    pub maturity: Maturity,
    pub adopted_at: Millis,
    pub fit: Fit,
    pub _claim: Option<Claim>,
}

impl Current {
    pub fn blank(group: Group, now: Millis) -> Self {
        Self {
            group,
            prefix: Box::default(),
            dictionary: Arc::new(Dictionary::blank(group.form)),
            encoder: Encoder::default(),
            maturity: Maturity::Blank,
            adopted_at: now,
            fit: Fit::new(WHOLE),
            _claim: None,
        }
    }

    pub fn wants_sample(&self, rng: &mut Rng) -> bool {
        self.maturity < Maturity::Full || self.fit.wants_sample(rng)
    }
}

/// How well a dictionary suits the values that it is given. All shards write this, and a lost update does no harm.
pub(super) struct Fit {
    /// The mean size of samples that it was not trained on, and the moving average for recent values.
    expected: AtomicU32,
    recent: AtomicU32,
    sampling_period: AtomicU32,
}

impl Fit {
    pub fn new(expected: usize) -> Self {
        Self {
            expected: AtomicU32::new(expected as u32),
            recent: AtomicU32::new(expected as u32),
            sampling_period: AtomicU32::new(SAMPLING_PERIODS.0),
        }
    }

    pub fn note(&self, plain_len: usize, frame_len: usize) {
        let size = (frame_len * WHOLE / plain_len) as u32;
        let recent = self.recent.load(Relaxed);
        self.recent.store((15 * recent + size + 8) / 16, Relaxed);
    }

    /// Notes that samples of this mean size gave no better dictionary.
    pub fn confirm(&self, size: usize) {
        self.expected.store(size as u32, Relaxed);
        self.recent.store(size as u32, Relaxed);
        let period = 2 * self.sampling_period.load(Relaxed);
        (self.sampling_period).store(period.min(SAMPLING_PERIODS.1), Relaxed);
    }

    /// Every value is sampled once the data has drifted, which shows as values a third larger than expected.
    fn wants_sample(&self, rng: &mut Rng) -> bool {
        let expected = self.expected.load(Relaxed);
        self.recent.load(Relaxed) > expected + expected / 3 + 16
            || rng.u32(..self.sampling_period.load(Relaxed)) == 0
    }
}

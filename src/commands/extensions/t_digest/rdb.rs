//! A t-digest's fields in an RDB file, which `docs/sketches.md` lists.

use super::TDigest;
use super::digest::{Centroid, Digest};
use crate::store::types::added::{Added, Corrupt, FieldReader, FieldWriter};

/// The format has no place for centroids that are not merged, so there must be none.
pub fn save(digest: &Digest, out: &mut dyn FieldWriter) {
    out.double(digest.compression as f64);
    out.double(digest.min);
    out.double(digest.max);
    out.unsigned(digest.capacity() as u64);
    out.unsigned(digest.centroids.len() as u64);
    out.unsigned(0);
    out.unsigned(digest.merges);
    out.double(
        digest
            .centroids
            .iter()
            .map(|it| it.size())
            .fold(0.0, |sum, size| sum + size),
    );
    out.double(0.0);
    digest.centroids.iter().for_each(|it| out.double(it.mean));
    digest.centroids.iter().for_each(|it| out.double(it.size()));
}

pub fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    const SETTINGS: &str = "a t-digest's settings are impossible";
    const CENTROID: &str = "a t-digest's centroid is impossible";
    let compression = input.double()? as u64;
    Corrupt::unless(Digest::full_bytes(compression).is_some(), SETTINGS)?;
    let mut digest = Digest::new(compression);
    (digest.min, digest.max) = (input.double()?, input.double()?);
    let capacity: usize = input.number()?;
    let (merged, unmerged) = (input.number::<usize>()?, input.unsigned()?);
    digest.merges = input.unsigned()?;
    // The two total weights follow from the centroids.
    input.double()?;
    input.double()?;
    let has_range = digest.min.is_finite() && digest.max.is_finite();
    Corrupt::unless(has_range && capacity == digest.capacity(), SETTINGS)?;
    for _ in 0..merged {
        let mean = input.double()?;
        Corrupt::unless(mean.is_finite(), CENTROID)?;
        digest.centroids.push(Centroid { mean, weight: 0 });
    }
    for centroid in &mut digest.centroids {
        let weight = input.double()?;
        centroid.weight = weight as u64;
        digest.weight = digest.weight.saturating_add(centroid.weight);
        Corrupt::unless(
            weight >= 0.0 && i64::try_from(digest.weight).is_ok(),
            CENTROID,
        )?;
    }
    // RedisBloom does not save the centroid of a digest with one value. After loading that, it has one of no weight.
    digest.centroids.retain(|centroid| centroid.weight > 0);
    if (merged, unmerged) == (0, 1) {
        digest.add(Centroid {
            mean: digest.min,
            weight: 1,
        });
    }
    digest.centroids.shrink_to_fit();
    digest.merged = digest.centroids.len();
    digest.merged_weight = digest.weight;
    Ok(Added::new(TDigest::new(digest)))
}

#[cfg(feature = "samples")]
pub const SAMPLE: crate::store::types::added::Sample = crate::store::types::added::Sample {
    make: |words| {
        let mut digest = Digest::new(5);
        for word in words {
            let mean = word.iter().map(|&byte| f64::from(byte)).sum::<f64>() / 7.0;
            digest.add(Centroid { mean, weight: 1 });
        }
        Added::new(TDigest::new(digest))
    },
    describe: crate::commands::extensions::sketch::saved_fields,
    exercise: |value| {
        let value: &mut TDigest = value.downcast_mut().unwrap();
        for step in 0..50 {
            let mean = f64::from(step) / 50.0;
            let digest = value.merged();
            digest.quantile(mean);
            digest.fraction_below(mean);
            digest.trimmed_mean(mean, 1.0);
            drop(digest);
            value.change(|digest| digest.add(Centroid { mean, weight: 1 }));
        }
    },
};

//! The settings of a VECTOR field.

use half::{bf16, f16};

use crate::commands::extensions::search::words::Words;
use crate::resp::Error;

const MAX_DIMENSIONS: usize = 1 << 16;
const MAX_M: usize = 4096;
const MAX_EF: usize = 1_000_000;

/// These two lists are in the order of their numbers in RediSearch's files.
pub const NUMBER_TYPES: [(&str, NumberType); 6] = [
    ("FLOAT32", NumberType::F32),
    ("FLOAT64", NumberType::F64),
    ("BFLOAT16", NumberType::BF16),
    ("FLOAT16", NumberType::F16),
    ("INT8", NumberType::I8),
    ("UINT8", NumberType::U8),
];
pub const METRICS: [(&str, Metric); 3] = [
    ("L2", Metric::L2),
    ("IP", Metric::InnerProduct),
    ("COSINE", Metric::Cosine),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NumberType {
    F32,
    F64,
    BF16,
    F16,
    I8,
    U8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// The square of the Euclidean distance.
    L2,
    InnerProduct,
    Cosine,
}

#[derive(Clone, Copy)]
pub struct Hnsw {
    pub m: usize,
    pub ef_construction: usize,
    pub ef_runtime: usize,
    /// How far past its radius a range query looks, as a fraction of that.
    pub epsilon: f64,
}

#[derive(Clone, Copy)]
pub struct VectorField {
    pub number_type: NumberType,
    pub dimensions: usize,
    pub metric: Metric,
    /// A FLAT field has none.
    pub hnsw: Option<Hnsw>,
}

impl NumberType {
    pub fn bytes(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::BF16 | Self::F16 => 2,
            Self::I8 | Self::U8 => 1,
        }
    }

    /// Appends the little-endian numbers of a blob.
    #[inline(always)]
    pub fn decode(self, blob: &[u8], out: &mut Vec<f64>) {
        #[inline(always)]
        fn each<const N: usize, T: Into<f64>>(
            blob: &[u8],
            out: &mut Vec<f64>,
            read: impl Fn([u8; N]) -> T,
        ) {
            let start = out.len();
            out.resize(start + blob.len() / N, 0.0);
            for (number, &bytes) in out[start..].iter_mut().zip(blob.as_chunks().0) {
                *number = read(bytes).into();
            }
        }
        match self {
            Self::F32 => each(blob, out, f32::from_le_bytes),
            Self::F64 => each(blob, out, f64::from_le_bytes),
            Self::BF16 => each(blob, out, bf16::from_le_bytes),
            Self::F16 => each(blob, out, f16::from_le_bytes),
            Self::I8 => each(blob, out, i8::from_le_bytes),
            Self::U8 => each(blob, out, u8::from_le_bytes),
        }
    }

    /// The nearest number of this type.
    #[inline]
    pub fn round(self, number: f64) -> f64 {
        match self {
            Self::F32 => (number as f32).into(),
            Self::F64 => number,
            Self::BF16 => bf16::from_f64(number).into(),
            Self::F16 => f16::from_f64(number).into(),
            Self::I8 => (number as i8).into(),
            Self::U8 => (number as u8).into(),
        }
    }
}

fn one_of<T: Copy>(words: &mut Words, choices: &[(&str, T)]) -> Result<T, Error> {
    let word = words.value()?;
    let found = (choices.iter()).find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(word));
    found
        .map(|it| it.1)
        .ok_or_else(|| words.bad("Unknown argument"))
}

impl VectorField {
    pub(super) fn parse(words: &mut Words) -> Result<Self, Error> {
        let (algorithm, mut hnsw) = match words.keyword().as_deref() {
            Some(b"FLAT") => ("FLAT", None),
            Some(b"HNSW") => ("HNSW", Some(Hnsw::DEFAULT)),
            Some(b"SVS-VAMANA") => return Err(words.unsupported()),
            _ => return Err(Error::new("Bad arguments for vector similarity algorithm")),
        };
        let (mut number_type, mut dimensions, mut metric) = (None, None, None);
        let words = &mut words.list()?;
        while let Some(option) = words.keyword() {
            match (&*option, &mut hnsw) {
                (b"TYPE", _) => number_type = Some(one_of(words, &NUMBER_TYPES)?),
                (b"DIM", _) => dimensions = Some(words.count_within(1, MAX_DIMENSIONS)?),
                (b"DISTANCE_METRIC", _) => metric = Some(one_of(words, &METRICS)?),
                // Memory is allocated as vectors arrive, as in Redis 8, so these two have nothing to decide.
                (b"INITIAL_CAP" | b"BLOCK_SIZE", _) => _ = words.count()?,
                (b"M", Some(hnsw)) => hnsw.m = words.count_within(2, MAX_M)?,
                (b"EF_CONSTRUCTION", Some(hnsw)) => {
                    hnsw.ef_construction = words.count_within(1, MAX_EF)?;
                }
                (b"EF_RUNTIME", Some(hnsw)) => hnsw.ef_runtime = words.count_within(1, MAX_EF)?,
                (b"EPSILON", Some(hnsw)) => hnsw.epsilon = words.number()?.max(0.0),
                _ => return Err(words.unknown()),
            }
        }
        let missing = |option| {
            format!(
                "Missing mandatory parameter: cannot create {algorithm} index without specifying {option} argument"
            )
        };
        Ok(Self {
            number_type: number_type.ok_or_else(|| missing("TYPE"))?,
            dimensions: dimensions.ok_or_else(|| missing("DIM"))?,
            metric: metric.ok_or_else(|| missing("DISTANCE_METRIC"))?,
            hnsw,
        })
    }

    pub fn blob_bytes(self) -> usize {
        self.dimensions * self.number_type.bytes()
    }
}

impl Hnsw {
    const DEFAULT: Self = Self {
        m: 16,
        ef_construction: 200,
        ef_runtime: 10,
        epsilon: 0.01,
    };
}

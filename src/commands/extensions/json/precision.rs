//! The narrower floats of JSON.SET's FPHA option, and of the arrays in RedisJSON's files. A document has only 64-bit
//! floats, so each of these becomes the shortest decimal that stands for it, which is how RedisJSON prints it.

use half::{bf16, f16};

#[derive(Clone, Copy, Debug)]
pub enum Precision {
    F16,
    BF16,
    F32,
    F64,
}

impl Precision {
    pub fn named(name: &[u8]) -> Option<Self> {
        match &name.to_ascii_uppercase()[..] {
            b"FP16" => Some(Self::F16),
            b"BF16" => Some(Self::BF16),
            b"FP32" => Some(Self::F32),
            b"FP64" => Some(Self::F64),
            _ => None,
        }
    }

    fn nearest(self, number: f64) -> f64 {
        match self {
            Self::F16 => f16::from_f64(number).into(),
            Self::BF16 => bf16::from_f64(number).into(),
            Self::F32 => (number as f32).into(),
            Self::F64 => number,
        }
    }

    /// Returns `None` if the number is out of range.
    pub fn round(self, number: f64) -> Option<f64> {
        let exact = Some(self.nearest(number)).filter(|it| it.is_finite())?;
        match self {
            Self::F64 => Some(exact),
            Self::F32 => ryu::Buffer::new().format(exact as f32).parse().ok(),
            _ if exact.fract() == 0.0 => Some(exact),
            _ => (0..17)
                .filter_map(|places| format!("{exact:.places$e}").parse().ok())
                .find(|&short| self.nearest(short) == exact),
        }
    }
}

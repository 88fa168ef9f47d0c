//! An integer of up to 64 bits at any bit of a string, highest bit first. Every value of a field
//! fits an `i64`, so an unsigned one has at most 63 bits.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

/// What becomes of a value that a field cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub sign: Sign,
    pub width: u32,
    pub offset: usize,
}

impl Field {
    /// The length of the shortest string that holds the whole field.
    #[inline]
    pub fn end_byte(self) -> usize {
        (self.offset + self.width as usize).div_ceil(8)
    }

    #[inline]
    pub fn read(self, bytes: &[u8]) -> i64 {
        self.wrap((self.window(bytes) >> self.shift()) as i64)
    }

    /// The string must reach [`Self::end_byte`].
    #[inline]
    pub fn write(self, bytes: &mut [u8], value: i64) {
        let mask = ((1 << self.width) - 1) << self.shift();
        let window = self.window(bytes) & !mask | (value as u128) << self.shift() & mask;
        let covered = &mut bytes[self.offset / 8..self.end_byte()];
        for (byte, new) in covered.iter_mut().zip(window.to_be_bytes()) {
            *byte = new;
        }
    }

    /// What the field holds when it is given `value`, unless it refuses it.
    #[inline]
    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let wrapped = self.wrap(value as i64);
        if i128::from(wrapped) == value {
            return Some(wrapped);
        }
        let (min, max) = match self.sign {
            Sign::Signed => (i64::MIN >> (64 - self.width), i64::MAX >> (64 - self.width)),
            Sign::Unsigned => (0, i64::MAX >> (63 - self.width)),
        };
        match overflow {
            Overflow::Wrap => Some(wrapped),
            Overflow::Saturate => Some(if value < 0 { min } else { max }),
            Overflow::Fail => None,
        }
    }

    /// The value of the lowest bits.
    #[inline]
    fn wrap(self, value: i64) -> i64 {
        let unused = 64 - self.width;
        match self.sign {
            Sign::Signed => value << unused >> unused,
            Sign::Unsigned => ((value as u64) << unused >> unused) as i64,
        }
    }

    /// Sixteen bytes from the field's first.
    #[inline]
    fn window(self, bytes: &[u8]) -> u128 {
        let rest = bytes.get(self.offset / 8..).unwrap_or_default();
        u128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        }))
    }

    /// The number of bits after the field in its window.
    #[inline]
    fn shift(self) -> u32 {
        128 - (self.offset % 8) as u32 - self.width
    }
}

//! The IDs that order a stream's entries.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub millis: u64,
    pub sequence: u64,
}

impl StreamId {
    pub const MIN: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    pub const fn new(millis: u64, sequence: u64) -> Self {
        Self { millis, sequence }
    }

    #[inline]
    pub fn next(self) -> Option<Self> {
        match self.sequence.checked_add(1) {
            Some(sequence) => Some(Self::new(self.millis, sequence)),
            None => Some(Self::new(self.millis.checked_add(1)?, 0)),
        }
    }

    pub fn previous(self) -> Option<Self> {
        match self.sequence.checked_sub(1) {
            Some(sequence) => Some(Self::new(self.millis, sequence)),
            None => Some(Self::new(self.millis.checked_sub(1)?, u64::MAX)),
        }
    }

    /// The ID as clients see it, such as `1700000000000-3`.
    #[inline]
    pub fn text(self) -> IdText {
        let mut text = IdText {
            bytes: [b'-'; 41],
            len: 0,
        };
        text.push(self.millis);
        text.len += 1;
        text.push(self.sequence);
        text
    }
}

pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl IdText {
    #[inline]
    fn push(&mut self, number: u64) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number).as_bytes();
        self.bytes[self.len..][..digits.len()].copy_from_slice(digits);
        self.len += digits.len();
    }
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl std::ops::Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

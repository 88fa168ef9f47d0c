//! The CRC-64 that ends a file or a payload, in little-endian order.

use crc_fast::{CrcAlgorithm, Digest};

use super::{FaultKind, Version};

#[derive(Clone)]
pub struct Checksum(Digest);

impl Default for Checksum {
    fn default() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc64Redis))
    }
}

impl Checksum {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn of(bytes: &[u8]) -> u64 {
        crc_fast::checksum(CrcAlgorithm::Crc64Redis, bytes)
    }

    /// Compares two checksums. A stored zero means that none was computed, and always passes.
    pub(super) fn verify(stored: u64, computed: u64) -> Result<(), FaultKind> {
        if stored == 0 || stored == computed {
            Ok(())
        } else {
            Err(FaultKind::Checksum { stored, computed })
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn value(&self) -> u64 {
        self.0.finalize()
    }

    /// The checksum of a version's header followed by what has been summed here. A writer knows its
    /// version only at the end, so it sums all but the header.
    pub fn with_header(&self, version: Version) -> u64 {
        let mut whole = Self::new();
        whole.update(&version.header());
        whole.0.combine(&self.0);
        whole.value()
    }
}

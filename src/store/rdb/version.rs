//! The versions of the format. Redis and Valkey share those up to 11, and differ from there on.

use std::fmt;

use super::fault::{Fault, FaultKind, unsupported};

/// Redis's 1 to 17, or Valkey's 80 and 81, which count as the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// The last version that both Redis and Valkey load.
    pub const BASE: Self = Self(11);
    /// The first version with deadlines of hash fields.
    pub const FIELD_DEADLINES: Self = Self(12);
    /// The first version with the idempotent IDs of a stream's producers.
    pub const PRODUCERS: Self = Self(13);
    /// The first version with arrays, and with the entries that XNACK has released.
    pub const RELEASES: Self = Self(14);
    pub const BLESSINGS: Self = Self(16);
    /// The first version with hashes that share a template of field names.
    const TEMPLATES: Self = Self(15);
    /// The first version with deadlines of set members.
    pub const MEMBER_DEADLINES: Self = Self(17);
    const LATEST: Self = Self::MEMBER_DEADLINES;
    /// The version that is written for Valkey.
    pub const VALKEY: Self = Self(80);
    const LATEST_OF_VALKEY: Self = Self(81);
    pub const HEADER_LEN: usize = 9;

    pub fn new(number: u16) -> Option<Self> {
        let known = [
            Self(1)..=Self::LATEST,
            Self::VALKEY..=Self::LATEST_OF_VALKEY,
        ];
        Some(Self(number)).filter(|version| known.iter().any(|range| range.contains(version)))
    }

    /// The latest version that a release of Redis reads, from 7.2 on. `release` is its major and minor number.
    pub fn of_redis(release: (u8, u8)) -> Self {
        let firsts = [
            ((8, 12), Self::LATEST),
            ((8, 10), Self::TEMPLATES),
            ((8, 8), Self::RELEASES),
            ((8, 6), Self::PRODUCERS),
            ((7, 4), Self::FIELD_DEADLINES),
        ];
        let found = firsts.into_iter().find(|(first, _)| release >= *first);
        found.map_or(Self::BASE, |(_, version)| version)
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn header(self) -> [u8; Self::HEADER_LEN] {
        let mut header = match self.is_valkey() {
            true => *b"VALKEY000",
            false => *b"REDIS0000",
        };
        header[7] += (self.0 / 10) as u8;
        header[8] += (self.0 % 10) as u8;
        header
    }

    /// Reads the header that a file starts with.
    pub fn parse(header: &[u8]) -> Result<Self, Fault> {
        let header = &header[..header.len().min(Self::HEADER_LEN)];
        Self::from_header(header).map_err(|cause| Fault { offset: 0, cause })
    }

    fn from_header(header: &[u8]) -> Result<Self, FaultKind> {
        if header.starts_with(b"VCS") {
            return Err(unsupported("a file that Valkey has compressed as a whole"));
        }
        let agrees = |magic: &&str| magic.bytes().zip(header).all(|(a, &b)| a == b);
        let magic = ["REDIS", "VALKEY"].into_iter().find(agrees);
        let magic = magic.ok_or(FaultKind::NotRdb)?;
        if header.len() < Self::HEADER_LEN {
            return Err(FaultKind::Truncated);
        }
        let digits = str::from_utf8(&header[magic.len()..]).map_err(|_| FaultKind::NotRdb)?;
        let number = digits.parse().map_err(|_| FaultKind::NotRdb)?;
        Self::new(number)
            .filter(|version| version.header() == header)
            .ok_or_else(|| unsupported(format!("the version {magic}{digits}")))
    }

    /// Whether eight bytes follow the last record. They are zero if no checksum was computed.
    pub fn has_checksum(self) -> bool {
        self.0 >= 5
    }

    pub(super) fn is_valkey(self) -> bool {
        self >= Self::VALKEY
    }

    /// Whether it may have types that are unknown here. In an earlier version, such a type can only be damage.
    pub(super) fn may_have_unknown_types(self) -> bool {
        self >= Self::TEMPLATES && self != Self::VALKEY
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.header().escape_ascii().fmt(formatter)
    }
}

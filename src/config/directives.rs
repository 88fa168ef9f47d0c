//! What a directive is. Each topic's file has a table of them, and the configuration file, the command line,
//! CONFIG and the reference page all work from those tables.

use super::Config;
use super::values::Parsed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// CONFIG SET may change it.
    Live,
    /// CONFIG SET may change it, after preparing these resources for the new value.
    LiveWith(&'static [Resource]),
    AtStart,
    /// CONFIG SET may change it only as `enable-protected-configs` allows, because a client that can change it can
    /// write files anywhere.
    Protected,
}

/// Something that a directive's new value needs, and that the server may fail to get. Resources are
/// prepared in this order. The AOF is last, because starting it is the most work to undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    OpenFiles,
    DataFiles,
    Certificates,
    Ports,
    Aof,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// Redis does not have this directive, and refuses a file that sets it.
        const OWN = 1;
        /// The value is hidden from MONITOR and the slow log.
        const SECRET = 1 << 1;
        /// A Sentinel's commands can change the value, so a Sentinel saves it in its file.
        const SET_BY_SENTINEL = 1 << 2;
        /// CONFIG GET shows it only when asked for its exact name.
        const HIDDEN = 1 << 3;
        /// It is Valkey's, and is hidden so that CONFIG GET * lists what it does in Redis.
        const OF_VALKEY = Self::OWN.bits() | Self::HIDDEN.bits();
    }
}

pub struct Directive {
    pub name: &'static str,
    /// An older spelling, or Valkey's.
    pub alias: Option<&'static str>,
    /// A placeholder for the value. It ends in `...` if the value is several words. If it is itself
    /// several words, they make one rule, and repeated lines add up. A rule with optional
    /// parts must begin with a keyword, and go on in pairs of words.
    pub value: &'static str,
    pub help: &'static str,
    pub access: Access,
    pub flags: Flags,
    pub get: fn(&Config) -> Vec<u8>,
    pub set: fn(&mut Config, &[u8]) -> Parsed<()>,
}

impl Directive {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [
            super::general::DIRECTIVES,
            super::encodings::DIRECTIVES,
            super::acl::DIRECTIVES,
            super::memory::DIRECTIVES,
            super::network::DIRECTIVES,
            super::tls::DIRECTIVES,
            super::process::DIRECTIVES,
            super::log::DIRECTIVES,
            super::monitoring::DIRECTIVES,
            super::replication::DIRECTIVES,
            super::cluster::DIRECTIVES,
            super::slots::DIRECTIVES,
            super::scripting::DIRECTIVES,
            super::persistence::DIRECTIVES,
            super::jitter::DIRECTIVES,
            super::groups::DIRECTIVES,
            super::tracking::DIRECTIVES,
            super::search::DIRECTIVES,
        ]
        .into_iter()
        .flatten()
    }
}

//! The commands and categories that Redis 8, its modules or Valkey have, and this server does not. A rule may name
//! them, and then allows and denies nothing.

const CATEGORIES: &[&str] = &["timeseries"];

/// The commands of the modules that are wholly or partly missing begin with one of these.
const PREFIXES: &[&str] = &["ft.", "_ft.", "search.", "timeseries.", "ts."];

#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "module|load", "module|loadex", "module|unload", "pfselftest",
    // Valkey's own.
    "client|import-source", "cluster|cancelslotmigrations", "cluster|flushslot",
    "cluster|getslotmigrations", "cluster|migrateslots", "clusterscan",
];

pub fn is_category(name: &[u8]) -> bool {
    (CATEGORIES.iter()).any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

/// `name` is in lower case.
pub fn is_command(name: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
    let is_modules = |prefix: &&str| name.starts_with(prefix.as_bytes());
    COMMANDS.iter().any(|known| known.as_bytes() == name)
        || (PREFIXES.iter().any(is_modules) && name.iter().all(is_plain))
}

//! `loadmodule`. Redis 8's container image and its charts always load four modules, whether or not anything uses
//! them, so those lines must not keep the server from starting.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::values::Parsed;

/// Each module's file, and what the log says of its commands.
const BUNDLED: [(&str, &str); 4] = [
    ("redisbloom.so", "has its commands built in"),
    ("redisearch.so", "has most of its commands built in"),
    ("rejson.so", "has its commands built in"),
    ("redistimeseries.so", "lacks its commands TS.*"),
];

/// Accepts one of the bundled modules, and returns the warning for the log.
pub fn accept(path: &[u8]) -> Parsed<String> {
    let file = Path::new(OsStr::from_bytes(path)).file_name();
    let found = BUNDLED.iter().find(|(name, _)| file == Some(name.as_ref()));
    let (name, commands) = found.ok_or("shardine cannot load modules; remove this line")?;
    Ok(format!(
        "The module {name} is not loaded. shardine {commands}"
    ))
}

//! The first line of a script or a library, and the flags that say what its code may do.

use crate::resp::{Error, split_words};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
        /// A script with no shebang, which is checked only as it calls each command.
        const UNDECLARED = 1 << 5;
    }
}

impl ScriptFlags {
    /// Whether, on a cluster node, the script may use keys of other slots than that of its declared keys.
    #[inline]
    pub fn may_cross_slots(self) -> bool {
        self.intersects(Self::UNDECLARED | Self::ALLOW_CROSS_SLOT_KEYS)
    }

    const NAMES: [&str; 5] = [
        "no-writes",
        "allow-oom",
        "allow-stale",
        "no-cluster",
        "allow-cross-slot-keys",
    ];

    pub fn named(name: &[u8]) -> Option<Self> {
        let is_it = |known: &&str| name.eq_ignore_ascii_case(known.as_bytes());
        Self::from_bits(1 << Self::NAMES.iter().position(is_it)?)
    }

    pub fn names(self) -> Vec<&'static str> {
        let named = Self::NAMES.into_iter().zip(Self::all());
        named
            .filter(|(_, flag)| self.contains(*flag))
            .map(|(name, _)| name)
            .collect()
    }
}

/// The first line, and the rest with that line's end, so that lines keep their numbers.
fn split_line(source: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(source.split_at(memchr::memchr(b'\n', source)?))
}

/// A script's flags and its code.
pub fn of_script(source: &[u8]) -> Result<(ScriptFlags, &[u8]), Error> {
    if !source.starts_with(b"#!") {
        return Ok((ScriptFlags::UNDECLARED, source));
    }
    let (line, code) = split_line(source).ok_or(Error::new("ERR Invalid script shebang"))?;
    let words = split_words(line).ok_or(Error::new("ERR Invalid engine in script shebang"))?;
    if words[0] != b"#!lua" {
        return Err(Error::quoting(
            "ERR Unexpected engine in script shebang: ",
            &words[0],
            "",
        ));
    }
    let mut flags = ScriptFlags::empty();
    for word in &words[1..] {
        let unknown = || Error::quoting("ERR Unknown lua shebang option: ", word, "");
        let names = word.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for name in names
            .split(|&byte| byte == b',')
            .filter(|_| !names.is_empty())
        {
            let unexpected = || Error::quoting("ERR Unexpected flag in script shebang: ", name, "");
            flags |= ScriptFlags::named(name).ok_or_else(unexpected)?;
        }
    }
    Ok((flags, code))
}

/// A library's name and its code.
pub fn of_library(source: &[u8]) -> Result<(String, &[u8]), Error> {
    const INVALID: Error = Error::new("ERR Invalid library metadata");
    if !source.starts_with(b"#!") {
        return Err(Error::new("ERR Missing library metadata"));
    }
    let (line, code) = split_line(source).ok_or(INVALID)?;
    let words = split_words(line).ok_or(INVALID)?;
    let mut name = None;
    for word in &words[1..] {
        match word.split_at_checked(5) {
            Some((key, value)) if key.eq_ignore_ascii_case(b"name=") => {
                if name.replace(value).is_some() {
                    return Err(Error::new(
                        "ERR Invalid metadata value, name argument was given multiple times",
                    ));
                }
            }
            _ => {
                return Err(Error::quoting(
                    "ERR Invalid metadata value given: ",
                    word,
                    "",
                ));
            }
        }
    }
    let name = check_name(name.ok_or(Error::new("ERR Library name was not given"))?)?;
    match &words[0][2..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok((name, code)),
        engine => Err(Error::quoting("ERR Engine '", engine, "' not found")),
    }
}

/// Checks the name of a library or a function.
pub fn check_name(name: &[u8]) -> Result<String, Error> {
    match !name.is_empty()
        && name
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        true => Ok(String::from_utf8_lossy(name).into_owned()),
        false => Err(Error::new(
            "ERR Library names can only contain letters, numbers, or underscores(_) and must be at least one character long",
        )),
    }
}

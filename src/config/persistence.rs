//! The directives of snapshots and the AOF.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::directives::{Access, Directive, Flags};
use super::values::{
    Parsed, choice, parse_choice, parse_integer, parse_memory, parse_yes_or_no, text, words,
    yes_or_no,
};
use super::{KeyDelay, Resource};

/// Save once this much time has passed with at least this many changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveRule {
    pub seconds: u64,
    pub changes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    No,
}

const FSYNCS: &[(&str, Fsync)] = &[
    ("everysec", Fsync::EverySecond),
    ("always", Fsync::Always),
    ("no", Fsync::No),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Persistence {
    pub save: Vec<SaveRule>,
    pub dbfilename: OsString,
    pub rdbcompression: bool,
    pub rdbchecksum: bool,
    pub stop_writes_on_bgsave_error: bool,
    pub appendonly: bool,
    pub appenddirname: OsString,
    pub appendfilename: OsString,
    pub appendfsync: Fsync,
    pub no_appendfsync_on_rewrite: bool,
    pub auto_aof_rewrite_percentage: u64,
    pub auto_aof_rewrite_min_size: usize,
    pub aof_load_truncated: bool,
    pub aof_max_corrupt_tail: u64,
    pub aof_timestamps: bool,
    pub keeps_old_aof_files: bool,
    pub save_delay: KeyDelay,
    pub load_delay: KeyDelay,
}

impl Persistence {
    /// Whether the server keeps its data on disk without being asked to.
    pub fn is_on(&self) -> bool {
        self.appendonly || !self.save.is_empty()
    }
}

impl Default for Persistence {
    fn default() -> Self {
        let rules = [(3600, 1), (300, 100), (60, 10_000)];
        Self {
            save: rules
                .map(|(seconds, changes)| SaveRule { seconds, changes })
                .into(),
            dbfilename: "dump.rdb".into(),
            rdbcompression: true,
            rdbchecksum: true,
            stop_writes_on_bgsave_error: true,
            appendonly: false,
            appenddirname: "appendonlydir".into(),
            appendfilename: "appendonly.aof".into(),
            appendfsync: Fsync::EverySecond,
            no_appendfsync_on_rewrite: false,
            auto_aof_rewrite_percentage: 100,
            auto_aof_rewrite_min_size: 64 << 20,
            aof_load_truncated: true,
            aof_max_corrupt_tail: 0,
            aof_timestamps: false,
            keeps_old_aof_files: false,
            save_delay: KeyDelay::default(),
            load_delay: KeyDelay::default(),
        }
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "save",
        alias: None,
        value: "SECONDS CHANGES...",
        help: "Save a snapshot when, for any pair, that many seconds have passed and that many changes have been made. `\"\"` turns off these saves, and the save at shutdown.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| {
            let rules = config.persistence.save.iter();
            let pairs: Vec<_> = rules
                .map(|rule| format!("{} {}", rule.seconds, rule.changes))
                .collect();
            text(pairs.join(" "))
        },
        set: |config, value| parse_rules(value).map(|parsed| config.persistence.save = parsed),
    },
    Directive {
        name: "dbfilename",
        alias: None,
        value: "NAME",
        help: "The name of the RDB snapshot file, in `dir`.",
        access: Access::Protected,
        flags: Flags::empty(),
        get: |config| config.persistence.dbfilename.as_bytes().to_vec(),
        set: |config, value| parse_name(value).map(|parsed| config.persistence.dbfilename = parsed),
    },
    Directive {
        name: "rdbcompression",
        alias: None,
        value: "yes|no",
        help: "Compress strings in snapshots with LZF.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.rdbcompression),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.persistence.rdbcompression = parsed)
        },
    },
    Directive {
        name: "rdbchecksum",
        alias: None,
        value: "yes|no",
        help: "Write a checksum at the end of each snapshot. A snapshot that has a checksum is always verified when it is loaded.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.rdbchecksum),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.persistence.rdbchecksum = parsed)
        },
    },
    Directive {
        name: "stop-writes-on-bgsave-error",
        alias: None,
        value: "yes|no",
        help: "After a background save fails, refuse writes until a save succeeds. This applies only if there are `save` rules.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.stop_writes_on_bgsave_error),
        set: |config, value| {
            parse_yes_or_no(value)
                .map(|parsed| config.persistence.stop_writes_on_bgsave_error = parsed)
        },
    },
    Directive {
        name: "appendonly",
        alias: None,
        value: "yes|no",
        help: "Log every change to the append-only file (AOF), and load the AOF at startup.",
        access: Access::LiveWith(&[Resource::Aof]),
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.appendonly),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.persistence.appendonly = parsed)
        },
    },
    Directive {
        name: "appenddirname",
        alias: None,
        value: "NAME",
        help: "The name of the AOF's directory, in `dir`.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| config.persistence.appenddirname.as_bytes().to_vec(),
        set: |config, value| {
            parse_name(value).map(|parsed| config.persistence.appenddirname = parsed)
        },
    },
    Directive {
        name: "appendfilename",
        alias: None,
        value: "NAME",
        help: "The prefix of the names of the AOF's files.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| config.persistence.appendfilename.as_bytes().to_vec(),
        set: |config, value| {
            parse_name(value).map(|parsed| config.persistence.appendfilename = parsed)
        },
    },
    Directive {
        name: "appendfsync",
        alias: None,
        value: "always|everysec|no",
        help: "Sync the AOF before each reply, every second, or when the kernel chooses.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| choice(FSYNCS, config.persistence.appendfsync),
        set: |config, value| {
            parse_choice(FSYNCS, value).map(|parsed| config.persistence.appendfsync = parsed)
        },
    },
    Directive {
        name: "no-appendfsync-on-rewrite",
        alias: None,
        value: "yes|no",
        help: "Do not sync the AOF while a snapshot or a rewrite runs.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.no_appendfsync_on_rewrite),
        set: |config, value| {
            parse_yes_or_no(value)
                .map(|parsed| config.persistence.no_appendfsync_on_rewrite = parsed)
        },
    },
    Directive {
        name: "auto-aof-rewrite-percentage",
        alias: None,
        value: "PERCENT",
        help: "Rewrite the AOF once it has grown by this percentage since the last rewrite. 0 means never.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.persistence.auto_aof_rewrite_percentage),
        set: |config, value| {
            parse_integer(value, 0..=i32::MAX.into())
                .map(|parsed| config.persistence.auto_aof_rewrite_percentage = parsed)
        },
    },
    Directive {
        name: "auto-aof-rewrite-min-size",
        alias: None,
        value: "BYTES",
        help: "An AOF that is smaller than this is not rewritten automatically.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.persistence.auto_aof_rewrite_min_size),
        set: |config, value| {
            parse_memory(value, 0..=i64::MAX)
                .map(|parsed| config.persistence.auto_aof_rewrite_min_size = parsed)
        },
    },
    Directive {
        name: "aof-load-truncated",
        alias: None,
        value: "yes|no",
        help: "If the AOF ends in an incomplete command, truncate it at startup rather than refuse to start.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.aof_load_truncated),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.persistence.aof_load_truncated = parsed)
        },
    },
    Directive {
        name: "aof-load-corrupt-tail-max-size",
        alias: None,
        value: "BYTES",
        help: "If a file of the AOF is damaged within this many bytes of its end, cut those off at startup rather than refuse to start. The writes in them are lost.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.persistence.aof_max_corrupt_tail),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX)
                .map(|parsed| config.persistence.aof_max_corrupt_tail = parsed)
        },
    },
    Directive {
        name: "aof-timestamp-enabled",
        alias: None,
        value: "yes|no",
        help: "Note the time in the AOF once a second, so that `check-aof --truncate-to-timestamp` can take it back to that time.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| yes_or_no(config.persistence.aof_timestamps),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.persistence.aof_timestamps = parsed)
        },
    },
    Directive {
        name: "aof-disable-auto-gc",
        alias: None,
        value: "yes|no",
        help: "Keep the AOF's old files after a rewrite.",
        access: Access::Live,
        flags: Flags::HIDDEN,
        get: |config| yes_or_no(config.persistence.keeps_old_aof_files),
        set: |config, value| {
            parse_yes_or_no(value).map(|parsed| config.persistence.keeps_old_aof_files = parsed)
        },
    },
    Directive {
        name: "rdb-key-save-delay",
        alias: None,
        value: "MICROSECONDS",
        help: "For tests: how long a snapshot pauses for each key. A negative number means one microsecond for every so many keys.",
        access: Access::Live,
        flags: Flags::HIDDEN,
        get: |config| text(config.persistence.save_delay.0),
        set: |config, value| {
            parse_integer(value, ANY_INT).map(|parsed| config.persistence.save_delay.0 = parsed)
        },
    },
    Directive {
        name: "key-load-delay",
        alias: None,
        value: "MICROSECONDS",
        help: "For tests: how long loading pauses for each key, or for each command of an AOF. A negative number is read as for `rdb-key-save-delay`.",
        access: Access::Live,
        flags: Flags::HIDDEN,
        get: |config| text(config.persistence.load_delay.0),
        set: |config, value| {
            parse_integer(value, ANY_INT).map(|parsed| config.persistence.load_delay.0 = parsed)
        },
    },
];

const ANY_INT: std::ops::RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

fn parse_rules(value: &[u8]) -> Parsed<Vec<SaveRule>> {
    let words: Vec<_> = words(value).collect();
    let rule = |pair: &[&[u8]]| {
        Some(SaveRule {
            seconds: parse_integer(pair[0], 1..=i64::MAX).ok()?,
            changes: parse_integer(pair.get(1)?, 0..=i64::MAX).ok()?,
        })
    };
    let rules: Option<_> = words.chunks(2).map(rule).collect();
    rules.ok_or("Invalid save parameters".into())
}

fn parse_name(value: &[u8]) -> Parsed<OsString> {
    let name = OsStr::from_bytes(value);
    match Path::new(name).file_name() == Some(name) {
        true => Ok(name.into()),
        false => Err("it must be just a name, not a path".into()),
    }
}

//! Applies lines to a configuration, from files and from the command line. An error gives the
//! place and the cause, and never the line, which may hold a password.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::lines::{lines, read_text, words_of};
use super::sentinel::{SentinelState, Words};
use super::setting::Shape;
use super::users::Declarations;
use super::values::{Parsed, words};
use super::{Config, Machine, Setting, modules};
use crate::resp::split_words;

/// The directives that have no value for CONFIG to get or set. Each has a name, its arguments and its help.
pub const STATEMENTS: &[[&str; 3]] = &[
    [
        "include",
        "PATTERN",
        "Reads the files that match the pattern, in the order of their names. A relative path starts from the value of `dir` at that line.",
    ],
    [
        "rename-command",
        "COMMAND NAME",
        "Renames a command. The name `\"\"` disables it.",
    ],
    [
        "user",
        "NAME RULE...",
        "Declares a user, with the rules of ACL SETUSER. It cannot be used with `aclfile`.",
    ],
    [
        "sentinel",
        "[OPTION VALUE...]",
        "`--sentinel` with no arguments starts a Sentinel. With arguments, this is a line of a Sentinel's configuration file.",
    ],
    [
        "loadmodule",
        "PATH [ARGUMENT...]",
        "No module is loaded. The four that come with Redis 8 get a warning, and any other is refused.",
    ],
];

const MAX_INCLUDE_DEPTH: usize = 64;
const SENTINEL_PORT: u16 = 26379;

pub fn names() -> impl Iterator<Item = &'static str> {
    let statements = STATEMENTS.iter().map(|[name, ..]| *name);
    Setting::all().flat_map(Setting::names).chain(statements)
}

pub struct Reader {
    pub config: Config,
    /// For each directive whose lines add up, the rules read so far.
    rules: BTreeMap<&'static str, (Setting, Vec<u8>)>,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    users: Declarations,
    /// For a Sentinel, the `sentinel` lines and where each was found.
    sentinel: Option<Vec<(String, Words)>>,
    /// If this is set, reading goes on after a wrong line, and its error is added here.
    pub mistakes: Option<Vec<String>>,
}

impl Reader {
    pub fn new(machine: Machine, started_in: PathBuf) -> Self {
        let mut config = Config::new(machine);
        config.started_in = started_in;
        Self {
            config,
            rules: BTreeMap::new(),
            open: Vec::new(),
            users: Declarations::default(),
            sentinel: None,
            mistakes: None,
        }
    }

    /// Call this before any line is read, because a Sentinel has its own defaults.
    pub fn become_sentinel(&mut self) {
        self.config.port = SENTINEL_PORT;
        self.config.protected_mode = false;
        self.sentinel = Some(Vec::new());
    }

    pub fn read_file(&mut self, path: &Path) -> Parsed<()> {
        let text = File::open(path).and_then(read_text);
        let text = text.map_err(|error| format!("cannot read {path:?}: {error}"))?;
        self.read(path, &text)
    }

    pub fn read(&mut self, path: &Path, text: &[u8]) -> Parsed<()> {
        let identity = path.canonicalize().unwrap_or(path.into());
        if self.open.contains(&identity) {
            return Err(format!("{path:?} includes itself"));
        }
        if self.open.len() == MAX_INCLUDE_DEPTH {
            return Err(format!("files are nested over {MAX_INCLUDE_DEPTH} deep"));
        }
        self.open.push(identity);
        for (index, line) in lines(text).enumerate() {
            let place = format!("{}, line {}", path.display(), index + 1);
            let words = words_of(line).map_err(|cause| format!("{place}: {cause}"));
            let outcome = words.and_then(|words| self.apply(&place, &words));
            self.tolerate(outcome)?;
        }
        self.open.pop();
        Ok(())
    }

    /// Passes on a line's error, unless errors are being collected.
    pub fn tolerate(&mut self, outcome: Parsed<()>) -> Parsed<()> {
        match &mut self.mistakes {
            Some(mistakes) => mistakes.extend(outcome.err()),
            None => outcome?,
        }
        Ok(())
    }

    pub fn apply(&mut self, place: &str, words: &[Vec<u8>]) -> Parsed<()> {
        let Some((name, values)) = words.split_first() else {
            return Ok(());
        };
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        let outcome = match (name.as_str(), values) {
            ("include", [pattern]) => self.include(pattern),
            ("include", _) => Err(miscount("one path", values)),
            ("rename-command", [command, new]) => self.config.renames.add(command, new),
            ("rename-command", _) => Err(miscount("a command and its new name", values)),
            ("user", _) => self.users.add(place, values),
            ("loadmodule", [path, ..]) => {
                modules::accept(path).map(|warning| self.config.module_warnings.push(warning))
            }
            ("loadmodule", []) => Err(miscount("a path", values)),
            ("sentinel", _) => self.add_sentinel_line(place, values.to_vec()),
            _ => match Setting::find(name.as_bytes()) {
                Some(setting) => self.set(setting, values),
                None => return Err(format!("{place}: {}", unknown(&name))),
            },
        };
        outcome.map_err(|cause| format!("{place}: {name}: {cause}"))
    }

    /// The errors that have been collected, and those in the users' rules.
    pub fn take_mistakes(&mut self) -> Vec<String> {
        let mut mistakes = self.mistakes.take().unwrap_or_default();
        mistakes.extend(self.users.take_mistakes(self.config.acl.new_channels));
        mistakes
    }

    /// The configuration that the lines describe, without checking that they are consistent.
    pub fn into_settings(mut self) -> Parsed<Config> {
        for (name, (setting, rules)) in self.rules {
            let outcome = setting.set(&mut self.config, &rules);
            outcome.map_err(|cause| format!("{name}: {cause}"))?;
        }
        self.config.acl.declared = self.users.build(self.config.acl.new_channels)?.into();
        Ok(self.config)
    }

    pub fn finish(mut self) -> Parsed<Config> {
        let users = self.users.clone();
        let sentinel = self.sentinel.take();
        let mut config = self.into_settings()?;
        if let Some(lines) = sentinel {
            let is_replica = config.replication.primary.is_some();
            if config.persistence.appendonly || is_replica || config.cluster.is_enabled {
                return Err(
                    "a Sentinel has no data, so it takes no appendonly, replicaof or cluster-enabled".into(),
                );
            }
            config.persistence.save.clear();
            config.sentinel = Some(SentinelState::read(lines)?);
            config.shards = 1;
        }
        users.check_against(&config).map(|()| config)
    }

    fn add_sentinel_line(&mut self, place: &str, mut words: Words) -> Parsed<()> {
        let lines = self.sentinel.as_mut();
        let lines = lines.ok_or("this is a file for Sentinel; start it with --sentinel")?;
        let Some(option) = words.first_mut() else {
            return Ok(());
        };
        option.make_ascii_lowercase();
        if option == b"monitor" && self.open.len() > 1 {
            return Err(
                "a failover rewrites this line, so it cannot be in an included file".into(),
            );
        }
        lines.push((place.into(), words));
        Ok(())
    }

    fn set(&mut self, setting: Setting, values: &[Vec<u8>]) -> Parsed<()> {
        if setting.shape() == Shape::Word && values.len() != 1 {
            return Err(miscount("one value", values));
        }
        // As in Redis, one value may hold all the words, with quotes of its own.
        let inner = match values {
            [only] if setting.shape() != Shape::Word => split_words(only),
            _ => None,
        };
        let value = inner.as_deref().unwrap_or(values).join(&b' ');
        setting.set(&mut self.config, &value)?;
        if let Shape::Rules(_) = setting.shape() {
            let entry = self.rules.entry(setting.name());
            let (_, rules) = entry.or_insert((setting, Vec::new()));
            match words(&value).next() {
                Some(_) => rules.extend(value.iter().chain(b" ")),
                None => rules.clear(),
            }
        }
        Ok(())
    }

    fn include(&mut self, pattern: &[u8]) -> Parsed<()> {
        let folder: PathBuf = self
            .config
            .started_in
            .join(&self.config.dir)
            .components()
            .collect();
        let path = Path::new(OsStr::from_bytes(pattern));
        if !pattern.iter().any(|byte| b"*?[".contains(byte)) {
            return self.read_file(&folder.join(path));
        }
        let folder = folder.to_str().map(glob::Pattern::escape);
        let pattern = folder.map(|folder| Path::new(&folder).join(path));
        let pattern = pattern
            .as_deref()
            .and_then(Path::to_str)
            .ok_or("a pattern must be UTF-8")?;
        for found in glob::glob(pattern).map_err(|error| error.msg)? {
            let found = found.map_err(|error| error.to_string())?;
            // As in a shell, a pattern does not match hidden files, such as editors' backups.
            let is_dotted = |path: &Path| {
                path.file_name()
                    .is_some_and(|name| name.as_bytes().starts_with(b"."))
            };
            if !is_dotted(&found) || is_dotted(path) {
                self.read_file(&found)?;
            }
        }
        Ok(())
    }
}

fn miscount(wanted: &str, values: &[Vec<u8>]) -> String {
    let advice = match values {
        [_, later @ ..] if later.iter().any(|word| word.starts_with(b"#")) => {
            "; a comment needs a line of its own"
        }
        [first, _, ..] if first == b"=" => "; no '=' is needed",
        [_, _, ..] => "; quote a value that has spaces",
        _ => "",
    };
    format!("it takes {wanted}, but has {}{advice}", values.len())
}

/// The error for an unknown directive. A password may be stuck to a name by mistake, so only the part that
/// could be a name is quoted.
fn unknown(word: &str) -> String {
    let is_stray = |letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter);
    let mut shown = &word[..word.find(is_stray).unwrap_or(word.len()).min(64)];
    for secret in ["requirepass", "masterauth", "primaryauth", "file-pass"] {
        shown = shown.split_inclusive(secret).next().unwrap_or_default();
    }
    let likeness = |name: &&str| strsim::normalized_damerau_levenshtein(name, shown);
    let nearest = names().max_by(|first, second| likeness(first).total_cmp(&likeness(second)));
    let nearest = nearest.expect("there are directives");
    match word[shown.len()..].chars().next() {
        None => format!("unknown directive '{shown}'; did you mean '{nearest}'?"),
        Some(next) if shown.is_empty() => {
            format!("a directive cannot begin with {next:?}; a comment begins with '#'")
        }
        Some(_) => {
            format!("unknown directive '{shown}...'; did you mean '{nearest}', and then a space?")
        }
    }
}

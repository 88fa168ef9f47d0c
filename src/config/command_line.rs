//! The command line, in redis-server's form: `shardine [FILE] [-] [--directive value ...]`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command, value_parser};

use super::lines::{read_text, words_of};
use super::reader::{self, Reader, STATEMENTS};
use super::users::load_users;
use super::values::Parsed;
use super::{Config, Directive, Machine};

pub enum Invocation {
    Serve(Box<Config>),
    /// Print this and stop, as `--help` and `--version` ask.
    Print(String),
    CheckRdb(PathBuf),
    CheckAof {
        path: PathBuf,
        fixes: bool,
        /// Holds the `rename-command` names that the file may use.
        config: Box<Config>,
    },
}

/// `words` are the arguments after the program's name. An error is one line.
pub fn from_command_line(
    words: impl Iterator<Item = OsString>,
    machine: Machine,
) -> Parsed<Invocation> {
    let words: Vec<_> = words.collect();
    let is_among = |word: &OsString, names: &[&str]| names.iter().any(|name| word == name);
    if words
        .first()
        .is_some_and(|first| is_among(first, &["check-rdb", "check-aof", "-h", "-v"]))
    {
        return other_task(&words, machine);
    }
    if let Some(at) = words
        .iter()
        .position(|word| is_among(word, &["--help", "--version"]))
    {
        return other_task(&words[at..=at], machine);
    }
    let words = words.into_iter().map(OsString::into_vec).collect();
    configure(words, machine).map(|config| Invocation::Serve(Box::new(config)))
}

/// Reads the file, then standard input, then the options.
fn configure(mut words: Vec<Vec<u8>>, machine: Machine) -> Parsed<Config> {
    let started_in = std::env::current_dir().unwrap_or_default();
    let mut reader = Reader::new(machine, started_in.clone());
    let mut reads_input = words.pop_if(|last| last == b"-").is_some();
    let first_option = words.iter().position(|word| word.starts_with(b"--"));
    let options = words.split_off(first_option.unwrap_or(words.len()));
    reads_input |= words.pop_if(|last| last == b"-").is_some();
    let options = into_lines(options)?;
    let is_sentinel = (options.iter()).any(|line| line[0].eq_ignore_ascii_case(b"sentinel"));
    if is_sentinel {
        reader.become_sentinel();
    }
    match &words[..] {
        [] if is_sentinel => return Err("a Sentinel needs a file, to keep its state in".into()),
        [] => {}
        [file] => {
            let path = Path::new(OsStr::from_bytes(file));
            reader.read_file(path)?;
            reader.config.file = Some(started_in.join(path).components().collect());
        }
        _ => {
            return Err(
                "only one file may come before the options, which begin with '--'; see --help"
                    .into(),
            );
        }
    }
    if reads_input {
        let text = read_text(std::io::stdin())
            .map_err(|error| format!("cannot read standard input: {error}"))?;
        reader.read(Path::new("standard input"), &text)?;
    }
    for line in options {
        reader.apply("command line", &line)?;
    }
    let mut config = reader.finish()?;
    if let Some(file) = &config.acl.file {
        let path = started_in.join(&config.dir).join(file);
        let path: PathBuf = path.components().collect();
        config.acl.declared = load_users(&config, &path)?.into();
    }
    Ok(config)
}

/// Groups the arguments into lines of configuration. A value may be several words, and may begin with hyphens
/// unless it is the name of a directive.
fn into_lines(options: Vec<Vec<u8>>) -> Parsed<Vec<Vec<Vec<u8>>>> {
    let mut lines = Vec::<Vec<Vec<u8>>>::new();
    for word in options {
        let option = word.strip_prefix(b"--");
        let mut parts = option
            .unwrap_or_default()
            .splitn(2, |byte| b"= ".contains(byte));
        let name = parts.next().unwrap_or_default();
        let is_known = || reader::names().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
        match (lines.last_mut(), option) {
            (Some(line), _) if option.is_none() || (line.len() == 1 && !is_known()) => {
                line.push(word)
            }
            (_, Some(option)) if option.get(name.len()) == Some(&b' ') => {
                lines.push(words_of(option).map_err(|cause| format!("command line: {cause}"))?);
            }
            _ => lines.push(
                std::iter::once(name)
                    .chain(parts)
                    .map(<[u8]>::to_vec)
                    .collect(),
            ),
        }
    }
    Ok(lines)
}

fn other_task(words: &[OsString], machine: Machine) -> Parsed<Invocation> {
    let matches = match parser(&Config::new(machine)).try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(shown) if !shown.use_stderr() => return Ok(Invocation::Print(shown.to_string())),
        Err(error) => {
            let text = error.to_string();
            let cause = text
                .lines()
                .take_while(|line| !line.is_empty())
                .map(str::trim);
            let cause = cause.collect::<Vec<_>>().join(" ");
            return Err(format!(
                "{}; see --help",
                cause.trim_start_matches("error: ")
            ));
        }
    };
    let (name, options) = matches
        .subcommand()
        .expect("the other words print and stop");
    let path = options
        .get_one::<PathBuf>("FILE")
        .expect("it is required")
        .clone();
    Ok(match name {
        "check-rdb" => Invocation::CheckRdb(path),
        _ => {
            let mut config = Box::new(Config::new(machine));
            let names = options.get_many::<OsString>("rename-command");
            let names: Vec<_> = names.into_iter().flatten().collect();
            for pair in names.chunks(2) {
                let renamed = config.renames.add(pair[0].as_bytes(), pair[1].as_bytes());
                renamed.map_err(|cause| format!("--rename-command: {cause}"))?;
            }
            let fixes = options.get_flag("fix");
            Invocation::CheckAof {
                path,
                fixes,
                config,
            }
        }
    })
}

/// The parser for `check-rdb` and `check-aof`. It lists the directives only so that `--help` shows them.
fn parser(defaults: &Config) -> Command {
    let option = |name: &'static str, value: &'static str, help: String| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    let directives = Directive::all().map(|directive| {
        let default = (directive.get)(defaults);
        let help = format!(
            "{} [default: \"{}\"]",
            directive.help,
            default.escape_ascii()
        );
        option(directive.name, directive.value, help)
    });
    let statements = STATEMENTS
        .iter()
        .map(|&[name, value, help]| option(name, value, help.into()));
    let file = Arg::new("FILE")
        .required(true)
        .value_parser(value_parser!(PathBuf));
    let fix = Arg::new("fix")
        .long("fix")
        .action(ArgAction::SetTrue)
        .help("Cut the file back to before the fault, and keep a copy of the original");
    let rename = Arg::new("rename-command")
        .long("rename-command")
        .value_names(["COMMAND", "NAME"])
        .value_parser(value_parser!(OsString))
        .action(ArgAction::Append)
        .help("A name that Redis or Valkey wrote a command under");
    let version = Arg::new("version")
        .short('v')
        .long("version")
        .help("Print version")
        .action(ArgAction::Version);
    let check_rdb = Command::new("check-rdb")
        .about("Checks a snapshot")
        .arg(&file);
    let check_aof = Command::new("check-aof")
        .about("Checks an AOF, by its manifest or as one file")
        .args([fix, rename, file]);
    Command::new("shardine")
        .no_binary_name(true)
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage(USAGE)
        .subcommands([check_rdb, check_aof])
        .disable_help_subcommand(true)
        .after_help(AFTER_HELP)
        .args(directives.chain(statements))
        .arg(version)
}

const USAGE: &str = "shardine [redis.conf] [-] [--directive value ...]
       shardine sentinel.conf --sentinel [--directive value ...]
       shardine check-rdb FILE
       shardine check-aof [--fix] [--rename-command COMMAND NAME ...] FILE";

const AFTER_HELP: &str = "A lone - reads directives from standard input. Redis's other directives \
    are accepted too, unless they would turn on a feature that shardine lacks.\n\n\
    Example: shardine redis.conf --port 7000 --bind 127.0.0.1 -::1 --metrics-port 9121";

//! The command line, in redis-server's form: `shardine [FILE] [-] [--directive value ...]`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command, value_parser};

use super::lines::{read_text, words_of};
use super::reader::{self, Reader, STATEMENTS};
use super::tls::TlsContext;
use super::users::load_users;
use super::values::Parsed;
use super::{Config, Directive, Machine};

pub enum Invocation {
    Serve(Box<Config>),
    /// Print this and stop, as `--help` asks.
    Print(String),
    Version,
    /// Holds every mistake in a configuration.
    CheckConfig(Vec<String>),
    CheckRdb(PathBuf),
    CheckAof {
        path: PathBuf,
        fixes: bool,
        /// The Unix time that the AOF is to be taken back to.
        rewinds_to: Option<i64>,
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
    let first = words.first().and_then(|first| first.to_str());
    if matches!(first, Some("check-rdb" | "check-aof")) {
        return other_task(&words, machine);
    }
    let has = |option: &str| words.iter().any(|word| word == option);
    if first == Some("-h") {
        return Ok(Invocation::Print(format!(
            "Usage: {USAGE}\n\n{SHORT_HELP}\n"
        )));
    } else if first == Some("-v") || has("--version") {
        return Ok(Invocation::Version);
    } else if has("--help") {
        return other_task(&["--help".into()], machine);
    }
    let is_check = first == Some("check-config");
    let words = words.into_iter().skip(is_check.into());
    let words: Vec<_> = words.map(OsString::into_vec).collect();
    match is_check {
        true if words.is_empty() => Err("check-config needs a file or directives; see -h".into()),
        true => Ok(Invocation::CheckConfig(check(words, machine))),
        false => {
            let mut reader = Reader::new(machine, std::env::current_dir().unwrap_or_default());
            read_all(words, &mut reader)?;
            let mut config = reader.finish()?;
            load_acl_file(&mut config).map_err(|mut mistakes| mistakes.remove(0))?;
            Ok(Invocation::Serve(Box::new(config)))
        }
    }
}

/// Finds all that is wrong with a configuration, as far as that can be done without opening a port or writing.
fn check(words: Vec<Vec<u8>>, machine: Machine) -> Vec<String> {
    let mut reader = Reader::new(machine, std::env::current_dir().unwrap_or_default());
    reader.mistakes = Some(Vec::new());
    let unreadable = read_all(words, &mut reader).err();
    let mut mistakes = reader.take_mistakes();
    mistakes.extend(unreadable);
    match reader.finish() {
        Err(cause) => mistakes.push(cause),
        Ok(mut config) => {
            mistakes.extend(load_acl_file(&mut config).err().into_iter().flatten());
            // The paths of certificates start from `dir`, as they do for the server.
            let entered = std::env::set_current_dir(&config.dir).err();
            mistakes.extend(
                entered.map(|error| format!("dir: cannot enter {:?}: {error}", config.dir)),
            );
            let tls = TlsContext::load_if_used(&config.tls);
            mistakes.extend(tls.err().map(|error| error.to_string()));
        }
    }
    mistakes
}

fn load_acl_file(config: &mut Config) -> Result<(), Vec<String>> {
    if let Some(file) = &config.acl.file {
        let path = config.started_in.join(&config.dir).join(file);
        let path: PathBuf = path.components().collect();
        config.acl.declared = load_users(config, &path)?.into();
    }
    Ok(())
}

/// Reads the file, then standard input, then the options.
fn read_all(mut words: Vec<Vec<u8>>, reader: &mut Reader) -> Parsed<()> {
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
            reader.config.file = Some(reader.config.started_in.join(path).components().collect());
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
        let outcome = reader.apply("command line", &line);
        reader.tolerate(outcome)?;
    }
    Ok(())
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
                rewinds_to: options.get_one("truncate-to-timestamp").copied(),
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
    let rewind = Arg::new("truncate-to-timestamp")
        .long("truncate-to-timestamp")
        .value_name("UNIX-TIME")
        .value_parser(value_parser!(i64))
        .conflicts_with("fix")
        .help("Drop the writes after this time, and keep a copy of the original");
    let rename = Arg::new("rename-command")
        .long("rename-command")
        .value_names(["COMMAND", "NAME"])
        .value_parser(value_parser!(OsString))
        .action(ArgAction::Append)
        .help("A name that Redis or Valkey wrote a command under");
    let check_rdb = Command::new("check-rdb")
        .about("Checks a snapshot")
        .arg(&file);
    let check_aof = Command::new("check-aof")
        .about("Checks an AOF, by its manifest or as one file")
        .args([fix, rewind, rename, file]);
    Command::new("shardine")
        .no_binary_name(true)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage(USAGE)
        .subcommands([check_rdb, check_aof])
        .disable_help_subcommand(true)
        .after_help(AFTER_HELP)
        .args(directives.chain(statements))
}

const USAGE: &str = "shardine [redis.conf] [-] [--directive value ...]
       shardine sentinel.conf --sentinel [--directive value ...]
       shardine check-config [redis.conf] [--directive value ...]
       shardine check-rdb FILE
       shardine check-aof [--fix | --truncate-to-timestamp UNIX-TIME]
                          [--rename-command COMMAND NAME ...] FILE
       shardine -v | --version";

const SHORT_HELP: &str = "\
Every directive of redis.conf is also an option. These are the most common:
  --port PORT  --bind ADDRESS...  --dir PATH  --requirepass PASSWORD
  --maxmemory BYTES  --maxmemory-policy POLICY  --appendonly yes  --save ''
  --replicaof HOST PORT  --metrics-port PORT

`shardine --help` describes all of them.";

const AFTER_HELP: &str = "A lone - reads directives from standard input. Redis's other directives \
    are accepted too, unless ignoring one would silently change results.\n\n\
    Example: shardine redis.conf --port 7000 --bind 127.0.0.1 -::1 --metrics-port 9121";

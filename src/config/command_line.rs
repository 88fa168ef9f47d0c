//! The command line, in redis-server's form: `shardine [--directive value ...]`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command, value_parser};

use super::{Config, Directive, Machine};

pub enum Invocation {
    Serve(Box<Config>),
    /// Print this and stop, as `--help` and `--version` ask.
    Print(String),
    CheckRdb(PathBuf),
    CheckAof {
        path: PathBuf,
        fixes: bool,
    },
}

/// `words` are the arguments after the program's name. An error is one line.
pub fn from_command_line(
    words: impl Iterator<Item = OsString>,
    machine: Machine,
) -> Result<Invocation, String> {
    let mut config = Config::new(machine);
    let matches = match parser(&config).try_get_matches_from(normalise(words)) {
        Ok(matches) => matches,
        Err(shown)
            if matches!(
                shown.kind(),
                ErrorKind::DisplayHelp | ErrorKind::DisplayVersion
            ) =>
        {
            return Ok(Invocation::Print(shown.to_string()));
        }
        Err(error) => return Err(one_line(&error)),
    };
    if let Some((name, options)) = matches.subcommand() {
        let path = options
            .get_one::<PathBuf>("FILE")
            .expect("it is required")
            .clone();
        return Ok(match name {
            "check-rdb" => Invocation::CheckRdb(path),
            _ => Invocation::CheckAof {
                path,
                fixes: options.get_flag("fix"),
            },
        });
    }
    for directive in Directive::all() {
        let values = matches
            .get_many::<OsString>(directive.name)
            .into_iter()
            .flatten();
        let mut values: Vec<_> = values.cloned().collect();
        if matches!(directive.name, "save" | "expire-jitter") && !values.is_empty() {
            // Rules add up, and an empty one drops those before it.
            let last = values.rsplit(|value| value.is_empty()).next();
            values = vec![last.unwrap_or_default().join(" ".as_ref())];
        }
        for value in values {
            (directive.set)(&mut config, value.as_bytes()).map_err(|reason| {
                format!("bad value {value:?} for --{}: {reason}", directive.name)
            })?;
        }
    }
    Ok(Invocation::Serve(Box::new(config)))
}

fn parser(defaults: &Config) -> Command {
    let argument = |directive: &Directive| {
        let default = (directive.get)(defaults);
        Arg::new(directive.name)
            .long(directive.name)
            .aliases(directive.alias)
            .value_name(directive.value)
            .help(format!(
                "{} [default: \"{}\"]",
                directive.help,
                default.escape_ascii()
            ))
            .action(ArgAction::Append)
            .allow_negative_numbers(true)
            .value_parser(value_parser!(OsString))
    };
    let file = Arg::new("FILE")
        .required(true)
        .value_parser(value_parser!(PathBuf));
    let fix = Arg::new("fix")
        .long("fix")
        .action(ArgAction::SetTrue)
        .help("Cut the file back to before the fault, and keep a copy of the original");
    Command::new("shardine")
        .no_binary_name(true)
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("shardine [--directive value ...]\n       shardine check-rdb FILE\n       shardine check-aof [--fix] FILE")
.subcommand(Command::new("check-rdb").about("Checks a snapshot").arg(&file))
.subcommand(Command::new("check-aof").about("Checks an AOF, by its manifest or as one file").args([fix, file]))
.disable_help_subcommand(true)
.args_conflicts_with_subcommands(true)
        .after_help("Example: shardine --port 7000 --bind 127.0.0.1 -::1 --metrics-port 9121")
        .args(Directive::all().map(argument))
        .arg(
            Arg::new("version")
                .short('v')
                .long("version")
                .help("Print version")
                .action(ArgAction::Version),
        )
}

/// Rewrites each directive and its value as one word, `--name=value`. As in Redis, the name may be
/// in any letter case, and a value may be several words or begin with a hyphen.
fn normalise(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words = words.map(OsString::into_vec).peekable();
    let mut normal = Vec::new();
    while let Some(mut word) = words.next() {
        if let Some(directive) = word.strip_prefix(b"--").and_then(Directive::find) {
            let most = if directive.value.ends_with("...") {
                usize::MAX
            } else {
                1
            };
            let is_value = |word: &Vec<u8>| !word.starts_with(b"--");
            let values: Vec<_> = std::iter::from_fn(|| words.next_if(is_value))
                .take(most)
                .collect();
            word.make_ascii_lowercase();
            if !values.is_empty() {
                word.push(b'=');
                word.extend(values.join(&b' '));
            }
        }
        normal.push(OsString::from_vec(word));
    }
    normal
}

fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let cause = text
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    match error.get(ContextKind::SuggestedArg) {
        Some(similar) => format!("{cause}; did you mean '{similar}'?"),
        None => format!("{cause}; see --help"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MACHINE: Machine = Machine {
        cores: 4,
        open_files: 1024,
    };

    fn parse(line: &str) -> Result<Config, String> {
        match from_command_line(line.split(' ').map(OsString::from), MACHINE)? {
            Invocation::Serve(config) => Ok(*config),
            Invocation::Print(text) => Err(text),
            _ => Err("a check".into()),
        }
    }

    fn shown(config: &Config, name: &str) -> String {
        String::from_utf8((Directive::find(name.as_bytes()).unwrap().get)(config)).unwrap()
    }

    #[test]
    fn values_may_be_several_words_hyphenated_or_empty() {
        let line = "--BIND 127.0.0.1 -::1 --save  --list-max-ziplist-size -3 --requirepass -x \
                    --port 1 --port=2 --proto-max-bulk-len 2MB";
        let config = parse(line).unwrap();
        assert_eq!(shown(&config, "bind"), "127.0.0.1 -::1");
        assert_eq!(shown(&config, "list-max-listpack-size"), "-3");
        assert_eq!((config.port, config.data.max_string_len), (2, 2 << 20));
        assert_eq!(config.requirepass, b"-x");
    }

    #[test]
    fn a_mistake_is_named_in_one_line() {
        for (line, expected) in [
            ("--prot 1", "did you mean '--port'?"),
            ("--port", "a value is required for '--port"),
            ("--port 70000", "between 1 and 65535"),
            ("--port 1 2", "unexpected argument '2'"),
            ("--bind a\nb", "\"a\" is not an IP address"),
            ("--maxclients 5000", "try with 960"),
        ] {
            let error = parse(line).unwrap_err();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
    }

    #[test]
    fn every_directive_accepts_what_it_shows() {
        let mut config = Config::new(MACHINE);
        for directive in Directive::all() {
            let value = (directive.get)(&config);
            assert_eq!(
                (directive.set)(&mut config, &value),
                Ok(()),
                "{}",
                directive.name
            );
            assert_eq!((directive.get)(&config), value);
        }
    }
}

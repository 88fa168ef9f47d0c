//! The `shardine` program.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use shardine::config::{Invocation, from_command_line};
use shardine::services::persistence::{self, Repair};
use shardine::state::persistence::Error;
use shardine::{commands, runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    runtime::begin_in_small_pages();
    abort_on_panic();
    commands::install();
    let outcome = match from_command_line(arguments(), runtime::machine()) {
        Ok(Invocation::Serve(config)) => runtime::serve(*config).map_err(|error| error.to_string()),
        Ok(Invocation::Print(text)) => print(&text),
        Ok(Invocation::Version) => print(&version()),
        Ok(Invocation::CheckConfig(mistakes)) => match mistakes.len() {
            0 => print("The configuration is valid.\n"),
            count => print(&(mistakes.join("\n") + "\n"))
                .and(Err(format!("mistakes in the configuration: {count}"))),
        },
        Ok(Invocation::CheckRdb(path)) => check(|report| persistence::check_rdb(&path, report)),
        Ok(Invocation::CheckAof {
            path,
            fixes,
            rewinds_to,
            config,
        }) => {
            commands::serve(&config);
            let repair = match (fixes, rewinds_to) {
                (_, Some(second)) => Repair::Rewind(second),
                (true, None) => Repair::Fix,
                (false, None) => Repair::Nothing,
            };
            check(|report| persistence::check_aof(&path, repair, report))
        }
        Err(mistake) => Err(mistake),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("shardine: {cause}");
            ExitCode::FAILURE
        }
    }
}

/// The arguments after the program's name. Under the name of one of Redis's or Valkey's programs, they gain what
/// makes this that program.
fn arguments() -> impl Iterator<Item = OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let program = words
        .first()
        .and_then(|path| Path::new(path).file_name()?.to_str());
    let role =
        program.and_then(|name| name.strip_prefix("redis-").or(name.strip_prefix("valkey-")));
    let asks_version = words.iter().any(|word| word == "-v" || word == "--version");
    match role {
        Some("sentinel") => {
            let end = words.len() - usize::from(words.last().is_some_and(|last| last == "-"));
            words.insert(end, "--sentinel".into());
        }
        Some(task @ ("check-rdb" | "check-aof")) if !asks_version => words.insert(1, task.into()),
        _ => {}
    }
    words.into_iter().skip(1)
}

/// Scripts that check for a version of Redis look for `v=`.
fn version() -> String {
    format!(
        "Redis server v={} sha={}:{} malloc=mimalloc bits={} build=shardine-{}\n",
        commands::REDIS_VERSION,
        env!("SHARDINE_COMMIT"),
        env!("SHARDINE_DIRTY"),
        usize::BITS,
        env!("CARGO_PKG_VERSION")
    )
}

fn print(text: &str) -> Result<(), String> {
    let printed = std::io::stdout().write_all(text.as_bytes());
    printed.map_err(|error| error.to_string())
}

fn check(run: impl FnOnce(&mut Vec<String>) -> Result<(), Error>) -> Result<(), String> {
    let mut report = Vec::new();
    let outcome = run(&mut report);
    report.iter().for_each(|line| println!("{line}"));
    outcome.map_err(|error| error.to_string())
}

/// A server that has lost a worker, or the shard that it held, must not go on serving.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        // A daemon has no standard error.
        tracing::error!("{panic}");
        std::process::abort();
    }));
}

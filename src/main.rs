//! The `shardine` program.

use std::io::Write;
use std::process::ExitCode;

use shardine::config::{Invocation, from_command_line};
use shardine::{persistence, runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    abort_on_panic();
    let outcome = match from_command_line(std::env::args_os().skip(1), runtime::machine()) {
        Ok(Invocation::Serve(config)) => runtime::serve(*config).map_err(|error| error.to_string()),
        Ok(Invocation::Print(text)) => std::io::stdout()
            .write_all(text.as_bytes())
            .map_err(|error| error.to_string()),
        Ok(Invocation::CheckRdb(path)) => check(|report| persistence::check_rdb(&path, report)),
        Ok(Invocation::CheckAof { path, fixes }) => {
            check(|report| persistence::check_aof(&path, fixes, report))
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

fn check(
    run: impl FnOnce(&mut Vec<String>) -> Result<(), persistence::Error>,
) -> Result<(), String> {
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

//! Scripts and functions. All of these that touch the interpreters run in the order of the turns.

mod caller;
mod explain;
mod functions;
mod run;
mod scripts;

pub use self::run::script_flags;
use super::server::flush_mode;
use super::{Context, Family};
use crate::catalog::{Args, Categories};
use crate::resp::Error;
use crate::state::control::ControlRequest;
use crate::store::keyspace::Flush;

pub const FAMILY: Family = Family {
    group: "scripting",
    category: Categories::SCRIPTING,
    tables: &[
        run::COMMANDS,
        scripts::COMMANDS,
        explain::COMMANDS,
        functions::COMMANDS,
    ],
};

/// Drops what `take` returns, in the way that a FLUSH with these arguments asks.
fn flush<T: Send + 'static>(
    context: &Context,
    args: &Args,
    take: impl FnOnce() -> T,
    misuse: &'static str,
) -> Result<(), Error> {
    let mode =
        flush_mode(&args.slice(1..args.len()), &context.config.data).or(Err(Error::new(misuse)))?;
    let old = take();
    if mode == Flush::Background {
        context
            .server
            .control
            .ask(ControlRequest::Free(Box::new(old)));
    }
    Ok(())
}

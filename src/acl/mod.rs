//! Users and their rights. A [`User`] never changes: each client holds the current one of its name,
//! and the one writer, which holds all shards, hands out a new one.

mod commands;
mod denial;
mod directory;
mod file;
mod log;
mod patterns;
mod rule;
mod selector;
#[cfg(test)]
mod tests;
mod user;

pub use self::commands::category_named;
pub use self::denial::{Denial, Site};
pub use self::directory::{Acl, Users};
pub use self::file::{read_file, save_file};
pub use self::log::{Entry, Reason};
pub use self::rule::{BadRule, Fault};
pub use self::selector::{NewChannels, Selector};
pub use self::user::{DEFAULT_USER, Password, User, hex};
use crate::admin::Admin;
use crate::clients::Client;
use crate::commands::{Args, Context, Registered};

/// Checks a command that is about to run against the client's current user, and records a denial.
/// The number of arguments must suit the command.
#[inline]
pub fn authorize(
    context: &Context,
    command: &Registered,
    args: &Args,
    site: Site,
) -> Result<(), Denial> {
    if !context.client.is_restricted() {
        return Ok(());
    }
    let outcome = context.client.user().check_to_run(command, args);
    outcome.inspect_err(|denial| denial.record(context, context.client, site))
}

/// Whether the client's user has the rights to a command, its keys and its channels. Nothing is
/// recorded.
#[inline]
pub fn check(client: &Client, command: &Registered, args: &Args) -> Result<(), Denial> {
    match client.is_restricted() {
        true => client.user().check(command, args),
        false => Ok(()),
    }
}

/// Makes the client a user who exists and is on, with no password asked, and says whether it did.
pub fn log_in_as(admin: &Admin, client: &Client, name: &[u8]) -> bool {
    admin.acl.log_in(client, name, |_| true)
}

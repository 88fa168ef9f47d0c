//! Users and their rights. A [`User`] never changes: each client holds the current one of its name,
//! and the one writer, which holds all shards, hands out a new one.

mod commands;
mod denial;
mod file;
mod patterns;
mod rule;
mod selector;
#[cfg(test)]
mod tests;
mod user;

pub use self::commands::category_named;
pub use self::denial::{Denial, Reason, Site};
pub use self::file::{Declarations, file_text, load_users};
pub use self::rule::{BadRule, Fault};
pub use self::selector::{NewChannels, Selector};
pub use self::user::{DEFAULT_USER, Password, User, Users, hex};

//! ACL users and their permissions. A [`User`] is immutable. Each client holds the current version of its user,
//! and a change, made while holding all shards, gives every such client a new version.

mod absent;
mod commands;
mod databases;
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
pub use self::user::{DEFAULT_USER, INTERNAL_USER, Password, User, Users, hex};

//! Which user each client is, and the log of what has been denied. Users and their rules are in
//! `config::users`.

mod directory;
mod file;
mod log;

pub use self::directory::Acl;
pub use self::file::{read_file, save_file};
pub use self::log::AclLogEntry;

//! Writes the running configuration, and a Sentinel's state, back into their files.

mod rewrite;
mod sentinel;

pub use self::rewrite::rewrite;
pub use self::sentinel::save_sentinel;

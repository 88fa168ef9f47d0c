//! The layout of the filters that shardine 0.2 and earlier made, stored as `shrdbloom`. Their bits cannot be
//! converted, so they keep this layout for as long as they exist.

mod filter;
mod layer;
pub mod rdb;
mod shape;
#[cfg(test)]
mod tests;

pub use self::filter::{Blocked, Design};
pub use self::layer::Item;

//! What vector sets and search indexes share: stored vectors, their distances, and the HNSW graph over them.
//!
//! Nodes are numbered from 0 with no gaps. When one is removed, the last takes its number.

mod codes;
mod graph;
mod kernels;
mod linking;
mod pages;
mod search;
#[cfg(test)]
mod tests;

pub use self::codes::{Code, Codes, Encoding, Header, Measure};
pub use self::graph::{Graph, MAX_LEVEL};
pub use self::kernels::sum_pairs;
pub use self::pages::Pages;
pub use self::search::{Nearest, Neighbour};

pub type NodeId = u32;

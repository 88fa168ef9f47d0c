//! Whatever has a thread or posts turns of its own, and is not a worker.

pub mod cluster;
pub mod config_files;
pub mod control;
pub mod dial;
pub mod link;
pub mod migrate;
pub mod persistence;
pub mod prometheus;
pub mod trainer;

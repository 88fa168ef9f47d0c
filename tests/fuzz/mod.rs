//! A fuzz target for each parser, and one for commands. `cargo test` gives each its kept inputs, its
//! seeds and some seeded mutations of those; `tests/fuzz/run` gives it to libFuzzer.

mod aof;
mod cluster;
mod commands;
mod config;
mod harness;
mod json;
mod lua;
mod rdb;
mod rig;
mod search;
mod sentinel;
mod text;

//! The parts of other tests that make seeds: commands of every family, values of every type, and an AOF.
#![allow(dead_code)]

#[path = "../differential/command.rs"]
pub mod command;
#[path = "../differential/compare.rs"]
pub mod compare;
#[path = "../differential/contents.rs"]
pub mod contents;
#[path = "../faults/disk.rs"]
pub mod disk;
#[path = "../differential/families/mod.rs"]
pub mod families;
#[path = "../differential/follow_ups.rs"]
pub mod follow_ups;
#[path = "../differential/generator.rs"]
pub mod generator;
#[path = "../differential/grammar.rs"]
pub mod grammar;
#[path = "../differential/pair.rs"]
pub mod pair;
#[path = "../../src/store/rdb/tests/samples.rs"]
pub mod samples;
#[path = "../faults/server.rs"]
pub mod server;
#[path = "../support/mod.rs"]
pub mod support;
#[path = "../differential/template.rs"]
pub mod template;
#[path = "../differential/values.rs"]
pub mod values;

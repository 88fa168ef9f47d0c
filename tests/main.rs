//! The integration tests, linked as one binary so that the build stays quick. `docs/testing.md` describes each
//! module. A test that needs another program is marked `#[ignore]`, and fails if it is run without that program.

mod differential;
mod faults;
mod fuzz;
mod modules;
mod monitoring;
mod peers;
mod server;
mod simulation;
mod soak;

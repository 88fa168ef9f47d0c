//! The added types against the Redis modules that they stand in for. The modules cannot be built here, so what they
//! replied is kept in `recordings/`. `docs/testing.md` says how to compare with the real ones and record them again.

mod json;
mod recording;
mod search;
mod sketches;

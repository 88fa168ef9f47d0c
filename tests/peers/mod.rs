//! shardine together with Redis's own tools, Sentinels and cluster nodes.

mod sentinels;
mod tools;

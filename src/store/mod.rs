//! The data: the collections, the keyspace of one shard that holds them, and the RDB format that saves them.

pub mod keyspace;
pub mod rdb;
pub mod types;

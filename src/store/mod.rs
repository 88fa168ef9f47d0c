//! The data: the collections, the keyspace of one shard that holds them, the dictionaries that compress
//! them, and the RDB format that saves them.

pub mod compression;
pub mod keyspace;
pub mod prefix;
pub mod rdb;
pub mod types;

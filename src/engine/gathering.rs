//! Collects the shards' results of a command that maps and reduces. The thread that adds the last of them writes
//! the reply.

use std::sync::{Arc, OnceLock};

use crate::commands::{MapReduce, Mapped};
use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::Client;
use crate::store::keyspace::ShardId;

pub struct Gathering {
    pub work: &'static MapReduce,
    pub client: Arc<Client>,
    shards: usize,
    results: Mutex<Vec<(ShardId, Mapped)>>,
    pub reply: OnceLock<Vec<u8>>,
}

impl Gathering {
    pub fn new(work: &'static MapReduce, client: &Arc<Client>, shards: usize) -> Self {
        Self {
            work,
            client: Arc::clone(client),
            shards,
            results: Mutex::default(),
            reply: OnceLock::new(),
        }
    }

    /// If this is the last result, returns them all, in the order of the shards.
    pub fn add(&self, shard: ShardId, result: Mapped) -> Option<Vec<Mapped>> {
        let mut results = lock(&self.results);
        results.push((shard, result));
        (results.len() == self.shards).then(|| {
            results.sort_by_key(|(shard, _)| *shard);
            results.drain(..).map(|(_, result)| result).collect()
        })
    }
}

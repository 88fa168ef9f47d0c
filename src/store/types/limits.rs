//! The sizes past which a collection leaves its packed encoding. Each is one of Redis's directives.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    /// The longest sparse HyperLogLog, with its header.
    pub hll_sparse_max_bytes: usize,
    /// Elements in a chunk if positive; -1 to -5 mean 4, 8, 16, 32 and 64 KB.
    pub list_max_listpack_size: i64,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub stream_node_max_bytes: usize,
    pub stream_node_max_entries: usize,
    /// Seconds for which a new stream remembers idempotent IDs.
    pub stream_idmp_duration: usize,
    /// Idempotent IDs that a new stream remembers for each producer.
    pub stream_idmp_maxsize: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            hll_sparse_max_bytes: 3000,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            stream_node_max_bytes: 4096,
            stream_node_max_entries: 100,
            stream_idmp_duration: 100,
            stream_idmp_maxsize: 100,
        }
    }
}

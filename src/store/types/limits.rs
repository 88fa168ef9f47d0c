//! The types' limits: when a collection leaves its packed encoding, how large its nodes are, and what a stream
//! remembers for XADD IDMP. Each is one of Redis's directives.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most bytes that a slice of an array with several elements takes.
    pub array_slice_size: usize,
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
    /// The seconds for which a stream remembers the IDs given to XADD IDMP. A stream copies this when it is created.
    pub stream_idmp_duration: usize,
    /// How many of those IDs a stream remembers for each producer. This is copied too.
    pub stream_idmp_maxsize: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            array_slice_size: 4096,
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

//! The tips in COMMAND's reply: whether a reply can be predicted, and how a proxy or a client that
//! spreads keys over several servers should send a command and merge the replies.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tip {
    RandomOutput,
    RandomOrder,
    ToAllNodes,
    ToAllShards,
    SplitByKeys,
    SpecialRequest,
    MergeByAnd,
    MergeByMin,
    MergeBySum,
    OneSucceeded,
    AllSucceeded,
    SpecialResponse,
}

impl Tip {
    pub fn name(self) -> &'static str {
        match self {
            Self::RandomOutput => "nondeterministic_output",
            Self::RandomOrder => "nondeterministic_output_order",
            Self::ToAllNodes => "request_policy:all_nodes",
            Self::ToAllShards => "request_policy:all_shards",
            Self::SplitByKeys => "request_policy:multi_shard",
            Self::SpecialRequest => "request_policy:special",
            Self::MergeByAnd => "response_policy:agg_logical_and",
            Self::MergeByMin => "response_policy:agg_min",
            Self::MergeBySum => "response_policy:agg_sum",
            Self::OneSucceeded => "response_policy:one_succeeded",
            Self::AllSucceeded => "response_policy:all_succeeded",
            Self::SpecialResponse => "response_policy:special",
        }
    }
}

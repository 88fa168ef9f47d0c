//! The tips in COMMAND's reply: whether a reply can be predicted, and how a proxy or a client that
//! spreads keys over several servers should send a command and merge the replies.

use crate::commands::{Handler, Merge, Registered};

/// Each tip, with the commands that have it. Those of split commands follow from how they merge.
const TIPS: &[(&str, &str)] = &[
    (
        "nondeterministic_output",
        "client|info client|list dump hpttl hrandfield hscan httl info lastsave migrate memory|doctor
         memory|malloc-stats memory|stats object|encoding object|freq object|idletime
         object|refcount pttl randomkey scan spop srandmember sscan time ttl xadd xautoclaim xclaim
         xinfo|consumers xpending xtrim zrandmember zscan hotkeys|get slowlog|get slowlog|len
         latency|doctor latency|graph latency|histogram latency|history latency|latest function|stats
         cluster|bumpepoch cluster|count-failure-reports cluster|getkeysinslot cluster|info cluster|links
         cluster|myshardid cluster|nodes cluster|replicas cluster|shards cluster|slaves cluster|slot-stats
         cluster|slots",
    ),
    (
        "nondeterministic_output_order",
        "function|list command command|docs command|info command|list hgetall hkeys hvals keys module|list sdiff
         sinter smembers sunion",
    ),
    (
        "request_policy:all_nodes",
        "script|load client|setinfo client|setname config|resetstat config|rewrite config|set script|flush
         latency|doctor latency|graph latency|histogram latency|history latency|latest latency|reset
         slowlog|get slowlog|len slowlog|reset acl|deluser acl|save acl|setuser",
    ),
    (
        "request_policy:all_shards",
        "cluster|slot-stats dbsize flushall flushdb function|flush info keys memory|doctor memory|malloc-stats
         memory|purge memory|stats ping randomkey wait waitaof script|exists script|kill function|delete
         function|kill function|load function|restore function|stats",
    ),
    ("request_policy:multi_shard", "msetex"),
    (
        "request_policy:special",
        "hotkeys|get hotkeys|reset hotkeys|start hotkeys|stop scan",
    ),
    ("response_policy:agg_logical_and", "script|exists"),
("response_policy:one_succeeded", "function|kill script|kill"),
("response_policy:agg_min", "wait waitaof"),
    (
        "response_policy:agg_sum",
        "dbsize latency|reset slowlog|len",
    ),
    (
        "response_policy:all_succeeded",
        "client|setinfo client|setname config|resetstat config|rewrite config|set flushall flushdb
         function|flush memory|purge msetex ping script|flush slowlog|reset script|load function|delete
         function|load function|restore acl|deluser acl|save
         acl|setuser",
    ),
    (
        "response_policy:special",
        "function|stats info memory|doctor memory|malloc-stats memory|stats randomkey scan hotkeys|get
         latency|doctor latency|graph latency|histogram latency|history latency|latest",
    ),
];

pub fn tips(command: &Registered) -> Vec<&'static str> {
    const SPLIT: &str = "request_policy:multi_shard";
    match command.handler {
        Handler::Split(_, Merge::Array) => vec![SPLIT],
        Handler::Split(_, Merge::Sum) => vec![SPLIT, "response_policy:agg_sum"],
        Handler::Split(_, Merge::Ok) => vec![SPLIT, "response_policy:all_succeeded"],
        _ => {
            let has_it = |names: &str| {
                names
                    .split_ascii_whitespace()
                    .any(|name| name == command.name)
            };
            let listed = TIPS.iter().filter(|(_, names)| has_it(names));
            listed.map(|(tip, _)| *tip).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::Registry;

    #[test]
    fn every_listed_command_exists_and_gets_its_tip() {
        for (tip, names) in TIPS {
            for name in names.split_ascii_whitespace() {
                let command = Registry::get()
                    .all()
                    .iter()
                    .find(|command| command.name == name);
                assert!(tips(command.expect(name)).contains(tip), "{name}");
            }
        }
    }
}

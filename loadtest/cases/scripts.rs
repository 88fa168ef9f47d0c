//! Scripts, called by their digests: the least that one can do, and the kinds that libraries send.

use super::{FEW_STRINGS, row};
use crate::scanner::Expect::{Bulk, Integer, Status};
use crate::workload::SpeedCase;

const TARGET: f64 = 1.5;

/// Every server is given all of these. `<name>` in a template is the digest.
#[rustfmt::skip]
pub const SOURCES: &[(&str, &str)] = &[
    ("get-declared", "return redis.call('GET', KEYS[1])"),
    ("set-declared", "return redis.call('SET', KEYS[1], ARGV[1])"),
    ("copy-undeclared", "return redis.call('SET', 'copy:' .. ARGV[1], redis.call('GET', ARGV[1]))"),
    ("rate-limit", "local count = redis.call('INCR', KEYS[1])
        if count == 1 then redis.call('EXPIRE', KEYS[1], 600) end
        return count"),
    ("job", "local job = {id = ARGV[1], data = ARGV[2], options = {attempts = 3, delay = 1.5, tags = {'a', 'b'}}}
        local options = cmsgpack.unpack(cmsgpack.pack(job.options))
        redis.call('HSET', 'job:' .. ARGV[1], 'body', cjson.encode(job), 'attempts', options.attempts)
        return #cjson.decode(redis.call('HGET', 'job:' .. ARGV[1], 'body')).data"),
    ("release", "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
        return redis.call('DEL', KEYS[1])"),
    ("rewrite", "return redis.call('SADD', KEYS[1], redis.call('SMEMBERS', KEYS[1])[1])"),
    ("compute", "local sum, parts = 0, {}
        for i = 1, 100 do sum = sum + i % 7 table.insert(parts, i) end
        for _, part in pairs(parts) do sum = sum + math.floor(part / 2) end
        return sum"),
];

/// Every server is given this too.
pub const LIBRARY: &str = "#!lua name=loadtest
    redis.register_function('get', function(keys) return redis.call('GET', keys[1]) end)
    redis.register_function('rewrite', function(keys)
        return redis.call('SADD', keys[1], redis.call('SMEMBERS', keys[1])[1])
    end)";

#[rustfmt::skip]
pub const ROWS: &[SpeedCase] = &[
    row("script-get", FEW_STRINGS, &[("EVALSHA <get-declared> 1 <key>", Bulk)]).target(TARGET),
    row("script-set", FEW_STRINGS, &[("EVALSHA <set-declared> 1 <key> <value>", Status)]).target(TARGET),
    row("script-undeclared", FEW_STRINGS, &[("EVALSHA <copy-undeclared> 0 <key>", Status)]).target(TARGET),
    row("script-rate-limit", FEW_STRINGS, &[("EVALSHA <rate-limit> 1 rate:<key>", Integer)]).target(TARGET),
    row("script-job", FEW_STRINGS, &[("EVALSHA <job> 0 <key> <value>", Integer)]).slow().target(TARGET),
    row("script-compute", FEW_STRINGS, &[("EVALSHA <compute> 0", Integer)]).slow().target(TARGET),
    row("function-get", FEW_STRINGS, &[("FCALL get 1 <key>", Bulk)]).target(TARGET),
];

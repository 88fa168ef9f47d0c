//! Scripts and functions: commands that are called from them, what they return, and Lua's libraries.

use crate::differential::compare::Compare::Type;
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "scripting",
    templates: TEMPLATES,
};

/// `lua/` compares the language itself, with generated programs.
#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact(r#"(EVAL|EVAL|EVAL_RO) ('return redis.call(unpack(ARGV))'|'return redis.pcall(unpack(ARGV))'
             |'redis.setresp(3) return redis.call(unpack(ARGV))'|'return {pcall(redis.call, unpack(ARGV))}') 0
             (GET <key>|SET <key:string> <value>|INCR <key:counter>|MGET {<key>}|MSET {<key:string> <word>}
             |DEL {<key>}|EXISTS {<key>}|RPUSH <key:list> {<member>}|LRANGE <key:list> 0 -1|BLPOP <key:list> 0
             |ZADD <key:zset> <score> <member>|ZRANGE <key:zset> 0 -1 WITHSCORES|ZSCORE <key:zset> <member>
             |RENAME <key> <sibling-key>|SELECT <db>|PING|PUBLISH news <word>|NOSUCH|GET|MULTI)"#).often().intact(),
    exact("EVAL 'return {KEYS, ARGV}' <-1..3> {<key>}").intact(),
    exact("COMMAND GETKEYS EVAL 'return' <-1..2> [{<key>}]").rarely().intact(),
    exact(r#"EVAL 'return redis.call("ECHO", ARGV[1] * 1)' 0 (<-999..999>|0.1|1e17|9007199254740993|2.5e-9)"#).intact(),
    exact(r#"EVAL ('return {1, 2.9, true, false, nil, 3}'|'return {err = ARGV[1]}'|'return {ok = ARGV[1]}'
             |'return {{double = 1.5}, {map = {a = 1}}, {set = {a = 1}}}'|'return redis.sha1hex(ARGV[1])'
             |'x = 1'|'return x'|'return +'|'error(ARGV[1])') 0 <member>"#).intact(),
    exact("EVAL ('local text = cjson.encode(ARGV) return {text, cjson.decode(text)}'
           |'local packed = cmsgpack.pack(ARGV, #ARGV) return {packed, cmsgpack.unpack(packed)}') 0 {<value>}").intact(),
    exact(r#"EVAL 'local n = ARGV[1] * 2 ^ ARGV[2] return {cjson.encode(n), cmsgpack.pack(n), struct.pack(">dh", n, ARGV[1])}'
             0 <-70000..70000> <-30..50>"#).intact(),
    exact(r#"EVAL 'local ok, value = pcall(cjson.decode, table.concat(ARGV)) return ok or value' 0
             {('['|']'|'{'|'}'|':'|','|'"a"'|'"'|'\'|'\u00e9'|'-'|'1'|'.5'|'e'|'true'|'null'|' ')}12"#).intact(),
    exact("SCRIPT LOAD 'return ARGV' ; (EVALSHA|EVALSHA_RO) '4cf2342858f27cba86b2b790280b0ba54885a7d0' 0 {<word>}"),
    exact("SCRIPT EXISTS {('4cf2342858f27cba86b2b790280b0ba54885a7d0'|<word>)}").seldom(),
    exact("(SCRIPT|FUNCTION) FLUSH [SYNC|ASYNC|LATER]").rarely(),
    exact("(SCRIPT|FUNCTION) KILL").rarely().unnested().refused(),
    exact("SCRIPT DEBUG NO").rarely().intact().first_in_pipeline(),
    exact("FUNCTION LOAD [REPLACE] ('#!lua name=one\nredis.register_function(\"get\", function(keys) return redis.call(\"GET\", keys[1]) end)'
           |'#!lua name=two\nredis.register_function{function_name = \"GET\", callback = function(_, args) return args end, flags = {\"no-writes\"}}'
           |'#!lua name=one\nreturn'|'#!lua\n'|'return')").seldom(),
    exact("(FCALL|FCALL_RO) (get|nosuch) 1 <key> [<word>]"),
    exact("FUNCTION (DELETE (one|two)|LIST [WITHCODE] [LIBRARYNAME <pattern>]|RESTORE <word> [FLUSH|APPEND])").seldom().intact(),
    exact("FUNCTION STATS").seldom().unnested(),
    compared(Type, "FUNCTION DUMP").rarely(),
];

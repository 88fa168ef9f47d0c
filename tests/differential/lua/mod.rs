//! Runs written and generated Lua programs on shardine and on Redis, and compares the replies byte for byte.

mod grammar;

use fastrand::Rng;
use support::{Client, Launch, Value};

use crate::differential::settings::Settings;

const STEPS_PER_PROGRAM: usize = 12;
const DEPTH: usize = 4;

/// `step` records what a function returns or raises, with tables in the order of `pairs`. The
/// collector is stopped because it decides whether a deleted key's place in a table is used again.
const PRELUDE: &str = "collectgarbage('stop') math.randomseed(7) redis.call('FLUSHDB')
local json, shown, n, s, t = cjson.new(), {}, 3, 'hello world', {10, 20, 30}
local function show(value, depth)
    if type(value) == 'string' then return '<' .. value .. '>' end
    if type(value) == 'function' then return 'function' end
    if type(value) ~= 'table' then return tostring(value) end
    if depth > 3 then return '...' end
    local parts = {'#' .. #value}
    for key, item in pairs(value) do
        parts[#parts + 1] = show(key, depth + 1) .. '=' .. show(item, depth + 1)
    end
    return '{' .. table.concat(parts, ' ') .. '}'
end
local function pack(...) return {count = select('#', ...), ...} end
local function step(action) shown[#shown + 1] = show(pack(pcall(action)), 0) end
";

/// Returns the program and its steps, which are on a line each.
fn program(rng: &mut Rng) -> (String, Vec<String>) {
    let mut steps: Vec<_> = (0..STEPS_PER_PROGRAM)
        .map(|_| grammar::expand("step(function(...) @step end)", DEPTH, rng))
        .collect();
    steps.push(grammar::expand("return {shown, @last}", DEPTH, rng));
    (format!("{PRELUDE}{}", steps.join("\n")), steps)
}

/// What the steps recorded. There is nothing if the last line failed.
fn records(reply: &Value) -> &[Value] {
    let first = reply.as_items().and_then(<[_]>::first);
    first.and_then(Value::as_items).unwrap_or_default()
}

fn assert_same(steps: &[String], ours: &Value, theirs: &Value) {
    for (at, (ours, theirs)) in records(ours).iter().zip(records(theirs)).enumerate() {
        assert_eq!(ours, theirs, "at the last of\n{}", steps[..=at].join("\n"));
    }
    assert_eq!(ours, theirs, "at the last of\n{}", steps.join("\n"));
}

fn with_both(test: impl FnOnce(&Settings, &mut [Client; 2])) {
    let settings = Settings::from_env();
    let servers = [&settings.server, &settings.redis].map(|binary| {
        let server = Launch::new(binary).start();
        server.unwrap_or_else(|error| panic!("{error}"))
    });
    test(
        &settings,
        &mut servers.each_ref().map(|server| server.client()),
    );
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn probes_of_the_dialect_give_the_results_of_redis() {
    with_both(|_, clients| {
        let lines = include_str!("probes.txt").lines();
        for probe in lines.filter(|line| !line.is_empty() && !line.starts_with("--")) {
            let command = ["EVAL", probe, "0"];
            let [ours, theirs] = clients.each_mut().map(|client| client.call(&command));
            assert_eq!(ours, theirs, "{probe}");
        }
    });
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn generated_programs_give_the_results_of_redis() {
    with_both(|settings, clients| {
        let mut rng = Rng::with_seed(settings.seed);
        let mut successes = 0;
        for _ in 0..settings.lua_programs {
            let (source, steps) = program(&mut rng);
            let command = ["EVAL", &source, "2", "k1", "k2", "1", "two", "3.5"];
            let [ours, theirs] = clients.each_mut().map(|client| client.call(&command));
            assert_same(&steps, &ours, &theirs);
            let texts = records(&theirs).iter().filter_map(Value::as_bytes);
            successes += texts
                .filter(|text| text.windows(7).any(|part| part == b" 1=true"))
                .count();
        }
        let steps = settings.lua_programs * STEPS_PER_PROGRAM;
        assert!(
            successes * 3 > steps,
            "only {successes} of {steps} steps ran without an error"
        );
    });
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn damaged_source_gets_the_errors_of_redis() {
    with_both(|settings, clients| {
        let mut rng = Rng::with_seed(settings.seed);
        let mut refusals = 0;
        for _ in 0..settings.lua_programs {
            let mut source = grammar::expand("@step", DEPTH, &mut rng);
            let at = rng.usize(..source.len());
            let end = source.len().min(at + rng.usize(..3));
            source.replace_range(at..end, &grammar::expand("@damage", 0, &mut rng));
            let command = ["SCRIPT", "LOAD", &source];
            let [ours, theirs] = clients.each_mut().map(|client| client.call(&command));
            assert_eq!(ours, theirs, "{source}");
            refusals += usize::from(theirs.is_error());
        }
        assert!(refusals * 2 > settings.lua_programs);
    });
}

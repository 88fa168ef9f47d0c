//! What a script can reach, and what becomes of one that takes too much.

use support::{Server, Value};

use super::{assert_fails, eval};

#[test]
fn nothing_outside_the_sandbox_can_be_named() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for name in
        "io debug package require module dofile loadfile print getfenv setfenv newproxy".split(' ')
    {
        assert_fails(
            eval(&mut client, &format!("return {name}")),
            "nonexistent global variable",
        );
    }
    assert_fails(
        eval(&mut client, "os.execute('true')"),
        "attempt to call field 'execute'",
    );
    for header in ["''", r"'#\n'", r"'\239\187\191'"] {
        let script = format!(
            "local code, given = {header} .. string.dump(function() end)
             local function read() given = not given return given and code or nil end
             return loadstring(code) == nil and load(read) == nil"
        );
        assert_eq!(eval(&mut client, &script).as_int(), Some(1), "{header}");
    }
}

#[test]
fn no_script_can_change_what_the_next_sees() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for script in [
        "x = 1",
        "redis.call = nil",
        "rawset(_G, 'x', 1)",
        "table.insert(string, 1)",
        "setmetatable(cjson, nil)",
        "getmetatable('').__index.len = nil",
        "getmetatable(_G).__index = {}",
        "rawset(getmetatable(redis), '__index', {})",
        "getmetatable(server).__index.SERVER_NAME = nil",
        "getmetatable('').__index = {}",
        "local _, library = pairs(redis) library.call = nil",
        "rawget(_G, 'table').insert = nil",
        "loadstring('x = 1')()",
        "coroutine.wrap(function() loadstring('x = 1')() end)()",
    ] {
        assert_fails(
            eval(&mut client, script),
            "Attempt to modify a readonly table",
        );
    }
    let meddling = "cjson.encode_number_precision(1) math.randomseed(1) collectgarbage('stop') redis.setresp(3)";
    let mut draws = Vec::new();
    for _ in 0..2 {
        assert!(eval(&mut client, meddling).is_null());
        let after = "return {cjson.encode(1.25), tostring(redis.call('GET', 'none'))}";
        assert_eq!(eval(&mut client, after), Value::bulks(&["1.25", "false"]));
        draws.push(eval(&mut client, "return math.random(2 ^ 30)"));
    }
    assert_ne!(draws[0], draws[1]);
}

#[test]
fn bombs_get_errors_and_leave_the_interpreter_usable() {
    let server = Server::start(&["--lua-memory-limit", "8mb"]);
    let mut client = server.client();
    let doubled = "local t = {string.rep('x', 1000)} for i = 1, 14 do t = {t, t, t, t} end";
    for (script, error) in [
        ("return string.rep('x', 1e9)", "lua-memory-limit"),
        (
            "local t = {} while true do t[#t + 1] = {} end",
            "lua-memory-limit",
        ),
        (&format!("{doubled} return t"), "not enough memory"),
        (
            &format!("{doubled} return #cjson.encode(t)"),
            "not enough memory",
        ),
        (
            &format!("{doubled} return #cmsgpack.pack(t)"),
            "not enough memory",
        ),
        (
            "local s = string.rep('x', 3e6) redis.call('MSET', s, s, s, s)",
            "not enough memory",
        ),
        (r"cjson.encode(string.rep('\1', 2e6))", "not enough memory"),
        (
            "redis.call('SET', 'k', string.rep('x', 1e6)) redis.call('MGET', unpack(cjson.decode('[' .. string.rep('\"k\",', 99) .. '1]')))",
            "not enough memory",
        ),
        ("while true do ARGV[1] = {ARGV[1]} end", "not enough memory"),
        (
            "local function f() return 1 + f() end f()",
            "stack overflow",
        ),
        (
            "local function f() string.gsub('a', 'a', f) end f()",
            "stack overflow",
        ),
        (
            "local function f() table.sort({1, 2}, f) end f()",
            "stack overflow",
        ),
        (
            "local function f() coroutine.wrap(f)() end f()",
            "user_script:1",
        ),
        (
            "local function f() assert(coroutine.resume(coroutine.create(f))) end f()",
            "user_script:1",
        ),
        (
            "local function f() assert(pcall(f)) end f()",
            "user_script:1",
        ),
        (
            "local function f() error(select(2, load(f))) end f()",
            "stack overflow",
        ),
        ("('a'):rep(1e6):match(('a?'):rep(1e6))", "stack overflow"),
        (
            "local t = {} setmetatable(t, {__tostring = function() return (tostring(t)) end}) tostring(t)",
            "stack overflow",
        ),
        (
            "cjson.decode_max_depth(1e9) cjson.decode(string.rep('[', 1e6))",
            "too many nested",
        ),
        (
            "local t = {} t[1] = t cjson.encode_max_depth(1e9) cjson.encode(t)",
            "excessive nesting",
        ),
        (
            r"cmsgpack.unpack(string.rep('\145', 1e6))",
            "nested too deeply",
        ),
        (r"cmsgpack.unpack('\221\255\255\255\255')", "Missing bytes"),
        (
            "assert(loadstring('return ' .. string.rep('(', 1e5)))",
            "too many syntax levels",
        ),
    ] {
        assert_fails(eval(&mut client, script), error);
        assert_eq!(
            eval(&mut client, "return #string.rep('x', 1e6)").as_int(),
            Some(1_000_000),
            "{script}"
        );
    }
}

#[test]
fn an_error_is_one_reply_whatever_it_holds() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for script in [
        r"error('a\r\n+OK')",
        r"error({err = 'a\r\n+OK'})",
        r"return {err = 'a\r\n+OK'}",
    ] {
        assert_fails(eval(&mut client, script), "a  +OK");
        assert_eq!(client.run("PING"), Value::simple("PONG"));
    }
    assert_eq!(
        client.call(&["FUNCTION", "LOAD", "odd\r\n", "code"]),
        Value::error("ERR Unknown option given: odd")
    );
}

#[test]
fn random_values_survive_both_encodings() {
    let script = "math.randomseed(ARGV[1])
        local function make(depth)
            local kind = math.random(depth > 3 and 3 or 5)
            if kind == 1 then return math.random(-9999, 9999) * 2 ^ math.random(-3, 30) end
            if kind == 2 then return string.char(math.random(0, 255), math.random(0, 127)):rep(math.random(0, 20)) end
            if kind == 3 then return math.random(2) == 1 end
            local t = {}
            for i = 1, math.random(1, 18) do t[kind == 4 and i or 'k' .. math.random(1e6)] = make(depth + 2) end
            return t
        end
        local function is_within(a, b)
            if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
            for key, item in pairs(a) do
                if not is_within(item, b[key]) then return false end
            end
            return true
        end
        local value = make(0)
        local json, packed = cjson.encode(value), cmsgpack.pack(value)
        collectgarbage()
        local decoded, unpacked = cjson.decode(json), cmsgpack.unpack(packed)
        return is_within(value, decoded) and is_within(decoded, unpacked) and is_within(unpacked, value)";
    let server = Server::start(&[]);
    let mut client = server.client();
    for seed in 0..300 {
        let reply = client.call(&["EVAL", script, "0", &seed.to_string()]);
        assert_eq!(reply.as_int(), Some(1), "seed {seed}: {reply:?}");
    }
}

#[test]
fn the_cache_evicts_only_what_was_not_loaded_and_refuses_at_its_limit() {
    let server = Server::start(&["--lua-memory-limit", "4mb"]);
    let mut client = server.client();
    let loaded = client.call(&["SCRIPT", "LOAD", "return 'kept'"]);
    (0..600).for_each(|number| _ = eval(&mut client, &format!("return {number}")));
    assert_eq!(
        client.run("INFO").info_number("number_of_cached_scripts"),
        Some(501)
    );

    let large = |number| format!("return '{number}{}'", "x".repeat(100_000));
    (0..100).for_each(|number| assert!(!eval(&mut client, &large(number)).is_error()));
    let mut loads = (100..200).map(|number| client.call(&["SCRIPT", "LOAD", &large(number)]));
    assert_fails(loads.find(Value::is_error).unwrap(), "OOM the script cache");
    assert_eq!(
        client.call(&["EVALSHA", loaded.as_str().unwrap(), "0"]),
        Value::bulk("kept")
    );
}

#[test]
fn one_calls_arguments_leave_space_for_the_next() {
    let server = Server::start(&["--lua-memory-limit", "8mb"]);
    let mut client = server.client();
    for (letter, len) in [("a", 3_000_000), ("b", 5_000_000), ("c", 5_000_000)] {
        let reply = client.call(&["EVAL", "return #ARGV[1]", "0", &letter.repeat(len)]);
        assert_eq!(reply.as_int(), Some(len as i64));
    }
}

#[test]
fn the_compiler_survives_running_out_of_memory_at_any_point() {
    let server = Server::start(&["--lua-memory-limit", "1mb"]);
    let mut client = server.client();
    let script = "local held pcall(function() while true do held = {held} end end)
        for _ = 1, ARGV[1] do held = held[1] end
        pcall(collectgarbage)
        local source = 'local t = {1, 2, x = function() return 3 end} return t.x()'
        local _, early = pcall(loadstring, source)
        held = nil collectgarbage()
        return (type(early) == 'function' and early or loadstring(source))()";
    for freed in 1..60 {
        let reply = client.call(&["EVAL", script, "0", &freed.to_string()]);
        assert_eq!(reply.as_int(), Some(3), "{freed}: {reply:?}");
    }
}

#[test]
fn descriptions_count_towards_the_memory_limit() {
    let server = Server::start(&["--lua-memory-limit", "8mb"]);
    let library = "#!lua name=wordy
        local text, f = ('a'):rep(1e6), function() end
        for i = 1, 400 do redis.register_function{function_name = 'f' .. i, callback = f, description = text} end";
    assert_fails(
        server.client().call(&["FUNCTION", "LOAD", library]),
        "not enough memory",
    );
}

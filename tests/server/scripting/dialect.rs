//! The language is Redis's Lua, less its holes. Each expected value is what Redis 8.8 gives.

use support::{Server, Value};

use super::{assert_fails, eval};

#[track_caller]
fn assert_results(cases: &[(&str, &str)]) {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (script, result) in cases {
        assert_eq!(eval(&mut client, script), Value::bulk(result), "{script}");
    }
}

#[test]
fn source_means_what_it_does_in_lua_5_1() {
    assert_results(&[
        (r"return '\d\x41\65'", "dx41A"),
        ("return (function(...) return arg.n .. '' end)(7, 8)", "2"),
        ("local goto = 'a name' return goto", "a name"),
        (
            "local function f(...) return select('#', unpack({...})) end return f(1, nil, 3) .. ''",
            "3",
        ),
        ("return string.sub('hello', 2, 9999999999)", "ello"),
        ("return tostring(tonumber('0b101'))", "nil"),
    ]);
    let server = Server::start(&[]);
    let mut client = server.client();
    for script in ["goto done ::done::", "return 1LL", "return 0b1"] {
        assert_fails(eval(&mut client, script), "Error compiling script");
    }
    assert_fails(
        eval(&mut client, "\r\n\r\nreturn redis.call('NOSUCH')"),
        "on @user_script:3.",
    );
}

#[test]
fn tables_are_walked_and_encoded_in_the_order_of_redis() {
    assert_results(&[
        (
            "local s = '' for key in pairs({a = 1, b = 2, c = 3, d = 4, e = 5}) do s = s .. key end return s",
            "acbed",
        ),
        (
            "return cjson.encode({user = 'ann', action = 'login', at = 17})",
            r#"{"at":17,"action":"login","user":"ann"}"#,
        ),
        (
            "return cmsgpack.pack({user = 'U', action = 'A', at = 'T'}):gsub('%A', '')",
            "atTactionAuserU",
        ),
    ]);
}

/// Lua's own hash reads only every fourth byte of these keys, and would put them all in one chain.
/// Lua's own search would compare a million bytes at each of a million places.
#[test]
fn long_strings_that_are_nearly_alike_do_not_stall_the_server() {
    assert_results(&[
        (
            "local t, padding, count = {}, ('-'):rep(93), 0
             for i = 0, 2 ^ 18 - 1 do
                 t[padding .. string.char(i % 64, i / 64 % 64, i / 4096) .. '----'] = true
             end
             for _ in pairs(t) do count = count + 1 end
             return tostring(count)",
            "262144",
        ),
        (
            "return tostring(('a'):rep(8e6):find(('a'):rep(4e6) .. 'b', 1, true))",
            "nil",
        ),
    ]);
}

/// CVE-2025-49844. The reader's second call comes before anything else refers to the chunk's name.
#[test]
fn a_collection_during_compiling_spares_the_name_of_the_chunk() {
    assert_results(&[(
        "local calls, others = 0, {}
         local _, message = load(function()
             calls = calls + 1
             if calls ~= 2 then return nil end
             collectgarbage()
             for i = 1, 5000 do others[i] = '=' .. 100000 + i end
             return '+'
         end)
         return message",
        "(load):1: unexpected symbol near '+'",
    )]);
}

/// CVE-2025-46817 and CVE-2025-46819.
#[test]
fn counts_that_could_overflow_are_refused() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for range in ["-2^31, 2^31 - 1", "0, 2^31 - 1", "-2, 2^31 - 1"] {
        let script = format!("return unpack({{}}, {range})");
        assert_fails(eval(&mut client, &script), "too many results to unpack");
    }
    assert_fails(
        eval(
            &mut client,
            "assert(loadstring('return [' .. ('='):rep(2 ^ 25), '=long'))",
        ),
        "lexical element too long",
    );
}

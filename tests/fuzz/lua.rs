//! Lua's libraries, which fixed scripts give the input to, and its compiler, whose input is
//! compiled and never run.

use support::Value;

use crate::fuzz::harness::Target;
use crate::fuzz::rig::ask;

fn eval(script: &str, arguments: &[&[u8]]) -> Value {
    ask(&[&[b"EVAL", script.as_bytes(), b"0"], arguments].concat())
}

fn assert_holds(script: &str, arguments: &[&[u8]]) {
    assert_eq!(eval(script, arguments), Value::Int(1));
}

/// Some values, as a function of a library writes them.
fn encoded_by(encode: &str) -> Vec<Vec<u8>> {
    let script = format!(
        "return {{{encode}({{1, -2.5e300, 70000, -2^40, true, 'a\\0\\n\\255', {{}}}}),
            {encode}({{a = {{b = {{false}}}}, [string.rep('k', 40)] = 0.1}})}}"
    );
    let texts = eval(&script, &[]);
    let texts = texts.as_items().unwrap().iter();
    texts.map(|text| text.as_bytes().unwrap().into()).collect()
}

#[test]
fn cjson() {
    const SCRIPT: &str = "
        assert(cjson.decode(cjson.encode(ARGV[1])) == ARGV[1])
        local is_decoded, value = pcall(cjson.decode, ARGV[1])
        if not is_decoded then return 1 end
        local is_encoded, text = pcall(cjson.encode, value)
        local function sorted(text)
            local bytes = {}
            for at = 1, #text do bytes[at] = text:sub(at, at) end
            table.sort(bytes)
            return table.concat(bytes)
        end
        -- The order of an object's members depends on the order in which they were added.
        return not is_encoded or sorted(cjson.encode(cjson.decode(text))) == sorted(text)";
    let target = Target {
        name: "cjson",
        seeds: || {
            [
                encoded_by("cjson.encode"),
                vec![br#" ["\ud83d\ude00", null, 1E+2]"#.into()],
            ]
            .concat()
        },
        check: |input| assert_holds(SCRIPT, &[input]),
        megabytes: 32,
        mutations: 2000,
    };
    target.run();
}

#[test]
fn cmsgpack() {
    // The first packing loses what is nested too deeply, so it is the later ones that agree.
    const SCRIPT: &str = "
        assert(cmsgpack.unpack(cmsgpack.pack(ARGV[1])) == ARGV[1])
        pcall(cmsgpack.unpack_limit, ARGV[1], 3, ARGV[1]:byte(-1))
        local is_unpacked, value = pcall(cmsgpack.unpack, ARGV[1])
        if not is_unpacked then return 1 end
        local function repacked(value) return pcall(cmsgpack.unpack, cmsgpack.pack(value)) end
        local is_kept, copy = repacked(value)
        if not is_kept then return copy:find('index is nil') and 1 end
        return #cmsgpack.pack(select(2, repacked(copy))) <= #cmsgpack.pack(copy)";
    let target = Target {
        name: "cmsgpack",
        seeds: || encoded_by("cmsgpack.pack"),
        check: |input| assert_holds(SCRIPT, &[input]),
        megabytes: 32,
        mutations: 2000,
    };
    target.run();
}

/// An input is a format and data, on a line each.
#[test]
fn lua_struct() {
    const SCRIPT: &str = "
        local format, data = ARGV[1]:match('([^\\n]*)\\n?(.*)')
        pcall(struct.unpack, format, data, tonumber(data))
        pcall(struct.pack, format, 1, -1, data, 1e300, data)
        local has_size, size = pcall(struct.size, format)
        local values = {pcall(struct.unpack, format, data)}
        -- Only `size` passes over an unknown letter.
        if not values[1] then return not has_size or size > #data or values[2]:find('invalid format') and 1 end
        local after = table.remove(values)
        local is_packed, packed = pcall(struct.pack, format, unpack(values, 2))
        return not has_size or (after == size + 1 and is_packed and #packed == size)";
    const SEEDS: [&str; 3] = [
        "<bHi3 x>L\n0123456789abcdef",
        "!4 b d f c2\n0123456789abcdefgh",
        "Bc0s\n\x02abc\0",
    ];
    let target = Target {
        name: "lua_struct",
        seeds: || SEEDS.map(Vec::from).into(),
        check: |input| assert_holds(SCRIPT, &[input]),
        megabytes: 64,
        mutations: 2000,
    };
    target.run();
}

#[test]
fn lua_source() {
    const SEEDS: [&str; 3] = [
        "local function f(a, ...) return arg.n end\nreturn redis.call('GET', \"\\.\\65\\\n\")",
        "--[==[ ]] ]==] return error([[\\x]]) -- it's",
        "#!lua flags=no-writes,allow-oom\nreturn 1",
    ];
    let target = Target {
        name: "lua_source",
        seeds: || SEEDS.map(Vec::from).into(),
        check: check_source,
        megabytes: 32,
        mutations: 500,
    };
    target.run();
}

fn check_source(input: &[u8]) {
    if !ask(&[b"SCRIPT", b"LOAD", input]).is_error() {
        ask(&[b"SCRIPT", b"FLUSH"]);
    }
    // In a string, a backslash before punctuation stands for that, as in Lua 5.1.
    let escape = |&byte: &u8| match byte {
        _ if byte.is_ascii_punctuation() => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03}"),
    };
    let literal: String = input.iter().map(escape).collect();
    assert_eq!(
        eval(&format!("return '{literal}'"), &[]),
        Value::bulk(input)
    );
}

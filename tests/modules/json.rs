//! JSON.* against RedisJSON. `docs/json.md` lists the differences that are allowed for here.

use fastrand::Rng;
use support::Value;

use super::recording::{Command, Subject, command};

const NAMES: [&str; 8] = ["a", "a", "b", "b", "c", "10", "9", "x y"];
const SCALARS: &str = r#"null true false 0 1 2 -7 300 70000 9223372036854775807 -9223372036854775808 18446744073709551615
    1e3 -0.0 0.1 2.0 -12.345 1e-7 1.5e300 0.00001 123456789.125 "" "a" "abc" "\u00e9\n\"\\/" "\ud83d\ude00\u007f\u0001" [] {}"#;
/// RedisJSON may round a float in an array that has only numbers, so these are of the kinds that it keeps whole.
const ELEMENTS: &str = r#"null true 0 1 -7 300 0.1 -12.345 "" "a" "abc" [] {}"#;
const BAD_JSON: [&str; 9] = [
    "", "{", "[1,]", "nul", "1 2", "\"\\x\"", "{1:2}", "1e999", "01",
];

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(Vec::from_iter(words.split_whitespace()))
        .unwrap()
}

fn json(rng: &mut Rng, depth: usize, scalars: &str) -> String {
    let list = |rng: &mut Rng, item: &dyn Fn(&mut Rng, usize) -> String| {
        // A few are too large to be packed.
        let most = if rng.usize(..60) == 0 && depth == 1 {
            200
        } else {
            5
        };
        Vec::from_iter((0..rng.usize(..most)).map(|at| item(rng, at))).join(",")
    };
    match rng.usize(..if depth == 0 { 1 } else { 2 + 2 * depth }) {
        0 if rng.usize(..200) == 0 => format!("\"{}\"", "long ".repeat(rng.usize(10..300))),
        0 | 1 => pick(rng, scalars).into(),
        2 | 4 => format!("[{}]", list(rng, &|rng, _| json(rng, depth - 1, ELEMENTS))),
        _ => {
            let member = |rng: &mut Rng, at: usize| {
                let name = if at < 8 {
                    rng.choice(NAMES).unwrap().into()
                } else {
                    format!("n{at}")
                };
                format!("\"{name}\": {}", json(rng, depth - 1, SCALARS))
            };
            format!("{{{}}}", list(rng, &member))
        }
    }
}

fn condition(rng: &mut Rng) -> String {
    let left = pick(rng, "@ @ @.a @.b @.a.b @[0] @* @..a $.a $.b[*] 1 @[?(@>0)]");
    match rng.usize(..12) {
        0 => left.into(),
        1 => format!("{left} =~ {}", pick(rng, "'^a' \"(?i)B\" '(' $.a")),
        2 => format!("({} || {})", condition(rng), condition(rng)),
        3 => format!("{}{}{}", condition(rng), pick(rng, "&& ||"), condition(rng)),
        _ => {
            let operator = pick(rng, "== == != < <= > >=");
            format!(
                "{left} {operator} {}",
                pick(rng, "0 1 2 2.0 -7 0.1 300 'a' \"abc\" '' true false null")
            )
        }
    }
}

fn step(rng: &mut Rng) -> String {
    let name = rng.choice(NAMES).unwrap();
    match rng.usize(..40) {
        0..18 if name != "x y" => format!(".{name}"),
        0..20 => format!("[\"{name}\"]"),
        20..25 => format!("[{}]", pick(rng, "0 0 1 2 -1 -9 40")),
        25..29 => pick(rng, ".* [*]").into(),
        29..33 => format!("..{}", pick(rng, "a b * [0] c")),
        33 | 34 => pick(
            rng,
            "[0,1] [1,0,0] [1:] [:2] [::2] [-2:] [1:3:] [0:-1] ['a','b'] ['10',\"9\",'c'] .['a']",
        )
        .into(),
        35..39 => format!("[?({})]", condition(rng)),
        _ => rng
            .choice([
                ".", "[", "[01]", "[1:2:0]", "!", " .a", "[ 'a' ]", "[' a']", "['\\n']", "[?@.a]",
                ".é", "...a", "['a\\'']",
            ])
            .unwrap()
            .into(),
    }
}

fn path(rng: &mut Rng) -> String {
    let count = rng.choice([0, 1, 1, 1, 1, 2, 2, 3]).unwrap();
    let steps = String::from_iter((0..count).map(|_| step(rng)));
    match rng.usize(..6) {
        0 | 1 if steps.is_empty() => ".".into(),
        0 => steps,
        1 => steps.strip_prefix('.').unwrap_or(&steps).into(),
        _ => format!("${steps}"),
    }
}

const TEMPLATES: &str = "SET KEY $ DOCUMENT; SET KEY $ DOCUMENT; SET KEY . DOCUMENT NX; SET KEY $ DOCUMENT NX;
    SET KEY PATH VALUE; SET KEY PATH VALUE; SET KEY PATH VALUE CONDITION; MSET KEY PATH VALUE KEY PATH VALUE;
    MERGE KEY PATH VALUE; MERGE KEY $ DOCUMENT; GET KEY; GET KEY; GET KEY PATH; GET KEY PATH; GET KEY PATH PATH;
    GET KEY INDENT > NEWLINE | SPACE _ PATH; GET KEY FORMAT SHAPE PATH; GET KEY NOESCAPE PATH FORMAT SHAPE;
    MGET KEY KEY PATH; DEL KEY PATH; FORGET KEY PATH; CLEAR KEY PATH; TYPE KEY PATH; TYPE KEY; STRLEN KEY PATH;
    ARRLEN KEY PATH; OBJLEN KEY PATH; OBJKEYS KEY PATH; RESP KEY PATH; RESP KEY; NUMINCRBY KEY PATH NUMBER;
    NUMMULTBY KEY PATH NUMBER; NUMPOWBY KEY PATH NUMBER; TOGGLE KEY PATH; STRAPPEND KEY PATH STRING; STRAPPEND KEY STRING;
    ARRAPPEND KEY PATH VALUE; ARRAPPEND KEY PATH VALUE VALUE; ARRINSERT KEY PATH INDEX VALUE; ARRINDEX KEY PATH VALUE;
    ARRINDEX KEY PATH VALUE INDEX INDEX; ARRPOP KEY PATH; ARRPOP KEY PATH INDEX; ARRPOP KEY; ARRPOP KEY FORMAT SHAPE PATH;
    ARRTRIM KEY PATH INDEX INDEX";

fn generate(rng: &mut Rng) -> Command {
    if rng.usize(..100) == 0 {
        return command(rng.choice(["SET k3 string", "TYPE k0", "DEL k3"]).unwrap());
    }
    let template = format!(
        "JSON.{}",
        rng.choice(Vec::from_iter(TEMPLATES.split(';')))
            .unwrap()
            .trim()
    );
    let mut words = Vec::from_iter(template.split(' ').map(|word| {
        let word: String = match word {
            "KEY" => pick(rng, "k0 k0 k0 k0 k0 k0 k1 k1 k1 k1 k2 k2 k3").into(),
            "PATH" => path(rng),
            "VALUE" | "NUMBER" | "STRING" if rng.usize(..40) == 0 => {
                rng.choice(BAD_JSON).unwrap().into()
            }
            "DOCUMENT" => json(rng, 3, SCALARS),
            "VALUE" => {
                let depth = rng.choice([0, 0, 1, 2]).unwrap();
                json(rng, depth, ELEMENTS)
            }
            "NUMBER" => pick(rng, "1 1 2 -3 0 0.1 1.7 9223372036854775807 1.1e308 \"1\"").into(),
            "STRING" => pick(rng, "\"x\" \"\" \"\\t\\u00e9\" 1").into(),
            "INDEX" => pick(rng, "0 0 1 1 2 3 -1 -2 -99 99 x").into(),
            "CONDITION" => pick(rng, "NX XX nx xx BAD").into(),
            "SHAPE" => pick(rng, "EXPAND EXPAND EXPAND1 EXPAND1 STRING STRINGS expand").into(),
            _ => word.into(),
        };
        word.into_bytes()
    }));
    if rng.usize(..100) == 0 {
        words.pop();
    }
    words
}

/// RedisJSON gives maps, and the members of a reply to several paths, in a random order.
fn unordered(reply: &Value, has_several_paths: bool) -> Value {
    match reply {
        Value::Bulk(text) if has_several_paths => {
            let mut bytes = text.clone();
            bytes.sort_unstable();
            Value::Bulk(bytes)
        }
        Value::Array(items) => Value::Array(items.iter().map(|it| unordered(it, false)).collect()),
        Value::Map(pairs) => {
            let mut pairs = Vec::from_iter(
                pairs
                    .iter()
                    .map(|(name, it)| (name.clone(), unordered(it, false))),
            );
            pairs.sort();
            Value::Map(pairs)
        }
        other => other.clone(),
    }
}

/// Whether RedisJSON has failed where shardine does what was asked.
fn is_module_fault(command: &Command, reply: &Value) -> bool {
    let Value::Error(text) = reply else {
        return false;
    };
    text == "ERR bad object type"
        || (command[0] == b"JSON.CLEAR" && text == "ERR Path does not exist")
}

fn agrees(command: &Command, own: &Value, theirs: &Value) -> bool {
    let is_bad_path = |text: &str| text.contains("Error occurred at position");
    let has_several_paths = command[0] == b"JSON.GET" && command.len() == 4;
    match (own, theirs) {
        _ if is_module_fault(command, theirs) => true,
        (Value::Error(own), Value::Error(theirs)) if is_bad_path(theirs) => is_bad_path(own),
        (Value::Error(own), Value::Error(theirs)) if own == "ERR result is not a number" => {
            own == theirs || theirs == "ERR numeric overflow"
        }
        _ => unordered(own, has_several_paths) == unordered(theirs, has_several_paths),
    }
}

/// RedisJSON keeps the changes that a command made before it failed.
fn follow_up(sent: &Command, reply: &Value) -> Option<Command> {
    let Value::Error(text) = reply else {
        return None;
    };
    let may_be_partial = ["overflow", "not a number", "out of bounds"]
        .iter()
        .any(|it| text.contains(it));
    (may_be_partial || is_module_fault(sent, reply)).then(|| vec![b"DEL".into(), sent[1].clone()])
}

#[test]
fn json_commands_give_the_modules_replies() {
    let subject = Subject {
        name: "json",
        module: "rejson.so",
        generate,
        agrees,
    };
    subject.check_with(follow_up);
}

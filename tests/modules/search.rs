//! FT.SEARCH and FT.AGGREGATE against RediSearch 2.10. Results are sorted by a number that no two documents share, so
//! that the differences of order which `docs/search.md` lists do not show.

use fastrand::Rng;
use support::Value;

use super::recording::{Command, Subject, command};

const CREATE: &str = "FT.CREATE goods PREFIX 1 good: SKIPINITIALSCAN SCHEMA title TEXT WEIGHT 2 about TEXT \
    colours TAG sizes TAG SEPARATOR ; CASESENSITIVE price NUMERIC rank NUMERIC SORTABLE shop GEO";
const WORDS: &str = "red road boot boots run running runner walk walked wool light lights trail";
const COLOURS: &str = "red Blue green grey";

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(Vec::from_iter(words.split_whitespace()))
        .unwrap()
}

fn several(rng: &mut Rng, words: &str, separator: &str) -> String {
    Vec::from_iter((0..rng.usize(1..4)).map(|_| pick(rng, words))).join(separator)
}

fn text_part(rng: &mut Rng) -> String {
    let (word, other) = (pick(rng, WORDS), pick(rng, WORDS));
    match rng.usize(..10) {
        0 => format!("{}*", &word[..rng.usize(2..=3)]),
        1 => format!("\"{word} {other}\""),
        2 => pick(rng, "%bot% %rad% %%walker%% %trial% *ail *igh*").into(),
        3 => format!("({word}|{other})"),
        _ => word.into(),
    }
}

fn part(rng: &mut Rng, depth: usize) -> String {
    match rng.usize(..if depth == 0 { 8 } else { 11 }) {
        0 | 1 => text_part(rng),
        2 => format!(
            "(@{}:{})",
            pick(rng, "title about title|about"),
            text_part(rng)
        ),
        3 => format!(
            "(@colours:{{{}}})",
            several(rng, "red blue GREEN gr* none", " | ")
        ),
        4 => format!("(@sizes:{{{}}})", several(rng, "S m M X\\-L", "|")),
        5 | 6 => format!(
            "(@price:[{} {}])",
            pick(rng, "-inf 0 (5 10 12.5"),
            pick(rng, "+inf (13 13 20")
        ),
        7 => format!("(@shop:[2 50 {} km])", pick(rng, "20 100 170")),
        _ => format!("({})", query(rng, depth - 1)),
    }
}

fn query(rng: &mut Rng, depth: usize) -> String {
    let mut text = part(rng, depth);
    for _ in 0..rng.usize(..3) {
        text += rng.choice([" ", " | "]).unwrap();
        text += &part(rng, depth);
    }
    text
}

const PIPELINES: [&str; 4] = [
    "LOAD 2 @rank @price APPLY floor(@price/5)*2+1 AS band FILTER @band>1&&@rank!=3 SORTBY 2 @rank DESC MAX 5",
    "LOAD 1 @price APPLY floor(@price/7) AS band GROUPBY 1 @band REDUCE COUNT 0 AS n REDUCE SUM 1 @rank \
     REDUCE MAX 1 @price AS most REDUCE AVG 1 @rank AS mean REDUCE COUNT_DISTINCT 1 @price AS kinds SORTBY 1 @band",
    "LOAD 2 @rank @title APPLY upper(substr(@title,0,3)) AS start APPLY strlen(@title) AS len SORTBY 1 @rank",
    "LOAD 2 @rank @__key SORTBY 2 @rank ASC LIMIT 2 3",
];

fn generate(rng: &mut Rng) -> Command {
    let number = rng.usize(..30);
    let key = format!("good:{number}");
    let mut words = match rng.usize(..40) {
        0..4 => return command(CREATE),
        4 => return command(&format!("DEL {key}")),
        5 => return command(&format!("HDEL {key} {}", pick(rng, "about colours shop"))),
        6..20 => {
            let shop = format!("{},{}", pick(rng, "1 2.1 3"), pick(rng, "49 50.1 51"));
            let line = format!(
                "HSET {key} rank {number} price {} shop {shop}",
                rng.usize(..25)
            );
            let fields = [
                ("title", several(rng, WORDS, " ")),
                // RediSearch finds a phrase that runs from one field into the next, unless a word lies between.
                ("about", format!("plain {}", several(rng, WORDS, ", the "))),
                ("colours", several(rng, COLOURS, ", ")),
                ("sizes", several(rng, "S M X-L", ";")),
            ];
            let rest = fields
                .into_iter()
                .flat_map(|(name, text)| [name.into(), text.into()]);
            return command(&line).into_iter().chain(rest).collect();
        }
        20..24 => command(&format!(
            "FT.AGGREGATE goods QUERY {}",
            rng.choice(PIPELINES).unwrap()
        )),
        _ => {
            let options = [
                "NOCONTENT",
                "NOCONTENT VERBATIM",
                "RETURN 2 rank colours",
                "NOCONTENT LIMIT 1 30",
            ];
            let (options, way) = (rng.choice(options).unwrap(), pick(rng, "ASC DESC"));
            command(&format!(
                "FT.SEARCH goods QUERY {options} SORTBY rank {way}"
            ))
        }
    };
    // RediSearch loses documents when a negation names a field or meets nested unions, so only the model's tests have those.
    words[2] = match rng.usize(..4) {
        0 => format!("{} -{}", part(rng, 0), pick(rng, WORDS)).into(),
        _ => query(rng, 1).into(),
    };
    words.extend(command(rng.choice(["DIALECT 1", "DIALECT 2"]).unwrap()));
    words
}

/// The number that comes with an aggregate's rows means little in RediSearch.
fn rows(reply: &Value) -> Option<&[Value]> {
    match reply {
        Value::Array(items) => items.get(1..),
        _ => reply.field("results")?.as_items(),
    }
}

fn agrees(command: &Command, own: &Value, theirs: &Value) -> bool {
    match theirs {
        Value::Error(text) if text.starts_with("No such index") => own.is_error(),
        // Its grammar has gaps, such as a field after two words in a union.
        Value::Error(text) if text.starts_with("Syntax error") => true,
        _ if command[0] == b"FT.AGGREGATE" => rows(own).is_some() && rows(own) == rows(theirs),
        _ => own == theirs,
    }
}

#[test]
fn queries_give_the_modules_replies() {
    let subject = Subject {
        name: "search",
        module: "redisearch.so",
        generate,
        agrees,
    };
    subject.check();
}

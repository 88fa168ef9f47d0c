//! The languages of search and of vector sets: queries, pipelines, definitions and filters.

use support::Value;

use crate::fuzz::json::target;
use crate::fuzz::rig::ask;

const VECTOR: &[u8] = b"\0\0\x80\x3f\0\0\0\x40";
const SCHEMA: &str = "fuzzed PREFIX 1 doc: SCHEMA t TEXT SORTABLE u TEXT NOSTEM INDEXEMPTY g TAG INDEXMISSING n NUMERIC \
    p GEO v VECTOR HNSW 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC COSINE";

fn words(text: &[u8]) -> Vec<&[u8]> {
    text.split(|&it| it == b' ').collect()
}

fn lines(text: &str) -> Vec<Vec<u8>> {
    text.lines().map(|line| line.trim().into()).collect()
}

fn fill() {
    for (key, text, tags, number) in [
        ("doc:1", "red running shoes", "a,b c", "1.5"),
        ("doc:2", "the runs, é", "", "-7"),
    ] {
        let fields = [
            "HSET", key, "t", text, "u", tags, "g", tags, "n", number, "p", "1,2", "v",
        ];
        ask(&[&fields.map(str::as_bytes)[..], &[VECTOR]].concat());
    }
}

fn create() {
    if ask(&[b"FT.INFO", b"fuzzed"]).is_error() {
        fill();
        assert_eq!(
            ask(&[&[&b"FT.CREATE"[..]], &words(SCHEMA.as_bytes())[..]].concat()),
            Value::ok()
        );
    }
}

#[test]
fn search_queries() {
    let seeds = || {
        lines(
            r#"red -"running shoes" | ~@t|u:(run* %shos% *hoe* w'r?d') @g:{a | b\ c | "x" | *b}
            (@n:[(1 +inf] | @n<=$n) @p:[1 2 3 km] -ismissing(@g) (red shoes)=>{$slop: 1; $inorder: true; $weight: 2}
            (@v:[VECTOR_RANGE 0.5 $v]=>{$yield_distance_as: r; $epsilon: 0.1} $w)=>[KNN $n @v $v EF_RUNTIME 5 AS d]"#,
        )
    };
    target("search_queries", seeds, |query| {
        create();
        for dialect in [b"1", b"2"] {
            let params: [&[u8]; 10] = [
                b"PARAMS", b"6", b"n", b"2", b"w", b"red", b"v", VECTOR, b"DIALECT", dialect,
            ];
            let run = |head: &[&[u8]]| {
                ask(&[&[head[0], b"fuzzed", query], &head[1..], &params[..]].concat())
            };
            let total = |reply: Value| reply.as_items().map(|items| items[0].clone());
            // Scoring takes another path, and must match the same documents.
            let counted = total(run(&[b"FT.SEARCH", b"LIMIT", b"0", b"0"]));
            assert_eq!(total(run(&[b"FT.SEARCH", b"WITHSCORES"])), counted);
            assert_eq!(run(&[b"FT.EXPLAIN"]).is_error(), counted.is_none());
        }
    });
}

#[test]
fn search_pipelines() {
    let seeds = || {
        lines(
            r#"LOAD 4 @t g AS h APPLY case(@n>1&&!exists(@p),-@n^2%3,format("%s",split(@h))) AS x SORTBY 2 @x DESC MAX 1
            APPLY split(@g) AS s GROUPBY 1 @s REDUCE QUANTILE 2 @n 0.5 REDUCE FIRST_VALUE 4 @t BY @n ASC AS f LIMIT 0 1
            LOAD * FILTER month(parsetime(timefmt(1e9),"%FT%TZ"))>=geodistance(@p,1,2)||substr(@t,-2,1)!='a' ADDSCORES"#,
        )
    };
    target("search_pipelines", seeds, |pipeline| {
        create();
        ask(&[
            &[&b"FT.AGGREGATE"[..], b"fuzzed", b"*"],
            &words(pipeline)[..],
        ]
        .concat());
    });
}

#[test]
fn search_definitions() {
    let seeds = || {
        let json = "ON JSON FILTER @a>1 LANGUAGE german STOPWORDS 1 x SCORE_FIELD $.s SCHEMA $..a AS a TAG SEPARATOR ;";
        vec![SCHEMA["fuzzed ".len()..].into(), json.into()]
    };
    target("search_definitions", seeds, |definition| {
        fill();
        if ask(&[&[&b"FT.CREATE"[..], b"defined"], &words(definition)[..]].concat()) == Value::ok()
        {
            ask(&[b"HSET", b"doc:1", b"t", b"other words", b"n", b"x"]);
            assert!(!ask(&[b"FT.SEARCH", b"defined", b"words | *"]).is_error());
            assert_eq!(ask(&[b"FT.DROPINDEX", b"defined"]), Value::ok());
        }
    });
}

#[test]
fn vector_filters() {
    let seeds = || {
        lines(
            r#"(.a > 1 and not .b) || .s in ["x", 2] && "e" in .s or .a ** -2 % 3 != null
            {"a": 2, "b": false, "s": "te\u00e9xt", "l": [1, ["x"]], "o": {}}"#,
        )
    };
    target("vector_filters", seeds, |text| {
        for (attributes, filter) in [
            (text, &b".a > 1 or .s in .l"[..]),
            (br#"{"a":2,"b":false,"s":"text"}"#, text),
        ] {
            ask(&[
                b"VADD",
                b"filtered",
                b"FP32",
                VECTOR,
                b"e",
                b"SETATTR",
                attributes,
            ]);
            let reply = ask(&[b"VSIM", b"filtered", b"ELE", b"e", b"FILTER", filter]);
            assert!(reply.is_error() || reply.as_items().is_some_and(|it| it.len() <= 1));
        }
    });
}

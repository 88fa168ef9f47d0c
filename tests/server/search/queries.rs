//! Scores, JSON, cursors and the limits of queries.

use support::{Server, Value};

use super::{found, keys_of, run_all, search};
use crate::server::{assert_error, spread_server, words};

#[test]
fn bm25_is_counted_over_all_shards() {
    for shards in [1, 7] {
        let server = spread_server(shards);
        let client = &mut server.client();
        run_all(
            client,
            &[
                "FT.CREATE i SCHEMA t TEXT WEIGHT 2 u TEXT",
                "HSET a t red,red,hat",
                "HSET b t wool u red",
                "HSET c t blue,wool,sock u long",
                "HSET d u green",
            ],
        );
        // There are four documents, whose weighted lengths add up to 17. Two have the word.
        let score = |count: f64, length: f64| {
            2f64.ln() * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length / 4.25))
        };
        let reply = search(client, "red", "NOCONTENT WITHSCORES");
        let items = keys_of(&reply);
        assert_eq!([&items[0], &items[2]], ["a", "b"]);
        for (given, expected) in [(&items[1], score(4.0, 6.0)), (&items[3], score(1.0, 3.0))] {
            assert!(
                (given.parse::<f64>().unwrap() - expected).abs() < 1e-9,
                "{given}"
            );
        }
        let ranked = |client: &mut _, query| keys_of(&search(client, query, "NOCONTENT"));
        assert_eq!(
            ranked(client, "(red)=>{$weight: 0.01} | long"),
            ["c", "a", "b"]
        );
        assert_eq!(ranked(client, "wool ~sock"), ["c", "b"]);
    }
}

#[test]
fn words_are_found_by_stem_and_by_how_close_they_lie() {
    let server = spread_server(3);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i SCHEMA t TEXT",
            "HSET a t Running,through,the,wet,fields",
            "HSET b t fields,run",
        ],
    );
    assert_eq!(found(client, "runs field"), ["a", "b"]);
    assert_eq!(found(client, "\"through the wet\""), ["a"]);
    assert_eq!(found(client, "(run fields)=>{$slop: 1}"), ["b"]);
    assert_eq!(
        found(client, "(run fields)=>{$slop: 2; $inorder: true}"),
        ["a"]
    );
    assert_eq!(keys_of(&search(client, "run", "NOCONTENT VERBATIM")), ["b"]);
}

#[test]
fn json_documents_are_indexed_by_their_paths() {
    let server = spread_server(3);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i ON JSON SCHEMA $.tags AS g TAG $.parts[*].size AS n NUMERIC $.notes[*] AS t TEXT",
            r#"JSON.SET a $ {"tags":["X,y",true],"parts":[{"size":1},{"size":9007199254740993}],"notes":["one","two"]}"#,
            r#"JSON.SET b $ {"tags":"x","parts":[{"size":5}]}"#,
            "JSON.NUMINCRBY b $.parts[0].size 1.5",
        ],
    );
    assert_eq!(
        found(client, r"@g:{x\,y} @g:{true} @n:[10 inf] one two"),
        ["a"]
    );
    assert_eq!(found(client, "@n:[6.5] | \"one two\""), ["b"]);
    let returned =
        |client: &mut _, options| search(client, "one", options).as_items().unwrap()[2].clone();
    assert_eq!(
        returned(client, "RETURN 3 $.parts[1].size AS s"),
        Value::bulks(&["s", "9007199254740993"])
    );
    assert_eq!(
        returned(client, "RETURN 1 t DIALECT 3"),
        Value::bulks(&["t", r#"["one","two"]"#])
    );
}

#[test]
fn a_cursor_gives_the_rows_of_its_own_moment_a_page_at_a_time() {
    let server = spread_server(3);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i SCHEMA n NUMERIC",
            "HSET a n 1",
            "HSET b n 2",
            "HSET c n 3",
        ],
    );
    let page = |reply: Value| match reply.as_items().unwrap() {
        [rows, id] => (rows.as_items().unwrap()[1..].to_vec(), id.as_int().unwrap()),
        other => panic!("{other:?}"),
    };
    let (rows, id) = page(client.run("FT.AGGREGATE i * SORTBY 2 @n DESC WITHCURSOR COUNT 2"));
    assert_eq!(rows, [Value::bulks(&["n", "3"]), Value::bulks(&["n", "2"])]);
    run_all(client, &["DEL a"]);
    let read = format!("FT.CURSOR READ i {id}");
    assert_eq!(
        page(client.run(&read)),
        (vec![Value::bulks(&["n", "1"])], 0)
    );
    assert_error(client.run(&read), "Cursor not found");
    let many = client.pipeline(&vec![words("FT.AGGREGATE i * WITHCURSOR COUNT 1"); 129]);
    assert_eq!(many.iter().position(Value::is_error), Some(128));
}

#[test]
fn a_querys_depth_expansions_and_time_are_bounded() {
    let server = Server::start(&["--search-max-prefix-expansions", "50", "--shards", "2"]);
    let client = &mut server.client();
    run_all(client, &["FT.CREATE i SCHEMA t TEXT"]);
    client.pipeline(&Vec::from_iter(
        (0..2000).map(|it| words(&format!("HSET {it} t word{it}"))),
    ));
    assert_error(
        search(client, &"(".repeat(100_000), ""),
        "ERR a query may nest",
    );
    assert_error(
        search(client, &"-".repeat(100_000), ""),
        "ERR a query may nest",
    );
    assert_error(
        search(client, "word*", ""),
        "ERR a pattern stands for more terms",
    );
    assert_error(
        search(client, &"*none ".repeat(100_000), "TIMEOUT 1"),
        "Timeout limit was reached",
    );
    let nested = "(".repeat(100_000);
    assert_error(
        client.call(&["FT.AGGREGATE", "i", "*", "FILTER", &nested]),
        "ERR an expression may nest",
    );
    run_all(client, &["FT.CONFIG SET MAXSEARCHRESULTS 5"]);
    assert_error(
        search(client, "*", "LIMIT 3 3"),
        "LIMIT exceeds maximum of 5",
    );
}

#[test]
fn a_script_finds_its_own_writes() {
    let server = spread_server(3);
    let client = &mut server.client();
    run_all(client, &["FT.CREATE i SCHEMA t TEXT"]);
    let script = "redis.call('HSET', KEYS[1], 't', 'hello')
        return {redis.call('FT.SEARCH', 'i', 'hello')[2], redis.call('FT.SEARCH', 'i', '*')[2]}";
    assert_eq!(
        client.call(&["EVAL", script, "1", "a"]),
        Value::bulks(&["a", "a"])
    );
}

//! What the differential test cannot show of arrays: large ones, and what they cost.

use support::{Client, Server, Value};

use super::transcripts::replay;
use super::{assert_error, words};

const COUNT: u64 = 40_000;
const LAST: u64 = u64::MAX - 1;

/// Every other index has its own number as its value.
fn fill(client: &mut Client) {
    let batch = |first: u64| {
        let pairs = (first..first + 1000).map(|number| format!("{0} {0}", 2 * number));
        words(&format!("ARMSET a {}", Vec::from_iter(pairs).join(" ")))
    };
    client.pipeline(&Vec::from_iter((0..COUNT).step_by(1000).map(batch)));
}

#[test]
fn a_read_in_slices_gives_the_array_as_it_was_and_the_same_as_one_in_a_single_step() {
    let server = Server::start(&[]);
    let client = &mut server.client();
    fill(client);
    for read in [
        "ARGETRANGE a 90000 5",
        "ARGETRANGE missing 0 20000",
        "ARSCAN a 0 18446744073709551614 LIMIT 30000",
        "ARLASTITEMS a 30000 REV",
        "ARGREP a + - MATCH 2 WITHVALUES",
        "ARGREP a - + RE ^7.*8$ LIMIT 500",
        "AROP a 99999 0 SUM",
        "AROP a 0 99999 MATCH 70008",
    ] {
        let whole = client.pipeline(&["MULTI", read, "EXEC"].map(words));
        let sliced = client.pipeline(&[read, "ARSET a 70008 changed"].map(words));
        assert!(whole[2].as_items().unwrap()[0] == sliced[0], "{read}");
        client.run("ARSET a 70008 70008");
    }
    let sum = (COUNT * (COUNT - 1)).to_string();
    assert_eq!(client.run("AROP a 0 99999 SUM"), Value::bulk(&sum));
}

#[test]
fn the_highest_index_costs_no_more_than_any_other() {
    let server = Server::start(&["--enable-debug-command", "yes"]);
    let client = &mut server.client();
    client.run(&format!("ARMSET a 0 first {LAST} last"));
    assert!(client.run("MEMORY USAGE a").as_int().unwrap() < 300);
    let digest = client.run("DEBUG DIGEST");
    assert_eq!(client.run("DEBUG RELOAD"), Value::ok());
    assert_eq!(client.run("DEBUG DIGEST"), digest);
    assert_eq!(client.run(&format!("AROP a 0 {LAST} USED")), Value::Int(2));
    assert_error(
        client.run(&format!("ARGETRANGE a 0 {LAST}")),
        "ERR range exceeds",
    );
    assert_eq!(
        client.run("ARRING a 9223372036854775807 new"),
        Value::Int(1)
    );
    assert_eq!(
        client.run("ARGETRANGE a 0 1"),
        Value::bulks(&["last", "new"])
    );
}

#[test]
fn an_array_is_a_key_like_any_other() {
    replay(
        r#"
        ARSET a 5 x y => :2
        TYPE a => +array
        OBJECT ENCODING a => "sliced-array"
        COPY a b => :1
        ARDEL a 5 6 7 => :2
        SCAN 0 TYPE array => ["0", ["b"]]
        ARGETRANGE b 7 5 => [$-1, "y", "x"]
        GET b => -WRONGTYPE...
        "#,
    );
}

#[test]
fn an_expression_that_would_take_too_much_memory_is_refused() {
    let server = Server::start(&[]);
    assert_error(
        server.client().run("ARGREP a - + RE ((a{255}){255}){255}"),
        "ERR invalid regular expression: Out of memory",
    );
}

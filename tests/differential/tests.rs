//! Tests of the harness itself: that it makes what templates say, and that it can tell replies apart.

use std::collections::BTreeSet;

use support::Value;

use crate::differential::compare::Compare;
use crate::differential::generator::Generator;
use crate::differential::grammar;
use crate::differential::template::exact;

/// Every distinct thing that a template makes, with commands separated by semicolons.
fn expansions(text: &'static str) -> Vec<String> {
    let mut generator = Generator::new([exact(text).intact()], 1);
    let mut seen = BTreeSet::new();
    for _ in 0..500 {
        let commands = generator.step().commands;
        let lines: Vec<String> = commands.iter().map(ToString::to_string).collect();
        seen.insert(lines.join("; ").trim_end().to_owned());
    }
    seen.into_iter().collect()
}

#[test]
fn templates_expand_to_every_form_and_no_other() {
    assert_eq!(expansions("a [b|c d]"), ["a", "a b", "a c d"]);
    assert_eq!(
        expansions("(a|'') ; <-1..0>"),
        ["\"\" ; -1", "\"\" ; 0", "a ; -1", "a ; 0"]
    );
    assert_eq!(expansions("#{k}2 w ={x}"), ["1 k w x", "2 k k w x x"]);
    assert_eq!(expansions("NX"), ["NX", "Nx", "nX", "nx"]);
}

#[test]
fn the_same_key_is_the_key_before() {
    let mut generator = Generator::new([exact("a <key:list> ; b <same-key>")], 1);
    for _ in 0..100 {
        let commands = generator.step().commands;
        assert_eq!(commands[0].args[1], commands[1].args[1]);
    }
}

#[test]
fn malformed_templates_are_refused() {
    for text in ["a [b", "a b]", "a (b}", "a <nothing>", "a 'b", "a <key"] {
        assert!(grammar::parse(text, &mut Vec::new()).is_err(), "{text}");
    }
}

/// Compares two replies in wire form, with spaces for line ends.
fn agree(compare: Compare, ours: &str, theirs: &str) -> bool {
    let [ours, theirs] = [ours, theirs].map(|text| {
        let wire = format!("{text} ").replace(' ', "\r\n");
        Value::read_from(&mut wire.as_bytes()).unwrap()
    });
    compare.agree(&ours, &theirs)
}

#[test]
fn each_comparison_forgives_only_what_it_names() {
    use Compare::{Exact, Shape, Type, Unordered, UnorderedPairs, Within};
    assert!(!agree(Exact, "$-1", "*-1"));
    assert!(agree(Unordered, "*2 :1 :2", "*2 :2 :1"));
    assert!(!agree(Unordered, "*2 :1 :2", "~2 :2 :1"));
    assert!(!agree(Unordered, "*3 :1 :1 :2", "*3 :1 :2 :2"));
    assert!(!agree(Unordered, ":1", ":2"));
    assert!(agree(UnorderedPairs, "*4 +a :1 +b :2", "*4 +b :2 +a :1"));
    assert!(agree(UnorderedPairs, "%2 +a :1 +b :2", "%2 +b :2 +a :1"));
    assert!(agree(
        UnorderedPairs,
        "*2 *2 +a :1 *2 +b :2",
        "*2 *2 +b :2 *2 +a :1"
    ));
    assert!(!agree(UnorderedPairs, "*4 +a :1 +b :2", "*4 +a :2 +b :1"));
    assert!(agree(Shape, "*2 :1 +a", "*2 :2 +b"));
    assert!(!agree(Shape, "*2 :1 +a", "*2 :1 :2"));
    assert!(!agree(Shape, "*1 :1", "*2 :1 :1"));
    assert!(agree(Within(5), "*1 :100", "*1 :105"));
    assert!(!agree(Within(5), ":100", ":106"));
    assert!(!agree(Within(5), ":-1", ":-2"));
    for loose in [Unordered, UnorderedPairs, Shape, Type, Within(5)] {
        assert!(!agree(loose, "-ERR", "-WRONGTYPE"));
    }
}

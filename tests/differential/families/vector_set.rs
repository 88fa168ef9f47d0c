//! Vector sets. They are small, so that a search finds every element. Scores may differ in their last digits.

use support::Value;

use crate::differential::compare::Compare::{Reduced, Shape, Type, Unordered, UnorderedPairs};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "vector_set",
    templates: TEMPLATES,
};

/// Rounds each number to a step that no exact result of these vectors lies near the edge of.
fn rounded(reply: &Value) -> Value {
    let number = match reply {
        Value::Array(items) => return Value::Array(items.iter().map(rounded).collect()),
        Value::Map(pairs) => {
            return Value::Map(
                pairs
                    .iter()
                    .map(|(name, it)| (name.clone(), rounded(it)))
                    .collect(),
            );
        }
        Value::Double(text) => text.parse().ok(),
        _ => reply.as_str().and_then(|it| it.parse::<f64>().ok()),
    };
    number.map_or_else(
        || reply.clone(),
        |it| Value::Int((it * 7.3 + 0.37).floor() as i64),
    )
}

/// All but the figures that depend on chance.
fn settings(reply: &Value) -> Value {
    let names = [
        "quant-type",
        "hnsw-m",
        "vector-dim",
        "projection-input-dim",
        "size",
        "attributes-count",
    ];
    Value::Array(
        names
            .iter()
            .filter_map(|it| reply.field(it).cloned())
            .collect(),
    )
}

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("VADD vectors:1 VALUES 3 <-3..3> <1..3> <-3..3> (a|b|c|d|e|f|ab) [EF <0..50>]
           [SETATTR ('{\"n\":1,\"s\":\"abc\"}'|'{\"s\":\"x\",\"n\":2.5,\"l\":[1,\"x\"]}'|'{\"n\":null}'|junk)]").often().intact(),
    exact("VADD vectors:1 VALUES 3 1 2 <-3..3> (a|g) CAS").intact(),
    exact("VADD (vectors:1|vectors:2) [REDUCE <0..3>] VALUES (2 1 <-3..3>|3 1 2 <-3..3>|1 x) (a|b|c) [NOQUANT|Q8|BIN] [M (2|8|16)] [WHAT]").intact(),
    exact("VREM (vectors:1|vectors:2) (a|b|c|z)").intact(),
    exact("VSETATTR vectors:1 (a|b|z) ('{\"n\":7,\"t\":true}'|'')").intact(),
    exact("(VGETATTR|VISMEMBER) (vectors:1|<key>) (a|b|z)").intact(),
    exact("(VCARD|VDIM) (vectors:1|vectors:2|<key>)").intact(),
    exact("VRANGE (vectors:1|vectors:2) (-|'[b'|'(a'|+|x) (+|'[d'|'(b'|-) [<-1..3>|x]").intact(),
    exact("DEL (vectors:1|vectors:2)").rarely(),
    compared(Unordered, "VSIM vectors:1 (ELE (a|b|z)|VALUES 3 1 <-3..3> 1) COUNT 20 [TRUTH] [NOTHREAD] [EF <0..50>]
             [FILTER ('.n > 1'|'.n == 1 or .s == \"x\"'|'!(.n < 2) and .n * 2 % 3 != 0'|'\"b\" in .s'|'.n in [1, 7]'
                      |'1 in .l'|'.n == null'|'.t'|'.n ** 2 - 1 >= 0') [FILTER-EF <50..99>]]").often().intact(),
    compared(UnorderedPairs, "VSIM vectors:1 ELE (a|b) WITHATTRIBS COUNT 20").intact(),
    compared(Shape, "VSIM (vectors:1|vectors:2) ELE (a|b) WITHSCORES COUNT <0..3>").intact(),
    compared(Reduced(rounded), "VEMB (vectors:1|vectors:2) (a|b|z)").intact(),
    compared(Reduced(settings), "VINFO (vectors:1|vectors:2)").intact(),
    compared(Shape, "VRANDMEMBER (vectors:1|vectors:2) [<-3..9>]").intact(),
    compared(Type, "VLINKS vectors:1 (a|z) [WITHSCORES]").intact(),
];

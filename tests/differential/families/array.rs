//! Arrays that are dense, sparse, rings, and full of numbers.

use support::Value;

use crate::differential::compare::Compare::Reduced;
use crate::differential::template::{Family, Template, compared, exact};
use crate::differential::values::{self, Dice};

pub const FAMILY: Family = Family {
    name: "array",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("ARSET <key:array> <array-index> {<value>}").often(),
    exact("ARSET <key:array> <0..600> {<member>}400").seldom(),
    exact("ARMSET <key:array> {<array-index> <value>}"),
    exact("ARINSERT (<key:array>|<key:ring>) {<value>}"),
    exact("ARRING (<key:ring>|<key:ring>|<key:array>) (8|8|8|<1..20>|<index>) {<member>}").often(),
    exact("ARSEEK (<key:array>|<key:ring>) (<array-index>|0|18446744073709551615)").seldom(),
    exact("ARDEL (<key:array>|<key:ring>) {<array-index>}"),
    exact("ARDELRANGE <key:array> {<array-index> <array-index>}2").seldom(),
    exact("DEL (<key:array>|<key:ring>|<key:numbers>)").seldom(),

    exact("ARGET <key:array> <array-index>"),
    exact("ARMGET <key:array> {<array-index>}"),
    exact("ARGETRANGE (<key:array>|<key:ring>) <array-index> <array-index>"),
    exact("ARSCAN (<key:array>|<key:ring>) <array-index> <array-index> [LIMIT <index>]"),
    exact("ARLASTITEMS (<key:array>|<key:ring>) <index> [REV]"),
    exact("(ARLEN|ARCOUNT|ARNEXT) (<key:array>|<key:ring>)"),
    compared(Reduced(without_slices), "ARINFO (<key:array>|<key:ring>) [FULL]").seldom(),

    exact("ARSET <key:numbers> <0..30> {<int>|<int>|<float>|<1000..99999999>|<word>}"),
    exact("ARSET <key:array> <0..600> {<0..99999999>}300 ; AROP <same-key> <array-index> <array-index> (SUM|MIN|MAX|AND|OR|XOR)").seldom(),
    exact("AROP (<key:numbers>|<key:array>) <0..40> <array-index> (SUM|SUM|MIN|MAX|AND|OR|XOR|USED|MATCH <word>)").often(),
    exact("ARGREP (<key:array>|<key:ring>) (-|+|<array-index>) (-|+|<array-index>) \
        {EXACT <word>|MATCH (<member>|L|'')|GLOB <pattern>|RE <regex>}3 [{AND|OR|NOCASE|WITHVALUES|LIMIT <index>}3]"),
    exact("ARSET texts 0 a A ab aab 'a b' b-1 hello Hello 10 '' 'a)' a.b ; ARGREP texts - + RE <regex> [NOCASE]").often(),
];

/// Mostly low, so that commands meet, and now and then at an edge of a slice or of the integers.
pub fn index(dice: &mut Dice) -> Vec<u8> {
    let around = match dice.random.u32(..100) {
        0..60 => 12,
        60..80 => dice.random.u64(12..700),
        80..96 => dice.pick(&[4096, 1 << 23, 1 << 63, u64::MAX - 12]),
        _ => return values::named("int").expect("the name is known")(dice),
    };
    (around - 12 + dice.random.u64(..=24)).to_string().into()
}

/// A few pieces, which now and then do not make a valid expression.
pub fn regex(dice: &mut Dice) -> Vec<u8> {
    const OPERANDS: &str = r"a a b l H 1 . [a-c] [^a] []b] [[:digit:]-] [[:upper:]] \d \w \S \. \x2d (a|b) (l+o) (?i:h)";
    const REPEATS: &str = "* + ? {2} {1,} {,2} {1,3} *?";
    const OTHERS: &str = r"^ $ | \< \> ( [ [b-a] [[:no:]] a{2,1} a{256} a** (a)\1 \Qa.\E";

    let mut pattern = String::new();
    let mut add = |dice: &mut Dice, pieces: &'static str| {
        pattern.push_str(dice.pick(&Vec::from_iter(pieces.split(' '))));
    };
    for _ in 0..dice.random.usize(1..4) {
        if dice.percent(25) {
            add(dice, OTHERS);
        }
        add(dice, OPERANDS);
        if dice.percent(30) {
            add(dice, REPEATS);
        }
    }
    pattern.into()
}

/// Each server describes its own slices.
fn without_slices(reply: &Value) -> Value {
    let names = ["count", "len", "next-insert-index", "slice-size"];
    let shared = names.into_iter().filter_map(|name| reply.field(name));
    let is_full = Value::Int(reply.field("avg-sparse-size").is_some().into());
    Value::Array(shared.cloned().chain([is_full]).collect())
}

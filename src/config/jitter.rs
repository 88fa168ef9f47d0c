//! `expire-jitter`: pairs of a pattern and a percentage.

use super::directives::{Access, Directive, Flags};
use super::values::{Parsed, parse_integer, text, words};
use crate::store::keyspace::{JitterRule, MAX_JITTER_PERCENT};

pub const DIRECTIVES: &[Directive] = &[Directive {
    name: "expire-jitter",
    alias: None,
    value: "PATTERN PERCENT...",
    help: "Lengthen the TTL of a key that matches a pattern by a random amount, up to this percentage. The first matching pattern applies.",
    access: Access::Live,
    flags: Flags::OWN,
    get: |config| show(&config.data.jitter),
    set: |config, value| parse(value).map(|parsed| config.data.jitter = parsed),
}];

fn show(rules: &[JitterRule]) -> Vec<u8> {
    let words = rules
        .iter()
        .flat_map(|rule| [rule.pattern.clone(), text(rule.percent)]);
    words.collect::<Vec<_>>().join(&b' ')
}

fn parse(value: &[u8]) -> Parsed<Vec<JitterRule>> {
    let words: Vec<_> = words(value).collect();
    let (pairs, []) = words.as_chunks() else {
        return Err("each pattern needs a percentage".into());
    };
    let rule = |[pattern, percent]: &[&[u8]; 2]| {
        Ok(JitterRule {
            pattern: pattern.to_vec(),
            percent: parse_integer(percent, 0..=MAX_JITTER_PERCENT.into())?,
        })
    };
    pairs.iter().map(rule).collect()
}

//! `cache-group`, which declares groups of keys and their budgets, and `cache-curve`.

use super::directives::{Access, Directive, Flags};
use super::values::{Parsed, parse_memory, parse_yes_or_no, text, words, yes_or_no};
use crate::stats::{GroupRule, MOST_GROUPS};

const LONGEST_PREFIX: usize = 128;

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "cache-group",
        alias: None,
        value: "prefix PREFIX [floor BYTES] [ceiling BYTES] [evict yes|no]...",
        help: "Declares a [group of keys](sizing.md#declared-groups), whose figures are then exact, and its budget. Each line adds a group.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| show(&config.groups),
        set: |config, value| parse(value).map(|parsed| config.groups = parsed),
    },
    Directive {
        name: "cache-curve",
        alias: None,
        value: "yes|no",
        help: "Follow a sample of the keys, to [predict the hit ratio](sizing.md) at other sizes and to find the causes of misses.",
        access: Access::Live,
        flags: Flags::OWN,
        get: |config| yes_or_no(config.has_curve),
        set: |config, value| parse_yes_or_no(value).map(|parsed| config.has_curve = parsed),
    },
];

fn show(rules: &[GroupRule]) -> Vec<u8> {
    let mut pairs = Vec::new();
    for rule in rules {
        pairs.push(format!("prefix {}", rule.prefix));
        pairs.extend((rule.floor > 0).then(|| format!("floor {}", rule.floor)));
        pairs.extend((rule.ceiling > 0).then(|| format!("ceiling {}", rule.ceiling)));
        pairs.extend(rule.is_never_evicted.then(|| "evict no".into()));
    }
    text(pairs.join(" "))
}

fn parse(value: &[u8]) -> Parsed<Vec<GroupRule>> {
    let mut rules = Vec::<GroupRule>::new();
    let mut words = words(value);
    while let Some(word) = words.next() {
        let mut value = || {
            let missing = || format!("'{}' needs a value", word.escape_ascii());
            words.next().ok_or_else(missing)
        };
        let bytes = |value| parse_memory(value, 0..=1 << 56).map(|bytes| bytes as u64);
        match (&*word.to_ascii_lowercase(), rules.last_mut()) {
            (b"prefix", _) => {
                let prefix = parse_prefix(value()?, &rules)?;
                rules.push(GroupRule {
                    prefix,
                    ..GroupRule::default()
                });
            }
            (_, None) => return Err("a group begins with the word 'prefix'".into()),
            (b"floor", Some(rule)) => rule.floor = bytes(value()?)?,
            (b"ceiling", Some(rule)) => rule.ceiling = bytes(value()?)?,
            (b"evict", Some(rule)) => rule.is_never_evicted = !parse_yes_or_no(value()?)?,
            _ => {
                let word = word.escape_ascii();
                return Err(format!("'{word}' is not prefix, floor, ceiling or evict"));
            }
        }
    }
    rules.iter().try_for_each(check_budget)?;
    Ok(rules)
}

fn parse_prefix(word: &[u8], earlier: &[GroupRule]) -> Parsed<String> {
    let is_fit = |text: &&str| text.len() <= LONGEST_PREFIX && !text.contains(char::is_control);
    let Some(prefix) = str::from_utf8(word).ok().filter(is_fit) else {
        return Err(format!(
            "a prefix must be text of at most {LONGEST_PREFIX} bytes"
        ));
    };
    if prefix.ends_with('*') {
        Err(format!("'{prefix}' is a pattern: leave out the '*'"))
    } else if earlier.iter().any(|rule| rule.prefix == prefix) {
        Err(format!("the group '{prefix}' is declared twice"))
    } else if earlier.len() == MOST_GROUPS {
        Err(format!("there may be at most {MOST_GROUPS} groups"))
    } else {
        Ok(prefix.into())
    }
}

fn check_budget(rule: &GroupRule) -> Parsed<()> {
    let prefix = &rule.prefix;
    match (1..rule.floor).contains(&rule.ceiling) {
        true => Err(format!("the floor of '{prefix}' is above its ceiling")),
        false => Ok(()),
    }
}

//! Checks that no command of the server escapes the comparison.

use std::collections::BTreeSet;

use support::{Server, Value};

use crate::differential::families;
use crate::differential::generator::Generator;

/// Enough to meet each alternative of the rarest template.
const STEPS: usize = 40_000;

pub const FROM_A_LATER_REDIS: &str = "bless bless|set bless|clear bless|get bless|scan bless|help \
    saddex sexpire spexpire sexpireat spexpireat sttl spttl sexpiretime spexpiretime spersist";

/// The commands that no template makes, and why.
const EXCEPTIONS: &[(&str, &str)] = &[
    ("quit", "it ends every episode instead"),
    (
        "monitor",
        "it turns the connection into a feed of times and addresses",
    ),
    (FROM_A_LATER_REDIS, "Redis 8.8 does not have them"),
    ("psync sync", "they turn the connection into a replica's"),
    (
        "save bgsave bgrewriteaof",
        "what they start outlasts the step, and shows in later replies",
    ),
];

/// Redis itself has no command with a dot in its name, so there is nothing to compare one with.
fn is_from_a_module(name: &str) -> bool {
    name.contains('.')
}

#[test]
fn every_command_has_a_template() {
    let templates = families::ALL.iter().flat_map(|family| family.templates);
    let templates = templates.chain(families::valkey::TEMPLATES);
    let mut generator = Generator::new(templates.map(|template| template.intact().seldom()), 1);
    let mut made = BTreeSet::new();
    for command in (0..STEPS).flat_map(|_| generator.step().commands) {
        let words = &command.args[..command.args.len().min(2)];
        made.insert(words[0].to_ascii_lowercase());
        made.insert(words.join(&b'|').to_ascii_lowercase());
    }

    let server = Server::start(&[]);
    let listing = server.client().run("COMMAND LIST");
    let names = listing.as_items().expect("COMMAND LIST gives an array");
    let unmade: BTreeSet<&str> = names
        .iter()
        .filter_map(Value::as_str)
        .filter(|name| !is_from_a_module(name))
        .filter(|name| !made.contains(name.as_bytes()))
        .collect();
    let excused = EXCEPTIONS
        .iter()
        .flat_map(|(names, _)| names.split(' '))
        .collect();
    assert_eq!(unmade, excused, "these commands have no template");
}

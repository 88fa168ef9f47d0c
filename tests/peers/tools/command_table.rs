//! Every command that Redis has too has Redis's flags, ACL categories and rights to its keys, so that
//! an ACL rule grants here exactly what it grants there.

use std::collections::{BTreeMap, BTreeSet};

use support::{Launch, Peer, Server, Value};

/// Each command and subcommand, with its flags, its categories and the uses of its keys.
fn table(server: &Server) -> BTreeMap<String, BTreeSet<String>> {
    let reply = server.client().run("COMMAND");
    let mut unvisited = reply.as_items().unwrap().to_vec();
    let mut table = BTreeMap::new();
    let texts = |list: &Value| -> Vec<String> {
        let items = list.as_items().unwrap().iter();
        items
            .map(|item| item.as_str().unwrap().to_owned())
            .collect()
    };
    while let Some(command) = unvisited.pop() {
        let parts = command.as_items().unwrap();
        let name = parts[0].as_str().unwrap().to_lowercase();
        let mut traits: BTreeSet<_> = [texts(&parts[2]), texts(&parts[6])]
            .concat()
            .into_iter()
            .collect();
        // Redis lists the keys in SORT's options as being at unknown places. Other tests cover them.
        let specs = parts[8].as_items().unwrap().iter();
        let placed = specs.filter(|spec| !format!("{spec:?}").contains("unknown"));
        for (number, spec) in placed.enumerate() {
            let uses = texts(spec.field("flags").unwrap());
            traits.extend(uses.iter().map(|usage| format!("key {number}: {usage}")));
        }
        table.insert(name, traits);
        unvisited.extend_from_slice(parts[9].as_items().unwrap());
    }
    table
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn every_command_has_the_flags_and_categories_that_it_has_in_redis() {
    let redis = Launch::new(Peer::Redis.locate().unwrap()).start().unwrap();
    let ours = table(&Server::start(&[]));
    let theirs = table(&redis);
    let mut differences = Vec::new();
    // Redis itself has no command with a dot in its name.
    for (name, own) in ours.iter().filter(|(name, _)| !name.contains('.')) {
        let other = &theirs[name];
        // Its vector sets are a module, whose commands have no categories.
        if other.contains("module") {
            continue;
        }
        differences.extend(
            own.difference(other)
                .map(|extra| format!("{name} has {extra}")),
        );
        differences.extend(
            other
                .difference(own)
                .map(|missing| format!("{name} lacks {missing}")),
        );
    }
    assert!(ours.len() > 300);
    assert!(differences.is_empty(), "{differences:#?}");
}

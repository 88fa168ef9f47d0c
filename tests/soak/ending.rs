//! The checks on data at rest, once the load has stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use support::{Client, Server, Value, Wrapping, poll};

use crate::soak::mirror::{Mirror, Request, Step, exchange};
use crate::soak::pair::{figure, order};

/// How many keys are read in one pipeline.
const BATCH: usize = 100;

/// What a server with no keys may use beyond what it did at its start: its tables' last segments, and
/// the slots of the expiry wheel.
const RESIDUE: u64 = 1 << 20;

/// In order.
fn keys(client: &mut Client) -> Vec<String> {
    let listing = client.run("KEYS *");
    let names = listing.as_items().unwrap().iter();
    let mut keys: Vec<String> = names.map(|key| key.as_str().unwrap().into()).collect();
    keys.sort();
    keys
}

fn ask_of_each(client: &mut Client, command: &[&str], keys: &[String]) -> Vec<Value> {
    let commands = keys.iter().map(|key| [command, &[key.as_str()]].concat());
    client.pipeline(&commands.collect::<Vec<_>>())
}

/// The server has what the mirrors do, and beyond that only keys with a deadline.
pub fn assert_matches_mirrors(server: &Server, mirrors: &mut [Mirror]) {
    let mut client = server.client();
    let mut owned = BTreeSet::new();
    for mirror in mirrors {
        for batch in mirror.keys().chunks(BATCH) {
            mirror.check(&mut client, &[Request::audit(batch)]);
        }
        owned.extend(mirror.keys());
    }
    let mut others = keys(&mut client);
    others.retain(|key| !owned.contains(key));
    let deadlines = ask_of_each(&mut client, &["PEXPIRETIME"], &others);
    for (key, deadline) in others.iter().zip(deadlines) {
        assert!(deadline.as_int() > Some(0), "`{key}` should be gone");
    }
}

/// Both have the same keys, deadlines and values. Gives the number of keys.
pub fn assert_equal(primary: &Server, other: &Server, name: &str) -> usize {
    let mut clients = [primary.client(), other.client()];
    let loaded = clients[1].call_once_loaded(&["DBSIZE"]);
    loaded.unwrap_or_else(|error| panic!("{name} does not load: {error}"));
    let [ours, theirs] = clients.each_mut().map(keys).map(BTreeSet::from_iter);
    let odd: Vec<_> = ours.symmetric_difference(&theirs).take(10).collect();
    assert!(
        odd.is_empty(),
        "only one of the primary and {name} has {odd:?}"
    );
    for batch in Vec::from_iter(ours.iter()).chunks(BATCH) {
        let steps = batch.iter().flat_map(|key| Step::reading(key)).collect();
        let wrapping = Wrapping::Bare;
        let request = [Request { wrapping, steps }];
        let [ours, theirs] = clients.each_mut().map(|client| exchange(client, &request));
        for ((step, ours), (_, theirs)) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{name} differs in `{:.100}`", step.line);
        }
    }
    ours.len()
}

/// What it held at its cut is not known, so it is only read through.
pub fn assert_snapshot_is_sound(binary: &Path, server: &Server) {
    let file = server.dir().join("dump.rdb");
    let output = Command::new(binary).arg("check-rdb").arg(file).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// How many keys have each encoding.
pub fn encodings(server: &Server) -> BTreeMap<String, usize> {
    let mut client = server.client();
    let mut counts = BTreeMap::new();
    let keys = keys(&mut client);
    let encodings = ask_of_each(&mut client, &["OBJECT", "ENCODING"], &keys);
    for (key, encoding) in keys.iter().zip(encodings) {
        let kind = key.split(':').next().unwrap();
        let encoding = encoding.as_str().unwrap();
        *counts.entry(format!("{kind} {encoding}")).or_default() += 1;
    }
    counts
}

/// Deletes key by key, since a flush would drop the tables and anything that had leaked into them.
pub fn delete_everything(primary: &Server) {
    let mut client = primary.client();
    for batch in keys(&mut client).chunks(BATCH) {
        order(&mut client, &format!("DEL {}", batch.join(" ")));
    }
}

/// At `maxmemory` a leak only displaces keys, so it shows once they are gone. Gives what is still used.
pub fn assert_memory_returns(server: &Server, at_start: u64) -> u64 {
    let mut client = server.client();
    let mut used = || figure(&mut client, "used_memory");
    let low = poll(|| Some(used()).filter(|used| *used <= at_start + RESIDUE));
    low.unwrap_or_else(|| panic!("{} bytes are used, and {at_start} were at first", used()))
}

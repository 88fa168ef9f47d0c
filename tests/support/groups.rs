//! Checks the figures of declared groups against a scan.

use crate::{Client, Value, wait_until};

/// The declared groups must all be counted already, none may lie within another, and the keys must be in the selected
/// database. Returns how many keys they have.
#[track_caller]
pub fn assert_groups_match_a_scan(client: &mut Client) -> i64 {
    let mut total = None;
    wait_until("no value is compressed during a scan", || {
        total = compare_with_a_scan(client);
        total.is_some()
    });
    total.unwrap()
}

/// Gives nothing if the figures changed during the scan, as they do when a value is compressed.
#[track_caller]
fn compare_with_a_scan(client: &mut Client) -> Option<i64> {
    let rows = client.run("CACHE.GROUPS COUNT 0");
    let mut total = 0;
    for row in rows.as_items().unwrap() {
        let text = |field| row.field(field).and_then(Value::as_str).unwrap();
        let number = |field| row.field(field).and_then(Value::as_int).unwrap();
        let keys = client.run(&format!("KEYS {}*", text("name")));
        let mut ask = |command: &[&str]| -> Vec<i64> {
            let names = keys
                .as_items()
                .unwrap()
                .iter()
                .map(|key| key.as_str().unwrap());
            let commands: Vec<_> = names.map(|key| [command, &[key]].concat()).collect();
            let replies = client.pipeline(&commands);
            replies
                .iter()
                .map(|reply| reply.as_int().unwrap())
                .collect()
        };
        let (sizes, deadlines) = (ask(&["MEMORY", "USAGE"]), ask(&["PEXPIRETIME"]));
        if bytes_by_group(&client.run("CACHE.GROUPS COUNT 0")) != bytes_by_group(&rows) {
            return None;
        }
        let lasting = deadlines.iter().filter(|&&deadline| deadline == -1).count();
        let share = lasting as f64 / sizes.len().max(1) as f64;
        assert_eq!(
            (text("accuracy"), number("keys"), number("bytes")),
            ("exact", sizes.len() as i64, sizes.iter().sum()),
            "{row:?}"
        );
        let shown: f64 = text("no-ttl-share").parse().unwrap();
        assert!((shown - share).abs() < 1e-4, "{share} in {row:?}");
        total += number("keys");
    }
    Some(total)
}

fn bytes_by_group(rows: &Value) -> Vec<Option<i64>> {
    let bytes = |row: &Value| row.field("bytes").and_then(Value::as_int);
    rows.as_items().unwrap().iter().map(bytes).collect()
}

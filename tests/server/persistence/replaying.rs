//! Whatever is logged replays, and gives the same data.

use support::{Client, Launch, Value};

use super::folder::Folder;
use super::large_results::assert_stores_replay_on;
use super::{LOGGED, run_all};

#[test]
fn large_results_are_computed_again_from_a_small_log() {
    assert_stores_replay_on(Launch::shardine());
}

/// Restores a key as `copy`, with some bytes of its payload replaced and no checksum.
fn restore_altered(client: &mut Client, key: &str, old: &[u8], new: &[u8]) {
    let mut payload = client.call(&["DUMP", key]).as_bytes().unwrap().to_vec();
    payload.truncate(payload.len() - 8);
    let places: Vec<_> = memchr::memmem::find_iter(&payload, old).collect();
    assert_eq!(places.len(), 1);
    payload.splice(places[0]..places[0] + old.len(), new.iter().copied());
    payload.extend([0; 8]);
    assert_eq!(
        client.call(&[&b"RESTORE"[..], b"copy", b"0", &payload]),
        Value::ok()
    );
}

#[test]
fn a_restored_stream_with_an_impossible_history_replays() {
    // The greatest deleted ID is past the last ID, or fewer entries were added than there are.
    for history in [[60, 60, 3], [35, 36, 1]] {
        let folder = Folder::new();
        let (server, mut client) = folder.start(LOGGED);
        run_all(
            &mut client,
            &[
                "XADD s 1-1 f v",
                "XADD s 1-2 f v",
                "XSETID s 37-38 ENTRIESADDED 50 MAXDELETEDID 35-36",
                "XGROUP CREATE s g 1-1 ENTRIESREAD 50",
                "XSETID s 37-38 ENTRIESADDED 3",
            ],
        );
        restore_altered(&mut client, "s", &[35, 36, 3], &history);
        run_all(&mut client, &["XCLAIM copy g c 0 1-1 FORCE LASTID 2-2"]);
        let reads = ["XINFO STREAM copy", "XINFO GROUPS copy", "XPENDING copy g"];
        let before = run_all(&mut client, &reads);
        drop(server);

        let (_server, mut client) = folder.start(LOGGED);
        assert_eq!(run_all(&mut client, &reads), before);
    }
}

#[test]
fn a_restored_field_keeps_a_deadline_that_no_command_could_set() {
    let folder = Folder::new();
    let (server, mut client) =
        folder.start(&[LOGGED, &["--hash-max-listpack-entries", "0"]].concat());
    let settable = 1_u64 << 45;
    let later = 1_u64 << 47;
    run_all(
        &mut client,
        &[format!("HSETEX h PXAT {settable} FIELDS 1 f 1")],
    );
    restore_altered(
        &mut client,
        "h",
        &settable.to_le_bytes(),
        &later.to_le_bytes(),
    );
    run_all(&mut client, &["HINCRBY copy f 1"]);
    drop(server);

    let (_server, mut client) = folder.start(LOGGED);
    let deadline = Value::Array(vec![Value::Int(later.cast_signed())]);
    assert_eq!(client.run("HPEXPIRETIME copy FIELDS 1 f"), deadline);
}

#[test]
fn a_log_replays_under_lower_limits_than_it_was_written_under() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    client.call(&["RPUSH", "list", &"x".repeat(2 << 20), "y"]);
    run_all(
        &mut client,
        &[
            "SETRANGE string 2000000 a",
            "APPEND string b",
            "SETBIT bits 16000000 1",
            "BITFIELD bits SET u8 17000000 7",
            "LMOVE list other LEFT LEFT",
            "BF.RESERVE filter 0.001 1000000",
        ],
    );
    drop(server);

    let limits = ["--proto-max-bulk-len", "1mb", "--maxmemory", "1mb"];
    let (_server, mut client) = folder.start(&[LOGGED, &limits].concat());
    let reads = [
        "STRLEN string",
        "STRLEN bits",
        "LLEN other",
        "EXISTS filter",
    ];
    assert_eq!(
        run_all(&mut client, &reads),
        [2_000_002, 2_125_001, 1, 1].map(Value::Int)
    );
}

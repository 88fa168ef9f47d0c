//! An RDB that cannot be trusted stops the start, and `check-rdb` says the same of it.

use std::fs;

use super::contents::write_every_type;
use super::folder::{Folder, check, position_of, reported_offset};
use super::{LOGGED, WITH_RULE, run_all};

/// A folder with a sound file in it, and the file's bytes.
fn saved() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    let (_server, mut client) = folder.start(&[]);
    write_every_type(&mut client, 5);
    run_all(&mut client, &["SET landmark unmistakable", "SAVE"]);
    let bytes = fs::read(folder.rdb()).unwrap();
    (folder, bytes)
}

/// Returns the offset that the server and the checker agree on.
#[track_caller]
fn assert_refused(folder: &Folder, bytes: &[u8], cause: &str) -> usize {
    fs::write(folder.rdb(), bytes).unwrap();
    let verdict = check(&["check-rdb"], &folder.rdb()).expect_err("the checker should object");
    let offset = reported_offset(&verdict, &folder.rdb());
    assert!(offset <= bytes.len(), "{verdict}");
    for report in [verdict, folder.refusal(WITH_RULE)] {
        assert!(report.contains(cause), "no `{cause}` in:\n{report}");
        assert_eq!(reported_offset(&report, &folder.rdb()), offset, "{report}");
    }
    offset
}

#[test]
fn the_checker_passes_a_sound_file_and_names_a_missing_one() {
    let (folder, _) = saved();
    check(&["check-rdb"], &folder.rdb()).unwrap();
    let complaint = check(&["check-rdb"], &folder.path("absent.rdb")).unwrap_err();
    assert!(complaint.contains("absent.rdb"), "{complaint}");
}

#[test]
fn a_changed_value_fails_the_checksum() {
    let (folder, mut bytes) = saved();
    let at = position_of("unmistakable", &bytes);
    bytes[at] ^= 1;
    assert_refused(&folder, &bytes, "checksum");
    // Nor may a log be started from it, or from nothing.
    folder.refusal(LOGGED);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let (folder, bytes) = saved();
    let inside_a_value = position_of("unmistakable", &bytes) + 3;
    for length in [
        7,
        9,
        inside_a_value,
        bytes.len() - 9,
        bytes.len() - 8,
        bytes.len() - 1,
    ] {
        assert_refused(&folder, &bytes[..length], "ends");
    }
}

#[test]
fn an_unknown_version_or_type_is_named() {
    let (folder, bytes) = saved();
    assert_refused(&folder, &[b"REDIS0099", &bytes[9..]].concat(), "99");
    assert_refused(&folder, b"some other kind of file\n", "RDB");

    let type_at = position_of("landmark", &bytes) - 2;
    let mut changed = bytes;
    changed[type_at] = 111;
    let offset = assert_refused(&folder, &changed, "111");
    assert!(offset.abs_diff(type_at) <= 1, "{offset} for {type_at}");
}

#[test]
fn a_changed_byte_anywhere_is_refused() {
    let (folder, bytes) = saved();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..40 {
        let mut changed = bytes.clone();
        changed[random.usize(..bytes.len())] ^= random.u8(1..);
        fs::write(folder.rdb(), changed).unwrap();
        check(&["check-rdb"], &folder.rdb()).unwrap_err();
        reported_offset(&folder.refusal(WITH_RULE), &folder.rdb());
    }
}

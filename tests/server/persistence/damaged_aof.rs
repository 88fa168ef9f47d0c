//! A torn tail of the AOF is cut back. Any other damage stops the start until `check-aof --fix`.

use std::fs;
use std::ops::{Range, RangeInclusive};

use support::{Client, Value, encode_command};

use super::folder::{Folder, check, length_of, name_of, position_of, reported_offset};
use super::{LOGGED, finish_background_work, run_all};

/// A log of a write, a second write and a transaction, each acknowledged before the next.
struct Log {
    folder: Folder,
    bytes: Vec<u8>,
    /// Where the second write lies in the incremental file.
    second: Range<usize>,
}

impl Log {
    fn new() -> Self {
        let folder = Folder::new();
        let (_server, mut client) = folder.start(LOGGED);
        let mut length_after = |lines: &[&str]| {
            run_all(&mut client, lines);
            length_of(&folder.incremental())
        };
        let second = length_after(&["SET a first"])..length_after(&["SET b second"]);
        length_after(&["MULTI", "SET c third", "SET d fourth", "EXEC"]);
        let bytes = fs::read(folder.incremental()).unwrap();
        Self {
            folder,
            bytes,
            second,
        }
    }

    fn replace(&self, bytes: &[u8]) {
        fs::write(self.folder.incremental(), bytes).unwrap();
    }

    fn change_byte(&self, at: usize, to: u8) -> Vec<u8> {
        let mut changed = self.bytes.clone();
        changed[at] = to;
        self.replace(&changed);
        changed
    }

    /// Where the last transaction begins, with its checksum or without.
    fn last_boundary(&self) -> RangeInclusive<usize> {
        self.second.end..=position_of("*1\r\n$5\r\nMULTI", &self.bytes)
    }

    /// Where the last transaction's EXEC ends.
    fn committed_at(&self) -> usize {
        position_of("EXEC\r\n", &self.bytes) + "EXEC\r\n".len()
    }
}

/// The values that are there, in the order in which they were written.
fn values(client: &mut Client) -> String {
    let reply = client.run("MGET a b c d");
    let values: Vec<_> = reply
        .as_items()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .collect();
    values.join(" ")
}

#[test]
fn a_tail_torn_at_any_byte_is_cut_back_to_the_last_whole_transaction() {
    let log = Log::new();
    for length in log.second.end + 1..log.bytes.len() {
        log.replace(&log.bytes[..length]);
        let (server, mut client) = log.folder.start(LOGGED);
        let found = values(&mut client);
        if length < log.committed_at() {
            assert_eq!(found, "first second", "at {length}");
            let offset = reported_offset(&server.log(), &log.folder.incremental());
            assert!(
                log.last_boundary().contains(&offset),
                "{offset} at {length}"
            );
        } else {
            assert!(
                ["first second", "first second third fourth"].contains(&&*found),
                "{found}"
            );
        }

        // What is appended now must not be taken for the rest of the torn record.
        run_all(&mut client, &["SET e fifth"]);
        drop(server);
        check(&["check-aof"], &log.folder.manifest()).unwrap();
        if length % 10 == 0 {
            let (_server, mut client) = log.folder.start(LOGGED);
            assert_eq!(values(&mut client), found);
            assert_eq!(client.run("GET e"), Value::bulk("fifth"));
        }
    }
}

#[test]
fn a_changed_byte_in_the_middle_stops_the_start() {
    let log = Log::new();
    let start = position_of("*3\r\n$3\r\nSET\r\n$1\r\nb", &log.bytes);
    for at in start..position_of("second", &log.bytes) + "second\r\n".len() {
        log.change_byte(at, log.bytes[at] ^ 1);
        let verdict = check(&["check-aof"], &log.folder.manifest()).unwrap_err();
        for report in [verdict, log.folder.refusal(LOGGED)] {
            let offset = reported_offset(&report, &log.folder.incremental());
            assert!(log.second.contains(&offset), "at {at}:\n{report}");
        }
    }
}

#[test]
fn a_changed_value_is_blamed_on_its_checksum_even_in_the_last_write() {
    let log = Log::new();
    for value in ["first", "fourth"] {
        log.change_byte(position_of(value, &log.bytes), b'w');
        let report = log.folder.refusal(LOGGED);
        assert!(report.contains("checksum"), "{report}");
    }
}

#[test]
fn a_length_that_overshoots_the_file_does_not_pass_for_a_torn_tail() {
    let log = Log::new();
    let line_end = position_of("$6\r\nsecond", &log.bytes) + "$6".len();
    let mut changed = log.bytes.clone();
    changed.splice(line_end..line_end + 5, *b"000\r\n");
    log.replace(&changed);
    reported_offset(&log.folder.refusal(LOGGED), &log.folder.incremental());
}

#[test]
fn a_damaged_or_missing_part_of_the_log_stops_the_start() {
    let folder = Folder::new();
    let (server, mut client) = folder.start(LOGGED);
    run_all(
        &mut client,
        &["SET a first", "BGREWRITEAOF", "SET b second"],
    );
    finish_background_work(&mut client);
    drop(server);

    let assert_names = |file| {
        let verdict = check(&["check-aof"], &folder.manifest()).unwrap_err();
        for report in [verdict, folder.refusal(LOGGED)] {
            assert!(report.contains(name_of(file)), "{report}");
        }
    };
    let parts = folder.aof_files();
    for part in &parts {
        let bytes = fs::read(part).unwrap();
        fs::remove_file(part).unwrap();
        assert_names(part);
        fs::write(part, bytes).unwrap();
    }
    let manifest = folder.manifest();
    for part in [&parts[0], &manifest] {
        let bytes = fs::read(part).unwrap();
        fs::write(part, &bytes[..12]).unwrap();
        assert_names(part);
        fs::write(part, bytes).unwrap();
    }
    let (_server, mut client) = folder.start(LOGGED);
    assert_eq!(values(&mut client), "first second");
}

#[test]
fn the_checker_changes_nothing_unless_it_is_asked_and_there_is_damage() {
    let log = Log::new();
    let sound = log.folder.files();
    for file in [log.folder.manifest(), log.folder.incremental()] {
        check(&["check-aof"], &file).unwrap();
        check(&["check-aof", "--fix"], &file).unwrap();
    }
    assert!(log.folder.files() == sound);

    log.replace(&log.bytes[..log.committed_at() - 3]);
    let torn = log.folder.files();
    let verdict = check(&["check-aof"], &log.folder.manifest()).unwrap_err();
    let offset = reported_offset(&verdict, &log.folder.incremental());
    assert!(log.last_boundary().contains(&offset), "{verdict}");
    assert!(log.folder.files() == torn);
}

#[test]
fn fixing_drops_all_from_the_damage_on_and_keeps_the_original() {
    let log = Log::new();
    let damaged = log.change_byte(position_of("second", &log.bytes), b'w');
    let report = check(&["check-aof", "--fix"], &log.folder.manifest()).unwrap();
    let dropped = log.bytes.len() - log.second.start;
    assert!(report.contains(&format!("{dropped} bytes")), "{report}");

    let mut files = log.folder.files().into_iter();
    let (original, _) = files
        .find(|(_, bytes)| *bytes == damaged)
        .expect("the original should be kept");
    assert!(report.contains(name_of(&original)), "{report}");
    let (_server, mut client) = log.folder.start(LOGGED);
    assert_eq!(values(&mut client), "first");
    assert_eq!(fs::read(original).unwrap(), damaged);
}

/// Commands with the checksum line that the server would put before them.
fn sealed(commands: &[&str]) -> Vec<u8> {
    let crc = |bytes: &[u8]| crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes);
    let mut bytes = Vec::new();
    for command in commands {
        encode_command(&mut bytes, &crate::server::words(command));
    }
    let line = format!("#SUM:{:x}:{:08x}:", bytes.len(), crc(&bytes));
    let line = format!("{line}{:04x}\r\n", crc(line.as_bytes()) as u16);
    [line.as_bytes(), &bytes].concat()
}

#[test]
fn a_cut_in_the_middle_of_a_whole_write_leaves_no_torn_tail() {
    let log = Log::new();
    let first = sealed(&["SET a first"]);
    let unknown = sealed(&["SET b second", "NO-SUCH-COMMAND", "SET c third"]);
    let unfinished = sealed(&["SET b second", "MULTI", "SET c third"]);
    for (tail, needs_fix) in [(&unknown, true), (&unfinished, true), (&unfinished, false)] {
        log.replace(&[&first[..], tail].concat());
        if needs_fix {
            check(&["check-aof", "--fix"], &log.folder.manifest()).unwrap();
            check(&["check-aof"], &log.folder.manifest()).unwrap();
        }
        let (server, mut client) = log.folder.start(LOGGED);
        run_all(&mut client, &["SET d fourth"]);
        drop(server);
        let (_server, mut client) = log.folder.start(LOGGED);
        assert_eq!(values(&mut client), "first second fourth");
    }
}

/// With work that grows as the square of the lines, this would outlast a test's patience many times over.
#[test]
fn a_huge_manifest_is_read() {
    let log = Log::new();
    let listed = fs::read_to_string(log.folder.manifest()).unwrap();
    let increments = (10..200_000).map(|number| format!("file i seq {number} type i\n"));
    let history = std::iter::repeat_n("file h seq 1 type h\n".to_owned(), 400_000);
    let lines = [listed].into_iter().chain(increments).chain(history);
    let text: String = lines.chain(["file b seq 1 type b\n".to_owned()]).collect();
    fs::write(log.folder.manifest(), text).unwrap();
    assert!(
        log.folder
            .refusal(LOGGED)
            .contains("there are two base files")
    );
}

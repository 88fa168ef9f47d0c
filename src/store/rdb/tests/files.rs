//! Whole files: their records, blocks and checksums.

use std::io::Read;

use fastrand::Rng;

use super::{contents, objects};
use crate::primitives::time::Deadline;
use crate::store::keyspace::{DbIndex, Usage, Value};
use crate::store::rdb::{
    Blocks, Checksum, Error, FaultKind, Record, Version, Writer, check, next_record,
};
use crate::store::types::Limits;

fn file(write: impl FnOnce(&mut Writer, &mut Vec<u8>)) -> Vec<u8> {
    let mut writer = Writer::new(true);
    let mut body = Vec::new();
    write(&mut writer, &mut body);
    writer.end(&mut body);
    let mut checksum = Checksum::new();
    checksum.update(&body);
    let checksum = checksum.with_header(writer.needs().version).to_le_bytes();
    [&writer.needs().version.header(), &body[..], &checksum].concat()
}

fn small_file() -> Vec<u8> {
    file(|writer, out| {
        writer.aux(out, "name", b"12");
        writer.function(out, b"code");
        writer.select(out, DbIndex::default());
        writer.sizes(out, 10, 10);
        for object in objects(&mut Rng::with_seed(6), 3) {
            writer.entry(out, b"7", object.view(), Some(Deadline(5)), Usage::Idle(99));
        }
    })
}

fn fault_in(file: &[u8]) -> (u64, FaultKind) {
    match check(file) {
        Err(Error::Format { offset, cause }) => (offset, cause),
        other => panic!("expected a fault, got {other:?}"),
    }
}

#[test]
fn a_check_sums_up_a_sound_file() {
    let file = small_file();
    let counts = "20 keys (1 CMSk-TYPE, 2 MBbloom--, 1 MBbloomCF, 1 ReJSON-RL, 1 TDIS-TYPE, \
        1 TopK-TYPE, 1 array, 2 hash, 1 list, 3 set, 3 stream, 1 string, 1 vectorset, 1 zset, 20 expiring)";
    let expected = format!(
        "REDIS0017, {} bytes, {counts}, 1 function libraries",
        file.len()
    );
    assert_eq!(check(&file[..]).unwrap().to_string(), expected);
}

#[test]
fn every_cut_and_every_changed_byte_of_a_file_is_caught() {
    let file = small_file();
    for at in 0..file.len() {
        let (offset, cause) = fault_in(&file[..at]);
        assert!(cause == FaultKind::Truncated && offset <= at as u64);
        let mut changed = file.clone();
        changed[at] ^= 0x10;
        fault_in(&changed);
    }
}

#[test]
fn old_files_have_no_checksum_and_later_ones_may_leave_it_zero() {
    assert_eq!(check(&b"REDIS0004\xff"[..]).unwrap().bytes, 10);
    assert_eq!(
        check(&b"VALKEY080\xff\0\0\0\0\0\0\0\0"[..]).unwrap().bytes,
        18
    );
}

#[test]
fn a_file_that_cannot_be_held_is_refused_with_the_reason() {
    for (file, offset, reason) in [
        (&b"*2\r\n$6\r\nSELECT"[..], 0, "not an RDB"),
        (b"REDIS0018", 0, "version REDIS0018 is not supported"),
        (b"VALKEY082", 0, "version VALKEY082 is not supported"),
        (b"VCS\x01\x01\0\x01", 0, "compressed as a whole"),
        (b"REDIS0080", 0, "version REDIS0080 is not supported"),
        (b"VALKEY011", 0, "version VALKEY011 is not supported"),
        (b"VALKEY080\x18", 10, "24 is not a known type"),
        (
            b"REDIS0011\xfe\x80\0\x01\0\0\0\x01k\x01v",
            20,
            "database 65536, beyond the first 65536, in the key 'k'",
        ),
        (
            b"REDIS0011\xf7\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04\x02\x01\x02\x07\0",
            23,
            "MBbloom--",
        ),
    ] {
        let (at, cause) = fault_in(file);
        assert!(
            at == offset && cause.to_string().contains(reason),
            "{at}: {cause}"
        );
    }
}

#[test]
fn slots_are_hints_and_old_deadlines_are_in_seconds() {
    let valkey = Version::parse(b"VALKEY080").unwrap();
    for hint in [&b"\xf4\x01\x02\x03"[..], b"\xf3\x03job\x01\x05\x06"] {
        assert!(matches!(next_record(hint, valkey), Ok((Record::Hint, len)) if len == hint.len()));
    }
    let record = next_record(b"\xfd\x09\0\0\0\0\x01k\x01v", Version::BASE);
    let Ok((Record::Entry(entry), 10)) = record else {
        panic!("the entry is sound");
    };
    assert_eq!(entry.deadline, Some(Deadline(9000)));
}

#[test]
fn blocks_stand_alone_and_leave_what_follows_the_file() {
    let mut rng = Rng::with_seed(7);
    let mut noise = vec![0; 3 << 20];
    rng.fill(&mut noise);
    let entry = |serial: usize| {
        let len = if serial == 5000 {
            noise.len()
        } else {
            serial % 500
        };
        let deadline = serial.is_multiple_of(3).then_some(Deadline(serial as u64));
        let usage = [Usage::Fresh, Usage::Frequency(serial as u8)][serial % 2];
        let db = DbIndex::new(serial as i64 / 4000).unwrap();
        (db, Value::String(&noise[..len]), deadline, usage)
    };
    let file = file(|writer, out| {
        for serial in 0..20_000 {
            let (db, value, deadline, usage) = entry(serial);
            if serial % 4000 == 0 {
                writer.select(out, db);
            }
            writer.entry(out, serial.to_string().as_bytes(), value, deadline, usage);
        }
    });

    let mut reader = Blocks::new(file.chain(&b"the rest"[..])).unwrap();
    let blocks: Vec<_> = reader.by_ref().map(Result::unwrap).collect();
    assert_eq!(
        (reader.version(), reader.offset()),
        (Version::BASE, file.len() as u64)
    );
    assert_eq!(
        std::io::read_to_string(reader.into_rest()).unwrap(),
        "the rest"
    );
    let large = blocks.iter().filter(|block| block.bytes.len() > 1100 << 10);
    assert_eq!(large.count(), 1);

    let mut seen = 0;
    for block in blocks.iter().rev() {
        let result = block.for_each(|db, record| {
            if let Record::Entry(stored) = record {
                let serial = str::from_utf8(&stored.key).unwrap().parse().unwrap();
                let (its_db, value, deadline, usage) = entry(serial);
                assert_eq!(
                    (db, stored.deadline, stored.usage),
                    (its_db, deadline, usage)
                );
                let decoded = stored.value.decode(&Limits::default(), 0)?;
                assert!(contents(decoded.view().unwrap()) == contents(value));
                seen += 1;
            }
            Ok(())
        });
        result.unwrap();
    }
    assert_eq!(seen, 20_000);
}

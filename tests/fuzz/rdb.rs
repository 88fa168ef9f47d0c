//! RDB files, RESTORE's payloads, the packed encodings within them, and LZF. Inputs have no
//! checksums, which no mutation would keep right.

use fastrand::Rng;
use shardine::commands::extensions::bloom::Bloom;
use shardine::primitives::time::Deadline;
use shardine::store::keyspace::Kind;
use shardine::store::keyspace::{DbIndex, Object, Usage, Value};
use shardine::store::rdb::samples::{contents, objects, use_up, word};
use shardine::store::rdb::{Blocks, DumpPayload, FaultKind, Record, Writer, check};
use shardine::store::types::Limits;

use crate::fuzz::harness::Target;
use crate::fuzz::rig::ask;

const NO_CHECKSUM: [u8; 8] = [0; 8];
const LATEST: [u8; 2] = [17, 0];
const VALKEY: [u8; 2] = [80, 0];
const WITH_TEMPLATE: &[u8] = b"REDIS0015\xf2\x07\x01\x01a\x20\x01s\x07\x01x\
    \x1e\x01p\x0b\x0b\0\0\0\x02\0\x07\x01\x09\x01\xff\xff\0\0\0\0\0\0\0\0";

pub fn restore(payload: &[u8]) -> Result<Option<Object>, FaultKind> {
    restore_under(payload, &Limits::default())
}

fn restore_under(payload: &[u8], limits: &Limits) -> Result<Option<Object>, FaultKind> {
    let decoded = DumpPayload::open(payload)?.value()?.decode(limits, 0);
    Ok(decoded
        .map_err(|fault| fault.cause)?
        .view()
        .map(Value::to_object))
}

fn dump(value: Value, compresses: bool) -> Vec<u8> {
    DumpPayload::write(&mut Writer::new(compresses), value)
}

fn samples() -> impl Iterator<Item = Object> {
    [2, 5, 14]
        .into_iter()
        .flat_map(|len| objects(&mut Rng::with_seed(len as u64), len))
}

/// Under these, samples are written element by element.
fn tight() -> Limits {
    Limits {
        hash_max_listpack_entries: 2,
        list_max_listpack_size: 2,
        set_max_intset_entries: 2,
        set_max_listpack_entries: 2,
        zset_max_listpack_entries: 2,
        ..Limits::default()
    }
}

/// A value that was accepted can be written and read again, and changed.
fn assert_sound(object: Object) {
    let copy = restore(&dump(object.view(), true)).unwrap().unwrap();
    // A stream's nodes may be cut otherwise, so only what is read the second time must stay the same.
    let again = restore(&dump(copy.view(), false)).unwrap().unwrap();
    assert_eq!(contents(again.view()), contents(copy.view()));
    match (&object, &copy) {
        (Object::Stream(_), _) => {}
        // As in Redis, a score of -0 becomes 0 if the set is packed.
        (Object::SortedSet(set), Object::SortedSet(copy)) => assert!(set.iter().eq(copy.iter())),
        _ => assert_eq!(contents(copy.view()), contents(object.view())),
    }
    // A filter may rightly plan a large next layer, which a command weighs against `maxmemory`.
    if Bloom::view(object.view()).is_none_or(|filter| filter.growth_for(200) <= 1 << 20) {
        use_up(object);
    }
}

fn check_body(body: &[u8]) {
    for (version, limits) in [
        (LATEST, Limits::default()),
        (VALKEY, tight()),
        (LATEST, tight()),
    ] {
        let payload = [body, &version, &NO_CHECKSUM].concat();
        _ = DumpPayload::open(&payload).unwrap().libraries();
        if let Ok(Some(object)) = restore_under(&payload, &limits) {
            assert_sound(object);
        }
    }
}

fn body_of(mut payload: Vec<u8>) -> Vec<u8> {
    payload.truncate(payload.len() - LATEST.len() - NO_CHECKSUM.len());
    payload
}

#[test]
fn payload() {
    let target = Target {
        name: "payload",
        seeds: payload_seeds,
        check: check_payload,
        megabytes: 64,
        mutations: 1500,
    };
    target.run();
}

/// Commands meet values here that no command could have made.
fn check_payload(body: &[u8]) {
    const USES: &str = "OBJECT ENCODING k, MEMORY USAGE k, PFADD k a, SORT k ALPHA, SPOP k, ZPOPMIN k, \
        HPTTL k FIELDS 1 a, HGETALL k, BF.INFO k, BF.CARD k, BF.MADD k a b, XINFO STREAM k FULL, XINFO GROUPS k, \
        XINFO CONSUMERS k group, XPENDING k group - + 9, XADD k IDMP producer a * a 1, XADD k * a 1, \
        XREADGROUP GROUP group a STREAMS k 0, XREADGROUP GROUP group a CLAIM 0 STREAMS k >, \
        XAUTOCLAIM k group b 0 0, XTRIM k MAXLEN 1 ACKED, XREVRANGE k + -, \
        ARINFO k FULL, ARLASTITEMS k 9, AROP k 0 18446744073709551614 SUM, ARINSERT k a, ARRING k 3 a";
    check_body(body);
    let payload = [body, &LATEST, &NO_CHECKSUM].concat();
    if ask(&[b"RESTORE", b"k", b"0", &payload, b"REPLACE"]).is_error() {
        return;
    }
    for command in USES.split(", ") {
        ask(&command.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    }
    if let Some(dumped) = ask(&[b"DUMP", b"k"]).as_bytes() {
        restore(dumped).unwrap();
    }
}

fn payload_seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![DumpPayload::of_libraries([&b"source"[..]].into_iter())];
    for object in samples() {
        let packed = dump(object.view(), false);
        let spread = restore_under(&packed, &tight()).unwrap().unwrap();
        let mut writer = Writer::new(false).under(&tight());
        seeds.extend([packed, DumpPayload::write(&mut writer, spread.view())]);
    }
    // Nothing here writes a compact hash.
    let compact: [&[u8]; _] = [
        b"\x1d\0\x0a\x0a\0\0\0\x01\0\x81a\x02\xff\x0b\x0b\0\0\0\x02\0\x07\x01\x09\x01\xff",
        b"\x1f\x01\x02\x01a\x01b\x01x\x01y",
    ];
    let bodies = seeds.into_iter().map(body_of);
    bodies.chain(compact.map(Vec::from)).collect()
}

#[test]
fn rdb_file() {
    let target = Target {
        name: "rdb_file",
        seeds: || {
            let files = samples().map(|object| file_of(&object));
            files.chain([WITH_TEMPLATE.to_vec()]).collect()
        },
        check: check_file,
        megabytes: 64,
        mutations: 1000,
    };
    target.run();
}

fn file_of(object: &Object) -> Vec<u8> {
    let mut writer = Writer::new(true);
    let mut body = Vec::new();
    let out = &mut body;
    writer.aux(out, "name", b"12");
    writer.function(out, b"source");
    writer.select(out, DbIndex::default());
    writer.sizes(out, 2, 1);
    writer.entry(out, b"7", object.view(), Some(Deadline(5)), Usage::Idle(99));
    writer.entry(
        out,
        b"key",
        Value::String(b"value"),
        None,
        Usage::Frequency(3),
    );
    writer.end(out);
    [&writer.needs().version.header(), &body[..], &NO_CHECKSUM].concat()
}

/// The loader's quick way through a file finds the keys that a check does.
fn check_file(input: &[u8]) {
    let Ok(summary) = check(input) else {
        return;
    };
    assert_eq!(check(&input[..summary.bytes as usize]).unwrap(), summary);
    let mut keys = 0;
    for block in Blocks::new(input).unwrap().map(Result::unwrap) {
        let mut records = block.records();
        loop {
            keys += std::iter::from_fn(|| records.next_plain()).count();
            let entry = match records.next_record().unwrap() {
                Some(Record::Entry(entry)) => entry,
                Some(_) => continue,
                None => break,
            };
            if let Some(value) = entry.value.decode(&Limits::default(), 0).unwrap().view() {
                assert_sound(value.to_object());
                keys += 1;
            }
        }
    }
    assert_eq!(keys as u64, summary.keys.values().sum::<u64>());
}

/// A string with a 32-bit length.
fn stored(bytes: &[u8]) -> Vec<u8> {
    [&[0x80], &(bytes.len() as u32).to_be_bytes()[..], bytes].concat()
}

/// An input is the elements of a listpack, a ziplist, a zipmap or a set of integers. It is given a
/// header that fits, as each type that is stored so.
#[test]
fn packed() {
    let target = Target {
        name: "packed",
        seeds: packed_seeds,
        check: check_packed,
        megabytes: 16,
        mutations: 1000,
    };
    target.run();
}

fn packed_seeds() -> Vec<Vec<u8>> {
    // Nothing here writes a ziplist or a zipmap.
    let older: [&[u8]; _] = [
        b"\0\x01a\x03\xf3\x02\x40\x01b\x04\xc0\0\x80",
        b"\x01a\x01\x02bxx",
    ];
    let elements = samples().filter_map(|object| match &body_of(dump(object.view(), false))[..] {
        // A hash, a sorted set or a set, after a length of one byte or two and the listpack's header.
        [16 | 17 | 20, len, rest @ .., 0xff] => Some(rest[usize::from(len >> 6) + 6..].to_vec()),
        _ => None,
    });
    elements.chain(older.map(Vec::from)).collect()
}

fn check_packed(elements: &[u8]) {
    let sized = |header: &[u8]| {
        let size = (4 + header.len() + elements.len() + 1) as u32;
        stored(&[&size.to_le_bytes(), header, elements, b"\xff"].concat())
    };
    // Each says that it has too many elements to count.
    let listpack = sized(b"\xff\xff");
    let ziplist = sized(b"\0\0\0\0\xff\xff");
    let zipmap = stored(&[b"\xfe", elements, b"\xff"].concat());
    let ints = |width: u32| {
        let count = elements.len() as u32 / width;
        stored(&[&width.to_le_bytes(), &count.to_le_bytes(), elements].concat())
    };
    let forms: [(&[&[u8]], Vec<u8>); _] = [
        (
            &[b"\x10", b"\x11", b"\x12\x01\x02", b"\x14", b"\x17"],
            listpack,
        ),
        (&[b"\x0a", b"\x0c", b"\x0d", b"\x0e\x01"], ziplist),
        (&[b"\x09"], zipmap),
        (&[b"\x0b"], ints(2)),
        (&[b"\x0b"], ints(4)),
        (&[b"\x0b"], ints(8)),
    ];
    for (openings, packed) in forms {
        for opening in openings {
            check_body(&[opening, &packed[..]].concat());
        }
    }
}

/// An input is both text to compress and tokens to expand, as the `lzf` crate does too.
#[test]
fn lzf() {
    let target = Target {
        name: "lzf",
        seeds: lzf_seeds,
        check: check_lzf,
        megabytes: 16,
        mutations: 1000,
    };
    target.run();
}

fn lzf_seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(1);
    let texts = [3, 20, 90].map(|words| {
        (0..words)
            .flat_map(|_| word(rng))
            .collect::<Vec<_>>()
            .repeat(2)
    });
    let tokens = |text: &Vec<u8>| {
        let body = body_of(dump(Value::String(text), true));
        let mut rest = body.strip_prefix(b"\0\xc3").expect("it repeats");
        for _length in 0..2 {
            rest = &rest[1 + usize::from(rest[0] >> 6)..];
        }
        rest.to_vec()
    };
    texts.iter().map(tokens).chain(texts.clone()).collect()
}

fn check_lzf(input: &[u8]) {
    let string = |payload: &[u8]| match restore(payload) {
        Ok(Some(Object::String(string))) => Some(string),
        _ => None,
    };
    assert_eq!(
        string(&dump(Value::String(input), true)).as_deref(),
        Some(input)
    );
    let expand = |len: usize| {
        let [packed, plain] = [input.len(), len].map(|len| (len as u32).to_be_bytes());
        string(
            &[
                &b"\0\xc3\x80"[..],
                &packed,
                b"\x80",
                &plain,
                input,
                &LATEST,
                &NO_CHECKSUM,
            ]
            .concat(),
        )
    };
    match ::lzf::decompress(input, 100 * input.len()) {
        Ok(text) if !text.is_empty() => {
            assert_eq!([text.len() - 1, text.len() + 1].map(expand), [None, None]);
            assert_eq!(expand(text.len()), Some(text));
        }
        _ => assert_eq!(
            [1, 2 * input.len() + 1, u32::MAX as usize].map(expand),
            [None, None, None]
        ),
    }
}

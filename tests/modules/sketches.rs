//! The commands of RedisBloom. The sketches are tiny, so that they fill up, grow and have collisions.
//!
//! The commands avoid the differences that `docs/sketches.md` lists, which `tests/server/sketches.rs` covers.

use fastrand::Rng;
use support::Value;

use super::recording::{Command, Subject};

/// How often to choose a template, and the template. [`word`] expands each of its words.
type Templates = &'static [(usize, &'static str)];

#[rustfmt::skip]
const ANY_TYPE: Templates = &[
    (1, "DEL <key>"),
    (1, "TYPE <key>"),
    (1, "SET text x"),
];

#[rustfmt::skip]
const BLOOM: Templates = &[
    (4, "BF.RESERVE <key> <rate> <size>"),
    (3, "BF.RESERVE <key> <rate> <size> EXPANSION <small>"),
    (2, "BF.RESERVE <key> <rate> <size> NONSCALING|nonscaling|EXPANSION"),
    (1, "BF.RESERVE <key> <rate> <size> NONSCALING EXPANSION <small>"),
    (15, "BF.ADD <key> <item>"),
    (15, "BF.MADD <key> <item>*"),
    (4, "BF.INSERT <key> CAPACITY <size> ERROR <rate> EXPANSION <small> ITEMS <item>*"),
    (4, "BF.INSERT <key> NOCREATE|NONSCALING|nocreate|what|CAPACITY ITEMS <item>*"),
    (1, "BF.INSERT <key> CAPACITY <size> ITEMS|ERROR|NOCREATE"),
    (8, "BF.EXISTS <key> <item>"),
    (8, "BF.MEXISTS <key> <item>*"),
    (4, "BF.CARD|BF.INFO|BF.DEBUG <key>"),
    (4, "BF.INFO <key> CAPACITY|size|FILTERS|ITEMS|EXPANSION|what"),
    (8, "BF.SCANDUMP <key> 0|0|1|1|9|17|25|-1|x|100000"),
    (2, "BF.LOADCHUNK <key> 1|2|5|9|12|0|-1|x|100000 a|abcd"),
];

#[rustfmt::skip]
const CUCKOO: Templates = &[
    (4, "CF.RESERVE <key> <size>"),
    (6, "CF.RESERVE <key> <size> BUCKETSIZE <small> EXPANSION <small> MAXITERATIONS <size>"),
    (1, "CF.RESERVE <key> <size> expansion|BUCKETSIZE"),
    (15, "CF.ADD|CF.ADDNX <key> <item>"),
    (10, "CF.INSERT|CF.INSERTNX <key> CAPACITY <size> ITEMS <item>*"),
    (6, "CF.INSERT|CF.INSERTNX <key> NOCREATE|nocreate|NOCREATE|what|CAPACITY ITEMS <item>*"),
    (1, "CF.INSERT|CF.INSERTNX <key> NOCREATE ITEMS|CAPACITY"),
    (10, "CF.EXISTS|CF.COUNT <key> <item>"),
    (5, "CF.MEXISTS <key> <item>*"),
    (25, "CF.DEL <key> <item>"),
    (6, "CF.INFO|CF.DEBUG|CF.COMPACT <key>"),
    (6, "CF.SCANDUMP <key> 0|1|1|-1|x|100000000"),
    (1, "CF.LOADCHUNK <key> 1|2|3|0|-1|x a|ab"),
];

#[rustfmt::skip]
const COUNT_MIN: Templates = &[
    (6, "CMS.INITBYDIM <key> 7 3"),
    (2, "CMS.INITBYDIM <key> <size> <size>"),
    (2, "CMS.INITBYPROB <key> <rate> <rate>"),
    (20, "CMS.INCRBY <key> <item> <size>"),
    (10, "CMS.INCRBY <key> <item> <small> <item> <size>"),
    (1, "CMS.INCRBY <key> <item> 4294967294|3000000000|9223372036854775807"),
    (1, "CMS.INCRBY <key> <item> 1 <item>"),
    (15, "CMS.QUERY <key> <item>*"),
    (6, "CMS.INFO <key>"),
    (4, "CMS.MERGE <key> 1 <key>"),
    (4, "CMS.MERGE <key> 2 <key> <key>"),
    (5, "CMS.MERGE <key> 2 <key> <key> WEIGHTS <small> -1|1|3|9223372036854775807"),
    (1, "CMS.MERGE <key> <small> <key> weights|<key> 2"),
];

/// With these decays, an attempt on a bucket always succeeds or never does, so no reply depends on chance.
#[rustfmt::skip]
const TOP_K: Templates = &[
    (6, "TOPK.RESERVE <key> <size> <size> <small> 1|1|1|1e-30|1e-30|0|2|x"),
    (3, "TOPK.RESERVE <key> 1|3|7 8 3 1|1e-30"),
    (1, "TOPK.RESERVE <key> 3 8"),
    (25, "TOPK.ADD <key> <item>*"),
    (15, "TOPK.INCRBY <key> <item> 0|1|2|9|100 <item> <size>"),
    (1, "TOPK.INCRBY <key> <item> 100000|100001"),
    (15, "TOPK.QUERY|TOPK.COUNT <key> <item>*"),
    (6, "TOPK.LIST|TOPK.INFO <key>"),
    (6, "TOPK.LIST <key> WITHCOUNT|withcount|WITH|what"),
];

/// No value is added twice, since the order of centroids with equal means is arbitrary. So the merged digest is never
/// a source, and no source is merged into it twice.
#[rustfmt::skip]
const T_DIGEST: Templates = &[
    (2, "TDIGEST.CREATE <key>"),
    (6, "TDIGEST.CREATE <key> COMPRESSION|compression|COMPRESSION|what <size>"),
    (30, "TDIGEST.ADD <key> <value> <value>*"),
    (1, "TDIGEST.ADD <key> <value> nan|inf|-inf|x|1e999"),
    (1, "TDIGEST.RESET <key>"),
    (3, "TDIGEST.MERGE sum 2 a b OVERRIDE"),
    (2, "TDIGEST.MERGE sum 3 a b c COMPRESSION <size> OVERRIDE"),
    (1, "TDIGEST.MERGE sum|text 0|-1|x|5|1 missing"),
    (1, "TDIGEST.MERGE sum 1 a what|COMPRESSION"),
    (8, "TDIGEST.MIN|TDIGEST.MAX|TDIGEST.INFO|TDIGEST.INFO <key>|<key>|sum"),
    (8, "TDIGEST.QUANTILE <key>|<key>|sum <fraction>*"),
    (12, "TDIGEST.CDF|TDIGEST.RANK|TDIGEST.REVRANK <key>|<key>|sum <value>*"),
    (1, "TDIGEST.CDF|TDIGEST.RANK|TDIGEST.REVRANK <key> inf|-inf|nan|x"),
    (8, "TDIGEST.BYRANK|TDIGEST.BYREVRANK <key>|<key>|sum <size> <small>"),
    (5, "TDIGEST.TRIMMED_MEAN <key>|<key>|sum <fraction> <fraction>"),
];

/// Chooses one of the alternatives between bars, and fills it in if it is a placeholder.
fn word(rng: &mut Rng, pattern: &str) -> String {
    let is_odd = rng.u32(..40) == 0;
    match rng.choice(pattern.split('|').collect::<Vec<_>>()).unwrap() {
        "<key>" if is_odd => word(rng, "text|missing"),
        "<key>" => word(rng, "a|b|c"),
        "<size>" | "<small>" if is_odd => word(rng, "0|-1|x|1.5|01"),
        "<size>" => rng.u32(1..40).to_string(),
        "<small>" => word(rng, "0|1|1|2|2|3|4"),
        "<rate>" | "<fraction>" if is_odd => word(rng, "0|1|-0.5|2|x|nan"),
        "<rate>" => word(rng, "0.9|0.5|0.25|0.125|0.1|0.01|0.001|0.0003"),
        "<fraction>" => (f64::from(rng.u32(..=200)) / 200.0).to_string(),
        "<value>" => (rng.f64() * 200.0 - 50.0).to_string(),
        "<item>" => {
            // Low numbers are the most frequent, and the lengths cover each tail of the hashes.
            let bound = rng.usize(1..150);
            let number = rng.usize(..bound);
            format!("{number}{}", "é".repeat(number % 17))
        }
        literal => literal.into(),
    }
}

/// A word that ends in a star is repeated.
fn generate(rng: &mut Rng, templates: Templates) -> Command {
    let all = templates.iter().chain(ANY_TYPE);
    let weighted: Vec<_> = all.flat_map(|&(weight, it)| vec![it; weight]).collect();
    let mut command = Command::new();
    for pattern in rng.choice(weighted).unwrap().split(' ') {
        let count = if pattern.ends_with('*') {
            rng.usize(1..12)
        } else {
            1
        };
        for _ in 0..count {
            command.push(word(rng, pattern.trim_end_matches('*')).into());
        }
    }
    command
}

/// A merge checks the number of its keys before its destination, and the module does so afterwards.
fn agrees(command: &Command, ours: &Value, theirs: &Value) -> bool {
    let says = |reply: &Value, words: &[&str]| {
        reply.is_error() && words.iter().any(|it| format!("{reply:?}").contains(it))
    };
    ours == theirs
        || format!("{ours:?}") == format!("{theirs:?}")
        || command[0].ends_with(b".MERGE")
            && says(ours, &["numkeys", "umber of"])
            && says(theirs, &["WRONGTYPE", "does not exist"])
}

fn check(name: &'static str, generate: fn(&mut Rng) -> Command) {
    let module = "redisbloom.so";
    Subject {
        name,
        module,
        generate,
        agrees,
    }
    .check();
}

#[test]
fn bloom_filters_reply_as_the_module_does() {
    check("bloom", |rng| generate(rng, BLOOM));
}

#[test]
fn cuckoo_filters_reply_as_the_module_does() {
    check("cuckoo", |rng| generate(rng, CUCKOO));
}

#[test]
fn count_min_sketches_reply_as_the_module_does() {
    check("count-min", |rng| generate(rng, COUNT_MIN));
}

#[test]
fn top_k_sketches_reply_as_the_module_does() {
    check("top-k", |rng| generate(rng, TOP_K));
}

#[test]
fn t_digests_reply_as_the_module_does() {
    check("t-digest", |rng| generate(rng, T_DIGEST));
}

//! A snapshot is the state at its cut, whatever is written while it is being saved.
//!
//! One connection edits databases 1 and 2 and takes the snapshot, so it knows what they hold at the
//! cut. The ledger's writers work in database 0 throughout.

use fastrand::Rng;
use support::{Client, Value, wait_until};

use super::contents::{Contents, write_every_type};
use super::folder::Folder;
use super::ledger::Ledger;
use super::{finish_background_work, run_all};

const SIZE: usize = 6_000;
const EDITED: std::ops::Range<usize> = 1..3;
/// A snapshot may be over before the upheaval, and then shows too little.
const ATTEMPTS: u64 = 5;

#[test]
fn edits_after_the_cut_stay_out_of_the_snapshot() {
    for shards in ["1", "5"] {
        holds_its_cut(shards, &[]);
    }
}

#[test]
fn swapping_databases_leaves_the_snapshot_alone() {
    holds_its_cut("3", &["SWAPDB 1 2", "SWAPDB 2 3"]);
}

#[test]
fn flushing_leaves_the_snapshot_alone() {
    holds_its_cut("2", &["FLUSHALL"]);
    holds_its_cut("7", &["SWAPDB 1 2", "FLUSHDB ASYNC", "FLUSHALL ASYNC"]);
}

fn holds_its_cut(shards: &str, upheaval: &[&str]) {
    let overlapped = (0..ATTEMPTS).any(|seed| snapshot_under_edits(shards, upheaval, seed));
    assert!(overlapped, "every snapshot ended before {upheaval:?}");
}

/// Says whether the snapshot was still running after the upheaval.
fn snapshot_under_edits(shards: &str, upheaval: &[&str], seed: u64) -> bool {
    let mut edits = Edits {
        random: Rng::with_seed(seed),
        made: 0,
    };
    let folder = Folder::new();
    let (server, mut client) = folder.start(&["--shards", shards]);
    let mut ledger = Ledger::open(&mut client, seed);
    for database in EDITED {
        run_all(&mut client, &[format!("SELECT {database}")]);
        write_every_type(&mut client, SIZE / database);
    }
    run_all(&mut client, &edits.some(200));
    run_all(&mut client, &["SELECT 1", "SET marker before"]);
    let expected = Contents::of_databases(&mut client, EDITED);

    let (least, most, overlapped) = ledger.write_until_killed(server, |_, progress| {
        run_all(&mut client, &["SET marker stale"]);
        progress.wait_for_more(50);
        let least = progress.acknowledged();
        let (probe, lines) = around_the_cut(&mut edits, upheaval);
        let info = run_all(&mut client, &lines).swap_remove(probe);
        let most = progress.most_sent();
        edit_until_saved(&mut client, &mut edits);
        (least, most, is_saving(&info))
    });

    let (_server, mut client) = folder.start(&["--shards", "4"]);
    ledger.audit_between(&mut client, least, most);
    Contents::of_databases(&mut client, EDITED).assert_same_as(&expected);
    assert_eq!(
        run_all(&mut client, &["SELECT 3", "DBSIZE"])[1],
        Value::Int(0)
    );
    overlapped
}

/// One pipeline with BGSAVE in it, and the place of the INFO that follows the upheaval.
fn around_the_cut(edits: &mut Edits, upheaval: &[&str]) -> (usize, Vec<String>) {
    let mut lines = Vec::from(
        [
            "SET doomed value PX 20",
            "SET reprieved value PX 20",
            "SET marker before",
            "BGSAVE",
            "SET marker after",
            "PERSIST reprieved",
        ]
        .map(String::from),
    );
    lines.extend(edits.some(60));
    lines.extend(upheaval.iter().map(|line| line.to_string()));
    let probe = lines.len();
    lines.push("INFO persistence".to_owned());
    lines.extend(edits.some(200));
    (probe, lines)
}

fn is_saving(info: &Value) -> bool {
    info.info_number("rdb_bgsave_in_progress") == Some(1)
}

/// Also outlasts the short deadlines that were set before the cut.
fn edit_until_saved(client: &mut Client, edits: &mut Edits) {
    run_all(client, &["SELECT 4", "SET hourglass value PX 20"]);
    wait_until("the snapshot ends", || {
        run_all(client, &edits.some(100));
        let replies = run_all(
            client,
            &["SELECT 4", "EXISTS hourglass", "INFO persistence"],
        );
        replies[1] == Value::Int(0) && !is_saving(&replies[2])
    });
    finish_background_work(client);
}

/// `#` is a random member's number, and `@` a number that only grows.
const EDITS: &[&str] = &[
    "SELECT 1",
    "SELECT 2",
    "SET string:# changed-@",
    "SET new:@ value",
    "APPEND string:# more",
    "MSET string:# a string:# b new:@ c",
    "UNLINK string:# string:#",
    "COPY string:# string:0 REPLACE",
    "MOVE string:# 5",
    "EXPIRE string:# 50000",
    "PEXPIREAT string:# 1",
    "PERSIST fleeting",
    "SETRANGE text # changed",
    "SETBIT text # 1",
    "LPUSH list new-@",
    "RPOP list 3",
    "LINSERT list BEFORE item-# new-@",
    "LREM list 1 item-#",
    "LMOVE list other-list LEFT RIGHT",
    "HSET hash field-# changed new-@ value",
    "HDEL hash field-#",
    "HPEXPIREAT hash 1 FIELDS 1 field-#",
    "HEXPIRE hash 50000 FIELDS 1 field-#",
    "SADD set new-@",
    "SPOP set 2",
    "SMOVE set other-set member-#",
    "SREM integers #",
    "ZINCRBY zset # member-#",
    "ZPOPMIN zset 2",
    "ZREM zset member-#",
    "XADD stream @-1 field new",
    "XDEL stream #-1",
    "XACK stream group 1-1",
    "XTRIM stream MINID 20",
];

struct Edits {
    random: Rng,
    made: usize,
}

impl Edits {
    fn some(&mut self, count: usize) -> Vec<String> {
        let edits = (0..count).map(|_| self.one());
        std::iter::once("SELECT 1".to_owned())
            .chain(edits)
            .collect()
    }

    fn one(&mut self) -> String {
        self.made += 1;
        let template = self.random.choice(EDITS).unwrap();
        let mut line = template.replace('@', &(SIZE + self.made).to_string());
        while line.contains('#') {
            line = line.replacen('#', &self.random.usize(1..=SIZE).to_string(), 1);
        }
        line
    }
}

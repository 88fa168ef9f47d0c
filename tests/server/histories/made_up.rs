//! The checker's own tests. Each history that it must refuse has a close twin that it must accept.

use std::ops::Range;
use std::time::Duration;

use support::Wrapping::{Bare, Script, Transaction};
use support::{Value, Wrapping};

use super::{History, Operation, search};

/// `dialogue` is of the form `SET a 1 => OK, GET b => nil`.
fn operation(wrapping: Wrapping, millis: Range<u64>, dialogue: &str) -> Operation {
    let value = |text: &str| match (text, text.strip_prefix(':')) {
        ("OK", _) => Value::ok(),
        ("nil", _) => Value::Null,
        (_, Some(number)) => Value::Int(number.parse().unwrap()),
        _ => Value::bulk(text),
    };
    let exchanges = dialogue.split(", ").map(|exchange| {
        let (line, reply) = exchange.split_once(" => ").unwrap();
        (line.to_owned(), value(reply))
    });
    let (lines, replies) = exchanges.unzip();
    Operation {
        wrapping,
        lines,
        replies: Some(replies),
        sent: Duration::from_millis(millis.start),
        answered: Duration::from_millis(millis.end),
    }
}

fn bare(millis: Range<u64>, exchange: &str) -> Operation {
    operation(Bare, millis, exchange)
}

fn is_linearizable(history: History) -> bool {
    search::linearize(&history).is_ok()
}

#[test]
fn a_stale_read_is_refused() {
    let with_read_at = |millis| {
        let writer = vec![bare(0..1, "SET a 1 => OK"), bare(2..4, "SET a 2 => OK")];
        vec![writer, vec![bare(millis, "GET a => 1")]]
    };
    assert!(is_linearizable(with_read_at(3..6)));
    assert!(!is_linearizable(with_read_at(5..6)));
}

#[test]
fn a_torn_transaction_or_script_is_refused() {
    for wrapping in [Transaction, Script] {
        let with_reads = |first, second| {
            let writer = operation(wrapping, 0..9, "SET a 1 => OK, SET b 1 => OK");
            vec![vec![writer], vec![bare(1..2, first), bare(3..4, second)]]
        };
        assert!(is_linearizable(with_reads("GET a => nil", "GET b => 1")));
        assert!(!is_linearizable(with_reads("GET a => 1", "GET b => nil")));
    }
}

#[test]
fn a_reordered_pipeline_is_refused() {
    let writes = || ["SET a 1 => OK", "SET b 1 => OK"].map(|write| bare(0..9, write));
    let reader = || vec![bare(1..2, "GET b => 1"), bare(3..4, "GET a => nil")];
    let [first, second] = writes();
    assert!(is_linearizable(vec![vec![first], vec![second], reader()]));
    assert!(!is_linearizable(vec![writes().into(), reader()]));
}

#[test]
fn a_lost_increment_is_refused() {
    let racing = |second| vec![vec![bare(0..2, "INCR a => :1")], vec![bare(0..1, second)]];
    assert!(is_linearizable(racing("INCR a => :2")));
    assert!(!is_linearizable(racing("INCR a => :1")));
}

#[test]
fn exec_must_fail_if_and_only_if_a_watched_key_changed() {
    let history = |write, is_stopped: bool| {
        let mut exec = operation(Transaction, 4..5, "SET c 1 => OK");
        exec.replies.take_if(|_| is_stopped);
        let watcher = vec![bare(0..1, "WATCH a => OK"), exec];
        vec![watcher, vec![bare(2..3, write)]]
    };
    assert!(is_linearizable(history("SET a 1 => OK", true)));
    assert!(!is_linearizable(history("SET a 1 => OK", false)));
    assert!(is_linearizable(history("SET b 1 => OK", false)));
    assert!(!is_linearizable(history("SET b 1 => OK", true)));
}

#[test]
fn racing_writes_may_take_effect_in_either_order() {
    for winner in ["GET a => 1", "GET a => 2"] {
        let first = vec![bare(0..1, "SET a 1 => OK"), bare(3..4, winner)];
        let second = vec![bare(0..2, "SET a 2 => OK")];
        assert!(is_linearizable(vec![first, second]));
    }
}

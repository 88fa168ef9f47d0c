//! Commands that the clock has a part in, which two servers cannot run in lockstep. Each deadline is
//! a few milliseconds or some days away.

use std::time::{Duration, Instant};

use support::{Server, Value, wait_until};

use crate::differential::template::{Template, exact};

pub const PAUSE: Duration = Duration::from_millis(1);
const LONGEST_LIFE: Duration = Duration::from_millis(12);

#[rustfmt::skip]
pub const TEMPLATES: &[Template] = &[
    exact("SET (a|b|c|d|e) <0..99> [NX|XX] [PX <1..9>|PX <1..9>|EX 900000|KEEPTTL]").intact(),
    exact("MSETEX #{(a|b|c|d|e) <0..99>}2 [NX] (PX <1..9>|KEEPTTL|PXAT 1)").intact().seldom(),
    exact("(INCR (a|b|c|d|e)|INCRBYFLOAT (a|b) 0.1|APPEND (c|d) 1|SETNX (a|b|c|d|e) 1)").intact(),
    exact("INCREX (a|b|c|d|e) [BYFLOAT 0.5] [UBOUND 50 [SATURATE]] [PX <1..9> [ENX]|PERSIST]").intact(),
    exact("GETEX (a|b|c|d|e) (PX <1..9>|PERSIST|EX 900000)").intact(),
    exact("PEXPIRE (a|b|c|d|e|h|l|s|x) (<1..9>|<1..9>|900000000) [NX|XX|GT|LT]").intact(),
    exact("PERSIST (a|b|c|d|e|h|l|s|x)").intact(),
    exact("(RENAME|RENAMENX|COPY) ((a|b|c) (c|d|e)|(h|i|j) (i|j))").intact().seldom(),
    exact("(RPUSH l <word>|SADD s {<0..99>}|SPOP s|SUNIONSTORE t s t|XADD x MAXLEN ~ 5 * a b)").intact(),

    exact("HSET (h|i|j) {<1..9> <0..99>}").intact(),
    exact("HSET i {<1..999> <0..99>}700").intact().rarely(),
    exact("HPEXPIRE i <1..9> FIELDS #{<1..999>}700").intact().rarely(),
    exact("HPEXPIRE (h|i|j) (<1..9>|<1..9>|900000000) [NX|XX|GT|LT] FIELDS #{<1..9>}").intact().often(),
    exact("HSETEX (h|i|j) [FNX|FXX] [PX <1..9>|KEEPTTL] FIELDS #{<1..9> <0..99>}").intact(),
    exact("HGETEX (h|i|j) (PX <1..9>|PERSIST) FIELDS #{<1..9>}").intact(),
    exact("HPERSIST (h|i|j) FIELDS #{<1..9>}").intact(),
    exact("(HINCRBY|HINCRBYFLOAT|HSETNX) (h|i|j) <1..9> 1").intact().often(),
];

/// Waits until the near deadlines have passed, and has the server notice.
pub fn await_expiry(server: &Server) {
    let start = Instant::now();
    wait_until("deadlines pass", || start.elapsed() > LONGEST_LIFE);
    let mut client = server.client();
    wait_until("what has expired is gone", || {
        let keys = client.run("KEYS *").as_items().map_or(0, <[_]>::len);
        let is_whole = |key| {
            let fields = client.call(&["HKEYS", key]).as_items().map(<[_]>::len);
            client.call(&["HLEN", key]).as_int() == fields.map(|len| len as i64)
        };
        ["h", "i", "j"].into_iter().all(is_whole) && client.run("DBSIZE") == Value::Int(keys as i64)
    });
}

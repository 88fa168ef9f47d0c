//! CL.THROTTLE.

use support::{Server, wait_until};

use super::number;
use crate::server::transcripts::replay;

#[test]
fn a_burst_is_allowed_and_then_callers_are_told_when_to_retry() {
    // A transaction has one reading of the clock.
    replay(
        "
        MULTI => +OK
        CL.THROTTLE user 15 30 60 => +QUEUED
        CL.THROTTLE user 15 30 60 15 => +QUEUED
        CL.THROTTLE user 15 30 60 3 => +QUEUED
        CL.THROTTLE user 15 30 60 17 => +QUEUED
        CL.THROTTLE user 15 30 60 0 => +QUEUED
        PTTL user => +QUEUED
        EXEC
        => [[:0, :16, :15, :-1, :2], [:0, :16, :0, :-1, :32], [:1, :16, :0, :6, :32], [:1, :16, :0, :-1, :32], [:0, :16, :0, :-1, :32], :32000]
        CL.THROTTLE other 15 30 60 0 => [:0, :16, :16, :-1, :0]
        EXISTS other => :0
        ",
    );
}

#[test]
fn tokens_come_back_and_a_full_bucket_leaves_no_key() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let mut allowed = 0;
    wait_until("three calls have been allowed", || {
        let reply = client.run("CL.THROTTLE user 0 100 1");
        allowed += 1 - reply.as_items().unwrap()[0].as_int().unwrap();
        allowed == 3
    });
    wait_until("the key has gone", || number(&mut client, "DBSIZE") == 0);
}

#[test]
fn a_negative_quantity_gives_tokens_back_until_the_bucket_is_full() {
    replay(
        "
        MULTI => +OK
        CL.THROTTLE user 9 1 60 5 => +QUEUED
        CL.THROTTLE user 9 1 60 -2 => +QUEUED
        CL.THROTTLE user 9 1 60 0 => +QUEUED
        CL.THROTTLE user 9 1 60 -9223372036854775808 => +QUEUED
        EXISTS user => +QUEUED
        EXEC
        => [[:0, :10, :5, :-1, :300], [:0, :10, :7, :-1, :180], [:0, :10, :7, :-1, :180], [:0, :10, :10, :-1, :0], :0]
        ",
    );
}

#[test]
fn bad_rates_and_values_are_refused() {
    replay(
        "
        CL.THROTTLE k -1 1 1 => -ERR value is out of range...
        CL.THROTTLE k 1 0 1 => -ERR value is out of range...
        CL.THROTTLE k 1 1 0 => -ERR value is out of range...
        CL.THROTTLE k 1 1 1.5 => -ERR value is not an integer...
        CL.THROTTLE k 1 1 1 1 1 => -ERR wrong number of arguments...
        CL.THROTTLE k 9223372036854775807 1 1 => -ERR the rate or the burst is out of range
        CL.THROTTLE k 1 2000000000 1 => -ERR the rate or the burst is out of range
        CL.THROTTLE k 1 1 1 9223372036854775807 => [:1, :2, :2, :-1, :0]
        SET k 9223372036854775807 => +OK
        CL.THROTTLE k 1 1 1 => [:1, :2, :0, :...
        SET k text => +OK
        CL.THROTTLE k 1 1 1 => -ERR value is not an integer...
        RPUSH list a => :1
        CL.THROTTLE list 1 1 1 => -WRONGTYPE...
        ",
    );
}

//! CLIENT PAUSE on a replica, and stops that wait for one.

use rustix::process::Signal;
use support::{Value, wait_until};

use super::{assert_fails, field, replica_of, start, until_field};
use crate::server::words;

#[test]
fn a_paused_replica_holds_its_primarys_stream() {
    let (primary, mut writer) = start(&[]);
    let (_replica, mut reader) = replica_of(&primary, &[]);
    writer.pipeline(&["SET key 1", "WAIT 1 0"].map(words));
    assert_eq!(reader.run("CLIENT PAUSE 600000 WRITE"), Value::ok());
    let offset = field(&mut reader, "slave_repl_offset");
    let replies = writer.pipeline(&["SET key 2", "WAIT 1 300"].map(words));
    assert_eq!(replies[1], Value::Int(0));
    assert_eq!(reader.run("GET key"), Value::bulk("1"));
    assert_eq!(field(&mut reader, "slave_repl_offset"), offset);

    reader.run("CLIENT UNPAUSE");
    assert_eq!(writer.run("WAIT 1 0"), Value::Int(1));
    assert_eq!(reader.run("GET key"), Value::bulk("2"));
}

#[test]
fn no_write_of_the_stream_lands_after_the_pause_has_replied() {
    let (primary, _) = start(&[]);
    let (_replica, mut reader) = replica_of(&primary, &["--spread", "always"]);
    support::while_writing(&primary, || {
        for _ in 0..50 {
            reader.run("CLIENT PAUSE 600000 WRITE");
            let offsets = [(); 5].map(|()| field(&mut reader, "slave_repl_offset"));
            assert_eq!(offsets[0], offsets[4]);
            reader.run("CLIENT UNPAUSE");
            wait_until("the stream flows", || {
                field(&mut reader, "slave_repl_offset") != offsets[0]
            });
        }
    });
}

#[test]
fn one_abort_ends_every_shutdown_that_waits() {
    let (primary, mut client) = start(&["--shutdown-timeout", "1000"]);
    let (replica, _) = replica_of(&primary, &[]);
    until_field(&mut client, "slave0", "online");
    replica.signal(Signal::STOP);
    client.run("SET key 1");
    let mut stoppers = [primary.client(), primary.client()];
    stoppers
        .iter_mut()
        .for_each(|stopper| stopper.send(&["SHUTDOWN"]));
    primary.signal(Signal::TERM);
    wait_until("all three wait", || {
        primary.log().matches("Stopping on").count() == 3
    });
    assert_eq!(client.run("SHUTDOWN ABORT"), Value::ok());
    for mut stopper in stoppers {
        assert_fails(stopper.read(), "ERR Errors trying to SHUTDOWN");
    }
    replica.signal(Signal::CONT);
    assert_eq!(
        client.pipeline(&["INCR key", "WAIT 1 0"].map(words)),
        [Value::Int(2), Value::Int(1)]
    );
    assert_fails(client.run("SHUTDOWN ABORT"), "ERR No shutdown in progress");
}

//! What CLIENT PAUSE promises to whoever fails over by it, and to the clients that it holds.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use support::{Value, wait_until};

use crate::server::{info_number, spread_server, words};

#[test]
fn no_write_lands_after_the_pause_has_replied() {
    let server = spread_server(4);
    let mut admin = server.client();
    let is_done = AtomicBool::new(false);
    let increments: Vec<_> = (0..200).map(|_| words("INCR counter")).collect();
    let mut late_rounds = 0;
    std::thread::scope(|scope| {
        for mut writer in [(); 4].map(|()| server.client()) {
            let increments = &increments;
            let is_done = &is_done;
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    writer.pipeline(increments);
                }
            });
        }
        for _ in 0..150 {
            admin.run("CLIENT PAUSE 60000 WRITE");
            let at_pause = admin.run("GET counter");
            wait_until("the writers are held", || {
                info_number(&mut admin, "blocked_clients") == 4
            });
            late_rounds += usize::from(admin.run("GET counter") != at_pause);
            admin.run("CLIENT UNPAUSE");
            wait_until("they write again", || admin.run("GET counter") != at_pause);
        }
        is_done.store(true, Relaxed);
    });
    assert_eq!(late_rounds, 0);
}

#[test]
fn a_client_that_leaves_while_it_is_held_runs_nothing() {
    let server = spread_server(3);
    let mut admin = server.client();
    admin.run("RPUSH jobs only");
    admin.run("CLIENT PAUSE 60000 WRITE");
    for request in [
        "INCR charges\r\n",
        "LPOP jobs\r\n",
        "BLPOP jobs 0\r\n",
        "GET charges\r\nINCR charges\r\nINCR charges\r\n",
        "MULTI\r\nINCR charges\r\nEXEC\r\n",
        "EVAL \"redis.call('INCR', 'charges')\" 0\r\n",
    ] {
        let mut client = server.client();
        client.send_raw(request.as_bytes());
        wait_until("it is held", || {
            info_number(&mut admin, "blocked_clients") == 1
        });
        drop(client);
        wait_until("it is dropped", || {
            info_number(&mut admin, "connected_clients") == 1
        });
    }
    admin.run("CLIENT UNPAUSE");
    assert_eq!(admin.run("INCR charges"), Value::Int(1));
    assert_eq!(admin.run("LLEN jobs"), Value::Int(1));
}

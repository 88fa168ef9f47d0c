//! Shards leave messages for a subscriber in any order.

use std::task::Waker;

use shardine::primitives::time::{Position, Sequence};
use shardine::state::clients::{Push, PushCause};
use support::{new_engine, new_session};

#[test]
fn a_killed_subscriber_gets_no_message_after_one_that_it_has_missed() {
    let engine = new_engine(2, vec![Waker::noop().clone()], 0);
    let clients = &engine.server.clients;
    let client = &new_session(&engine.server).client;
    let sequence = Sequence(1);
    let send = |step| {
        let message = Push {
            position: Position { sequence, step },
            kind: b'>',
            rest: "0\r\n".into(),
            cause: PushCause::Message,
        };
        clients.send_message(client, message);
    };
    send(1);
    send(3);
    clients.kill(client);
    send(2);
    clients.release_messages(sequence);
    let pushes = client.take_pushes(sequence).pushes;
    let steps: Vec<_> = pushes.iter().map(|push| push.position.step).collect();
    assert_eq!(steps, [1]);
}

//! Who may connect, and the commands that act on connections.

use support::{Server, Value};

use crate::server::{assert_error, assert_serves, spread_server, words};

#[test]
fn a_password_is_needed_before_anything_else() {
    let server = Server::start(&["--requirepass", "secret"]);
    let mut client = server.client();
    let commands = [
        "SET a 1",
        "AUTH wrong",
        "AUTH secret",
        "GET a",
        "RESET",
        "GET a",
    ];
    let mut replies = client.pipeline(&commands.map(words)).into_iter();
    let mut next = || replies.next().unwrap();
    assert_error(next(), "NOAUTH");
    assert_error(next(), "WRONGPASS");
    assert_eq!(next(), Value::ok());
    assert_eq!(next(), Value::NullBulk);
    assert_eq!(next(), Value::simple("RESET"));
    assert_error(next(), "NOAUTH");
    assert!(!client.run("HELLO 3 AUTH default secret").is_error());
    assert_serves(&mut client);
}

#[test]
fn clients_of_every_worker_are_listed_and_can_be_killed() {
    let server = spread_server(4);
    let mut killer = server.client();
    let mut victims: Vec<_> = (0..8).map(|_| server.client()).collect();
    for (index, victim) in victims.iter_mut().enumerate() {
        victim.run(&format!("CLIENT SETNAME victim-{index}"));
    }
    let list = killer.run("CLIENT LIST");
    assert_eq!(list.as_str().unwrap().matches("name=victim-").count(), 8);

    let id = victims[0].run("CLIENT ID").as_int().unwrap();
    assert_eq!(killer.run(&format!("CLIENT KILL ID {id}")), Value::Int(1));
    assert_eq!(killer.run("CLIENT KILL TYPE normal"), Value::Int(7));
    for victim in &mut victims {
        assert_eq!(victim.read_until_closed(), b"");
    }
    let list = killer.run("CLIENT LIST");
    assert_eq!(list.as_str().unwrap().lines().count(), 1);
}

#[test]
fn a_client_that_kills_itself_or_quits_gets_its_reply_first() {
    let server = spread_server(2);
    for (command, reply) in [("CLIENT KILL TYPE normal SKIPME no", ":1"), ("QUIT", "+OK")] {
        let mut client = server.client();
        client.send_raw(format!("{command}\r\nSET after 1\r\n").as_bytes());
        assert_eq!(
            client.read_until_closed(),
            format!("{reply}\r\n").as_bytes()
        );
    }
    assert_eq!(server.client().run("DBSIZE"), Value::Int(0));
}

#[test]
fn client_reply_silences_commands_that_still_run() {
    let server = spread_server(5);
    let mut client = server.client();
    client.send_raw(b"CLIENT REPLY OFF\r\nMSET a 1 b 2 c 3\r\nNOSUCH\r\nCLIENT REPLY ON\r\n");
    client.send_raw(b"CLIENT REPLY SKIP\r\nINCR a\r\nMGET a b c\r\n");
    assert_eq!(client.read(), Value::ok());
    assert_eq!(client.read(), Value::bulks(&["2", "2", "3"]));
}

//! Who may connect, and the commands that act on connections.

use support::{Server, Value, wait_until};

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
fn each_filter_selects_some_clients_and_its_negation_selects_the_others() {
    let server = spread_server(2);
    let mut operator = server.client();
    operator.run("ACL SETUSER app on nopass +@all &*");
    let mut clients = [
        "CLIENT SETNAME first",
        "CLIENT SETINFO LIB-NAME py",
        "CLIENT SETINFO LIB-VER 7",
        "SELECT 3",
        "AUTH app any",
        "CLIENT NO-TOUCH on",
    ]
    .map(|line| {
        let mut client = server.client();
        assert_eq!(client.run(line), Value::ok());
        client
    });
    let ids = clients
        .each_mut()
        .map(|client| client.run("CLIENT ID").as_int().unwrap());
    let mut listed = |filter: &str| -> Vec<i64> {
        let list = operator.run(&format!("CLIENT LIST {filter} SKIPME yes"));
        let id = |line: &str| line["id=".len()..line.find(' ').unwrap()].parse().unwrap();
        list.as_str().unwrap().lines().map(id).collect()
    };
    let address = clients[1].stream().local_addr().unwrap();
    for (filter, selected) in [
        ("NAME first", &ids[..1]),
        ("LIB-NAME py", &ids[1..2]),
        ("LIB-VER 7", &ids[2..3]),
        ("DB 3", &ids[3..4]),
        ("USER app", &ids[4..5]),
        ("FLAGS T", &ids[5..]),
        ("FLAGS N", &ids[..5]),
        ("FLAGS TP", &[]),
        ("TYPE normal", &ids),
        ("IP 127.0.0.1", &ids),
        (&format!("ADDR {address}"), &ids[1..2]),
        (&format!("LADDR {}", server.address()), &ids),
        (&format!("ID {} {}", ids[2], ids[3]), &ids[2..4]),
    ] {
        assert_eq!(listed(filter), selected, "{filter}");
        let others: Vec<_> = ids
            .into_iter()
            .filter(|id| !selected.contains(id))
            .collect();
        assert_eq!(listed(&format!("NOT-{filter}")), others, "{filter}");
    }
    assert!(listed("IDLE 9000").is_empty());
    wait_until("all have been idle for a second", || {
        listed("IDLE 1") == ids
    });

    let kill = format!("CLIENT KILL NOT-ID {} NOT-DB 3 NOT-ID {}", ids[0], ids[1]);
    assert_error(
        operator.run(&format!("{kill} FLAGS ?")),
        "ERR Unknown flags",
    );
    assert_eq!(operator.run(&kill), Value::Int(3));
    assert_eq!(clients[2].read_until_closed(), b"");
    [0, 1, 3]
        .into_iter()
        .for_each(|at| assert_serves(&mut clients[at]));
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

#[test]
fn hello_and_info_give_the_availability_zone_while_one_is_set() {
    let server = Server::start(&["--availability-zone", "east-1a"]);
    let mut client = server.client();
    for zone in [Some("east-1a"), None] {
        let hello = client.run("HELLO");
        assert_eq!(
            hello.field("availability_zone").and_then(Value::as_str),
            zone
        );
        assert_eq!(
            client.run("INFO server").info_field("availability_zone"),
            zone
        );
        client.call(&["CONFIG", "SET", "availability-zone", ""]);
    }
}

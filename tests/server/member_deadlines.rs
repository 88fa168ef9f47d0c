//! Deadlines on the members of a set. No Redis that the tests can run has them.

use fastrand::Rng;
use support::{Client, Server, Value, wait_until};

use super::persistence::folder::Folder;
use super::transcripts::replay;
use super::{info_number, words};

fn follower_of(server: &Server, client: &mut Client) -> Server {
    let replica = Server::start(&["--replicaof", "127.0.0.1", &server.port().to_string()]);
    wait_until("the replica follows", || {
        client.run("WAIT 1 10") == Value::Int(1)
    });
    replica
}

#[test]
fn deadlines_are_set_read_and_cleared() {
    replay(
        r#"
        SEXPIRE s 100 MEMBERS 1 a => [:-2]
        SADD s a b c => :3
        SEXPIRE s 100 XX MEMBERS 2 a x => [:0, :-2]
        OBJECT ENCODING s => "listpack"
        SEXPIREAT s 4102444800 NX MEMBERS 2 a b => [:1, :1]
        OBJECT ENCODING s => "listpackex"
        SPEXPIREAT s 4102444800001 MEMBERS 2 a c GT => [:1, :0]
        SADD s a => :0
        SPEXPIRETIME s MEMBERS 4 a b c x => [:4102444800001, :4102444800000, :-1, :-2]
        SEXPIRETIME s MEMBERS 1 a => [:4102444801]
        SPERSIST s MEMBERS 3 a c x => [:1, :-1, :-2]
        STTL s MEMBERS 1 a => [:-1]
        SPEXPIRE s 0 MEMBERS 4 a b c c => [:2, :2, :2, :-2]
        EXISTS s => :0
        SEXPIRE s 1 NX XX MEMBERS 1 a => -ERR Multiple condition flags specified
        SEXPIRE s 1 MEMBERS 0 a => -ERR Parameter `numMembers` should be greater than 0
        SEXPIRE s -1 MEMBERS 1 a => -ERR invalid expire time, must be >= 0
        SPTTL s MEMBERS 2 a => -ERR The `nummembers` parameter must match...
        SPTTL s FIELDS 1 a => -ERR Mandatory argument MEMBERS is missing...
        "#,
    );
}

#[test]
fn saddex_adds_all_of_its_members_or_none() {
    replay(
        r#"
        SADDEX s MXX MEMBERS 1 a => :0
        SADDEX s EXAT 4102444800 MEMBERS 2 a b => :1
        SADDEX s MNX MEMBERS 2 b c => :0
        SADDEX s KEEPTTL MEMBERS 2 a c => :1
        SADDEX s MXX MEMBERS 1 b => :1
        SEXPIRETIME s MEMBERS 3 a b c => [:4102444800, :-1, :-1]
        SADDEX s PXAT 1 MEMBERS 2 a x => :1
        SADDEX s PXAT 1 MEMBERS 2 a x => :0
        SCARD s => :2
        SADDEX s MNX MXX MEMBERS 1 a => -ERR Only one of MXX or MNX...
        SADDEX s EX 1 KEEPTTL MEMBERS 1 a => -ERR Only one of EX, PX, EXAT, PXAT or KEEPTTL...
        SADDEX s EX 100 MXX => -ERR missing MEMBERS argument
        "#,
    );
}

#[test]
fn a_deadline_goes_with_its_member_to_another_set() {
    replay(
        r#"
        SADDEX x EXAT 4102444801 MEMBERS 3 1 2 3 => :1
        SADDEX y EXAT 4102444802 MEMBERS 1 1 => :1
        SADD y 2 4 => :2
        SUNIONSTORE z x y => :4
        SEXPIRETIME z MEMBERS 4 1 2 3 4 => [:4102444802, :4102444801, :4102444801, :-1]
        SINTERSTORE z y x => :2
        SEXPIRETIME z MEMBERS 2 1 2 => [:4102444801, :4102444801]
        SDIFFSTORE z x y => :1
        SMOVE y z 1 => :1
        SEXPIRETIME z MEMBERS 2 1 3 => [:4102444802, :4102444801]
        ZUNION 1 z => -ERR a set whose members have expirations...
        "#,
    );
}

/// Each set's members among 0 to 199, with their deadlines.
fn state(client: &mut Client) -> Vec<Value> {
    let members = Vec::from_iter((0..200).map(|it| it.to_string())).join(" ");
    let read = |key| words(&format!("SPEXPIRETIME {key} MEMBERS 200 {members}"));
    client.pipeline(&["a", "b", "c", "copy"].map(read))
}

#[test]
fn files_payloads_and_replicas_keep_what_random_commands_leave() {
    for (seed, appendonly) in [(1, "no"), (2, "yes")] {
        let (folder, args) = (Folder::new(), ["--appendonly", appendonly]);
        let (server, mut client) = folder.start(&args);
        let replica = follower_of(&server, &mut client);
        let mut rng = Rng::with_seed(seed);
        for _ in 0..1500 {
            let [key, other] = [0; 2].map(|_| rng.choice(["a", "b", "c"]).unwrap());
            let (member, seconds) = (rng.u8(..200), rng.u32(9000..9900));
            let members = format!("MEMBERS 2 {member} {}", rng.u8(..200));
            let command = match rng.u8(..30) {
                0..10 => format!("SADDEX {key} EX {seconds} {members}"),
                10..14 => format!("SADDEX {key} {members}"),
                14..19 => format!("SEXPIRE {key} {seconds} LT {members}"),
                19 | 20 => format!("SPERSIST {key} {members}"),
                21 => format!("SEXPIRE {key} 0 {members}"),
                22 => format!("SPOP {key} 2"),
                23 => format!("SUNIONSTORE {key} {key} {other}"),
                _ => format!("SMOVE {key} {other} {member}"),
            };
            assert!(!client.run(&command).is_error(), "{command}");
        }
        let payload = client.run("DUMP a");
        client.call(&[b"RESTORE", &b"copy"[..], b"0", payload.as_bytes().unwrap()]);
        let before = state(&mut client);
        assert_eq!(before[0], before[3]);
        assert_eq!(client.run("WAIT 1 0"), Value::Int(1));
        assert_eq!(state(&mut replica.client()), before);
        if appendonly == "no" {
            client.run("SAVE");
        }
        drop(server);
        assert_eq!(state(&mut folder.start(&args).1), before);
    }
}

#[test]
fn members_expire_unread_and_the_last_takes_the_key_with_it() {
    let server = Server::start(&["--notify-keyspace-events", "Ksg"]);
    let (client, listener) = (&mut server.client(), &mut server.client());
    listener.run("SUBSCRIBE __keyspace@0__:s");
    client.run("SADDEX s PX 1 MEMBERS 2 a b");
    for event in ["sadd", "sexpire", "sexpired", "del"] {
        assert_eq!(listener.read().as_items().unwrap()[2], Value::bulk(event));
    }
    assert_eq!(info_number(client, "expired_subkeys"), 2);
}

#[test]
fn a_replica_hides_expired_members_until_its_primary_removes_them() {
    let server = Server::start(&["--enable-debug-command", "yes"]);
    let client = &mut server.client();
    let replica = follower_of(&server, client);
    let reader = &mut replica.client();
    let commands = [
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "SADD s 1",
        "SADDEX s PX 1 MEMBERS 1 2",
        "WAIT 1 0",
    ];
    client.pipeline(&commands.map(words));
    wait_until("it is hidden", || reader.run("SCARD s") == Value::Int(1));
    for read in [
        "SMEMBERS s",
        "SRANDMEMBER s 5",
        "SUNION s s",
        "SINTER s s",
        "SORT_RO s",
    ] {
        assert_eq!(reader.run(read), Value::bulks(&["1"]), "{read}");
    }
    assert_eq!(
        reader.run("SSCAN s 0").as_items().unwrap()[1],
        Value::bulks(&["1"])
    );
    assert_eq!(reader.run("SISMEMBER s 2"), Value::Int(0));
    assert_eq!(
        reader.run("STTL s MEMBERS 1 2"),
        Value::Array(vec![Value::Int(-2)])
    );

    let payload = client.run("DUMP s");
    wait_until("the replica removes it", || reader.run("DUMP s") == payload);
}

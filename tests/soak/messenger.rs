//! Two connections that hand things to each other, through waiters, channels, WATCH and tracking.
//!
//! Every round has new names. The receiver often hangs up while the server still holds something for it.

use fastrand::Rng;
use support::{Client, Protocol, Server, Value};

use crate::soak::run::Run;

const ROUNDS_PER_SECOND: u32 = 50;

/// Gives the number of rounds.
pub fn work(run: &Run, server: &Server, mut rng: Rng) -> usize {
    let connect = || server.client().speaking(Protocol::Resp3);
    let mut round = Round {
        sender: connect(),
        receiver: connect(),
        name: String::new(),
    };
    let play = |_| {
        round.name = format!("passing:{:x}", rng.u64(..));
        match rng.usize(..10) {
            0 | 1 => round.hand_over_an_element(),
            2 => round.hand_over_a_member(),
            3 => round.hand_over_an_entry(),
            4 => round.wait_in_vain(),
            5 | 6 => round.publish(),
            7 => round.spoil_a_transaction(),
            8 => round.invalidate(),
            _ => {
                round.leave_things_behind();
                round.receiver = connect();
            }
        }
    };
    run.ticks(ROUNDS_PER_SECOND).map(play).count()
}

/// In its lines and replies, `@` stands for the round's name.
struct Round {
    sender: Client,
    receiver: Client,
    name: String,
}

impl Round {
    fn hand_over_an_element(&mut self) {
        self.block("BLMOVE @ @:to LEFT RIGHT 0");
        self.sender_says("RPUSH @ job", ":1");
        self.receiver_gets(r#""job""#);
        self.receiver_says("BLPOP @ @:to 0", r#"["@:to", "job"]"#);
    }

    fn hand_over_a_member(&mut self) {
        self.block("BZPOPMIN @ @:other 0");
        self.sender_says("ZADD @ 7 job", ":1");
        self.receiver_gets(r#"["@", "job", ,7]"#);
    }

    fn hand_over_an_entry(&mut self) {
        self.sender_says("XGROUP CREATE @ g $ MKSTREAM", "+OK");
        self.block("XREADGROUP GROUP g c BLOCK 0 STREAMS @ >");
        self.sender_says("XADD @ 1-1 f v", r#""1-1""#);
        self.receiver_gets(r#"{"@": [["1-1", ["f", "v"]]]}"#);
        self.sender_says("DEL @", ":1");
    }

    fn wait_in_vain(&mut self) {
        self.receiver_says("BLPOP @ 0.002", "_");
    }

    fn publish(&mut self) {
        self.receiver_says("SUBSCRIBE @", r#">["subscribe", "@", :1]"#);
        self.receiver_says("PSUBSCRIBE @*", r#">["psubscribe", "@*", :2]"#);
        self.sender_says("PUBLISH @ news", ":2");
        self.receiver_gets(r#">["message", "@", "news"]"#);
        self.receiver_gets(r#">["pmessage", "@*", "@", "news"]"#);
        self.receiver_says("UNSUBSCRIBE", r#">["unsubscribe", "@", :1]"#);
        self.receiver_says("PUNSUBSCRIBE", r#">["punsubscribe", "@*", :0]"#);
        self.sender_says("PUBLISH @ news", ":0");
    }

    fn spoil_a_transaction(&mut self) {
        self.receiver_says("WATCH @", "+OK");
        self.sender_says("INCR @", ":1");
        self.receiver_says("MULTI", "+OK");
        self.receiver_says("INCR @", "+QUEUED");
        self.receiver_says("EXEC", "_");
        self.sender_says("GETDEL @", r#""1""#);
    }

    fn invalidate(&mut self) {
        self.sender_says("INCR @", ":1");
        self.receiver_says("CLIENT TRACKING ON", "+OK");
        self.receiver_says("GET @", r#""1""#);
        self.sender_says("DEL @", ":1");
        self.receiver_gets(r#">["invalidate", ["@"]]"#);
        self.receiver_says("CLIENT TRACKING OFF", "+OK");
    }

    fn leave_things_behind(&mut self) {
        self.receiver_says("CLIENT TRACKING ON", "+OK");
        self.receiver_says("GET @:read", "_");
        self.receiver_says("WATCH @:watched", "+OK");
        self.receiver_says("SUBSCRIBE @", r#">["subscribe", "@", :1]"#);
        self.block("BLPOP @ @:other 0");
    }

    /// Once the PING before it is answered, the command has almost always begun to wait. The replies
    /// are the same if it has not.
    fn block(&mut self, line: &str) {
        let line = line.replace('@', &self.name);
        let commands = [vec!["PING"], line.split(' ').collect()];
        self.receiver.try_send_all(&commands).unwrap();
        self.receiver_gets("+PONG");
    }

    #[track_caller]
    fn sender_says(&mut self, line: &str, expected: &str) {
        let reply = self.sender.run(&line.replace('@', &self.name));
        self.compare(&reply, expected);
    }

    #[track_caller]
    fn receiver_says(&mut self, line: &str, expected: &str) {
        let reply = self.receiver.run(&line.replace('@', &self.name));
        self.compare(&reply, expected);
    }

    #[track_caller]
    fn receiver_gets(&mut self, expected: &str) {
        let reply = self.receiver.read();
        self.compare(&reply, expected);
    }

    #[track_caller]
    fn compare(&self, reply: &Value, expected: &str) {
        assert_eq!(format!("{reply:?}"), expected.replace('@', &self.name));
    }
}
